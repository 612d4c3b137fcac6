"""Pooled and adjusted gaps for any pair of slices, for the report and for the rules alike."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from evenhand.core.errors import InputError
from evenhand.fairness.contrasts.least_squares import Design
from evenhand.fairness.measuring.measurement import Measured
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Shape
from evenhand.fairness.slicing import groupings
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged, Term, estimate_terms
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.means import Means
from evenhand.fairness.stats.names import Names
from evenhand.fairness.stats.pairing import Pairing

# Two slices' means, each taken over the strata that they share, with Mantel and Haenszel's weights.
#
# A stratum with a and b rows of the two weighs ab / (a + b). The difference of the two means is then the pooled risk
# difference, and their ratio the pooled risk ratio (Greenland and Robins 1985).

# A stratum's own level takes up at most this share of a residual's variance.
MOST_POOLED_LEVERAGE = 0.75


class Pooled(NamedTuple):
    """`means` has the two slices'. `rows` are theirs in the `strata` that have both."""

    means: Estimates
    strata: int
    rows: np.ndarray


def pool(averaged: Averaged, people: Predictions, pair: tuple[np.ndarray, np.ndarray]) -> Pooled | None:
    """None if no stratum has both slices."""
    assert people.stratum is not None
    stratum, count = people.stratum.codes, len(people.stratum.categories)
    weights = [averaged.weights(people, rows)[0] for rows in pair]
    sizes = np.array([np.bincount(stratum[rows], weight, count) for rows, weight in zip(pair, weights, strict=True)])
    is_shared = (sizes[0] > 0) & (sizes[1] > 0)
    if not is_shared.any():
        return None

    sizes[:, ~is_shared] = 1
    sums = [
        np.bincount(stratum[rows], weight * averaged.values[rows], count)
        for rows, weight in zip(pair, weights, strict=True)
    ]
    shares = sizes / sizes.sum(axis=0)
    stratum_weight = is_shared * sizes[0] * shares[1]
    stratum_weight /= stratum_weight.sum()
    means = (sums / sizes) @ stratum_weight

    # Residuals are from one level for each stratum and one gap for all, so strata of two rows still have some.
    level, gap = np.sum(sums, axis=0) / sizes.sum(axis=0), means[0] - means[1]
    fitted = level + gap * shares[1], level - gap * shares[0]
    kept = [rows[is_shared[stratum[rows]]] for rows in pair]
    both = np.concatenate(kept)
    inflation = 1 / np.sqrt(1 - _leverage(averaged, people, both, stratum, count))
    terms = [
        Term(mean, rows, (stratum_weight / size)[stratum[rows]], expected[stratum[rows]], inflation[stratum[rows]])
        for mean, rows, size, expected in zip(means, kept, sizes, fitted, strict=True)
    ]
    return Pooled(estimate_terms(terms, averaged, people), int(is_shared.sum()), both)


def _leverage(averaged: Averaged, people: Predictions, rows: np.ndarray, stratum: np.ndarray, count: int) -> np.ndarray:
    """One over the number of independent cases in each stratum."""
    weight, squares = averaged.weights(people, rows)
    own = stratum[rows].astype(np.int64)
    total = np.bincount(own, weight, count)
    if people.person is not None:
        cases, case_of_row = np.unique(people.person[rows] * count + own, return_inverse=True)
        own, squares = cases % count, np.bincount(case_of_row, weight) ** 2
    return (np.bincount(own, squares, count) / np.where(total > 0, total, 1) ** 2).clip(max=MOST_POOLED_LEVERAGE)


# The gap between two slices that other columns leave unexplained, and how much each of those explains.
#
# The gap is the difference of the slices' coefficients in one least-squares fit. Its variance is HC3's (MacKinnon and
# White 1985). A column explains its coefficients times the slices' difference in it (Fortin 2008; Gelbach 2016), so the
# parts add up to the raw gap, in any order.

# A row that is alone in its category is fitted exactly, and has no say in any gap.
MOST_LEVERAGE = 0.99
_NO_SAY = 1e-9


