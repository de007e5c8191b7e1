"""A memory that matches the subject exactly, and the relation with a learned scorer."""
