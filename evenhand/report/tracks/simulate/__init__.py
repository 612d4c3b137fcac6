"""The simulations' section."""
