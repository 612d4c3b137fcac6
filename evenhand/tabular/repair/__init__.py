"""The two doors to a repair: the command, and FairRepair."""
