"""Objects that a configuration names by import path."""

from importlib import import_module
from typing import Any

from evenhand.core.errors import InputError, did_you_mean


def import_object(path: str) -> Any:
    module_name, _, name = path.rpartition(".")
    if not module_name or module_name.startswith("."):
        raise InputError(f"{path!r} is not an import path such as sklearn.linear_model.LogisticRegression.")
    try:
        module = import_module(module_name)
    except Exception as error:
        raise InputError(f"can't import {path!r}: {error}.") from None
    if not hasattr(module, name):
        public = [known for known in dir(module) if not known.startswith("_")]
        raise InputError(f"{module_name} has no {name!r}. {did_you_mean(name, public)}")
    return getattr(module, name)
