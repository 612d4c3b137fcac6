"""The family for a numeric outcome, such as pay, and for its prediction."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.fairness.metrics.family import Averages, Findings, Metric, Need
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.means import Means, RootMeans

# A few large errors make up much of these means, so the next is taken to be 1.5 times the largest yet, or in squares 2.
_RARITY = {"mae": 1.5, "rmse": 2.0**2}
_metric = partial(Metric, unit="own", task="regression")
_BOTH: tuple[Need, ...] = ("label", "score")


def row_values(outcome: np.ndarray | None, prediction: np.ndarray | None) -> dict[str, np.ndarray]:
    """What each metric takes the mean of."""
    given = {"mean_outcome": outcome, "mean_prediction": prediction}
    values = {name: column for name, column in given.items() if column is not None}
    if outcome is not None and prediction is not None:
        error = prediction - outcome
        values |= {"mean_error": error, "mae": abs(error), "rmse": error * error}
    return values


class Numbers(Averages):
    metrics = {
        "mean_outcome": _metric("mean outcome", "The group's mean outcome.", ("label",), "selected more"),
        "mean_prediction": _metric("mean prediction", "The group's mean prediction.", ("score",), "selected more"),
        "mean_error": _metric(
            "mean error",
            "The prediction less the outcome, on average. Below 0: the predictions understate the group.",
            _BOTH,
            "selected more",
            can_be_negative=True,
        ),
        "mae": _metric("mean absolute error", "How far a prediction is from the outcome, on average.", _BOTH, "worse"),
        "rmse": _metric(
            "root mean squared error", "Like the mean absolute error, but large errors count for more.", _BOTH, "worse"
        ),
    }

    def __init__(self, predictions: Predictions) -> None:
        super().__init__(predictions)
        if predictions.moments:
            quantities = {name: Averaged(one.mean, moments=one) for name, one in predictions.moments.items()}
        else:
            quantities = {name: Averaged(one) for name, one in row_values(predictions.label, predictions.score).items()}
        self._quantities = {
            name: replace(one, rarity=_RARITY.get(name, 1.0), is_amount=True) for name, one in quantities.items()
        }

    def quantities(self) -> dict[str, Averaged]:
        return self._quantities

    def averaged(self, name: str) -> Averaged | None:
        return None if name == "rmse" else super().averaged(name)

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        found = dict(super().measure(slices, alpha).metrics)
        if squares := found.get("rmse"):
            assert isinstance(squares.estimates, Means)
            found["rmse"] = replace(squares, estimates=RootMeans.of(squares.estimates))
        return Findings(found)
