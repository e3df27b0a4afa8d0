"""The database, which is the only truth."""
