"""Models of a number: their training and audit in the pipeline, `evenhand repair`, and FairRegressor."""
