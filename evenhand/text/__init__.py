"""The text track: classifiers that give the same answer whichever group a text names."""

import evenhand.pretrained  # noqa: F401 (it sets how torch's threads wait)
from evenhand.text.swap.swapper import swap_gender

__all__ = ["swap_gender"]
