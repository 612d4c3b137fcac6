"""The metrics, in families that each know how to estimate their own."""
