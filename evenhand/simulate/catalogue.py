"""Environments, agents and metrics by name. A name is a registered plug-in or an import path."""

from contextlib import chdir
from pathlib import Path
from typing import Any

from evenhand.core import config, plugins
from evenhand.core.errors import InputError, did_you_mean
from evenhand.simulate.base import Agent, Environment
from evenhand.simulate.settings import Entry


def _build(kind: Any, base: type[config.S], entry: Entry, source: str, key: str) -> config.S:
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{source}: {key}: {entry['name']!r} is not a subclass of evenhand.simulate.{base.__name__}.")
    return config.parse(
        kind, {name: value for name, value in entry.items() if name not in ("name", "label")}, source, key
    )


def make_environment(entry: Entry, source: str = "settings", folder: Path = Path()) -> Environment:
    """Files that the settings name are relative to `folder`, and are read now."""
    kind = plugins.find("environments", entry["name"])
    with chdir(folder):
        return _build(kind, Environment, entry, source, "environment")


def make_agent(entry: Entry, environment: Environment, source: str = "settings", folder: Path = Path()) -> Agent:
    """Families use the same names, such as greedy, so theirs are registered as FAMILY.NAME.

    A file of `weights` is relative to `folder`, and is read now.
    """
    name, prefix = entry["name"], f"{environment.family}."
    known = [one.name for one in plugins.registered("agents") if one.name.startswith(prefix) or "." not in one.name]
    if prefix + name in known:
        name = prefix + name
    elif name not in known and not {".", ":"} & set(name):
        hint = did_you_mean(name, (one.removeprefix(prefix) for one in known))
        raise InputError(f"{source}: this environment has no agent {name!r}. {hint}")
    kind = plugins.find("agents", name)
    with chdir(folder if "weights" in entry else Path()):
        agent = _build(kind, Agent, entry, source, "agent")
    if not isinstance(environment, agent.works_in):
        raise InputError(f"{source}: the agent {entry['name']!r} does not work in {type(environment).__name__}.")
    return agent
