"""Carrying out a run or a sweep, and changing a finished run's memory."""
