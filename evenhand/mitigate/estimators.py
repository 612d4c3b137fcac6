"""Fitting any scikit-learn estimator under cell weights, also one that holds others or takes no weights."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from evenhand.mitigate.problem import Loss
from evenhand.mitigate.rows import Rows


def fit_weighted(estimator: Any, loss: Loss, rows: Rows, cell_weights: np.ndarray, seed: int) -> Any:
    """A fitted clone. Where `sample_weight` can't reach every model in it, it gets a seeded resample."""
    features, outcome, weight = _weighted(loss, rows, cell_weights)
    model, targets = loss.unfitted(estimator, outcome[weight > 0]), loss.targets(outcome)
    # Routing is set here, so that the user's own setting changes nothing.
    with config_context(enable_metadata_routing=False):
        if (weight == 1).all():
            return model.fit(features, targets)
        if _takes_weights(model):
            return model.fit(features, targets, sample_weight=weight)
        if (routed := _fit_by_routing(clone(model), features, targets, weight)) is not None:
            return routed
        drawn = _resample(weight, seed)
        return model.fit(_safe_indexing(features, drawn), targets[drawn])


def fit_unweighted(estimator: Any, loss: Loss, rows: Rows, seed: int) -> Any:
    """With only the rows' own survey weights."""
    return fit_weighted(estimator, loss, rows, np.ones(loss.cells(rows).size), seed)


def _weighted(loss: Loss, rows: Rows, cell_weights: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    """The features, outcomes and sample weights to fit with. The rows' own weights multiply in.

    A row with shares in cells of both signs is learned twice: with the opposite outcome, and as it is.
    """
    cells = loss.cells(rows)
    kept, flipped = (cells.of_rows(side.clip(min=0)) * rows.weight for side in (cell_weights, -cell_weights))
    outcome = np.where(flipped > 0, loss.opposite(rows.outcome), rows.outcome)
    weight = np.where(flipped > 0, flipped, kept)
    if not len(twice := np.flatnonzero((kept > 0) & (flipped > 0))):
        return rows.features, outcome, weight
    features = _safe_indexing(rows.features, np.append(np.arange(len(rows)), twice))
    return features, np.append(outcome, rows.outcome[twice]), np.append(weight, kept[twice])


def _resample(weight: np.ndarray, seed: int) -> np.ndarray:
    """Systematic resampling: each row appears as often as its weight says, give or take one."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(weight))
    marks = (np.arange(len(weight)) + rng.random()) * weight.sum() / len(weight)
    drawn = np.searchsorted(np.cumsum(weight[order]), marks, side="right")
    return order[drawn.clip(max=len(weight) - 1)]


def seeded(estimator: Any, seed: int) -> Any:
    """A clone in which every `random_state` that was left open is set."""
    copy = clone(estimator)
    params = copy.get_params()
    open_seeds = [name for name in params if name.rpartition("__")[2] == "random_state" and params[name] is None]
    return copy.set_params(**dict.fromkeys(open_seeds, seed))


def split_pipeline(estimator: Any, loss: Loss, rows: Rows) -> tuple[list[tuple[str, Any]], tuple[str, Any], Rows]:
    """A pipeline's fitted transformers, its last step, and the rows as that step sees them.

    Weights go to the last step only, so the rest needs fitting just once.
    """
    if type(estimator) is not Pipeline:
        return [], ("", estimator), rows
    steps = split_steps(clone(estimator))
    if len(steps) == 1:
        return [], steps[0], rows
    head = Pipeline(steps[:-1])
    features = head.fit_transform(rows.features, loss.targets(rows.outcome))
    return head.steps, steps[-1], replace(rows, features=features)


def split_steps(estimator: Any) -> list[tuple[str, Any]]:
    """With the steps of any pipeline at its end. Another estimator is one step."""
    if type(estimator) is not Pipeline:
        return [("", estimator)]
    steps = list(estimator.steps)
    while type(steps[-1][1]) is Pipeline:
        outer, inner = steps.pop()
        steps += [(f"{outer}-{name}", step) for name, step in inner.steps]
    return steps


def is_frozen(estimator: Any) -> bool:
    """Whether fitting leaves its scores as they are: it is frozen, ends in what is, or only cuts the scores of such."""
    if isinstance(estimator, Pipeline):
        return is_frozen(estimator.steps[-1][1])
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return is_frozen(estimator.estimator)
    return isinstance(estimator, FrozenEstimator)


def parts_of(estimator: Any) -> Iterator[Any]:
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
        for part in parts_of(estimator):
            yield from _trainable(part)


def _kind_of(estimator: Any) -> Callable[[Any], bool]:
    """The test for the models inside it that predict as it does, and so need the weights."""
    return is_regressor if is_regressor(estimator) else is_classifier


def _takes_weights(estimator: Any) -> bool:
    """Whether `sample_weight` reaches every model in it. CalibratedClassifierCV takes weights that may not."""
    models = filter(_kind_of(estimator), _trainable(estimator))
    return all(has_fit_parameter(one, "sample_weight") for one in [estimator, *models])


def _fit_by_routing(estimator: Any, features: Any, targets: np.ndarray, weight: np.ndarray) -> Any | None:
    """Fit with metadata routing, which brings the weights to the models inside. None where it can't."""
    parts, is_model = list(_trainable(estimator)), _kind_of(estimator)
    innermost = [one for one in parts if is_model(one) and not any(map(is_model, parts_of(one)))]
    if len(parts) < 2 or not all(has_fit_parameter(one, "sample_weight") for one in innermost):
        return None
    with config_context(enable_metadata_routing=True):
        for one in parts:
            _request_weights(one, is_wanted=is_model(one))
        try:
            if not get_routing_for_object(estimator).consumes("fit", ["sample_weight"]):
                return None
            process_routing(estimator, "fit", sample_weight=weight)
        except (NotImplementedError, UnsetMetadataPassedError):
            return None
        estimator.fit(features, targets, sample_weight=weight)
    _forget_requests(estimator)
    return estimator


def _request_weights(estimator: Any, *, is_wanted: bool) -> None:
    """Models are fitted and scored with the weights, and transformers without."""
    for method in ("fit", "score"):
        request = getattr(estimator, f"set_{method}_request", None)
        if request and "sample_weight" in inspect.signature(request).parameters:
            request(sample_weight=is_wanted)


def _forget_requests(value: Any) -> None:
    """A request refers back to its estimator, and a model with such a circle can't be stored."""
    if isinstance(value, list | tuple):
        for item in value:
            _forget_requests(item)
    elif hasattr(value, "predict_proba") or hasattr(value, "fit"):
        attributes = {} if isinstance(value, type | FrozenEstimator) else vars(value)
        attributes.pop("_metadata_request", None)
        _forget_requests(list(attributes.values()))
