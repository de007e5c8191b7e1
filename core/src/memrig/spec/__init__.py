"""The values that hooks exchange: records, sites, queries and settings. It needs no torch."""
