"""A text's twin: the same text with one group's words swapped for the other's."""
