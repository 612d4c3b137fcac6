"""Keeping a few people's values out of a report."""
