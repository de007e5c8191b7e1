"""A run's folder: its files, their formats, and changing them together."""
