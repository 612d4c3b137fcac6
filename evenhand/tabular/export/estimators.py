"""Classifiers and regressors, and the estimators that wrap them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC, LinearSVR

from evenhand.tabular.export import trees
from evenhand.tabular.export.encoding import HOLDS_ROWS, IS_CODE, Frame, is_from, through, validate
from evenhand.tabular.export.graph import Tensor, cannot_export, side_by_side
from evenhand.tabular.own.steps import Given

_FORESTS = {
    *(tree.DecisionTreeClassifier, tree.ExtraTreeClassifier, ensemble.RandomForestClassifier),
    *(tree.DecisionTreeRegressor, tree.ExtraTreeRegressor, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
}
_BOOSTED = {
    ensemble.GradientBoostingClassifier: trees.gradient_boosting,
    ensemble.GradientBoostingRegressor: trees.gradient_boosting,
    ensemble.HistGradientBoostingClassifier: trees.histogram_boosting,
    ensemble.HistGradientBoostingRegressor: trees.histogram_boosting,
}
# These check nothing themselves, or take any number.
_LENIENT = {
    *(ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor, CalibratedClassifierCV),
    *(ensemble.VotingClassifier, ensemble.VotingRegressor, DummyClassifier, DummyRegressor),
}
_KEEPING_ROWS = ("sklearn.neighbors", "sklearn.svm", "sklearn.gaussian_process", "sklearn.kernel_ridge")
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "logistic": Tensor.expit,
    "tanh": lambda x: x.op("Tanh"),
    "relu": lambda x: (x < 0.0).where(0.0, x),
    "exp": lambda x: x.op("Exp"),
}


def positive_chance(model: Any, frame: Frame, positive: Any = 1) -> Tensor:
    """As `evenhand.mitigate.classification.loss.positive_chance`."""
    if isinstance(model, Given):
        return positive_chance(model.estimator, frame, model.positive)
    are_positive = np.asarray(model.classes_) == positive
    if len(are_positive) > 2:
        raise cannot_export(model, "has more than two classes")
    if len(are_positive) == 1:
        return chances(model, frame) @ are_positive.astype(float)[:, None]
    second = _answer(model, frame) if hasattr(model, "predict_proba") else _margin(*_unwrapped(model, frame)).expit()
    return second if are_positive[1] else 1.0 - second


def chances(model: Any, frame: Frame) -> Tensor:
    """A column for each class."""
    answer = _answer(model, frame)
    return side_by_side([1.0 - answer, answer]) if len(model.classes_) == 2 else answer


def prediction(model: Any, frame: Frame) -> Tensor:
    return _answer(model, frame)


def _unwrapped(model: Any, frame: Frame) -> tuple[Any, Frame]:
    """The model that gives the scores, and what it is given. The decision rule has any threshold already."""
    if type(model) is Pipeline:
        return _unwrapped(model[-1], through(model.steps[:-1], frame))
    if type(model) in (FrozenEstimator, FixedThresholdClassifier, TunedThresholdClassifierCV):
        return _unwrapped(vars(model).get("estimator_", model.estimator), frame)
    if is_from(model, "sklearn") and hasattr(model, "best_estimator_"):
        return _unwrapped(model.best_estimator_, frame)
    if is_from(model, "sklearn") and type(model) not in _LENIENT:
        validate(model, frame)
    return model, frame


def _answer(model: Any, frame: Frame) -> Tensor:
    """A regressor's prediction, the chance of the second of two classes, or else a column for each class."""
    model, frame = _unwrapped(model, frame)
    classes = len(getattr(model, "classes_", []))
    if is_from(model, "lightgbm") or is_from(model, "xgboost"):
        return (trees.lightgbm if is_from(model, "lightgbm") else trees.xgboost)(model, frame)
    if type(model) in _FORESTS:
        return trees.forest(model, frame, max(classes - 1, 0))
    if type(model) in _OTHERS:
        return _OTHERS[type(model)](model, frame)
    margin, loss = _margin(model, frame), getattr(model, "loss", None)
    if not classes:
        link = getattr(getattr(model, "_loss", getattr(model, "_base_loss", None)), "link", None)
        return margin.op("Exp") if type(link).__name__ == "LogLink" else margin
    if loss == "modified_huber":
        return (margin.clip(-1, 1) + 1.0) / 2.0
    return margin.op("Softmax", axis=1) if classes > 2 else (margin * 2.0 if loss == "exponential" else margin).expit()


