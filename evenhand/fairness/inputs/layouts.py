"""The rows that an audit is about, whatever their layout: a pivot writes a label once, and sets groups side by side."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.conditions import filtered
from evenhand.data.features.screening import without_people
from evenhand.data.frames import TEXT
from evenhand.data.io.joining import in_one_type
from evenhand.data.table import Table, first_repeat
from evenhand.fairness.inputs.columns import group_labels, label_columns
from evenhand.fairness.inputs.totals import without_totals
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import reading
from evenhand.messages.notice import option

# The rows of a table that an audit is about, whatever the layout that they came in.


class Rows(NamedTuple):
    """`spec` has the settings that the table implies. `kept` are the rows' places in the table as `laid_out`."""

    table: Table
    spec: AuditSpec
    kept: np.ndarray


def laid_out(table: Table, spec: AuditSpec) -> tuple[Table, AuditSpec]:
    """With each row's labels in that row, and one column for each count."""
    return with_groups_in_rows(with_labels_filled(table, spec), spec)


def audited_rows(table: Table, spec: AuditSpec) -> Rows:
    """Those that the filter keeps, without the totals among them."""
    whole, spec = laid_out(table, spec)
    if spec.filter:
        whole = replace(whole, filter=without_people(spec.filter, whole, are_people=not spec.counts))
    table, kept = filtered(whole, spec.filter)
    if len(kept := without_totals(whole, kept, spec)) < len(table):
        table = whole.take(kept)
    return Rows(table, spec, kept)


# Tables as pivots lay them out: a label written once above its rows, and groups side by side in columns.

# What groups in columns are called, unless the user names an attribute.
GROUP = "group"
_GLANCE_ROWS = 2_000
_OF_ALL = {"total", "all", "overall", "share", "percent", "pct", "%", "date"}


def with_labels_filled(table: Table, spec: AuditSpec) -> Table:
    """An empty cell means the label above it where each label stands once, and the columns to its right go on."""
    is_counted = bool(spec.counts)
    audited = group_labels(table, spec)
    # With a row for each person, only the columns at the left edge can be laid out so.
    edge = [name for name in table.cells if name not in table.unnamed][:3]
    suspects = table.cells if is_counted else set(edge) & {*audited, *map(table.find, [*spec.adjust_for, *spec.filter])}
    if not any(_is_empty(table.cells[name][:_GLANCE_ROWS]).mean() > (0 if is_counted else 0.3) for name in suspects):
        return table
    names = [name for name in label_columns(table, spec) if is_counted or name in edge]
    cells, filled = table.cells.copy(deep=False), []
    outer = np.zeros(len(table), dtype=int)
    is_heading = np.zeros(len(table), dtype=bool)
    for at, name in enumerate(names):
        inner = cells[names[at + 1 :]]
        is_empty, has_inner = _is_empty(cells[name]), ~_are_empty(inner)
        # A row with no further label is a subtotal, or of nobody's group.
        by_inner = is_counted and inner.shape[1] > 0
        is_open = is_empty & has_inner if by_inner else is_empty
        source = np.maximum.accumulate(np.where(is_open, 0, np.arange(len(table))))
        if is_open.any() and _stands_once(cells[name], is_empty, source, outer):
            # With nothing to the right, an unknown group would not be spread under several labels.
            is_sure = (
                _goes_on(inner, is_open, source)
                if by_inner
                else not pd.Index(outer[np.unique(source[is_open])]).is_unique
            )
            if is_sure is None and name in audited:
                raise InputError(
                    f"{table.place(int(is_open.argmax()))}: the empty cell in {name!r} could mean the label above it, "
                    "as in a pivot table, or that the group is unknown. Write the label there, or N/A."
                )
            if is_sure:
                cells[name] = cells[name].iloc[source].array
                is_heading[source[is_open]] |= ~has_inner[source[is_open]]
                filled.append(name)
        # The rows' numbers are no level of a pivot.
        if not (is_counted and cells[name].is_unique):
            outer = pd.factorize(outer * len(table) + pd.factorize(cells[name], use_na_sentinel=False)[0])[0]
    if not filled:
        return table
    table.note(reading.labels_filled_down(table.name, filled))
    table = replace(table, cells=cells)
    is_heading &= _are_empty(cells.drop(columns=names))
    return table.take(np.flatnonzero(~is_heading)) if is_heading.any() else table


def _is_empty(column: pd.Series) -> np.ndarray:
    is_text = isinstance(column.dtype, pd.StringDtype)
    return np.asarray(column.isna() | (column == "") if is_text else column.isna(), dtype=bool)


def _are_empty(cells: pd.DataFrame) -> np.ndarray:
    return np.all([np.ones(len(cells), dtype=bool), *(_is_empty(column) for _, column in cells.items())], axis=0)


def _stands_once(column: pd.Series, is_empty: np.ndarray, source: np.ndarray, outer: np.ndarray) -> bool:
    """Whether every open cell has a label above it under the same outer labels, and no label is written twice."""
    is_open = source != np.arange(len(source))
    if is_empty[0] or is_empty[source[is_open]].any() or (outer[source] != outer).any():
        return False
    return not pd.DataFrame({"outer": outer, "label": column})[~is_empty].duplicated().any()


