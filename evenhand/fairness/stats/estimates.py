"""What gaps, verdicts and comparisons need to know of a metric, whatever its kind."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import special

from evenhand.fairness.results import Interval, Significance, figure

# For each slice, the lower and the upper limit.
Limits = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Estimates(ABC):
    """One metric over several slices. Every field, in a subclass too, is an array with one entry a slice.

    `size` is the number of independent cases that a slice is worth. Limits must narrow as it grows.
    """

    value: np.ndarray
    size: np.ndarray

    # The most by which two values can differ.
    widest_gap: ClassVar[float] = math.inf

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, slices: np.ndarray | list[int]) -> Self:
        return replace(self, **{name: values[slices] for name, values in vars(self).items()})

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

    @abstractmethod
    def tail_limits(self, z: float) -> Limits:
        """Limits that each miss the truth no more often than a standard normal exceeds `z`. Gaps are built on them."""

    def limits(self, alpha: float) -> Limits:
        """The interval that is shown beside each value."""
        return self.tail_limits(special.ndtri(1 - alpha / 2))

    def figures(self, alpha: float) -> list[Interval]:
        return list(map(figure, self.value, *self.limits(alpha)))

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
