"""The built-in environments, each with its rule-based agents."""
