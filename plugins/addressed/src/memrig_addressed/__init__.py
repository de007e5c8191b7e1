"""A memory that is addressed exactly by subject, and by a learned channel for the relation."""
