"""A reward model for all groups of raters."""
