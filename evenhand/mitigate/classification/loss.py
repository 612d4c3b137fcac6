"""Fitting any classifier under weights, and reading its scores."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from evenhand.mitigate.estimators import find_threshold, fit_by_routing, may_have_own_threshold, takes_weights
from evenhand.mitigate.reweight.weights import apply_weights
from evenhand.mitigate.rows import Rows


def seeded(estimator: Any, seed: int) -> Any:
    """A clone in which every `random_state` that was left open is set."""
    copy = clone(estimator)
    params = copy.get_params()
    open_seeds = [name for name in params if name.rpartition("__")[2] == "random_state" and params[name] is None]
    return copy.set_params(**dict.fromkeys(open_seeds, seed))


def split_pipeline(estimator: Any, rows: Rows) -> tuple[list[tuple[str, Any]], tuple[str, Any], Rows]:
    """A pipeline's fitted transformers, its last step, and the rows as that step sees them.

    Weights go to the last step only, so the rest needs fitting just once.
    """
    if type(estimator) is not Pipeline:
        return [], ("", estimator), rows
    steps = list(clone(estimator).steps)
    while type(steps[-1][1]) is Pipeline:
        outer, inner = steps.pop()
        steps += [(f"{outer}-{name}", step) for name, step in inner.steps]
    if len(steps) == 1:
        return [], steps[0], rows
    head = Pipeline(steps[:-1])
    features = head.fit_transform(rows.features, np.array(rows.classes)[rows.label.astype(int)])
    return head.steps, steps[-1], replace(rows, features=features)


def fit_weighted(estimator: Any, rows: Rows, cell_weights: np.ndarray, seed: int) -> Any:
    """A fitted clone. Where `sample_weight` can't reach every classifier in it, it gets a seeded resample."""
    positive, weight = apply_weights(rows, cell_weights)
    features = rows.features
    labels = np.array(rows.classes)[positive.astype(int)]
    # Signed weights can flip a whole class away, which most classifiers refuse to fit.
    model = clone(estimator) if len(np.unique(positive[weight > 0])) > 1 else DummyClassifier()
    # Routing is set here, so that the user's own setting changes nothing.
    with config_context(enable_metadata_routing=False):
        if (weight == 1).all():
            return model.fit(features, labels)
        if takes_weights(model):
            return model.fit(features, labels, sample_weight=weight)
        if (routed := fit_by_routing(clone(model), features, labels, weight)) is not None:
            return routed
        drawn = _resample(weight, seed)
        return model.fit(_safe_indexing(features, drawn), labels[drawn])


def fit_unweighted(estimator: Any, rows: Rows, seed: int) -> Any:
    """With only the rows' own survey weights."""
    return fit_weighted(estimator, rows, np.ones(2 * len(rows.slice_names)), seed)


def _resample(weight: np.ndarray, seed: int) -> np.ndarray:
    """Systematic resampling: each row appears as often as its weight says, give or take one."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(weight))
    marks = (np.arange(len(weight)) + rng.random()) * weight.sum() / len(weight)
    drawn = np.searchsorted(np.cumsum(weight[order]), marks, side="right")
    return order[drawn.clip(max=len(weight) - 1)]


def positive_chance(model: Any, features: Any, positive: Any = 1) -> np.ndarray:
    """The model's probability of the positive label, or the logistic of its decision function."""
    is_positive = np.asarray(model.classes_) == positive
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(features), dtype=float) @ is_positive
    if hasattr(model, "decision_function"):
        return special.expit(np.ravel(model.decision_function(features)) * (1.0 if is_positive[-1] else -1.0))
    return (np.asarray(model.predict(features)) == positive).astype(float)


def own_threshold(model: Any, rows: Rows) -> float | None:
    """Where a fitted model such as FixedThresholdClassifier cuts its own chances. None for an ordinary model."""
    if not may_have_own_threshold(model):
        return None
    selected = np.asarray(model.predict(rows.features)) == rows.classes[1]
    return find_threshold(model, positive_chance(model, rows.features, rows.classes[1]), selected)


def log_odds(model: Any, rows: Rows, own_threshold_at: float | None = None) -> np.ndarray:
    """Each fit may tune its own threshold. Given `own_threshold_at`, the log-odds are shifted to put it there."""
    logits = special.logit(positive_chance(model, rows.features, rows.classes[1]).clip(1e-9, 1 - 1e-9))
    if own_threshold_at is None:
        return logits
    return shifted(logits, own_threshold(model, rows) or own_threshold_at, own_threshold_at)


def shifted(logits: np.ndarray, own: float, wanted: float) -> np.ndarray:
    """Log-odds that select at the `wanted` threshold those whom these select at their `own`."""
    return logits if own == wanted else logits - special.logit(own) + special.logit(wanted)
