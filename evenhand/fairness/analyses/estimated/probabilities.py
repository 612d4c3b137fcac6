"""The columns that hold an estimated attribute's probabilities, and the one with any true values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, counted, did_you_mean, listing
from evenhand.data.arrays import NamedArrays, attribute_columns
from evenhand.data.columns.attributes import MAX_ATTRIBUTES
from evenhand.data.columns.categories import MISSING, is_no_answer, value_key
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.frames import to_pandas
from evenhand.data.table import Table, column_key, first_repeat
from evenhand.fairness.analysis import Analysis
from evenhand.fairness.predictions import UNKNOWN, Membership, Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import audits as notices

MAX_ESTIMATED_GROUPS = 64
# Published tables of surnames are themselves rounded, so their sums are this far off at any number of digits.
LEAST_TOLERANCE = 0.002
_FLOAT_ERROR = 1e-6
# If the likeliest group should be wrong in this many rows and is in none, the column is no independent truth.
_EXPECTED_SURPRISES = 10


class EstimatedGroups(Analysis):
    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        return replace(people, estimated=_read_estimated(table, spec))


def add_probabilities(inputs: NamedArrays, estimated: Any) -> dict[str, dict[str, str | None]]:
    """A Python caller's `estimated` as a groups file has it: each group's column, by its name in `inputs`."""
    frames = {name: to_pandas(one) for name, one in estimated.items()} if isinstance(estimated, Mapping) else {"": None}
    if not all(isinstance(one, pd.DataFrame | Mapping) for one in frames.values()):
        raise InputError(
            "`estimated` takes a data frame or dict for each attribute, as in {'race': {'White': p, ...}}."
        )
    return {
        name: {
            group: inputs.add(f"{name}: {group}", one) for group, one in attribute_columns(frame, "estimated").items()
        }
        for name, frame in frames.items()
    }


def _read_estimated(table: Table, spec: AuditSpec) -> dict[str, Membership]:
    if (count := len(spec.known_attributes) + len(spec.estimated)) > MAX_ATTRIBUTES:
        raise InputError(f"{count} sensitive attributes are named; the limit is {MAX_ATTRIBUTES}.")
    if (count := math.prod(map(len, spec.estimated.values()))) > MAX_ESTIMATED_GROUPS:
        raise InputError(f"the estimated attributes make {count:,} groups; the limit is {MAX_ESTIMATED_GROUPS}.")
    _refuse_conditions_on_them(spec)
    if len(spec.estimated) > 1:
        table.note(notices.probabilities_multiplied(list(spec.estimated)))
    return {name: _read_one(table, name, by_group, spec) for name, by_group in spec.estimated.items()}


def _refuse_conditions_on_them(spec: AuditSpec) -> None:
    uses = {
        "groups": [name for one in spec.groups.values() for name in one],
        "filter": spec.filter,
        "within": spec.within,
    }
    for key, names in uses.items():
        if named := [name for name in names if column_key(name) in map(column_key, spec.estimated)]:
            raise InputError(
                f"`{key}` names {named[0]!r}, which is estimated, so it would pick only the rows with a true value. "
                "To compare some groups only, use `exclude`, or cross the attribute with a `sensitive` column."
            )


def _read_one(table: Table, name: str, by_group: Mapping[str, list[str]], spec: AuditSpec) -> Membership:
    if len(by_group) < 2:
        raise InputError(f"estimated: {name!r} needs a column for each of two or more groups, which add up to 1.")
    if repeat := first_repeat(map(value_key, (*by_group, MISSING))):
        raise InputError(f"estimated: {name!r} can't have a second group named {repeat!r}.")
    if repeat := first_repeat(table.column(column) for names in by_group.values() for column in names):
        raise InputError(f"estimated: the column {repeat!r} is named twice for {name!r}.")
    membership = Membership(list(by_group), _read_chances(table, name, by_group))
    is_sensitive = column_key(name) in map(column_key, spec.sensitive)
    if table.find(name) and is_sensitive:
        membership = _with_truth(membership, table, name, spec.categories(table, name))
    elif table.find(name):
        table.note(notices.unused_true_values(name))
    return _with_missing(membership, table, name)


def _read_chances(table: Table, name: str, by_group: Mapping[str, list[str]]) -> np.ndarray:
    """A row with no probability at all has NaN."""
    names = [column for columns in by_group.values() for column in columns]
    values = np.column_stack([read_numbers(table, column) for column in names])
    is_blank = np.isnan(values)
    if is_blank.all():
        raise InputError(f"{table.name}: {listing(names)} have no value in any row.")
    total = values.sum(axis=1)
    if (is_outside := (values < -_FLOAT_ERROR) | (values > 1 + _FLOAT_ERROR)).any():
        row, column = np.argwhere(is_outside)[0]
        advice = " If they are percentages, divide them by 100." if abs(total[row] - 100) < 5 else ""
        raise InputError(
            f"{table.place(int(row))}: {names[column]!r} is {values[row, column]:.6g}, but a probability lies between "
            f"0 and 1 ({counted(is_outside.any(axis=1).sum(), 'such row')}).{advice}"
        )
    if (is_partial := is_blank & ~is_blank.all(axis=1, keepdims=True)).any():
        row, column = np.argwhere(is_partial)[0]
        raise InputError(
            f"{table.place(int(row))}: {names[column]!r} is empty, but other probabilities of {name!r} are not "
            f"({counted(is_partial.any(axis=1).sum(), 'such row')}). Write 0 for no chance."
        )
    if (is_off := abs(total - 1) > _rounding(values)).any():
        row = int(is_off.argmax())
        raise InputError(
            f"{table.place(row)}: the probabilities of {name!r} add up to {total[row]:.6g}, not 1 "
            f"({counted(is_off.sum(), 'such row')}). Name a column for every group, and leave all of them empty in a "
            "row that has no estimate."
        )
    starts = np.cumsum([0, *map(len, by_group.values())])[:-1]
    chances = np.add.reduceat(values.clip(0, 1), starts, axis=1)
    return chances / chances.sum(axis=1, keepdims=True)


def _rounding(values: np.ndarray) -> float:
    """The most that rounding, to two decimals or more, can have moved a row's sum."""
    for digits in (2, 3):
        if np.allclose(values, values.round(digits), rtol=0, atol=_FLOAT_ERROR, equal_nan=True):
            return max(values.shape[1] * 10.0**-digits / 2, LEAST_TOLERANCE) + _FLOAT_ERROR
    return LEAST_TOLERANCE


