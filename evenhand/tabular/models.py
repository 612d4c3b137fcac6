"""The model and the objective that a configuration names."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression

from evenhand.core import plugins
from evenhand.core.errors import InputError, calls_beyond_ours, did_you_mean, refused_call
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.estimators import seeded
from evenhand.mitigate.settings import Costs, ReweighSettings
from evenhand.tabular.own.finding import is_own
from evenhand.tabular.settings import LINEAR_REGRESSION, ModelSettings

_METHODS = {"fit", "predict", "predict_proba", "decision_function", "get_params", "set_params", "_clone_parametrized"}
# What these reject is in the arrays that Evenhand built, whichever model they were for.
_ARRAY_CHECKS = {
    "check_consistent_length",
    "check_classification_targets",
    "column_or_1d",
    "_assert_all_finite",
    "_check_n_features",
    "_check_sample_weight",
}
_STOCK_PACKAGES = {"sklearn", "numpy", "scipy", "joblib", "lightgbm", "xgboost"}


def make_classifier(settings: ModelSettings, seed: int) -> Any:
    model = _make_model(settings, seed, "classifier")
    if not is_classifier(model):
        advice = " For a numeric label, set `task: regression` in the data set." if is_regressor(model) else ""
        raise InputError(f"model.class: {settings.class_path} is not a classifier.{advice}")
    return model


def make_regressor(settings: ModelSettings, seed: int) -> Any:
    model = _make_model(settings, seed, "regressor")
    if not is_regressor(model):
        raise InputError(
            f"model.class: {settings.class_path} is not a regressor, and the label is a number. "
            f"Name one, such as {LINEAR_REGRESSION}."
        )
    return model


def _make_model(settings: ModelSettings, seed: int, noun: str) -> Any:
    kind = plugins.find("models", settings.class_path)
    if not (inspect.isclass(kind) and all(hasattr(kind, name) for name in ("fit", "predict", "get_params"))):
        raise InputError(f"model.class: {settings.class_path} is not a scikit-learn {noun}.")
    # scikit-learn's 100 iterations are too few for most one-hot tables.
    params = {"max_iter": 1000} if kind is LogisticRegression else {}
    params |= {name: _nested(value, seed, noun) for name, value in (settings.params or {}).items()}
    known = inspect.signature(kind).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())
    for name in params:
        if name not in known and not takes_any:
            raise InputError(f"model.params: {kind.__name__} has no parameter {name!r}. {did_you_mean(name, known)}")
    try:
        model: Any = kind(**params)
        if hasattr(model, "_parameter_constraints"):
            model._validate_params()
    except Exception as error:
        raise _complaint(settings, error) from None
    with blaming_the_model(settings):
        return seeded(model, seed)


def _nested(value: Any, seed: int, noun: str) -> Any:
    """A parameter such as `estimator` may itself be a `class` with `params`."""
    if isinstance(value, dict) and "class" in value and set(value) <= {"class", "params"}:
        make = make_regressor if noun == "regressor" else make_classifier
        return make(ModelSettings.model_validate(value), seed)
    return value


@contextmanager
def blaming_the_model(settings: ModelSettings) -> Iterator[None]:
    """A classifier's own complaint about its parameters or the data is bad input, not a fault of ours."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if not _is_the_models(error, settings):
            raise
        raise _complaint(settings, error) from None


def _complaint(settings: ModelSettings, error: BaseException) -> InputError:
    kind = "" if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: "
    return InputError(f"{settings.class_path}: {kind}{error}")


def _is_the_models(error: BaseException, settings: ModelSettings) -> bool:
    calls = calls_beyond_ours(error)
    if is_own(settings):
        # The arrays came from its own steps.
        return any(call.function in _METHODS for call in calls)
    is_stock = all(call.package in _STOCK_PACKAGES for call in calls)
    if is_stock and any(call.function in _ARRAY_CHECKS for call in calls):
        return False
    if any(call.function in _METHODS for call in calls):
        return True
    # A class that strays from scikit-learn's interface makes the caller raise.
    kind = plugins.find("models", settings.class_path)
    if isinstance(error, AttributeError):
        return isinstance(error.obj, kind) and error.name == "classes_"
    owner = (refused_call(error) or "").rpartition(".")[0]
    return owner == kind.__qualname__ and kind.__module__.partition(".")[0] not in _STOCK_PACKAGES


def make_objective(settings: ReweighSettings, costs: Costs | None = None) -> ClassifierObjective:
    found = plugins.find("rewards", settings.objective)
    if not isinstance(found, ClassifierObjective) and not callable(found):
        raise InputError(f"objective: {settings.objective} is not a function.")
    gap = found.gap if isinstance(found, ClassifierObjective) else found
    return ClassifierObjective(gap, settings.spread, stated_cost=None if costs is None else costs.best_threshold)
