"""The tabular track: a classifier, and sample weights learned by policy gradient."""
