"""Intervals for the gap between two slices that were measured on the same cases.

A pair's difference gets Student's interval on the cases' own differences, with the allowances of means.py for skew and
for one more extreme case. Its ratio gets Fieller's (1954) with the same allowances. Where names are a sample too, their
variance is added at its own degrees of freedom.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from evenhand.fairness.results import Significance
from evenhand.fairness.stats.estimates import Estimates, Limits
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.fairness.stats.names import NameVariance

# The p-value of a z beyond this is under 1e-15.
_FURTHEST_Z = 8.0


@dataclass(frozen=True)
class Contrast:
    """Entry [i, j] is about slice i less some multiple of slice j, from the cases' pulls on that.

    `variance` and `third` sum their squares and cubes, and `fall` is how far one more extreme case would pull it down.
    """

    variance: np.ndarray
    third: np.ndarray
    fall: np.ndarray

    def among(self, pairs: tuple[np.ndarray, ...]) -> "Contrast":
        return Contrast(self.variance[pairs], self.third[pairs], self.fall[pairs])

    def with_evidence(self, factor: float) -> "Contrast":
        return Contrast(self.variance / factor, self.third / factor**2, self.fall / factor)

    def squared_multiplier(self, cases: np.ndarray, z: float) -> np.ndarray:
        """The squared reach below the estimate, over the variance with that extreme case."""
        cases = cases.clip(min=2)
        t, unbiased = -special.stdtrit(cases - 1, special.ndtr(-z)), cases / (cases - 1)
        variance = (self.variance + self.fall**2) * unbiased
        skewness = (self.fall**3 - self.third).clip(min=0) / (variance**1.5).clip(min=1e-300)
        return np.asarray(unbiased * (t + skewness * (2 * z * t + 1) / 3) ** 2)


@dataclass(frozen=True)
class Paired(Estimates):
    """`own` has each slice by itself. In the matrices, entry [i, j] is about slice i in its comparison with slice j.

    Attributes:
        offset: Its value on the cases that the two are compared on, less its `value`.
        cases: How many independent cases the comparison is worth.
        variance: Of its value there, and `covariance` with the other's.
        difference: The cases' pulls on the difference, and `ratio` those on each value times the other.
        unseen: How far one more extreme case would raise the other slice alone, which is what lowers a ratio.
        is_paired: Where it is false, the two slices are taken as independent.
        span: The most that two rows differ, which is all that is known of a pair with too few cases.
    """

    own: Estimates
    offset: np.ndarray
    cases: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray
    difference: Contrast
    ratio: Contrast
    unseen: np.ndarray
    is_paired: np.ndarray
    span: float
    names: NameVariance | None = None

    def __getitem__(self, slices: np.ndarray | list[int]) -> Self:
        """Two slices alone have the values at which they are compared."""
        kept = np.asarray(slices, dtype=int)
        pairs = np.ix_(kept, kept)
        value, offset = self.value[kept], self.offset[pairs]
        if len(kept) == 2:
            value, offset = value + offset.sum(axis=1), np.zeros_like(offset)
        return replace(
            self,
            value=value,
            size=self.size[kept],
            own=self.own[kept],
            offset=offset,
            cases=self.cases[pairs],
            variance=self.variance[pairs],
            covariance=self.covariance[pairs],
            difference=self.difference.among(pairs),
            ratio=self.ratio.among(pairs),
            unseen=self.unseen[pairs],
            is_paired=self.is_paired[pairs],
            names=self.names and self.names.among(kept),
        )

    @property
    def alone(self) -> Estimates:
        return replace(self.own, value=self.value, size=self.size)

    @property
    def widest_gap(self) -> float:
        return self.own.widest_gap

    @property
    def is_thin(self) -> np.ndarray:
        return self.alone.is_thin

    @property
    def is_share(self) -> bool:
        return self.own.is_share

    def with_evidence(self, factor: float) -> Self:
        """More cases, under the same names."""
        return replace(
            super().with_evidence(factor),
            cases=self.cases * factor,
            variance=self.variance / factor,
            covariance=self.covariance / factor,
            difference=self.difference.with_evidence(factor),
            ratio=self.ratio.with_evidence(factor),
            unseen=self.unseen / factor,
            names=self.names and self.names.with_evidence(factor),
        )

    def moved_to(self, value: np.ndarray) -> list[Self]:
        """The rows that move a value may complete the cases, which leaves no offsets."""
        moved = replace(self, value=value)
        return [moved, replace(moved, offset=np.zeros_like(self.offset))] if self.offset.any() else [moved]

    def tail_limits(self, z: float) -> Limits:
        return self.alone.tail_limits(z)

    def limits(self, alpha: float) -> Limits:
        return self.alone.limits(alpha)

    @property
    def levels(self) -> np.ndarray:
        return np.asarray(self.value[:, None] + self.offset)

    def furthest_apart(self, reference: int | None, *, is_ratio: bool) -> list[int]:
        if not self.offset.any():
            return super().furthest_apart(reference, is_ratio=is_ratio)
        distance = self.distances(is_ratio=is_ratio)
        is_pair = self.ordered_pairs(reference)
        higher, lower = np.unravel_index(np.where(is_pair, distance, -np.inf).argmax(), is_pair.shape)
        return [int(lower), int(higher)]

    def difference_floors(self, z: float) -> np.ndarray:
        pulls, levels = self.difference, self.levels
        squared_reach = pulls.squared_multiplier(self.cases, z) * (pulls.variance + pulls.fall**2)
        if self.names:
            own, shared = self.names.added(np.ones_like(levels), z)
            squared_reach += (own + own.T - 2 * shared).clip(min=0)
        floors = np.where(self.has_enough, levels - levels.T - np.sqrt(squared_reach), -self.span)
        np.fill_diagonal(floors, 0)
        return floors if self.is_paired.all() else np.where(self.is_paired, floors, self.alone.difference_floors(z))

    def ratio_floors(self, z: float) -> np.ndarray:
        """The ratio r at which slice i less r times slice j has a lower limit of 0."""
        top, bottom = self.levels, self.levels.T
        multiplier = self.ratio.squared_multiplier(self.cases, z)
        # The squared reach is of_top - 2 r of_both + r² of_bottom.
        of_top, of_both = multiplier * self.variance, multiplier * self.covariance
        of_bottom = multiplier * (self.variance.T + self.unseen**2)
        if self.names:
            own, shared = self.names.added(bottom, z)
            of_top, of_both, of_bottom = of_top + own, of_both + shared, of_bottom + own.T
        constant, half_linear, square = top**2 - of_top, top * bottom - of_both, bottom**2 - of_bottom
        divisor = half_linear + np.sqrt((half_linear**2 - constant * square).clip(min=0))
        is_known = self.has_enough & (constant > 0) & (divisor > 0) & (top > 0)
        floors = np.divide(constant, divisor, out=np.zeros_like(top), where=is_known)
        np.fill_diagonal(floors, 1)
        return floors if self.is_paired.all() else np.where(self.is_paired, floors, self.alone.ratio_floors(z))

    def test_pair(self) -> Significance:
        """The level at which the pair's interval just reaches 0, so that the two always agree."""
        if not self.is_paired.all():
            return self.alone.test_pair()
        if not self.has_enough[0, 1]:
            return Significance(test="none", p_value=1.0)
        inside, outside = 0.0, _FURTHEST_Z
        for _ in range(16):
            z = (inside + outside) / 2
            inside, outside = (z, outside) if self.difference_floors(z).max() > 0 else (inside, z)
        return Significance(test="paired", p_value=float(2 * special.ndtr(-inside)))

    @property
    def has_enough(self) -> np.ndarray:
        """Marks the pairs that have enough cases for an interval."""
        return self.cases >= FEWEST_CASES - 1e-9
