"""Making a model fairer, whatever it predicts. problem.py says what is to be solved, and search.py solves it."""
