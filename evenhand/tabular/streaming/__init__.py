"""Training on a table that does not fit in memory, one chunk at a time."""
