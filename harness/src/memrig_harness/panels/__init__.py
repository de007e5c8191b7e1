"""The built-in panels. They are found by entry point, like any other."""
