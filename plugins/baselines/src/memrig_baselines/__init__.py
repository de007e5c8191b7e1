"""Reference points that other mechanisms are read against."""
