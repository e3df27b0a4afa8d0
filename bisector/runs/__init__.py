"""Which runs count for a version, and how the runs of different versions are made comparable."""
