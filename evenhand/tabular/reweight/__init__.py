"""Mitigation by sample weights: one for each slice and label."""
