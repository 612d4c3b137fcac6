"""What gaps, verdicts and comparisons need to know of a metric, whatever its kind."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from evenhand.fairness.results import Interval, Significance, figure

# For each slice, the lower and the upper limit.
Limits = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Estimates(ABC):
    """One metric over several independent slices. Every field, in a subclass too, is an array with one entry a slice.

    `size` is the number of independent cases that a slice is worth. Limits must narrow as it grows.
    """

    value: np.ndarray
    size: np.ndarray

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, slices: np.ndarray | list[int]) -> Self:
        return replace(self, **{name: values[slices] for name, values in vars(self).items()})

    @property
    def widest_gap(self) -> float:
        """The most by which two values can differ."""
        return math.inf

    @property
    def alone(self) -> "Estimates":
        """Each slice by itself, without whatever is known of the pairs."""
        return self

    @property
    def is_thin(self) -> np.ndarray:
        """Marks the slices whose limits are only a guide. They prevent a pass, and can't cause a fail."""
        return np.zeros(len(self), dtype=bool)

    @property
    def is_share(self) -> bool:
        """Whether no value can exceed 1."""
        return self.widest_gap < math.inf

    def with_evidence(self, factor: float) -> Self:
        """The same values, as if measured on `factor` times the rows."""
        return replace(self, size=self.size * factor)

    def moved_to(self, value: np.ndarray) -> list[Self]:
        """With other values and the same evidence, in each way that this can be meant."""
        return [replace(self, value=value)]

    @abstractmethod
    def tail_limits(self, z: float) -> Limits:
        """Limits that each miss the truth no more often than a standard normal exceeds `z`. Gaps are built on them."""

    def limits(self, alpha: float) -> Limits:
        """The interval that is shown beside each value."""
        return self.tail_limits(special.ndtri(1 - alpha / 2))

    def figures(self, alpha: float) -> list[Interval]:
        return list(map(figure, self.value, *self.limits(alpha)))

    # Pairs. Their limits are recovered from the two slices' own (MOVER: Newcombe 1998; Donner and Zou 2012).

    @property
    def levels(self) -> np.ndarray:
        """Entry [i, j] is slice i's value where it is compared with slice j."""
        return np.broadcast_to(self.value[:, None], (len(self), len(self)))

    def distances(self, *, is_ratio: bool) -> np.ndarray:
        """Entry [i, j] is slice i minus slice j or, for a ratio, the share of slice i's value that slice j lacks."""
        levels = self.levels
        if not is_ratio:
            return np.asarray(levels - levels.T)
        return np.where(levels > 0, 1 - levels.T / np.where(levels > 0, levels, 1), 0)

    def ordered_pairs(self, reference: int | None) -> np.ndarray:
        """Marks the pairs that are compared, in both orders: all, or those with the slice at position `reference`."""
        is_pair = ~np.eye(len(self), dtype=bool)
        if reference is None:
            return is_pair
        is_reference = np.arange(len(self)) == reference
        return np.asarray(is_pair & (is_reference[:, None] | is_reference))

    def furthest_apart(self, reference: int | None, *, is_ratio: bool) -> list[int]:
        """The positions of the lower and the higher slice of the pair that looks worst."""
        lowest, highest = int(self.value.argmin()), int(self.value.argmax())
        if reference is None:
            return [lowest, highest]
        low, base, high = self.value[[lowest, reference, highest]]
        # low / base < base / high, without dividing by a rate that may be 0.
        is_worse_below = (low * high < base**2) if is_ratio else (base - low > high - base)
        return [lowest, reference] if is_worse_below or base == high else [reference, highest]

    def difference_floors(self, z: float) -> np.ndarray:
        """Entry [i, j] is the lower limit of slice i minus slice j. The upper limit is minus entry [j, i]."""
        value, (low, high) = self.value, self.tail_limits(z)
        floors = value[:, None] - value - np.hypot((value - low)[:, None], high - value)
        np.fill_diagonal(floors, 0)
        return floors

    def ratio_floors(self, z: float) -> np.ndarray:
        """Entry [i, j] is the lower limit of slice i over slice j. The upper limit is 1 over entry [j, i]."""
        value, (low, high) = self.value, self.tail_limits(z)
        product = np.outer(value, value)
        lower_term = (low * (2 * value - low))[:, None]
        upper_term = high * (2 * value - high)
        divisor = product + np.sqrt(np.maximum(product**2 - lower_term * upper_term, 0))
        floors = np.divide(lower_term, divisor, out=np.zeros_like(product), where=divisor > 0)
        np.fill_diagonal(floors, 1)
        return floors

    def test_pair(self) -> Significance:
        """A two-sided test that these two slices have the same true value."""
        low, high = self.tail_limits(1.0)
        lower, higher = np.argsort(self.value)
        error = np.hypot(high[lower] - self.value[lower], self.value[higher] - low[higher])
        return Significance(test="normal", p_value=normal_p_value(np.ptp(self.value), error))

    def trusted_correlation(self, other: Self, measured: np.ndarray) -> np.ndarray:
        """How much of the correlation between two models' errors may be used to narrow a change's interval."""
        return measured


def normal_p_value(difference: float, error: float) -> float:
    return float(2 * special.ndtr(-abs(difference) / error)) if error else 1.0
