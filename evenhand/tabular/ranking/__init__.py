"""The doors to a repair of ranked lists: the command, Python, stored models and the pipeline."""
