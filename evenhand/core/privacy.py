"""How many people must share a value, or stand behind a figure, before it is stored."""

FEWEST_PEOPLE = 5
# One amount that is this share of a sum can be told from it to within about a tenth (the p% rule).
DOMINANT_SHARE = 0.9
