"""The text track: classifiers that give the same answer whichever group a text names."""

import os

from evenhand.text.swap.swapper import swap_gender

__all__ = ["swap_gender"]

# Torch's threads spin while they wait for each other, so one that shares its core with another job holds up the rest
# at every operation. OpenMP reads this once, when torch is first imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
