"""Mitigation by a small correction on top of a model's scores."""
