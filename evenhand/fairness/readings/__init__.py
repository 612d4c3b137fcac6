"""The other readings that an input leaves open. A pass must hold under each, and verdict.py sees to that."""
