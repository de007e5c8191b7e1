"""A learned key-value memory, with and without its anti-collapse recipe."""
