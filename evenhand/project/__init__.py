"""New DVC projects, and the experiments in them."""
