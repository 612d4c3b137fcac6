"""Gaps between slices, with intervals that hold over all pairs at once.

Each pair's interval is recovered from the two slices' own limits (MOVER: Newcombe 1998; Donner and Zou
2012). The range and the ratio are extremes over pairs, so their limits are the extremes of the pairs' limits.
Unlike a bootstrap of the range, this reaches 0 whenever the slices may all be equal.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from evenhand.fairness.results import Figure, Interval, figure, no_figure
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.multiplicity import all_pairs_z

TOO_FEW = "fewer than two slices can be compared"


def why_no_ratio(value: np.ndarray) -> str | None:
    if value.min() < 0:
        return "a group's value is negative, so ratios mean nothing"
    return None if value.max() else "the highest rate is 0"


def difference_floors(value: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Entry [i, j] is the lower limit of slice i minus slice j. The upper limit is minus entry [j, i]."""
    reach_down, reach_up = value - low, high - value
    floors = value[:, None] - value - np.hypot(reach_down[:, None], reach_up)
    np.fill_diagonal(floors, 0)
    return floors


def ratio_floors(value: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Entry [i, j] is the lower limit of slice i over slice j. The upper limit is 1 over entry [j, i]."""
    product = np.outer(value, value)
    lower_term = (low * (2 * value - low))[:, None]
    upper_term = high * (2 * value - high)
    divisor = product + np.sqrt(np.maximum(product**2 - lower_term * upper_term, 0))
    floors = np.divide(lower_term, divisor, out=np.zeros_like(product), where=divisor > 0)
    np.fill_diagonal(floors, 1)
    return floors


class Pairs:
    """All pairs of two or more slices in one metric."""

    def __init__(self, estimates: Estimates, alpha: float) -> None:
        self.value = estimates.value
        self.low, self.high = estimates.tail_limits(all_pairs_z(len(estimates), alpha))
        self._widest_gap = estimates.widest_gap

    @cached_property
    def floors(self) -> np.ndarray:
        """Entry [i, j] is the least that slice i minus slice j can be."""
        return difference_floors(self.value, self.low, self.high)

    @property
    def ceilings(self) -> np.ndarray:
        """Entry [i, j] is the most that it can be."""
        return -self.floors.T

    def range(self) -> Interval:
        return figure(np.ptp(self.value), self.floors.max(), min(self.ceilings.max(), self._widest_gap))

    def variance(self) -> Interval:
        """The variance over slices is half the mean squared difference over all pairs."""
        nearest = np.maximum(self.floors, self.floors.T).clip(min=0)
        farthest = -np.minimum(self.floors, self.floors.T)
        most = min(np.mean(farthest**2) / 2, self._widest_gap**2 / 4)
        return figure(self.value.var(), np.mean(nearest**2) / 2, most)

    def ratios_to_highest(self) -> list[Figure]:
        if reason := why_no_ratio(self.value):
            return [no_figure(reason)] * len(self.value)
        floors = ratio_floors(self.value, self.low, self.high)
        return list(map(figure, self.value / self.value.max(), floors.min(axis=1), 1 / floors.max(axis=0)))

    def ratio(self) -> Figure:
        """The lowest value over the highest."""
        return worst(self.ratios_to_highest(), is_ratio=True)


def worst(figures: Sequence[Figure], *, is_ratio: bool) -> Figure:
    """The largest of several gaps, or the smallest of several ratios, whose intervals hold together."""
    ends = []
    for one in figures:
        if one["value"] is None:
            return one
        ends.append((one["value"], one["low"], one["high"]))
    return figure(*(np.min(ends, axis=0) if is_ratio else np.max(ends, axis=0)))


def joint_gap(parts: Sequence[Estimates], alpha: float, *, is_ratio: bool) -> Figure:
    """The worst range or ratio over several metrics, which share the error rate."""
    if min(map(len, parts)) < 2:
        return no_figure(TOO_FEW)
    pairs = [Pairs(part, alpha / len(parts)) for part in parts]
    return worst([one.ratio() if is_ratio else one.range() for one in pairs], is_ratio=is_ratio)
