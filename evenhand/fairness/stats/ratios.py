"""Ratios of sums over a few columns, such as true positives over all positives.

One small Gram matrix gives the variance of every such ratio, with weights, and with several rows from one person.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.blocks import BLOCK
from evenhand.fairness.stats.clusters import cells_of, two_way
from evenhand.fairness.stats.proportions import Proportion, estimate, undefined


class Ratio(NamedTuple):
    """How much of each column is in the numerator and the denominator, and what an empty denominator means."""

    numerator: np.ndarray
    denominator: np.ndarray
    if_empty: str


class SliceRatios(NamedTuple):
    ratios: dict[str, Proportion]
    column_sums: np.ndarray


class RatiosOfSums:
    """`columns` has a row for each of the predictions'. It is taken over, and weighted in place."""

    def __init__(self, columns: np.ndarray, ratios: Mapping[str, Ratio], predictions: Predictions) -> None:
        self._columns = columns
        self._ratios = ratios
        self._numerators = np.array([ratio.numerator for ratio in ratios.values()])
        self._denominators = np.array([ratio.denominator for ratio in ratios.values()])
        self._predictions = predictions
        self._person = predictions.person
        self._crossing = predictions.crossing
        self._own_share: np.ndarray | None = None
        if not predictions.is_plain:
            weights = predictions.weights
            self._columns *= weights[:, None]
            # An entry of many independent rows varies less than one row of their whole weight.
            if predictions.squares is not None and predictions.person is None:
                self._own_share = predictions.squares / np.where(weights > 0, weights, 1) ** 2

    def measure(self, rows: np.ndarray) -> SliceRatios:
        sums, gram = self._sums_and_products(rows)
        grams = [gram]
        if self._person is not None and self._crossing is not None:
            others = self._crossing[rows], cells_of(self._person[rows], self._crossing[rows])
            grams += [units.T @ units for units in (self._summed(rows, unit) for unit in others)]
        totals = self._denominators @ sums
        with np.errstate(invalid="ignore", divide="ignore"):
            values = self._numerators @ sums / totals
            residuals = self._numerators - values[:, None] * self._denominators
            each_way = (residuals @ np.array(grams) * residuals).sum(axis=2) / totals**2
            variances = two_way(*each_way) if len(grams) > 1 else each_way[0]
            kish_sizes = totals**2 / (self._denominators @ np.array(grams) * self._denominators).sum(axis=2).max(axis=0)

        found = {}
        for index, (name, ratio) in enumerate(self._ratios.items()):
            if totals[index] > 0:
                found[name] = estimate(values[index], variances[index], kish_sizes[index])
            else:
                found[name] = undefined(ratio.if_empty)
        return SliceRatios(found, sums)

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """How far each person, or else each row, pulls each of a slice's ratios, up to a common factor."""
        units = self._units(rows)
        sums = units.sum(axis=0)
        if self._crossing is not None:
            units = np.vstack([units, self._summed(rows, self._crossing[rows])])
        return {
            name: self._predictions.as_if_expanded(
                units @ (numerator * (denominator @ sums) - denominator * (numerator @ sums)), rows
            )
            for name, (numerator, denominator, _) in self._ratios.items()
        }

    def _sums_and_products(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        width = self._columns.shape[1]
        sums, gram = np.zeros(width), np.zeros((width, width))
        # One person's rows must be summed together, so they can't be cut into blocks.
        step = BLOCK if self._person is None else len(rows)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            units = self._units(block)
            sums += np.ones(len(units)) @ units
            scaled = units.T if self._own_share is None else units.T * self._own_share[block]
            gram += scaled @ units
        return sums, gram

    def _units(self, rows: np.ndarray) -> np.ndarray:
        """The columns' sums for each person, or else the rows themselves."""
        return self._columns.take(rows, axis=0) if self._person is None else self._summed(rows, self._person[rows])

    def _summed(self, rows: np.ndarray, unit: np.ndarray) -> np.ndarray:
        own = np.unique(unit, return_inverse=True)[1]
        return np.column_stack([np.bincount(own, column) for column in self._columns.take(rows, axis=0).T])
