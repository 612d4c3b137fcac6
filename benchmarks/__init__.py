"""One command for each published figure, each beside its peers in the same run."""
