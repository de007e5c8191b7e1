"""Reading a user's file: the built-in layouts, and what all readers share."""
