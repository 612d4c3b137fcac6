"""Whether the gap between two slices is the same in every cell, such as a stratum, a period or a band of a number.

A cell's gap is set against its variance if the two slices' rows there were dealt out anew. That holds for cells of two
rows as for large ones. The sum over cells is Cochran's Q, and the spread of the true gaps DerSimonian and Laird's.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.means import ROUNDING

# The gaps are taken to range over so many of their standard deviations each way, or with few cells over their own.
REACH, FEW_CELLS = 2.0, 10
# So many standard errors are taken off a gap, since the widest of several is overstated.
BENEFIT = 1.645
# A slice's usual variance counts for so many cases in each cell.
PRIOR_CASES = 5


class Sums(NamedTuple):
    """One slice's, for each cell: of the weights, their squares, and the weighted powers of the values."""

    weight: np.ndarray
    squares: np.ndarray
    first: np.ndarray
    second: np.ndarray
    level: np.ndarray


def cell_sums(averaged: Averaged, levels: np.ndarray, people: Predictions, rows: np.ndarray, cells: np.ndarray) -> Sums:
    """`levels` are what a ratio is taken of. A person's rows in one cell are one case."""
    weight, squares = averaged.weights(people, rows)
    values, cell, count = averaged.values[rows], cells[rows], int(cells.max()) + 1
    level = np.bincount(cell, weight * levels[rows], count)
    inside = 0.0 if averaged.moments is None else averaged.moments.second[rows]
    if people.person is not None:
        case, keys = pd.factorize(people.person[rows].astype(np.int64) * count + cell)
        sums, weight = np.bincount(case, weight * values), np.bincount(case, weight)
        values, squares, cell = sums / np.where(weight > 0, weight, 1), weight**2, keys % count
    summed = (weight, squares, weight * values, weight * values**2 + inside)
    return Sums._make([*(np.bincount(cell, one, count) for one in summed), level])


class Gaps:
    """The first slice less the second, in the `cells` that can show a gap. If `is_relative`, over the cell's level."""

    def __init__(self, one: Sums, other: Sums, *, is_yes_or_no: bool, is_relative: bool) -> None:
        both = Sums(*map(np.add, one, other))
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, level = both.first / both.weight, both.level / both.weight
            spread = both.second / both.weight - mean**2
            is_telling = (one.weight > 0) & (other.weight > 0) & (spread > ROUNDING * both.second / both.weight)
        self.cells = np.flatnonzero(is_telling & ((level > 0) | (not is_relative)))
        one, other = (Sums(*(part[self.cells] for part in sums)) for sums in (one, other))
        spread, scale = spread[self.cells], level[self.cells] if is_relative else 1.0

        sizes = np.array([sums.weight**2 / sums.squares for sums in (one, other)])
        means = np.array([sums.first / sums.weight for sums in (one, other)])
        size = sizes.sum(axis=0)
        variance = spread * size / (size - 1) * (1 / sizes).sum(axis=0)
        if not is_yes_or_no:
            # The smaller slice's numbers may be the more spread out, which only all cells together show.
            own = np.array([sums.second / sums.weight for sums in (one, other)]) - means**2
            squares = own * sizes / scale**2
            usual = squares.sum(axis=1, keepdims=True) / (sizes - 1).sum(axis=1, keepdims=True).clip(min=1)
            drawn_in = (squares + PRIOR_CASES * usual) / (sizes - 1 + PRIOR_CASES)
            variance = np.maximum(variance, (drawn_in / sizes).sum(axis=0) * scale**2)
        self.value, self.variance = (means[0] - means[1]) / scale, variance / scale**2
        # With rare outcomes or a rare slice, a squared z varies more than a normal one's 2.
        of_values = _kurtosis((level * (1 - level))[self.cells].clip(min=ROUNDING)) if is_yes_or_no else 3.0
        self._noise = 2 + (of_values * _kurtosis(sizes.prod(axis=0) / size**2) / size).clip(min=0)

    @property
    def mean(self) -> float:
        return float(np.average(self.value, weights=1 / self.variance))

    def reaches(self, alpha: float) -> list[float]:
        """How far the cells' true gaps reach, with the surest figure first. It is empty unless they surely differ.

        Half of `alpha` is for a single cell that stands out, and half for the spread of them all.
        """
        if (count := len(self.cells)) < 2:
            return []
        weight, squared = 1 / self.variance, (self.value - self.mean) ** 2
        from_the_mean = np.maximum(self.variance - 1 / weight.sum(), ROUNDING * self.variance)
        stands_out = _tail(squared / from_the_mean, 1, self._noise) < alpha / 2 / count
        found = [self._at_least[stands_out].max()] if stands_out.any() else []

        freedom, noise = count - 1, self._noise.mean() * (count - 1)
        if _tail(weight @ squared, freedom, noise) < alpha / 2:
            excess = max(weight @ squared - freedom - BENEFIT * np.sqrt(noise), 0)
            deviation = np.sqrt(excess / (weight.sum() - weight @ weight / weight.sum()))
            most = self._at_least.max() if count <= FEW_CELLS else np.inf
            found += [min(abs(self.mean) + times * deviation, most) for times in (1, REACH)]
        return list(map(float, found))

    @property
    def _at_least(self) -> np.ndarray:
        return abs(self.value) - BENEFIT * np.sqrt(self.variance)


def _kurtosis(variance: np.ndarray) -> np.ndarray:
    """The excess kurtosis of a yes or no that has this variance."""
    return 1 / variance - 6


def _tail(statistic: np.ndarray | float, mean: float, variance: np.ndarray | float) -> np.ndarray:
    """Of a scaled chi-squared variable with this mean and variance (Satterthwaite 1946)."""
    return np.asarray(special.gammaincc(mean**2 / variance, statistic * mean / variance))
