"""`bisector check`: the lock of a git project against that of its base."""
