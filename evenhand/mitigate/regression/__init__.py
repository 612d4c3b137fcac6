"""All that is about predicting a number: its loss and objective, and the correction of its predictions."""