def _goes_on(inner: pd.DataFrame, is_open: np.ndarray, source: np.ndarray) -> bool | None:
    """Whether the inner labels tell apart the rows under one label. None if only the last has any, so who knows."""
    is_whole = ~np.any([_is_empty(column) for _, column in inner.items()], axis=0)
    if inner.assign(**{"(label)": source})[is_whole].duplicated().any():
        return False
    return True if (source[is_open] != source[is_open][-1]).any() or source[-1] != source[is_open][-1] else None


def with_groups_in_rows(table: Table, spec: AuditSpec) -> tuple[Table, AuditSpec]:
    """Columns such as men_tested and women_tested as one, `tested`, with a row for each group."""
    roles = spec.counts
    by_group = spec.group_columns or _columns_by_group(table, roles)
    if not by_group:
        return table, spec
    named = [table.column(name) for names in by_group.values() for name in names]
    unplaced = [name for name in (*spec.sensitive, *spec.within, spec.period) if name and not table.find(name)]
    if not unplaced and not spec.sensitive:
        unplaced, spec = [GROUP], spec.changed(sensitive=[GROUP])
    if len(unplaced) != 1 or table.find(unplaced[0]):
        raise InputError(
            f"{table.name} has its counts side by side, in {listing(named)}. Name the columns that you mean. Or, to "
            f"audit them all, say what {listing(by_group)} are, with one new name under {option('sensitive')}, "
            f"{option('within')} or {option('period')}."
        )
    table.note(reading.groups_in_columns(table.name, unplaced[0], list(by_group)))
    rows = np.tile(np.arange(len(table)), len(by_group))
    long = table.take(rows)
    long.cells = long.cells.drop(columns=[*named, *filter(None, map(table.find, roles))], errors="ignore")
    long.cells.insert(0, unplaced[0], pd.array(np.repeat(list(by_group), len(table)), dtype=TEXT))
    for role, names in zip(roles, zip(*by_group.values(), strict=True), strict=True):
        parts = in_one_type([table.cells[table.column(name)] for name in names], [table] * len(names), role)
        long.cells[role] = pd.concat(parts, ignore_index=True)
    return long, spec


def _columns_by_group(table: Table, roles: Sequence[str]) -> Mapping[str, list[str]]:
    """Where no column has the name of the first role, those that have it beside a group's."""
    if not roles or table.find(roles[0]):
        return {}
    by_role = [{group: name for name in table.cells if (group := _beside(role, name))} for role in roles]
    complete = [group for group in by_role[0] if all(group in found for found in by_role)]
    if len(complete) > 1 and (lacking := [found[one] for found in by_role for one in found if one not in complete]):
        if unpaired := [name for one, name in by_role[0].items() if name in lacking and one.casefold() not in _OF_ALL]:
            raise InputError(
                f"{table.name} has {listing(unpaired)}, but no column of {listing(roles[1:])} that is named alike, so "
                "that group would be left out. Rename its column, or name each group's columns."
            )
        table.note(reading.columns_without_partner(table.name, lacking))
    return {group: [found[group] for found in by_role] for group in complete} if len(complete) > 1 else {}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s_.:|()]+", re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", name))


def _beside(role: str, name: str) -> str:
    """What the name has before or after the role's words."""
    own, words = [word.casefold() for word in _words(role)], _words(name)
    folded = [word.casefold() for word in words]
    rest = words[len(own) :] if folded[: len(own)] == own else words[: -len(own)] if folded[-len(own) :] == own else []
    return " ".join(rest).strip(" -/")


def group_columns(by_role: Mapping[str, Sequence[str]]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """For several columns in each role: the name that each role's columns share, and each group's columns."""
    if len({len(names) for names in by_role.values()}) > 1 or first_repeat(chain(*by_role.values())):
        raise InputError(f"every group needs a column of its own under {' and '.join(map(option, by_role))}.")
    shared, by_group = dict[str, str](), dict[str, list[str]]()
    for role, names in by_role.items():
        stem, own = _split(names)
        shared[role] = stem if stem and stem not in shared.values() else role
        # Columns are paired by their groups if they name the same ones, and otherwise in order.
        spelled = {group.casefold(): group for group in by_group}
        if by_group:
            is_named = spelled.keys() == {group.casefold() for group in own}
            own = [spelled[group.casefold()] for group in own] if is_named else list(by_group)
        for group, name in zip(own, names, strict=True):
            by_group.setdefault(group, []).append(name)
    return shared, by_group


def _split(names: Sequence[str]) -> tuple[str, list[str]]:
    """The words that all the names have, and the rest of each."""
    common = set.intersection(*({word.casefold() for word in _words(name)} for name in names))
    own = [" ".join(word for word in _words(name) if word.casefold() not in common) or name for name in names]
    stem = " ".join(word for word in _words(names[0]) if word.casefold() in common)
    return stem, list(names) if first_repeat(own) else own
