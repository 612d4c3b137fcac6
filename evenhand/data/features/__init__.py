"""A model's features: which columns may be one, how they are encoded, and how new rows are read."""
