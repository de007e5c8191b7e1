"""Saved files, atomic writes, and the disk cache."""
