"""The audit engine: slices, metrics, intervals and verdicts."""
