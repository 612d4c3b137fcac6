"""The object that `model.class` names, where that is not a class: a Pipeline, a function that builds one, or a file."""

import inspect
from pathlib import Path
from typing import Any

import joblib
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from evenhand.core import plugins
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.core.model_store import load_estimator, untrusted_types
from evenhand.tabular.own.steps import cause_of
from evenhand.tabular.settings import ModelSettings


def is_own(settings: ModelSettings) -> bool:
    """A class is given Evenhand's encoding of the features, and anything else the user's own columns."""
    return bool(settings.score or settings.file) or not inspect.isclass(plugins.find("models", settings.class_path))


def is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    except (TypeError, AttributeError):
        return hasattr(model, "classes_")
    return True


def find_model(settings: ModelSettings) -> Any:
    """A function gets those of `params` that it names. The rest are set on the model, as in `model__C`."""
    name, params = settings.class_path, dict(settings.params or {})
    model = _load(settings.file) if settings.file else plugins.find("models", name)
    taken: list[str] = []
    if callable(model) and not hasattr(model, "fit"):
        known = inspect.signature(model).parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in known.values())
        taken = [key for key in params if key in known or (takes_any and "__" not in key)]
        try:
            model = model(**{key: params.pop(key) for key in taken})
        except (Exception, SystemExit) as error:
            raise InputError(f"{name} failed: {cause_of(error)}") from None
        taken = list(known)
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    if inspect.isclass(model) or not all(hasattr(model, method) for method in ("fit", "predict", "get_params")):
        raise InputError(f"{name} gives a {type(model).__name__}, not a scikit-learn estimator such as a Pipeline.")
    if not params:
        return model
    if is_fitted(model):
        raise InputError(f"model.params: {name} is fitted already, so {listing(params)} would change nothing.")
    if unknown := [key for key in params if key not in model.get_params()]:
        hint = did_you_mean(unknown[0], [*taken, *model.get_params()])
        raise InputError(f"model.params: {name} has no parameter {unknown[0]!r}. {hint}")
    return clone(model).set_params(**params)


def _load(path: Path) -> Any:
    """Like a module that the settings name, the file is the user's own, and may run code."""
    if not path.is_file():
        raise InputError(f"there is no model at {path}.")
    try:
        return load_estimator(path, untrusted_types(path)) if path.suffix == ".skops" else joblib.load(path)
    except Exception as error:
        advice = ""
        if "__main__" in str(error):
            advice = " Move that definition from your script to a module, import it from there, and save again."
        raise InputError(f"{path} can't be loaded: {cause_of(error)}.{advice}") from None
