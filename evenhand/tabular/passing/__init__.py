"""Aiming a model at the verdict on the user's own requirements."""