class Adjustment:
    """One fit for all the `slices`. Each gap is two means, over the rows that the fit compares."""

    def __init__(self, averaged: Averaged, people: Predictions, slices: Sequence[np.ndarray], shape: Shape) -> None:
        # Named groups may overlap, and a row then counts in each.
        self._rows = rows = np.concatenate(slices)
        sizes = [len(one) for one in slices]
        self._members = np.split(np.arange(len(rows)), np.cumsum(sizes)[:-1])
        self._people = people.take(rows)
        share = None if averaged.share is None else averaged.share[rows]
        self._averaged = replace(averaged, values=averaged.values[rows], share=share, opposite=None)
        self._weight, squares = self._averaged.weights(self._people, np.arange(len(rows)))
        self._row_weight = squares / np.where(self._weight > 0, self._weight, 1)

        self._design = Design(sizes, self._people, self._weight, shape)
        centre = np.average(self._averaged.values, weights=self._weight)
        self._coefficients = self._design.coefficients(self._averaged.values - centre)
        self._fitted = centre + self._design.matrix @ self._coefficients

    def unexplained(self, first: int, second: int) -> Means | None:
        """None if the columns tell the two slices apart completely."""
        contrast = np.zeros(len(self._coefficients))
        contrast[[first, second]] = 1, -1
        if not self._design.determines(contrast):
            return None
        factors = self._design.factors(contrast)
        inflation = self._inflation(factors)
        # The rows that raise the gap are one side of it, and those that lower it the other.
        least = _NO_SAY * abs(factors).max()
        sides = np.flatnonzero(factors > least), np.flatnonzero(factors < -least)
        # The second slice's factors add up to -1, so they give its mean where the two slices are alike.
        members = self._members[second]
        level = -(factors * self._weight)[members] @ self._averaged.values[members]
        values = level + contrast @ self._coefficients, level
        terms = [
            Term(value, rows, abs(factors[rows]), self._fitted[rows], inflation[rows])
            for value, rows in zip(values, sides, strict=True)
        ]
        return estimate_terms(terms, self._averaged, self._people).unbounded()

    def without_columns(self, values: np.ndarray) -> np.ndarray:
        """Every row's value, less what the columns add to it."""
        of_columns = self._coefficients.copy()
        of_columns[: len(self._members)] = 0
        cleared = values.astype(float)
        cleared[self._rows] = values[self._rows] - self._design.matrix @ of_columns
        return cleared

    def explained(self, name: str, first: int, second: int) -> Means | None:
        """One estimate, or None if this column's part can't be told from another's."""
        block, matrix = self._design.blocks[name], self._design.matrix
        totals = [self._weight[self._members[index]].sum() for index in (first, second)]
        side = np.zeros(len(self._weight))
        side[self._members[first]], side[self._members[second]] = 1 / totals[0], -1 / totals[1]
        contrast, own = np.zeros((2, len(self._coefficients)))
        contrast[block] = (matrix.T @ (self._weight * side))[block]
        if not self._design.determines(contrast):
            return None

        # Both the coefficients and the slices' means of the column are uncertain.
        own[block] = self._coefficients[block]
        worth = matrix @ own
        for members in (self._members[first], self._members[second]):
            worth[members] -= np.average(worth[members], weights=self._weight[members])
        residuals = (self._averaged.values - self._fitted) * self._by_row_inflation
        pulls = self._design.factors(contrast) * residuals + side * worth

        total = self._weight.sum()
        term = Term(contrast @ self._coefficients, np.arange(len(pulls)), 1 / total, 0.0)
        return estimate_terms([term], Averaged(total * pulls, self._averaged.share), self._people).unbounded()

    @cached_property
    def _by_row_inflation(self) -> np.ndarray:
        leverage = self._row_weight * self._design.quadratic(self._design.matrix)
        return 1 / (1 - leverage.clip(max=MOST_LEVERAGE))

    def _inflation(self, factors: np.ndarray) -> np.ndarray:
        """A person's rows draw the fit toward them together, so their leverage is taken together too."""
        person = self._people.person
        if person is None:
            return self._by_row_inflation
        weighted = self._weight * factors
        by_person = sparse.csr_array((weighted, (person, np.arange(len(person)))))
        lengths = np.bincount(person, weighted * factors)
        leverage = self._design.quadratic(by_person @ self._design.matrix) / np.where(lengths > 0, lengths, 1)
        return 1 / (1 - leverage.clip(max=MOST_LEVERAGE))[person]


# Pooled and adjusted gaps for any pair of slices, for the report and for the rules alike.

# Every pair of slices costs a pass over the rows.
MAX_CONTRASTED = 60
NO_SHARED_STRATUM = "no stratum has both groups"
TOLD_APART = "the adjusting columns tell the two groups apart completely"


class Contrasts:
    """One model's, on one set of rows. Slices are given by their positions in a grouping."""

    def __init__(self, predictions: Predictions, spec: AuditSpec) -> None:
        self.predictions = predictions
        self._spec = spec
        self._averaged: dict[str, Averaged | None] = {}

    def averaged(self, metric: str) -> Averaged | None:
        """None for a metric that is no mean over rows, such as an AUC."""
        if metric not in self._averaged:
            self._averaged |= AskedMetrics(self._spec, self.predictions.task).as_means([metric], self.predictions)
        return self._averaged[metric]

    def pooled(self, averaged: Averaged, measured: Measured, first: int, second: int) -> Pooled | None:
        rows = self.rows(measured)
        pair = rows[first], rows[second]
        pooled = pool(averaged, self.predictions, pair)
        if pooled is None or self.predictions.case is None:
            return pooled
        # Each case lies within one stratum, so its own rows are the closest like with like.
        paired = Pairing(self.predictions, pair, self._names).paired(pooled.means, averaged)
        return pooled._replace(means=paired[[0, 1]])

    def adjustment(self, averaged: Averaged, measured: Measured, counted: list[int]) -> Adjustment:
        """Slices that don't count have no say in the fit. Its own slices are numbered as in `counted`."""
        rows = self.rows(measured)
        return Adjustment(averaged, self.predictions, [rows[index] for index in counted], self._spec.shape)

    def rows(self, measured: Measured) -> list[np.ndarray]:
        return self._rows[tuple(measured.by)]

    @cached_property
    def _names(self) -> Names | None:
        return None if self.predictions.name is None else Names(self.predictions)

    @cached_property
    def _rows(self) -> dict[tuple[str, ...], list[np.ndarray]]:
        return {tuple(grouping.by): grouping.rows for grouping in groupings(self.predictions)}


def on_other_side(averaged: Averaged) -> Averaged:
    assert averaged.opposite is not None
    return replace(averaged, values=averaged.opposite, opposite=averaged.values)


def on_log_scale(averaged: Averaged) -> Averaged | None:
    """None unless every value is above 0."""
    if averaged.is_yes_or_no or averaged.values.min() <= 0:
        return None
    return replace(averaged, values=np.log(averaged.values))


def refuse_too_many(measured: Measured, counted: list[int], basis: str) -> None:
    if len(counted) > MAX_CONTRASTED:
        raise InputError(
            f"{' × '.join(measured.by)} has {len(counted):,} slices; the limit for {basis} gaps is {MAX_CONTRASTED}. "
            "Leave out small ones with min_size, or name the rule's `attributes`."
        )
