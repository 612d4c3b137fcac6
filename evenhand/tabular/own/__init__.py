"""The user's own model: a Pipeline that takes the data frame, a fitted model, or a column of scores."""
