"""What is left of a quantity's values when many rows become one entry. It is all that their intervals need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Moments:
    """Sums over each entry's rows, where w is a row's weight and d is its value less the entry's `mean`.

    Attributes:
        weight: Of w, and `squares` of w².
        second: Of w d², and `third` of w d³.
        first_by_squares: Of w² d, and `second_by_squares` of w² d².
        low: The lowest value that has any weight, and `high` the highest.
    """

    mean: np.ndarray
    weight: np.ndarray
    squares: np.ndarray
    second: np.ndarray
    third: np.ndarray
    first_by_squares: np.ndarray
    second_by_squares: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of_rows(cls, values: np.ndarray, weight: np.ndarray, squares: np.ndarray) -> Self:
        none = np.zeros(len(values))
        return cls(values, weight, squares, none, none, none, none, values, values)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})

    def __getitem__(self, entries: np.ndarray) -> Self:
        return type(self)(**{name: values[entries] for name, values in vars(self).items()})

    def about(self, centre: np.ndarray | float) -> Self:
        """The same sums, with d taken from `centre`."""
        shift = self.mean - centre
        return type(self)(
            mean=self.mean - shift,
            weight=self.weight,
            squares=self.squares,
            second=self.second + shift**2 * self.weight,
            third=self.third + shift * (3 * self.second + shift**2 * self.weight),
            first_by_squares=self.first_by_squares + shift * self.squares,
            second_by_squares=self.second_by_squares + shift * (2 * self.first_by_squares + shift * self.squares),
            low=self.low,
            high=self.high,
        )

    def pooled(self, into: np.ndarray, entries: int) -> Self:
        """`into` says which of the new entries each joins."""
        weight = np.bincount(into, self.weight, entries)
        mean = np.bincount(into, self.weight * self.mean, entries) / np.where(weight > 0, weight, 1)
        low, high = np.full(entries, np.inf), np.full(entries, -np.inf)
        counts = self.weight > 0
        np.minimum.at(low, into[counts], self.low[counts])
        np.maximum.at(high, into[counts], self.high[counts])
        # So that rounding can't make a constant vary.
        mean = np.where(low == high, low, mean)
        moved = vars(self.about(mean[into]))
        summed = ("squares", "second", "third", "first_by_squares", "second_by_squares")
        sums = {name: np.bincount(into, moved[name], entries) for name in summed}
        return type(self)(mean=mean, weight=weight, low=low, high=high, **sums)
