"""Classifiers that hold others: getting weights to the inner ones, and finding a threshold of their own."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

# Their classifiers decide at a probability of a half, unless a threshold is among their attributes.
_STOCK_PACKAGES = {"sklearn", "lightgbm", "xgboost"}
_THRESHOLDS = ("best_threshold_", "threshold_", "threshold")


def _parts(estimator: Any) -> Iterator[Any]:
    """The estimators among its parameters, alone or in lists such as a pipeline's steps."""
    for value in estimator.get_params(deep=False).values():
        for item in value if isinstance(value, list) else [value]:
            part = item[1] if isinstance(item, tuple) and len(item) > 1 else item
            if hasattr(part, "get_params") and hasattr(part, "fit") and not isinstance(part, type):
                yield part


def _trainable(estimator: Any) -> Iterator[Any]:
    """The estimator and all inside it that its `fit` fits."""
    if not isinstance(estimator, FrozenEstimator):
        yield estimator
        for part in _parts(estimator):
            yield from _trainable(part)


def is_frozen(estimator: Any) -> bool:
    """Whether fitting leaves its scores as they are: it is frozen, ends in what is, or only cuts the scores of such."""
    if isinstance(estimator, Pipeline):
        return is_frozen(estimator.steps[-1][1])
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return is_frozen(estimator.estimator)
    return isinstance(estimator, FrozenEstimator)


def takes_weights(estimator: Any) -> bool:
    """Whether `sample_weight` reaches every classifier in it. CalibratedClassifierCV takes weights that may not."""
    classifiers = [one for one in _trainable(estimator) if is_classifier(one)]
    return all(has_fit_parameter(one, "sample_weight") for one in [estimator, *classifiers])


def fit_by_routing(estimator: Any, features: Any, labels: np.ndarray, weight: np.ndarray) -> Any | None:
    """Fit with metadata routing, which brings the weights to the classifiers inside. None where it can't."""
    parts = list(_trainable(estimator))
    innermost = [one for one in parts if is_classifier(one) and not any(map(is_classifier, _parts(one)))]
    if len(parts) < 2 or not all(has_fit_parameter(one, "sample_weight") for one in innermost):
        return None
    with config_context(enable_metadata_routing=True):
        for one in parts:
            _request_weights(one)
        try:
            if not get_routing_for_object(estimator).consumes("fit", ["sample_weight"]):
                return None
            process_routing(estimator, "fit", sample_weight=weight)
        except (NotImplementedError, UnsetMetadataPassedError):
            return None
        estimator.fit(features, labels, sample_weight=weight)
    _forget_requests(estimator)
    return estimator


def _request_weights(estimator: Any) -> None:
    """Classifiers are fitted and scored with the weights, and transformers without."""
    for method in ("fit", "score"):
        request = getattr(estimator, f"set_{method}_request", None)
        if request and "sample_weight" in inspect.signature(request).parameters:
            request(sample_weight=is_classifier(estimator))


def _forget_requests(value: Any) -> None:
    """A request refers back to its estimator, and a model with such a circle can't be stored."""
    if isinstance(value, list | tuple):
        for item in value:
            _forget_requests(item)
    elif hasattr(value, "predict_proba") or hasattr(value, "fit"):
        attributes = {} if isinstance(value, type | FrozenEstimator) else vars(value)
        attributes.pop("_metadata_request", None)
        _forget_requests(list(attributes.values()))


def _deciders(model: Any) -> Iterator[Any]:
    """The classifier, and those inside it whose threshold it may pass on."""
    yield model
    inner = [model.best_estimator_] if hasattr(model, "best_estimator_") else _parts(model)
    for part in filter(is_classifier, inner):
        yield from _deciders(part)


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
