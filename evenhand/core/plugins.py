"""Parts that a configuration names: by a registered name, or by import path."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module, invalidate_caches, metadata
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any

from evenhand.core.errors import OWN_PACKAGE, Call, InputError, calls_beyond_ours, calls_of, did_you_mean, refused_call

KINDS = (
    "sources",
    "models",
    "metrics",
    "rewards",
    "environments",
    "agents",
    "simulation_metrics",
    "simulation_rewards",
)
_NOT_A_NUMBER = re.compile(
    r"float\(\) argument|could not convert|setting an array element|.* converted to Python scalars"
)

# The modules from outside Evenhand that a configuration has named.
_named: set[ModuleType] = set()
# By kind and name: the objects that a Python caller has handed over for the length of one call.
_provided: ContextVar[Mapping[tuple[str, str], Any]] = ContextVar("provided", default=MappingProxyType({}))


@dataclass(frozen=True)
class PlugIn:
    """An entry point in the group `evenhand.KIND`. Evenhand's own are declared in the same way."""

    kind: str
    name: str
    target: str
    package: str


@cache
def registered(kind: str) -> list[PlugIn]:
    """Evenhand's own come first."""
    found = {
        PlugIn(kind, point.name, point.value, point.dist.name if point.dist else "")
        for point in metadata.entry_points(group=f"evenhand.{kind}")
    }
    return sorted(found, key=lambda one: (one.package != OWN_PACKAGE, one.package, one.name))


@contextmanager
def providing(kind: str, objects: Mapping[str, Any]) -> Iterator[None]:
    """Let these names stand for objects that have no import path, such as a notebook's functions."""
    token = _provided.set({**_provided.get(), **{(kind, name): one for name, one in objects.items()}})
    try:
        yield
    finally:
        _provided.reset(token)


def is_known(kind: str, name: str) -> bool:
    return (
        "." in name
        or ":" in name
        or (kind, name) in _provided.get()
        or any(one.name == name for one in registered(kind))
    )


def short_name(name: str) -> str:
    """A registered name, or an import path without its module."""
    return name.replace(":", ".").rpartition(".")[2]


def find(kind: str, name: str) -> Any:
    """Only the one that is asked for is imported, so a broken plug-in can't harm the rest."""
    if (kind, name) in _provided.get():
        return _provided.get()[kind, name]
    if named := [plug_in for plug_in in registered(kind) if plug_in.name == name]:
        refuse_clash(kind, name, named[0].target)
        return load(named[0])
    if is_known(kind, name):
        return import_object(name)
    hint = did_you_mean(name, (one.name for one in registered(kind)))
    raise InputError(f"{name!r} is not among the {kind.replace('_', ' ')}, and is not an import path. {hint}")


def refuse_clash(kind: str, name: str, target: str | None = None) -> None:
    """A name must mean one thing: the `target`, or else something that is built in."""
    if other := next((one for one in registered(kind) if one.name == name and one.target != target), None):
        paths = f"{other.target!r} or {target!r}" if target else repr(other.target)
        raise InputError(
            f"the package {other.package} registers {name!r} among the {kind.replace('_', ' ')}, but that name is "
            f"taken. Rename it there, or give the import path in its place: {paths}."
        )


def load(plug_in: PlugIn) -> Any:
    try:
        return import_object(plug_in.target)
    except InputError as error:
        raise InputError(f"the plug-in {plug_in.name!r} of the package {plug_in.package} is broken: {error}") from None


def import_object(path: str) -> Any:
    module_name, _, name = path.rpartition(":" if ":" in path else ".")
    if not module_name or module_name.startswith("."):
        raise InputError(f"{path!r} is not an import path such as sklearn.linear_model.LogisticRegression.")
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        if module_name.startswith(f"{OWN_PACKAGE}.") and getattr(error, "name", module_name) != module_name:
            raise
        raise InputError(f"can't import {path!r}: {error}.") from None
    if not hasattr(module, name):
        public = [known for known in dir(module) if not known.startswith("_")]
        raise InputError(f"{module_name} has no {name!r}. {did_you_mean(name, public)}")
    if module_name.partition(".")[0] != OWN_PACKAGE:
        _named.add(module)
    return getattr(module, name)


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Let import paths name Python files beside a configuration. Installed packages still come first.

    Local workers inherit the path when they start, so enter this before `computing`.
    """
    place = str(folder.resolve())
    if place in sys.path:
        yield
        return
    sys.path.append(place)
    try:
        yield
    finally:
        sys.path.remove(place)


@contextmanager
def importing_copies(folder: Path, files: Iterable[Path]) -> Iterator[None]:
    """Let import paths name the copies of these files in the `folder`, and no longer the originals."""
    packages = {file.parts[0].removesuffix(".py") for file in files}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    sys.path.insert(0, str(folder))
    invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@contextmanager
def blamed(name: str) -> Iterator[None]:
    """A failure inside the user's code is theirs to mend, so it is named and not called a fault of ours."""
    try:
        yield
    except (InputError, OSError):
        raise
    except (Exception, SystemExit) as error:
        if call := next(filter(_is_users, calls_beyond_ours(error)), None):
            place = f"{call.file}, line {call.line}"
            raise InputError(f"{name} failed in {place}: {type(error).__name__}: {error}") from None
        if _has_other_arguments(error) or _gave_no_numbers(error):
            raise InputError(f"{name}: {error}") from None
        raise


def _is_users(call: Call) -> bool:
    """Whether it lies in the package of a named module, or in a file beside one."""
    packages = {module.__name__.partition(".")[0] for module in _named}
    folders = {Path(file).parent for module in _named if (file := getattr(module, "__file__", None))}
    return call.package in packages or call.file.parent in folders


def _has_other_arguments(error: BaseException) -> bool:
    """Whether the user's function, or a method of their class, can't be called as the plug-in's kind requires."""
    owner = (refused_call(error) or "").partition(".")[0]
    homes = (getattr(vars(module)[owner], "__module__", "") for module in _named if owner in vars(module))
    return any(home.partition(".")[0] != OWN_PACKAGE for home in homes)


def _gave_no_numbers(error: BaseException) -> bool:
    """Whether the very lines that call the user's function could not make numbers of what it returned."""
    modules = {call.module for call in calls_of(error)} - {__name__, "contextlib"}
    return bool(_named and len(modules) == 1 and _NOT_A_NUMBER.match(str(error)))
