"""Metrics that are a mean over rows. That form is what lets a plug-in have intervals, gaps and verdicts.

A plug-in takes any of `y_true`, `y_pred` and `y_score` by name, and returns a value from 0 to 1 for each row, or
NaN for a row that does not count.
"""

import inspect
from dataclasses import replace

import numpy as np

from evenhand.core import plugins
from evenhand.core.errors import InputError
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.metrics.family import Family, Need
from evenhand.fairness.metrics.row_means import RowAmount, RowMean
from evenhand.fairness.predictions import Predictions

_NEED_OF_ARGUMENT: dict[str, Need] = {"y_true": "label", "y_pred": "decision", "y_score": "score"}


def brier(y_true: np.ndarray, y_score: np.ndarray) -> np.ndarray:
    """The squared error of a probability."""
    return (y_score - y_true) ** 2


def false_omission_rate(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Of those not selected, the share whose true outcome is positive."""
    return np.where(y_pred < 0.5, y_true, np.nan)


class PlugInMetric:
    def __init__(self, name: str) -> None:
        self._name = name
        self._function = plugins.find("metrics", name)
        taken = inspect.signature(self._function).parameters if callable(self._function) else ()
        self._arguments = {argument: need for argument, need in _NEED_OF_ARGUMENT.items() if argument in taken}
        if not self._arguments:
            raise InputError(f"the metric {name!r} must be a function of y_true, y_pred or y_score.")
        self.metric = replace(METRICS[name], needs=tuple(self._arguments.values()))

    def family(self, predictions: Predictions) -> Family:
        arrays = {argument: getattr(predictions, need).astype(float) for argument, need in self._arguments.items()}
        with plugins.blamed(f"the metric {self._name!r}"):
            values = np.asarray(self._function(**arrays), dtype=float)
        if values.shape != (len(predictions),) or (values < 0).any() or (values > 1).any():
            raise InputError(f"the metric {self._name!r} must give each row a value from 0 to 1, or NaN.")
        if predictions.query is not None:
            return RowAmount(self._name, values, predictions)
        return RowMean(self._name, values, predictions)
