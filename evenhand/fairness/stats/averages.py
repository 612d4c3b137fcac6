"""How precise a weighted sum of rows is: a slice's mean, or one side of a pooled or an adjusted gap.

A row's pull is what its residual adds to the sum. Independent rows' squared pulls add up to the variance. Where rows
belong together, those of one person or one list are added first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.core.privacy import DOMINANT_SHARE
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.clusters import ByUnit, Precision, over_units
from evenhand.fairness.stats.means import ROUNDING, Means
from evenhand.fairness.stats.moments import Moments


@dataclass(frozen=True)
class Averaged:
    """A metric that is the mean of a value over rows.

    Attributes:
        values: One for each entry.
        share: How far each entry counts, as only positives do in a true positive rate. None if all do.
        moments: Where an entry stands for rows of different values.
        is_yes_or_no: Whether a row can always turn out 0 or 1, even if none did.
        rarity: How many times further out than any that was seen the next extreme value is taken to lie.
        opposite: The values on the other side, which an impact ratio takes where being selected is a harm.
        is_amount: Whether a value is someone's own figure, such as pay, which an interval must not give away.
    """

    values: np.ndarray
    share: np.ndarray | None = None
    moments: Moments | None = None
    is_yes_or_no: bool = False
    rarity: float = 1.0
    opposite: np.ndarray | None = None
    is_amount: bool = False

    def weights(self, people: Predictions, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These entries' sums of weights and of squared weights."""
        weight = np.ones(len(rows)) if people.is_plain else people.weights[rows]
        squares = weight**2 if people.squares is None else people.squares[rows]
        if self.share is None:
            return weight, squares
        return weight * self.share[rows], squares * self.share[rows] ** 2

    @property
    def bounds(self) -> tuple[float, float]:
        if self.is_yes_or_no:
            return 0.0, 1.0
        least = self.values.min() if self.moments is None else self.moments.low.min()
        return 0.0 if least >= 0 else -np.inf, np.inf


class Term(NamedTuple):
    """An estimate that is the sum over `rows` of `factor` times weight times value.

    `fitted` is what each value is expected to be. `inflation` makes up for a residual that the fit has drawn in.
    """

    value: float
    rows: np.ndarray
    factor: np.ndarray | float
    fitted: np.ndarray | float
    inflation: np.ndarray | float = 1.0


class _Residuals(NamedTuple):
    """A term's, with its rows taken as independent. `total` is the sum of factor times weight."""

    precision: Precision
    total: float
    weight: float
    second: float
    third: float
    pulls: ByUnit


def slice_terms(averaged: Averaged, people: Predictions, slices: Sequence[np.ndarray]) -> list[Term]:
    """Each slice's mean, which is NaN where nothing in it counts."""
    terms = []
    for rows in slices:
        weight, _ = averaged.weights(people, rows)
        if total := weight.sum():
            mean = float(weight @ averaged.values[rows] / total)
            terms.append(Term(mean, rows, 1 / total, mean))
        else:
            terms.append(Term(np.nan, rows[:0], 0.0, 0.0))
    return terms


def estimate_terms(terms: Sequence[Term], averaged: Averaged, people: Predictions) -> Means:
    """The terms are those that will be compared with each other."""
    value = np.array([term.value for term in terms])
    found = [_residuals(term, averaged, people) for term in terms]
    by_row = Precision(*np.array([one.precision for one in found]).T)
    precision, independent = over_units(by_row, [one.pulls for one in found], people)

    unseen_above, unseen_below = _unseen_extremes(found, value, independent, averaged)
    # An unseen extreme case is one person or row, however many lists there are.
    step = np.array([one.total for one in found]) / independent
    above = np.maximum(precision.above, unseen_above * step) * averaged.rarity
    below = np.maximum(precision.below, unseen_below * step)
    size = precision.size
    floor, ceiling = (np.full(len(terms), bound) for bound in averaged.bounds)
    variance, third = precision.variance * size, precision.third * size**2
    return Means(value, size, variance, third, above * size, below * size, floor, ceiling)


def _residuals(term: Term, averaged: Averaged, people: Predictions) -> _Residuals:
    rows, factor = term.rows, term.factor
    weight, squares = averaged.weights(people, rows)
    residual = averaged.values[rows] - term.fitted
    shares = factor * weight
    if not (total := shares.sum()):
        return _Residuals(Precision(1.0, 0.0, 0.0, 0.0, 0.0), 0.0, 0.0, 0.0, 0.0, ByUnit(rows, shares, 0 * shares))

    if averaged.moments is None:
        squared = residual * residual
        second, by_squares = weight * squared, squares * squared
        third, lowest, highest = second * residual, residual, residual
    else:
        moments = averaged.moments[rows].about(term.fitted)
        second, third, by_squares = moments.second, moments.third, moments.second_by_squares
        lowest, highest = (np.where(weight > 0, end - term.fitted, 0) for end in (moments.low, moments.high))

    size = total**2 / np.sum(factor**2 * squares)
    # The weight of a typical row. Taking it for every row's lets a folder be audited from its moments.
    typical = np.sum(factor**2 * squares) / np.sum(factor**2 * weight)
    counts = shares > 0
    blur = _blur(second.sum() / typical, lowest[counts], highest[counts]) if averaged.is_amount else 1.0
    scale = factor * term.inflation * blur
    precision = Precision(
        size=size,
        variance=np.sum(scale**2 * by_squares),
        third=typical**2 * np.sum(scale**3 * third),
        above=typical * np.max(scale * highest, where=counts, initial=0),
        below=-typical * np.min(scale * lowest, where=counts, initial=0),
    )
    pulls = ByUnit(rows, shares, scale * weight * residual)
    return _Residuals(precision, total, weight.sum(), blur**2 * second.sum(), blur**3 * third.sum(), pulls)


def _blur(squares: float, lowest: np.ndarray, highest: np.ndarray) -> float:
    """Where one amount is nearly all the variance, the factor that takes it up to a power of two.

    An interval then shows that power, and not the amount.
    """
    furthest = max(highest.max(initial=0), -lowest.min(initial=0))
    if not furthest or furthest**2 < DOMINANT_SHARE * squares:
        return 1.0
    return float(2 ** np.ceil(np.log2(furthest)) / furthest)


def _unseen_extremes(
    found: Sequence[_Residuals], value: np.ndarray, cases: np.ndarray, averaged: Averaged
) -> tuple[np.ndarray | float, np.ndarray | float]:
    """How far above and below its mean a slice's next row may lie, by what all the slices show.

    These are the two values of the one two-valued distribution that has the residuals' variance and skewness. One
    that is too rare to be expected among twice a slice's cases is scaled down, or one outlier would blur every slice.
    """
    known = value[~np.isnan(value)]
    if not len(known):
        return 0.0, 0.0
    if averaged.is_yes_or_no:
        return 1 - value.clip(0, 1), value.clip(0, 1)
    weight = sum(one.weight for one in found)
    variance = sum(one.second for one in found) / weight
    if variance <= (ROUNDING * abs(known).max()) ** 2:
        return np.ptp(known), np.ptp(known)
    lean = sum(one.third for one in found) / weight / variance / 2
    reach = np.sqrt(variance + lean**2)
    above, below = reach + lean, reach - lean
    chance_above = below / (above + below)
    return above * (2 * cases * chance_above).clip(max=1), below * (2 * cases * (1 - chance_above)).clip(max=1)
