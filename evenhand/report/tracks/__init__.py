"""Each track's section of the report."""
