"""Running the model with a memory wired in. Mechanisms import nothing from here."""