def _with_truth(membership: Membership, table: Table, name: str, values: pd.Categorical) -> Membership:
    position = {value_key(group): index for index, group in enumerate(membership.groups)}
    for value in values.categories:
        if value_key(value) not in position and not is_no_answer(value):
            raise InputError(
                f"the column {name!r} has the value {value!r}, which is none of its estimated groups. "
                f"{did_you_mean(value, membership.groups)} Join it to one with `merge`, or list it under `missing`."
            )
    known = np.array([*(position.get(value_key(value), UNKNOWN) for value in values.categories), UNKNOWN])[values.codes]

    rows = np.flatnonzero((known != UNKNOWN) & ~np.isnan(membership.chances[:, 0]))
    chances = membership.chances[rows]
    likeliest = chances.max(axis=1)
    surprises = (1 - likeliest) @ (np.ones(len(rows)) if table.counts is None else table.counts[rows])
    if surprises >= _EXPECTED_SURPRISES and (chances[np.arange(len(rows)), known[rows]] == likeliest).all():
        raise InputError(
            f"the column {name!r} has the likeliest group in every one of its rows, so it seems to be made from the "
            "probabilities. Taken for the truth, it would hide a gap: leave it out of `sensitive` (--sensitive)."
        )
    return replace(membership, known=known)


def _with_missing(membership: Membership, table: Table, name: str) -> Membership:
    """A row without probabilities is in its true group if that is known, and otherwise in a last one, (missing)."""
    groups, chances = membership.groups, membership.chances
    is_blank = np.isnan(chances[:, 0])
    chances = np.where(is_blank[:, None], 0.0 if membership.known is None else membership.truth, chances)
    if impossible := [group for group, chance in zip(groups, chances.T, strict=True) if not chance.any()]:
        raise InputError(f"{table.name}: no row has any chance of {name!r} being {listing(impossible)}. Leave it out.")
    if (is_missing := ~chances.any(axis=1)).any():
        groups, chances = [*groups, MISSING], np.column_stack([chances, is_missing])
    return replace(membership, groups=groups, chances=chances)
