"""How many people must share a value, or stand behind a figure, before it is stored."""

FEWEST_PEOPLE = 5
