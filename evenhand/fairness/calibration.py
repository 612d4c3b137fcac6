"""Reliability curves: do people with a score of 0.7 turn out positive 70% of the time?"""

from typing import Any

import numpy as np

from evenhand.fairness.intervals import Estimates, estimate, figure
from evenhand.fairness.predictions import Predictions

BINS = 10
EDGES = np.linspace(0, 1, BINS + 1)


def reliability(predictions: Predictions, rows: np.ndarray, alpha: float) -> dict[str, Any]:
    """A slice's curve over ten equal bands of score. Rows must be in score order."""
    assert predictions.score is not None
    assert predictions.label is not None
    score, label = predictions.score[rows], predictions.label[rows]
    weight = np.ones(len(rows)) if predictions.is_plain else predictions.weights[rows]
    cuts = [0, *np.searchsorted(score, EDGES[1:-1], side="right"), len(rows)]
    bins, found = [], []
    for index in range(BINS):
        band = slice(cuts[index], cuts[index + 1])
        sizes, positives = weight[band], weight[band] * label[band]
        if not (total := sizes.sum()):
            continue
        bins.append({"rows": predictions.size(rows[band]), "score": float(sizes @ score[band] / total)})
        if predictions.person is not None:
            person = np.unique(predictions.person[rows[band]], return_inverse=True)[1]
            sizes, positives = np.bincount(person, sizes), np.bincount(person, positives)
        rate = positives.sum() / total
        residuals = positives - rate * sizes
        spread, squares = residuals @ residuals, sizes @ sizes
        if predictions.squares is not None:
            spread, squares = (own := predictions.squares[rows[band]]) @ (label[band] - rate) ** 2, own.sum()
        found.append(estimate(rate, spread / total**2, total**2 / squares))
    rates = Estimates(np.array([rate.value for rate in found]), np.array([rate.size for rate in found]))
    observed = map(figure, rates.value, *rates.limits(alpha))
    return {"bins": [entry | {"observed": rate} for entry, rate in zip(bins, observed, strict=True)]}
