"""Where an audit's rows come from: a file or folder, a table, chunks, or a model's held-out rows."""
