"""Metrics that are a mean over rows. That form is what lets a plug-in have intervals, gaps and verdicts.

A plug-in takes any of `y_true`, `y_pred` and `y_score` by name, and returns a value from 0 to 1 for each row, or
NaN for a row that does not count.
"""

import inspect
from dataclasses import replace

import numpy as np

from evenhand.core import plugins
from evenhand.core.errors import InputError
from evenhand.fairness.metrics.rates import Rates
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.intervals import Estimate, undefined

_ARRAYS = {"y_true": "label", "y_pred": "decision", "y_score": "score"}


def brier(y_true: np.ndarray, y_score: np.ndarray) -> np.ndarray:
    """The squared error of a probability."""
    return (y_score - y_true) ** 2


def false_omission_rate(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Of those not selected, the share whose true outcome is positive."""
    return np.where(y_pred < 0.5, y_true, np.nan)


class PlugInMetric:
    """`reason` says why these predictions can't give the metric, if they can't."""

    def __init__(self, name: str, predictions: Predictions) -> None:
        function = plugins.find("metrics", name)
        taken = [one for one in _ARRAYS if callable(function) and one in inspect.signature(function).parameters]
        if not taken:
            raise InputError(f"the metric {name!r} must be a function of y_true, y_pred or y_score.")
        arrays = {one: getattr(predictions, _ARRAYS[one]) for one in taken}
        self.name, self.needs = name, tuple(_ARRAYS[one] for one in taken)
        self.reason = next((f"there are no {_ARRAYS[one]}s" for one, array in arrays.items() if array is None), None)
        if self.reason:
            return
        with plugins.blamed(f"the metric {name!r}"):
            values = np.asarray(function(**{one: array.astype(float) for one, array in arrays.items()}), dtype=float)
        if values.shape != (len(predictions),) or (values < 0).any() or (values > 1).any():
            raise InputError(f"the metric {name!r} must give each row a value from 0 to 1, or NaN.")
        counts = ~np.isnan(values)
        squares = None if predictions.squares is None else predictions.squares * counts
        as_rate = replace(predictions, label=None, score=None, decision=np.nan_to_num(values))
        self._rates = Rates(replace(as_rate, weight=predictions.weights * counts, squares=squares))

    def measure(self, rows: np.ndarray) -> dict[str, Estimate]:
        found = self._rates.measure(rows)[0]["selection_rate"]
        return {self.name: undefined("no row of it counts") if found.reason else found}

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {self.name: self._rates.influences(rows)["selection_rate"]}
