"""Runs the same panels on any memrig mechanism."""
