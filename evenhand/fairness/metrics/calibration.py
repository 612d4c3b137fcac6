"""Reliability curves: do people with a score of 0.7 turn out positive 70% of the time?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Curve, CurvePoint
from evenhand.fairness.stats.proportions import Proportion, Proportions, estimate

BINS = 10
EDGES = np.linspace(0, 1, BINS + 1)


class _Bin(NamedTuple):
    rows: int
    mean_score: float
    rate: Proportion


def reliability_curves(predictions: Predictions, slices: Sequence[np.ndarray], alpha: float) -> list[Curve]:
    """Each slice's curve over ten equal bands of score. A slice's rows must be in score order."""
    binned = [_bins(predictions, rows) for rows in slices]
    rates = [one.rate for bins in binned for one in bins]
    # All the intervals are computed at once, since with many slices the calls cost more than the rows.
    observed = iter(Proportions.of(rates).figures(alpha))
    return [
        Curve(bins=[CurvePoint(rows=one.rows, score=one.mean_score, observed=next(observed)) for one in bins])
        for bins in binned
    ]


def _bins(predictions: Predictions, rows: np.ndarray) -> list[_Bin]:
    """The bands in which the slice has any weight."""
    assert predictions.score is not None
    assert predictions.label is not None
    score, label = predictions.score[rows], predictions.label[rows]
    weight = np.ones(len(rows)) if predictions.is_plain else predictions.weights[rows]
    cuts = np.unique([0, *np.searchsorted(score, EDGES[1:-1], side="right"), len(rows)])
    starts = cuts[:-1]
    lengths = np.diff(cuts)

    totals = np.add.reduceat(weight, starts)
    divisors = np.where(totals > 0, totals, 1)
    mean_scores = np.add.reduceat(weight * score, starts) / divisors
    rates = np.add.reduceat(weight * label, starts) / divisors
    if predictions.person is None:
        row_squares = weight**2 if predictions.squares is None else predictions.squares[rows]
        squares = np.add.reduceat(row_squares, starts)
        positive_squares = np.add.reduceat(row_squares * label, starts)
        spreads = positive_squares * (1 - rates) ** 2 + (squares - positive_squares) * rates**2
    else:
        band = np.repeat(np.arange(len(starts)), lengths)
        spreads, squares = _squares_by_person(predictions.person[rows], band, weight * (label - rates[band]), weight)

    counts = lengths if predictions.count is None else np.add.reduceat(predictions.count[rows], starts)
    columns = (one.tolist() for one in (counts, totals, mean_scores, rates, spreads, squares))
    return [
        _Bin(int(count), mean_score, estimate(rate, spread / total**2, total**2 / square))
        for count, total, mean_score, rate, spread, square in zip(*columns, strict=True)
        if total
    ]


def _squares_by_person(person: np.ndarray, band: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """For each column and band: the sum over people of the square of their own sum."""
    unit, person_and_band = pd.factorize(person * BINS + band)
    return [np.bincount(person_and_band % BINS, np.bincount(unit, column) ** 2) for column in columns]
