"""The log loss, and how to read any classifier's probabilities and its own threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from evenhand.mitigate.estimators import parts_of
from evenhand.mitigate.problem import Loss, Ridge

# Their classifiers decide at a probability of a half, unless a threshold is among their attributes.
_STOCK_PACKAGES = {"sklearn", "lightgbm", "xgboost"}
_THRESHOLDS = ("best_threshold_", "threshold_", "threshold")


@dataclass(frozen=True)
class LogLoss(Loss):
    """An outcome is True for the positive label. `classes` are the estimator's names for negative and positive."""

    classes: tuple[Any, Any] = (0, 1)

    @property
    def bands(self) -> Sequence[Any]:
        return self.classes

    def band_of(self, outcome: np.ndarray) -> np.ndarray:
        return outcome.astype(int)

    def scores(self, model: Any, features: Any) -> np.ndarray:
        return special.logit(self.chance(model, features).clip(1e-9, 1 - 1e-9))

    def mean(self, scores: np.ndarray) -> np.ndarray:
        return special.expit(scores)

    def curvature(self, mean: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight * mean * (1 - mean)

    def ridge_of(self, estimator: Any) -> Ridge | None:
        return Ridge(estimator.C, estimator.fit_intercept) if is_plain_logistic(estimator) else None

    def opposite(self, outcome: np.ndarray) -> np.ndarray:
        return np.logical_not(outcome)

    def targets(self, outcome: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[self.band_of(outcome)]

    def unfitted(self, estimator: Any, outcome: np.ndarray) -> Any:
        """Signed weights can flip a whole class away, which most classifiers refuse to fit."""
        return clone(estimator) if len(np.unique(outcome)) > 1 else DummyClassifier()

    @property
    def positive(self) -> Any:
        return self.classes[1]

    def chance(self, model: Any, features: Any) -> np.ndarray:
        return positive_chance(model, features, self.positive)

    def own_threshold(self, model: Any, features: Any) -> float | None:
        """Where a fitted model such as FixedThresholdClassifier cuts its own chances. None for an ordinary model."""
        if not may_have_own_threshold(model):
            return None
        selected = np.asarray(model.predict(features)) == self.positive
        return find_threshold(model, self.chance(model, features), selected)


def positive_chance(model: Any, features: Any, positive: Any = 1) -> np.ndarray:
    """The model's probability of the positive label, or the logistic of its decision function."""
    is_positive = np.asarray(model.classes_) == positive
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(features), dtype=float) @ is_positive
    if hasattr(model, "decision_function"):
        return special.expit(np.ravel(model.decision_function(features)) * (1.0 if is_positive[-1] else -1.0))
    return (np.asarray(model.predict(features)) == positive).astype(float)


def is_plain_logistic(estimator: Any) -> bool:
    if type(estimator) is not LogisticRegression:
        return False
    params = estimator.get_params()
    ridge = params.get("penalty", "l2") in ("l2", "deprecated") and not params["l1_ratio"]
    return ridge and params["class_weight"] is None and params["solver"] != "liblinear"


def may_have_own_threshold(model: Any) -> bool:
    return any(
        type(one).__module__.partition(".")[0] not in _STOCK_PACKAGES or "Threshold" in type(one).__name__
        for one in _deciders(model)
    )


def find_threshold(model: Any, chance: np.ndarray, selected: np.ndarray) -> float | None:
    """The chance from which the model itself selects, given both for some rows. None if no threshold does that."""
    stated = [getattr(one, name, None) for one in _deciders(model) for name in _THRESHOLDS]
    # A stated threshold may be about the other class, or about the decision function.
    readings = [
        float(reading)
        for value in stated
        if isinstance(value, int | float | np.floating)
        for reading in (value, 1 - value, special.expit(value), special.expit(-value))
    ]
    between = (chance[~selected].max(initial=0.0) + chance[selected].min(initial=1.0)) / 2
    for threshold in (*readings, 0.5, float(between)):
        if 0 < threshold < 1 and np.array_equal(chance >= threshold, selected):
            return threshold
    return None


def _deciders(model: Any) -> Iterator[Any]:
    """The classifier, and those inside it whose threshold it may pass on."""
    yield model
    inner = [model.best_estimator_] if hasattr(model, "best_estimator_") else parts_of(model)
    for part in filter(is_classifier, inner):
        yield from _deciders(part)
