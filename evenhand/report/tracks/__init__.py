"""Each track's section of the report. Its figures are in a module of their own, since matplotlib is slow to load."""
