"""The gap between two slices that other columns leave unexplained, and how much each of those explains.

The gap is the difference of the slices' coefficients in one least-squares fit. Its variance is HC3's (MacKinnon and
White 1985). A column explains its coefficients times the slices' difference in it (Fortin 2008; Gelbach 2016), so the
parts add up to the raw gap, in any order.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from evenhand.fairness.contrasts.least_squares import Design
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Shape
from evenhand.fairness.stats.averages import Averaged, Term, estimate_terms
from evenhand.fairness.stats.means import Means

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
