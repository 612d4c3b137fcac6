"""A text's twins: the same text with one group's words swapped for another's."""
