"""A table's columns as numbers, dates, labels and categories."""
