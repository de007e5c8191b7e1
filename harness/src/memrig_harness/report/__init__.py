"""Rendering results: the summary, comparison tables, charts and report.html."""
