"""A mean in each of several groups that are known only as probabilities.

Every estimator gives each row a factor for each group, and takes the ratio of two sums with those factors.

- "weighted" takes the probabilities themselves. Each group's figure then holds some of the others', so gaps shrink.
- "regression" takes the rows of (P'P)⁻¹P', which undoes that mixing. It is right if the probabilities are calibrated
  and bear on the outcome only through the group (Chen and others 2019; Elzayn and others 2023).
- "corrected" takes the weights that correction.py makes from the rows whose group is known.

A rate among positives is a ratio of two regressions over all rows, and not one regression among the positives: where
base rates differ, the probabilities are not calibrated there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from evenhand.fairness.predictions import Membership, Predictions
from evenhand.fairness.results import Estimator, Slice
from evenhand.fairness.slicing import everyone, groupings, subsets
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.estimates import Limits
from evenhand.fairness.stats.means import Means

TOO_ALIKE = "the probabilities differ too little between rows to tell it from the other groups"
NO_CASES = "the probabilities show no row of it that counts"
_DEPENDENCE = 1e-10
_MOST_LEVERAGE = 0.75


@dataclass(frozen=True)
class SharedMeans(Means):
    """Means from the same rows, where what one group is given too much of, another is given too little of.

    `rivalry` is each one's strongest negative correlation with another. Gaps take slices for independent, so their
    limits are widened by it, which covers the variance of any difference or ratio. A slice's own are not.
    """

    rivalry: np.ndarray

    def tail_limits(self, z: float) -> Limits:
        return replace(self, variance=self.variance * (1 + self.rivalry))._limits_around(self.value, z)

    def limits(self, alpha: float) -> Limits:
        return self._limits_around(self.value, special.ndtri(1 - alpha / 2))


class _Linearised(NamedTuple):
    """For each group: its `value`, and for one row of each entry, its share of that and its pull on it."""

    value: np.ndarray
    shares: np.ndarray
    pulls: np.ndarray


class Weighting:
    """Among these `rows`, with one column of `factors` for each group."""

    def __init__(self, factors: np.ndarray, people: Predictions, rows: np.ndarray) -> None:
        self._rows = rows
        self._count = np.ones(len(rows)) if people.count is None else people.count[rows]
        self._weight = people.weights[rows]
        self._person = None if people.person is None else pd.factorize(people.person[rows])[0]
        self.factors = factors
        self.is_determined = np.ones(factors.shape[1], dtype=bool)

    def _unexplained(self, values: np.ndarray) -> np.ndarray:
        return values

    def _linearised(self, averaged: Averaged) -> _Linearised:
        share = np.ones(len(self._rows)) if averaged.share is None else averaged.share[self._rows]
        values = averaged.values[self._rows] * share
        total = (self._weight * share) @ self.factors
        has_value = self.is_determined & (total > _DEPENDENCE * (self._weight @ abs(self.factors)))
        scale = np.where(has_value, 1 / np.where(has_value, total, 1), 0)
        value = (self._weight * values) @ self.factors * scale
        by_row = self.factors * scale * (self._weight / self._count)[:, None]
        residuals = self._unexplained(values)[:, None] - np.outer(self._unexplained(share), value)
        return _Linearised(np.where(has_value, value, np.nan), by_row * share[:, None], by_row * residuals)

    def _by_unit(self, by_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums for each person, or else the rows themselves, and how many units each stands for."""
        if self._person is None:
            return by_row, self._count
        sums = np.column_stack([np.bincount(self._person, column * self._count) for column in by_row.T])
        return sums, np.ones(len(sums))

    def influences(self, averaged: Averaged) -> np.ndarray:
        pulls, count = self._by_unit(self._linearised(averaged).pulls)
        return pulls * np.sqrt(count)[:, None]

    def means(self, averaged: Averaged) -> SharedMeans:
        """A value outside the metric's range is brought to its edge."""
        linearised = self._linearised(averaged)
        (shares, count), (pulls, _) = self._by_unit(linearised.shares), self._by_unit(linearised.pulls)
        concentration = count @ shares**2
        size = 1 / np.where(concentration > 0, concentration, 1)
        covariance = (pulls.T * count) @ pulls
        variance = np.diag(covariance)
        deviation = np.sqrt(np.where(variance > 0, variance, 1))
        rivalry = -(covariance / np.outer(deviation, deviation)).min(axis=1).clip(max=0)

        floor, ceiling = (np.full(len(size), bound) for bound in averaged.bounds)
        value = linearised.value.clip(floor, ceiling)
        above, below = pulls.max(axis=0).clip(min=0) * size, -pulls.min(axis=0).clip(max=0) * size
        if averaged.is_yes_or_no:
            above, below = np.maximum(above, 1 - value), np.maximum(below, value)
        third = count @ (pulls * pulls * pulls) * size**2
        return SharedMeans(value, size, variance * size, third, above * averaged.rarity, below, floor, ceiling, rivalry)


