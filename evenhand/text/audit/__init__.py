"""Auditing a text classifier: flips under the swap, gaps between groups, and the probe of templates."""
