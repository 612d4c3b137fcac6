"""The text track: classifiers that give the same answer when the gender changes."""

from evenhand.text.swap.swapper import swap_gender

__all__ = ["swap_gender"]
