"""The analyses that an option turns on. analysis.py says what one is."""
