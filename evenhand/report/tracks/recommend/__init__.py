"""The recommender's section."""
