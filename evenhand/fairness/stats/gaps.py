"""Gaps between slices, with intervals that hold over all pairs at once.

Each pair's interval is recovered from the two slices' own limits (MOVER: Newcombe 1998; Donner and Zou
2012). The range and the ratio are extremes over pairs, so their limits are the extremes of the pairs' limits.
Unlike a bootstrap of the range, this reaches 0 whenever the slices may all be equal.
"""

from collections.abc import Sequence

import numpy as np

from evenhand.fairness.stats.intervals import Estimates, Figure, all_pairs_z, figure, no_figure

TOO_FEW = "fewer than two slices can be compared"


def difference_floors(value: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Entry [i, j] is the lower limit of slice i minus slice j. The upper limit is minus entry [j, i]."""
    floors = value[:, None] - value - np.hypot((value - low)[:, None], high - value)
    np.fill_diagonal(floors, 0)
    return floors


def ratio_floors(value: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Entry [i, j] is the lower limit of slice i over slice j. The upper limit is 1 over entry [j, i]."""
    product, top = np.outer(value, value), (low * (2 * value - low))[:, None]
    bottom = product + np.sqrt(np.maximum(product**2 - top * (high * (2 * value - high)), 0))
    floors = np.divide(top, bottom, out=np.zeros_like(product), where=bottom > 0)
    np.fill_diagonal(floors, 1)
    return floors


class Pairs:
    """All pairs of two or more slices in one metric."""

    def __init__(self, estimates: Estimates, alpha: float, scale: float = 1.0) -> None:
        self.value, self.scale = estimates.value, scale
        self.low, self.high = estimates.tail_limits(all_pairs_z(len(estimates), alpha))

    def floors(self) -> np.ndarray:
        return self.scale * difference_floors(self.value, self.low, self.high)

    def range(self) -> Figure:
        floors = self.floors()
        return figure(self.scale * np.ptp(self.value), floors.max(), min(-floors.min(), self.scale))

    def variance(self) -> Figure:
        """The variance over slices is half the mean squared difference over all pairs."""
        floors = self.floors()
        nearest, farthest = np.maximum(floors, floors.T).clip(min=0), -np.minimum(floors, floors.T)
        ceiling = min(np.mean(farthest**2) / 2, self.scale**2 / 4)
        return figure(self.scale**2 * self.value.var(), np.mean(nearest**2) / 2, ceiling)

    def ratios_to_highest(self) -> list[Figure]:
        if not self.value.max():
            return [no_figure("the highest rate is 0")] * len(self.value)
        floors = ratio_floors(self.value, self.low, self.high)
        return list(map(figure, self.value / self.value.max(), floors.min(axis=1), 1 / floors.max(axis=0)))

    def ratio(self) -> Figure:
        """The lowest value over the highest."""
        return worst(self.ratios_to_highest(), is_ratio=True)


def worst(figures: Sequence[Figure], *, is_ratio: bool) -> Figure:
    """The largest of several gaps, or the smallest of several ratios, whose intervals hold together."""
    if missing := [one for one in figures if one["value"] is None]:
        return missing[0]
    pick = min if is_ratio else max
    return figure(*(pick(one[part] for one in figures) for part in ("value", "low", "high")))


def joint_gap(parts: Sequence[Estimates], alpha: float, *, is_ratio: bool, scale: float = 1.0) -> Figure:
    """The worst range or ratio over several metrics, which share the error rate."""
    if min(map(len, parts)) < 2:
        return no_figure(TOO_FEW)
    pairs = [Pairs(part, alpha / len(parts), scale) for part in parts]
    return worst([one.ratio() if is_ratio else one.range() for one in pairs], is_ratio=is_ratio)
