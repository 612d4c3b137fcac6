"""The text track: classifiers that give the same answer when the gender changes."""

from evenhand.text.swap import swap_gender

__all__ = ["swap_gender"]
