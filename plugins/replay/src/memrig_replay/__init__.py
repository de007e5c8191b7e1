"""Exact forgetting by checkpoint and replay, and the inexact edits that it is compared with."""
