"""Errors, configuration, storage and progress: what every other package needs."""
