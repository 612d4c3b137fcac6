"""A deployed model on the rows that came after it, and its challenger."""
