"""Making an `AuditSpec` from a groups file, a command's options, or a call's keywords."""

from pathlib import Path
from typing import Any

from pydantic import RootModel

from evenhand.core import config, storage
from evenhand.core.config import Texts
from evenhand.core.options import Use, options_of
from evenhand.core.tracks import AUDIT
from evenhand.fairness.inputs.layouts import group_columns
from evenhand.fairness.spec import DECISION_RULES, AuditSpec

# An option adds to these, column by column.
_BY_COLUMN = ("bins", "merge", "exclude", "filter")


_SIDE_BY_SIDE = [key for key, one in options_of(AuditSpec).items() if one.is_side_by_side]


def load_spec(path: Path | None, options: dict[str, Any], use: Use | None = None) -> AuditSpec:
    return parse_spec(given_keys(path, options), "options", use)


def given_keys(path: Path | None, options: dict[str, Any]) -> dict[str, Any]:
    return with_options(_stored_keys(path) if path else {}, options)


def _stored_keys(path: Path) -> dict[str, Any]:
    """A report, or the audit track's results, has the settings that it was made with, and can stand in for them."""
    stored = storage.json_in(path)
    provenance = (stored["details"] if stored.get("track") == AUDIT.name else stored).get("provenance")
    if isinstance(provenance, dict):
        return checked_keys(provenance.get("parameters"), path)
    return checked_keys(config.read_mapping(path), path)


def checked_keys(keys: Any, path: Path) -> dict[str, Any]:
    """Each is checked by itself, so that an error names the file. The options may bring what one of them needs."""
    several, others = _apart(keys, str(path))
    return config.parse(AuditSpec, others, str(path)).model_dump(exclude_unset=True) | several


def with_options(stored: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """An option replaces the file's key, except that requirements add up."""
    if options.keys() & set(DECISION_RULES):
        stored = {name: value for name, value in stored.items() if name not in DECISION_RULES}
    if options.keys() & set(_SIDE_BY_SIDE):
        stored = {name: value for name, value in stored.items() if name != "group_columns"}
    joined = {name: stored[name] | options[name] for name in _BY_COLUMN if name in stored and name in options}
    return stored | options | joined | {"require": [*options.get("require", []), *stored.get("require", [])]}


def parse_spec(keys: dict[str, Any], source: str, use: Use | None = None) -> AuditSpec:
    return parse_keys(keys, source).checked(use)


def parse_keys(keys: dict[str, Any], source: str) -> AuditSpec:
    """Each key by itself, whatever goes with what."""
    return config.parse(AuditSpec, with_sides_joined(keys, source), source)


def with_sides_joined(keys: Any, source: str) -> Any:
    """Where groups stand side by side, a key names a column for each. The spec has those under `group_columns`."""
    several, others = _apart(keys, source)
    names: dict[str, Any] = {role: listed[0] for role, listed in several.items()}
    if any(len(listed) > 1 for listed in several.values()):
        shared, by_group = group_columns(several)
        names = {**shared, "group_columns": by_group}
    return others | names if names else others


def _apart(keys: Any, source: str) -> tuple[dict[str, list[str]], Any]:
    """The keys that may name several columns where the spec has one, and the others."""
    if not isinstance(keys, dict):
        return {}, keys
    named = {key: keys[key] for key in _SIDE_BY_SIDE if keys.get(key)}
    several = config.parse(RootModel[dict[str, Texts]], named, source).root if named else {}
    return several, {key: one for key, one in keys.items() if key not in _SIDE_BY_SIDE}
