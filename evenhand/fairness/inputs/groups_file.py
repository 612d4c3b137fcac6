"""A groups file under the command line's options: which column holds what, and the audit's settings."""

from dataclasses import fields
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import create_model

from evenhand.core import config, storage
from evenhand.core.errors import InputError
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.settings import DECISION_RULES, Groups

_ROLES = [role.name for role in fields(Columns)]
_types = get_type_hints(Columns, include_extras=True)
_keys: Any = {role: (_types[role], getattr(Columns(), role)) for role in _ROLES}
_GroupsFile: type[Groups] = create_model("GroupsFile", __base__=Groups, **_keys)
# An option adds to these, column by column.
_BY_COLUMN = ("bins", "exclude", "filter")


def load_groups(path: Path | None, options: dict[str, Any]) -> tuple[Columns, Groups]:
    return with_options(_stored_keys(path) if path else {}, options)


def with_options(stored: dict[str, Any], options: dict[str, Any]) -> tuple[Columns, Groups]:
    """An option replaces the file's key, except that requirements add up."""
    if options.keys() & set(DECISION_RULES):
        stored = {name: value for name, value in stored.items() if name not in DECISION_RULES}
    joined = {name: stored[name] | options[name] for name in _BY_COLUMN if name in stored and name in options}
    require = [*options.get("require", []), *stored.get("require", [])]
    return parse_groups(stored | options | joined | {"require": require}, "options")


def _stored_keys(path: Path) -> dict[str, Any]:
    """A report has the settings that it was made with, so it can stand in for a groups file."""
    provenance = storage.json_in(path).get("provenance")
    if isinstance(provenance, dict):
        return checked_keys(provenance.get("parameters"), path)
    return checked_keys(config.read_mapping(path), path)


def checked_keys(keys: Any, path: Path) -> dict[str, Any]:
    return config.parse(_GroupsFile, keys, str(path)).model_dump(exclude_unset=True)


def parse_groups(keys: dict[str, Any], source: str) -> tuple[Columns, Groups]:
    parsed = config.parse(_GroupsFile, keys, source)
    settings = {name: getattr(parsed, name) for name in parsed.model_fields_set if name not in _ROLES}
    columns = Columns(**{role: getattr(parsed, role) for role in _ROLES})
    columns.refuse_conflicts()
    if "every" in settings and not columns.period:
        raise InputError("`every` (--every) needs a column of dates. Name it with `period` (--period).")
    if parsed.search_metric and not columns.search:
        raise InputError("`search_metric` (--search-metric) needs columns to look among. Name them with --search.")
    return columns, Groups.model_construct(**settings)
