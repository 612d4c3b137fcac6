"""Metrics that the user brings.

A plug-in takes any of `y_true`, `y_pred` and `y_score` by name. It returns either a value for each row, with NaN for a
row that does not count, or one number for all the rows, as scikit-learn's metrics do.
"""

import inspect
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from evenhand.core import plugins
from evenhand.core.errors import InputError
from evenhand.data.columns.labels import Task
from evenhand.data.columns.numbers import LARGEST_QUANTITY
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.metrics.family import Family, Need
from evenhand.fairness.metrics.resampled import Kinds, Resampled, repeated
from evenhand.fairness.metrics.row_means import RowAmount, RowMean
from evenhand.fairness.predictions import Predictions

_NEED_OF_ARGUMENT: dict[str, Need] = {"y_true": "label", "y_pred": "decision"}
_NEED_OF_ARGUMENT |= dict.fromkeys(["y_score", "y_proba", "y_prob"], "score")
_WEIGHTS = "sample_weight"


def brier(y_true: np.ndarray, y_score: np.ndarray) -> np.ndarray:
    """The squared error of a probability."""
    return (y_score - y_true) ** 2


def false_omission_rate(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """Of those not selected, the share whose true outcome is positive."""
    return np.where(y_pred < 0.5, y_true, np.nan)


class PlugInMetric:
    def __init__(self, name: str, task: Task) -> None:
        self._name = name
        self._function = plugins.find("metrics", name)
        parameters: Mapping[str, inspect.Parameter] = (
            inspect.signature(self._function).parameters if callable(self._function) else {}
        )
        self._takes_weights = _WEIGHTS in parameters
        self._arguments = _needs_of(parameters, name, is_log_loss=getattr(self._function, "__name__", "") == "log_loss")
        if task == "regression":
            self._arguments = {
                argument: "label" if need == "label" else "score" for argument, need in self._arguments.items()
            }
        self.metric = replace(METRICS[name], needs=tuple(self._arguments.values()))

    def family(self, predictions: Predictions) -> Family:
        arrays: Kinds = {need: getattr(predictions, need).astype(float) for need in self._arguments.values()}
        # Rows that share a last place have a fraction for their decision, which scikit-learn's metrics refuse.
        whole = arrays | {"decision": arrays["decision"].round()} if "decision" in arrays else arrays
        weights = {_WEIGHTS: np.ones(len(predictions))} if self._takes_weights else {}
        values = self._call(whole, **weights)
        if values.ndim == 0:
            self._refuse_design(arrays, predictions)
            return Resampled(self._name, self._of_kinds, arrays, predictions)
        if "decision" in arrays and (whole["decision"] != arrays["decision"]).any():
            values = self._call(arrays, **weights)
        if values.shape != (len(predictions),) or (abs(values) > LARGEST_QUANTITY).any():
            raise InputError(f"the metric {self._name!r} must give one number, or for each row a number or NaN.")
        is_share = predictions.task == "classification" and not ((values < 0) | (values > 1)).any()
        if is_share and predictions.query is None:
            return RowMean(self._name, values, predictions)
        return RowAmount(self._name, values, predictions, is_share=is_share)

    def _call(self, arrays: Kinds, **weights: np.ndarray) -> np.ndarray:
        with plugins.blamed(f"the metric {self._name!r}"):
            arguments = {argument: arrays[need] for argument, need in self._arguments.items()}
            return np.asarray(self._function(**arguments, **weights), dtype=float)

    def _of_kinds(self, kinds: Kinds, weight: np.ndarray) -> float:
        if self._takes_weights:
            return float(self._call(kinds, sample_weight=weight))
        return float(self._call(repeated(kinds, weight, self._name)))

    def _refuse_design(self, arrays: Kinds, predictions: Predictions) -> None:
        if predictions.query is not None:
            raise InputError(
                f"the metric {self._name!r} gives one number, but in ranked lists it must give one for each row."
            )
        has_shared_places = "decision" in arrays and (arrays["decision"] % 1).any()
        if not self._takes_weights and (predictions.weight is not None or has_shared_places):
            cause = "rows share the last places" if has_shared_places else "the rows have weights"
            raise InputError(f"the metric {self._name!r} needs a `{_WEIGHTS}` argument, since {cause}.")


def _needs_of(parameters: Mapping[str, inspect.Parameter], name: str, *, is_log_loss: bool) -> dict[str, Need]:
    """By their names or, as fairlearn takes them, the outcome and then the prediction.

    Older versions of scikit-learn's log_loss call the probability y_pred.
    """
    required = [
        one.name for one in parameters.values() if one.default is one.empty and one.kind == one.POSITIONAL_OR_KEYWORD
    ]
    required = [argument for argument in required if argument != _WEIGHTS]
    if len(required) == 2 and not _NEED_OF_ARGUMENT.keys() & required:
        return {required[0]: "label", required[1]: "decision"}
    needs = {argument: need for argument, need in _NEED_OF_ARGUMENT.items() if argument in parameters}
    if "y_proba" in needs:
        # scikit-learn keeps that argument's old name, y_prob or y_pred, beside it.
        needs = {argument: need for argument, need in needs.items() if argument in ("y_true", "y_proba")}
    elif is_log_loss:
        needs["y_pred"] = "score"
    if not needs:
        raise InputError(f"the metric {name!r} must be a function of y_true, y_pred or y_score.")
    return needs
