"""Matched cases: sets of rows that differ only in identity."""
