"""What the planning agents are made of: rules, trials of them, a search for a fixed one, and PPO."""
