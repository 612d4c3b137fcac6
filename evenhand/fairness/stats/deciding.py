"""The interval that a verdict is read from. Its two ends answer different questions, so each has its own z.

A pass needs every pair to be within the bound. It is wrong only if the pair that is truly worst looks fine, and that is
one pair however many there are (an intersection-union test). A fail needs only one pair, and any may err by chance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.fairness.results import Figure, figure, no_figure
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.gaps import TOO_FEW, why_no_ratio, worst
from evenhand.fairness.stats.multiplicity import all_pairs_z, bonferroni_z


@dataclass(frozen=True)
class ComparedPairs:
    """The pairs of slices that a rule bounds in one metric: all, or those with the slice at position `reference`."""

    estimates: Estimates
    reference: int | None = None

    @property
    def count(self) -> int:
        slices = len(self.estimates)
        return math.comb(slices, 2) if self.reference is None else slices - 1

    def with_evidence(self, factor: float) -> Self:
        return replace(self, estimates=self.estimates.with_evidence(factor))

    def without_thin(self) -> "ComparedPairs":
        """The pairs whose intervals can be relied on."""
        return self.among(~self.estimates.is_thin)

    def among(self, is_kept: np.ndarray) -> "ComparedPairs":
        kept = np.flatnonzero(is_kept).tolist()
        if self.reference is None:
            return ComparedPairs(self.estimates[kept])
        if self.reference not in kept:
            return ComparedPairs(self.estimates[[]])
        return ComparedPairs(self.estimates[kept], kept.index(self.reference))

    def joint_z(self, alpha: float) -> float:
        """The z at which the intervals of all these pairs hold at once."""
        return all_pairs_z(len(self.estimates), alpha) if self.reference is None else bonferroni_z(self.count, alpha)

    def furthest_apart(self, *, is_ratio: bool) -> list[int]:
        """The positions of the lower and the higher slice of the pair that looks worst."""
        return self.estimates.furthest_apart(self.reference, is_ratio=is_ratio)

    def surest_apart(self, z: float, *, is_ratio: bool) -> tuple[float, list[int]] | None:
        """The pair that is furthest apart when each gets the benefit of the doubt at `z`, and how far that is.

        The distance is the least difference, or one less the highest ratio. None if no pair has a ratio.
        """
        estimates, levels = self.estimates, self.estimates.levels
        is_pair = (levels >= levels.T) & estimates.ordered_pairs(self.reference)
        if is_ratio:
            is_pair &= (levels > 0) & (levels.T >= 0)
        if not z:
            distance = estimates.distances(is_ratio=is_ratio)
        else:
            distance = 1 - 1 / estimates.ratio_floors(z).clip(min=1e-9) if is_ratio else estimates.difference_floors(z)
        if not is_pair.any():
            return None
        higher, lower = np.unravel_index(np.where(is_pair, distance, -np.inf).argmax(), is_pair.shape)
        return float(distance[higher, lower]), [int(lower), int(higher)]

    def worst_pair(self, z: float, *, is_ratio: bool) -> Figure:
        """The widest difference or the lowest ratio, with each pair's limits taken at `z`."""
        value, ends = self.estimates.value, self.furthest_apart(is_ratio=is_ratio)
        lower, higher = self.estimates.levels[ends, ends[::-1]]
        if is_ratio and (reason := why_no_ratio(np.array([value.min(), higher]))):
            return no_figure(reason)
        floors = self.estimates.ratio_floors(z) if is_ratio else self.estimates.difference_floors(z)
        if self.reference is not None:
            # In both directions, or naming the worst-off slice as the reference would give a pass.
            floors = np.append(floors[self.reference], floors[:, self.reference])
        if is_ratio:
            return figure(lower / higher, floors.min(), 1 / floors.max())
        return figure(higher - lower, floors.max(), min(-floors.min(), self.estimates.widest_gap))


def deciding_interval(parts: Sequence[ComparedPairs], alpha: float, fail_alpha: float, *, is_ratio: bool) -> Figure:
    """The worst pair over several metrics. All their pairs share `fail_alpha`, and each has `alpha` to itself."""
    if min((len(part.estimates) for part in parts), default=0) < 2:
        return no_figure(TOO_FEW)
    each_alone = [part.worst_pair(bonferroni_z(1, alpha), is_ratio=is_ratio) for part in parts]
    all_at_once = [part.worst_pair(part.joint_z(fail_alpha / len(parts)), is_ratio=is_ratio) for part in parts]
    for_pass, for_fail = worst(each_alone, is_ratio=is_ratio), worst(all_at_once, is_ratio=is_ratio)
    if for_pass["value"] is None or for_fail["value"] is None:
        return for_pass
    if is_ratio:
        return figure(for_pass["value"], for_pass["low"], for_fail["high"])
    return figure(for_pass["value"], for_fail["low"], for_pass["high"])
