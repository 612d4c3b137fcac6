"""Raters' feedback on offers: gathering it, the preference model, and its audit."""
