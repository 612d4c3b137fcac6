"""Generated sentences that differ only in the group that they name."""