class Regression(Weighting):
    """Least squares on the `chances`, with residuals as in HC3."""

    def __init__(self, chances: np.ndarray, people: Predictions, rows: np.ndarray) -> None:
        gram = (chances.T * people.weights[rows]) @ chances
        lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
        scaled = gram / np.outer(lengths, lengths)
        inverse = np.linalg.pinv(scaled, rcond=_DEPENDENCE, hermitian=True)
        super().__init__(chances @ (inverse / np.outer(lengths, lengths)), people, rows)
        self.is_determined = np.isclose(np.diag(inverse @ scaled), 1, rtol=0, atol=1e-4)
        self._chances = chances
        leverage = (self.factors * chances).sum(axis=1) * self._weight / self._count
        self._inflation = 1 / (1 - leverage.clip(max=_MOST_LEVERAGE))

    def _unexplained(self, values: np.ndarray) -> np.ndarray:
        return (values - self._chances @ ((self._weight * values) @ self.factors)) * self._inflation


# The groupings that have an estimated attribute: alone, with each other, and crossed with the known ones.


@dataclass(frozen=True)
class Cell:
    """The `rows` of one known slice, and their `membership` of the estimated `slices` inside it."""

    slices: list[Slice]
    rows: np.ndarray
    membership: Membership

    @property
    def belonging(self) -> np.ndarray:
        """The best guess at how far each row is in each slice, for counting people."""
        return self.membership.chances if self.membership.corrected is None else self.membership.corrected

    def estimating(self, estimator: Estimator, people: Predictions) -> Weighting:
        if estimator == "regression":
            return Regression(self.membership.chances, people, self.rows)
        return Weighting(self.membership.chances if estimator == "weighted" else self.belonging, people, self.rows)


class Members(NamedTuple):
    """One estimated slice. Its mean of anything is the mean over these `rows`, weighted by their `factors`.

    `size` is the expected number of rows that belong to it.
    """

    values: Slice
    rows: np.ndarray
    factors: np.ndarray
    size: int


@dataclass(frozen=True)
class EstimatedGrouping:
    """The first of the `estimators` gives the report's own figures."""

    by: list[str]
    cells: list[Cell]
    estimators: list[Estimator]

    def members(self, estimator: Estimator, people: Predictions) -> Iterator[Members]:
        """For every slice, in order. One that can't be told from the others has no factor but 0."""
        for cell in self.cells:
            fit, sizes = cell.estimating(estimator, people), people.sizes[cell.rows] @ cell.belonging
            # Each slice's factors add up to its own weight, as a known slice's do.
            scale = people.weights[cell.rows] @ cell.membership.chances if estimator == "regression" else 1.0
            by_slice = (fit.factors * fit.is_determined * scale).T
            for values, factors, size in zip(cell.slices, by_slice, sizes, strict=True):
                yield Members(values, cell.rows, factors, max(round(size), 0))


def estimated_groupings(people: Predictions) -> Iterator[EstimatedGrouping]:
    names = list(people.estimated)
    for subset in subsets(len(names)):
        estimated = [names[index] for index in subset]
        joint = joint_membership([people.estimated[name] for name in estimated])
        choices = product(*(people.estimated[name].groups for name in estimated))
        slices = [dict(zip(estimated, choice, strict=True)) for choice in choices]
        estimators: list[Estimator] = ["regression", "weighted"]
        if joint.corrected is not None:
            estimators.insert(0, "corrected")
        for known in (everyone(len(people)), *groupings(replace(people, named={}))):
            cells = [_cell(values, rows, slices, joint) for values, rows in zip(known.slices, known.rows, strict=True)]
            yield EstimatedGrouping([*known.by, *estimated], cells, estimators)


def joint_membership(memberships: Sequence[Membership]) -> Membership:
    """Two estimated attributes are taken to be independent, given their probabilities."""
    if len(memberships) == 1:
        return memberships[0]

    def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)

    groups = [" × ".join(choice) for choice in product(*(one.groups for one in memberships))]
    return Membership(groups, reduce(crossed, (one.chances for one in memberships)))


def _cell(known: Slice, rows: np.ndarray, slices: list[Slice], joint: Membership) -> Cell:
    """Without the groups that nobody in it can belong to."""
    own = joint[rows]
    is_possible = own.chances.any(axis=0)
    if own.corrected is not None:
        is_possible |= own.truth.any(axis=0)
    kept = np.flatnonzero(is_possible)
    return Cell([known | slices[index] for index in kept], rows, own.of_groups(kept))
