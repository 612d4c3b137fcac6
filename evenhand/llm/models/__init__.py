"""The models that can be asked: one on this machine, or one behind an endpoint, and the cache of their replies."""