def _margin(model: Any, frame: Frame) -> Tensor:
    """The decision function, or a regressor's sum before any link."""
    module = type(model).__module__
    if type(model) in _BOOSTED:
        return _BOOSTED[type(model)](model, frame)
    is_linear = module.startswith("sklearn.linear_model") and hasattr(model, "coef_")
    if is_linear or type(model) in (LinearSVC, LinearSVR, LinearDiscriminantAnalysis):
        return frame.matrix @ np.atleast_2d(model.coef_).T.astype(float) + np.atleast_2d(model.intercept_).astype(float)
    if not is_from(model, "sklearn"):
        raise cannot_export(model, IS_CODE)
    if module.startswith(_KEEPING_ROWS):
        raise cannot_export(model, HOLDS_ROWS)
    raise cannot_export(model, "is not a linear model, a forest, gradient boosting, LightGBM, XGBoost or an MLP")


def _network(model: Any, frame: Frame) -> Tensor:
    layer = frame.matrix
    activations = [model.activation] * (len(model.coefs_) - 1) + [model.out_activation_]
    for weights, bias, activation in zip(model.coefs_, model.intercepts_, activations, strict=True):
        layer = _ACTIVATIONS[activation](layer @ weights.astype(float) + bias.astype(float))
    return layer


def _constant(model: Any, frame: Frame) -> Tensor:
    if model.strategy in ("stratified", "uniform"):
        raise cannot_export(model, "answers at random")
    row = np.zeros((1, 1))
    answer = model.predict_proba(row) if isinstance(model, DummyClassifier) else model.predict(row)[:, None]
    answer = (answer[:, 1:] if answer.shape[1] == 2 else answer).astype(float)
    return frame.take([0]).matrix.op("IsNaN").where(answer, answer)


def _mean(answers: list[Tensor], weights: Any = None) -> Tensor:
    weights = np.ones(len(answers)) if weights is None else np.asarray(weights, dtype=float)
    first, *others = (answer * float(weight) for answer, weight in zip(answers, weights, strict=True))
    return sum(others, first) / float(weights.sum())


def _voting(model: Any, frame: Frame) -> Tensor:
    return _mean([_answer(one, frame) for one in model.estimators_], model._weights_not_none)


def _calibrated(model: Any, frame: Frame) -> Tensor:
    answers = []
    for fold in model.calibrated_classifiers_:
        (calibrator,), (inner, given) = fold.calibrators, _unwrapped(fold.estimator, frame)
        if model.method not in ("sigmoid", "isotonic"):
            raise cannot_export(model, f"has the method {model.method!r}")
        if is_from(inner, "lightgbm") and hasattr(inner, "decision_function"):
            score = trees.lightgbm(inner, given, is_raw=True)
        else:
            score = _margin(inner, given) if hasattr(inner, "decision_function") else _answer(inner, given)
        if model.method == "sigmoid":
            answers.append((-(score * float(calibrator.a_) + float(calibrator.b_))).expit())
        else:
            answers.append(_interpolated(score, calibrator.X_thresholds_, calibrator.y_thresholds_))
    return _mean(answers)


def _interpolated(score: Tensor, at: np.ndarray, values: np.ndarray) -> Tensor:
    score = score.clip(at[0], at[-1])
    slopes = np.append(np.diff(values) / np.diff(at), 0)
    piece = score.place_among([*at[1:], np.inf]).look_up(np.column_stack([at, slopes, values]).astype(float))
    return (score - piece.take([0])) * piece.take([1]) + piece.take([2])


_OTHERS: dict[type, Callable[[Any, Frame], Tensor]] = {
    MLPClassifier: _network,
    MLPRegressor: _network,
    DummyClassifier: _constant,
    DummyRegressor: _constant,
    ensemble.VotingClassifier: _voting,
    ensemble.VotingRegressor: _voting,
    CalibratedClassifierCV: _calibrated,
}
