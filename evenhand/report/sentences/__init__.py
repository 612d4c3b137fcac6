"""What an audit found, in plain sentences. Pages and the terminal give them after the brief."""
