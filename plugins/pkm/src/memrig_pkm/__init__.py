"""Product-key memory, with learned, icosian or E8 sub-keys."""
