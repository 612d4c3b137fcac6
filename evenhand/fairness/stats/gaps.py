"""Gaps between slices, with intervals that hold over all pairs at once.

Each pair's interval comes from the estimates. The range and the ratio are extremes over pairs, so their limits are the
extremes of the pairs' limits. Unlike a bootstrap of the range, this reaches 0 whenever the slices may all be equal.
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


class Pairs:
    """All pairs of two or more slices in one metric."""

    def __init__(self, estimates: Estimates, alpha: float) -> None:
        self._estimates = estimates
        self._z = all_pairs_z(len(estimates), alpha)
        self.value = estimates.value

    @cached_property
    def floors(self) -> np.ndarray:
        """Entry [i, j] is the least that slice i minus slice j can be."""
        return self._estimates.difference_floors(self._z)

    @property
    def ceilings(self) -> np.ndarray:
        """Entry [i, j] is the most that it can be."""
        return -self.floors.T

    def range(self) -> Interval:
        widest = self._estimates[self._estimates.furthest_apart(None, is_ratio=False)]
        value = widest.distances(is_ratio=False).max()
        return figure(value, self.floors.max(), min(self.ceilings.max(), widest.widest_gap))

    def variance(self) -> Interval:
        """The variance over slices is half the mean squared difference over all pairs."""
        nearest = np.maximum(self.floors, self.floors.T).clip(min=0)
        farthest = -np.minimum(self.floors, self.floors.T)
        most = min(np.mean(farthest**2) / 2, self._estimates.widest_gap**2 / 4)
        value = np.mean(self._estimates.distances(is_ratio=False) ** 2) / 2 if self.is_uneven else self.value.var()
        return figure(value, np.mean(nearest**2) / 2, most)

    def ratios_to_highest(self) -> list[Figure]:
        if reason := why_no_ratio(self.value):
            return [no_figure(reason)] * len(self.value)
        floors, ratios = self._estimates.ratio_floors(self._z), self.value / self.value.max()
        if self.is_uneven:
            ratios = 1 - self._estimates.distances(is_ratio=True).max(axis=0)
        return list(map(figure, ratios, floors.min(axis=1), 1 / floors.max(axis=0)))

    def ratio(self) -> Figure:
        """The lowest value over the highest."""
        return worst(self.ratios_to_highest(), is_ratio=True)

    @cached_property
    def is_uneven(self) -> bool:
        """Whether a slice's level depends on whom it is compared with."""
        return bool((self._estimates.levels != self.value[:, None]).any())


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
