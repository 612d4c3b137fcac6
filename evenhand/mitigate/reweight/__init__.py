"""Mitigation by sample weights: one for each slice and band of the outcome."""
