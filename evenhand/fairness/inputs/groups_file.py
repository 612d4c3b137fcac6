"""A groups file under the command line's options: which column holds what, and the audit's settings."""

from dataclasses import fields
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import create_model

from evenhand.core import config, storage
from evenhand.core.config import Text, Texts
from evenhand.core.errors import InputError
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.inputs.pivots import group_columns
from evenhand.fairness.settings import DECISION_RULES, Groups
from evenhand.messages.notice import option

_ROLES = [role.name for role in fields(Columns)]
# With groups side by side, these name a column for each.
_SEVERAL = ("count", "total", "selected")
_types = get_type_hints(Columns, include_extras=True) | dict.fromkeys(_SEVERAL, Text | Texts | None)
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
    if options.keys() & set(_SEVERAL):
        stored = {name: value for name, value in stored.items() if name != "group_columns"}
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
    columns = Columns(**_with_one_name_each({role: getattr(parsed, role) for role in _ROLES}))
    columns.refuse_conflicts()
    groups = Groups.model_construct(**settings)
    _refuse_idle_keys(columns, groups)
    return columns, groups


def _with_one_name_each(roles: dict[str, Any]) -> dict[str, Any]:
    listed = {role: [names] if isinstance(names, str) else names for role in _SEVERAL if (names := roles[role])}
    roles = roles | {role: listed.get(role, [None])[0] for role in _SEVERAL}
    if all(len(names) == 1 for names in listed.values()):
        return roles
    shared, by_group = group_columns(listed)
    return roles | shared | {"group_columns": by_group}


def _refuse_idle_keys(columns: Columns, groups: Groups) -> None:
    """A key that can have no effect suggests that the audit is not the one that was meant."""
    quota = groups.top_k or groups.approval_rate
    # By key: whether it is set, whether it has what it needs, and the keys that would give it that.
    needs = {
        "every": ("every" in groups.model_fields_set, columns.period, ["period"]),
        "search_metric": (groups.search_metric, columns.search, ["search"]),
        "adjustment": (groups.adjustment, columns.adjust_for, ["adjust_for"]),
        "categorical": (columns.categorical, columns.adjust_for or columns.search, ["adjust_for", "search"]),
        "totals": (groups.totals, columns.counts or groups.task == "regression", ["count", "total", "task"]),
        "trust_estimates": (groups.trust_estimates, columns.estimated, ["estimated"]),
        "quota_per": (groups.quota_per, quota, ["top_k", "approval_rate"]),
    }
    for key, (is_set, has_use, others) in needs.items():
        if is_set and not has_use:
            raise InputError(f"{option(key)} does nothing without {' or '.join(map(option, others))}.")
    for unit, key in (("stratum", "within"), ("period", "period")):
        if groups.quota_per in (unit, "both") and not getattr(columns, key):
            raise InputError(f"{option('quota_per', groups.quota_per)} needs {option(key)}.")
    if groups.quota_per and columns.query:
        raise InputError(f"with {option('query')}, each list has its own quota. Leave out {option('quota_per')}.")
    if groups.distinct_people and columns.person:
        raise InputError(f"{option('person')} and {option('distinct_people')} contradict each other. Give one.")
