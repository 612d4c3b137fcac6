"""Allowing for many comparisons at once."""

import math
from functools import cache

import numpy as np
from scipy import special


@cache
def all_pairs_z(slices: int, alpha: float) -> float:
    """The z at which intervals for all pairs of slices hold at once: Tukey's studentised range over root 2.

    scipy.stats gives the same, but takes half a second to import, which is a sixth of auditing a million rows.
    """
    grid = np.linspace(-9, 9, 1801)
    density = np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi)
    below = special.ndtr(grid)
    low, high = 0.0, 16.0
    for _ in range(32):
        width = (low + high) / 2
        # One of the slices is the lowest, and all the others lie within `width` above it.
        others_within = (special.ndtr(grid + width) - below) ** (slices - 1)
        covered = slices * np.trapezoid(density * others_within, grid)
        low, high = (width, high) if covered < 1 - alpha else (low, width)
    return float(high / np.sqrt(2))


def bonferroni_z(intervals: int, alpha: float) -> float:
    """The z at which this many two-sided intervals hold at once, however they depend on each other."""
    return float(special.ndtri(1 - alpha / (2 * intervals)))


def confidence_for(alpha: float) -> float:
    """For a share of an error rate, which is rounded down to two digits so that the level can be written out."""
    decimals = 1 - math.floor(math.log10(alpha))
    return round(1 - math.floor(round(alpha * 10**decimals, 6)) / 10**decimals, decimals)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
