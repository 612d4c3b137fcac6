"""The tabular track's section."""
