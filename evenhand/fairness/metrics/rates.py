"""Rates. Each is a ratio of sums over a few columns, so one small Gram matrix gives every variance."""

import numpy as np

from evenhand.core.blocks import BLOCK
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.intervals import Estimate, estimate, undefined

BELOW_MEDIAN = "below_median_rate"

_TP, _FP, _FN, _TN, _SCORE, _ABOVE_MEDIAN, _BELOW_MEDIAN = np.eye(7)
_ALL = _TP + _FP + _FN + _TN
_EMPTY = "its weights are all zero"
_NO_POSITIVES, _NO_NEGATIVES = "it has no positive labels", "it has no negative labels"

# Numerator, denominator, and what an empty denominator means.
RATES = {
    "selection_rate": (_TP + _FP, _ALL, _EMPTY),
    "tpr": (_TP, _TP + _FN, _NO_POSITIVES),
    "fpr": (_FP, _FP + _TN, _NO_NEGATIVES),
    "tnr": (_TN, _FP + _TN, _NO_NEGATIVES),
    "fnr": (_FN, _TP + _FN, _NO_POSITIVES),
    "precision": (_TP, _TP + _FP, "nobody in it is selected"),
    "accuracy": (_TP + _TN, _ALL, _EMPTY),
    # Label minus score, moved from [-1, 1] to [0, 1].
    "calibration_gap": ((_TP + _FN - _SCORE + _ALL) / 2, _ALL, _EMPTY),
    "above_median_rate": (_ABOVE_MEDIAN, _ALL, _EMPTY),
    # Not one less the above: scores at the median are on neither side.
    BELOW_MEDIAN: (_BELOW_MEDIAN, _ALL, _EMPTY),
    "base_rate": (_TP + _FN, _ALL, _EMPTY),
}
_NUMERATORS, _DENOMINATORS = (np.array([rate[part] for rate in RATES.values()]) for part in (0, 1))


def median(score: np.ndarray, weight: np.ndarray) -> float:
    order = np.argsort(score, kind="stable")
    reached = np.cumsum(weight[order])
    lower, upper = (np.searchsorted(reached, reached[-1] / 2, side) for side in ("left", "right"))
    return float(score[order.take([lower, upper], mode="clip")].mean())


def _fill(columns: np.ndarray, predictions: Predictions, block: slice, middle: float) -> None:
    decided = predictions.correct if predictions.classes else predictions.decision
    decision = 0.0 if decided is None else decided[block].astype(float)
    label = 1.0 if predictions.label is None else predictions.label[block].astype(float)
    outcomes = [(label, decision), (1 - label, decision), (label, 1 - decision), (1 - label, 1 - decision)]
    for index, (truth, choice) in enumerate(outcomes):
        columns[:, index] = truth * choice
    if predictions.score is not None:
        columns[:, 4] = predictions.score[block].clip(0, 1)
        columns[:, 5] = predictions.score[block] > middle
        columns[:, 6] = predictions.score[block] < middle


class Rates:
    def __init__(self, predictions: Predictions) -> None:
        self._person = predictions.person
        middle = 0.0 if predictions.score is None else median(predictions.score, predictions.weights)
        self._columns = np.zeros((len(predictions), len(_ALL)))
        for start in range(0, len(predictions), BLOCK):
            block = slice(start, start + BLOCK)
            _fill(self._columns[block], predictions, block, middle)
        weights, self._own_share = None if predictions.is_plain else predictions.weights, None
        if weights is not None:
            self._columns *= weights[:, None]
            # An entry of many independent rows varies less than one row of their whole weight.
            if predictions.squares is not None:
                self._own_share = predictions.squares / np.where(weights > 0, weights, 1) ** 2

    def measure(self, rows: np.ndarray) -> tuple[dict[str, Estimate], np.ndarray]:
        """A slice's rates, and its weighted counts of true and false positives, false and true negatives."""
        sums, gram = np.zeros(len(_ALL)), np.zeros((len(_ALL), len(_ALL)))
        # One person's rows must be summed together, so they can't be cut into blocks.
        step = BLOCK if self._person is None else len(rows)
        for start in range(0, len(rows), step):
            units = self._units(rows[start : start + step])
            sums += np.ones(len(units)) @ units
            shares = None if self._own_share is None else self._own_share[rows[start : start + step]]
            gram += (units.T if shares is None else units.T * shares) @ units
        totals = _DENOMINATORS @ sums
        with np.errstate(invalid="ignore", divide="ignore"):
            values = _NUMERATORS @ sums / totals
            residuals = _NUMERATORS - values[:, None] * _DENOMINATORS
            variances = (residuals @ gram * residuals).sum(axis=1) / totals**2
            kish_sizes = totals**2 / (_DENOMINATORS @ gram * _DENOMINATORS).sum(axis=1)
        estimates = {
            name: estimate(value, variance, size) if total > 0 else undefined(RATES[name][2])
            for name, value, variance, size, total in zip(RATES, values, variances, kish_sizes, totals, strict=True)
        }
        return estimates, sums[:4]

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """How far each person, or else each row, pulls each of a slice's rates, up to a common factor."""
        units = self._units(rows)
        sums = units.sum(axis=0)
        return {
            name: units @ (top * (bottom @ sums) - bottom * (top @ sums)) for name, (top, bottom, _) in RATES.items()
        }

    def _units(self, rows: np.ndarray) -> np.ndarray:
        columns = self._columns.take(rows, axis=0)
        if self._person is None:
            return columns
        person = np.unique(self._person[rows], return_inverse=True)[1]
        return np.column_stack([np.bincount(person, column) for column in columns.T])
