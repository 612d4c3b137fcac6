"""The `evenhand` command: argument parsing and messages only."""
