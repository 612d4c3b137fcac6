"""Declared comparisons that pick rows. Nothing is evaluated as code."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from evenhand.core.config import Settings, Texts
from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.columns.categories import read_categories, value_key
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.table import Table
from evenhand.messages import reading as notices

MOST_SUGGESTIONS = 200
# What a report has in place of identifiers.
WITHHELD = "(withheld)"


class Condition(Settings):
    """Bounds are inclusive. A bare value or list is short for `one_of`. A missing value meets no bound."""

    min: float | None = None
    max: float | None = None
    one_of: Texts | None = None
    none_of: Texts | None = None
    missing: bool | None = None

    @property
    def named(self) -> list[str]:
        return [*(self.one_of or []), *(self.none_of or [])]

    @property
    def has_bounds(self) -> bool:
        return self.min is not None or self.max is not None

    def without_values(self) -> Self:
        return type(self)(**{"none_of" if self.none_of else "one_of": [WITHHELD]})

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | Condition) else {"one_of": data}

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(value is None for value in vars(self).values()):
            raise ValueError("give min, max, one_of, none_of or missing.")
        return self


def rows_meeting(table: Table, conditions: Mapping[str, Condition], *, strict: bool = True) -> np.ndarray:
    """`strict` refuses a value that never occurs, which is usually a slip."""
    keep = np.ones(len(table), dtype=bool)
    for name, condition in conditions.items():
        if condition.has_bounds:
            numbers = read_numbers(table, name)
            keep &= numbers >= (-np.inf if condition.min is None else condition.min)
            keep &= numbers <= (np.inf if condition.max is None else condition.max)
        if condition.one_of is not None:
            keep &= _is_one_of(table, name, condition.one_of, strict)
        if condition.none_of is not None:
            keep &= ~_is_one_of(table, name, condition.none_of, strict)
        if condition.missing is not None:
            keep &= read_categories(table, name).isna() == condition.missing
    return keep


def filtered(table: Table, conditions: Mapping[str, Condition]) -> tuple[Table, np.ndarray]:
    """The rows that a `filter` keeps, and their places in the table."""
    kept = np.flatnonzero(rows_meeting(table, conditions))
    note_kept(table, len(kept), len(table))
    return table if len(kept) == len(table) else table.take(kept), kept


def note_kept(table: Table, kept: int, rows: int) -> None:
    if not kept:
        raise InputError(f"`filter` keeps no row of {table.name}.")
    if kept < rows:
        table.note(notices.filter_keeps(kept, rows))


def _is_one_of(table: Table, name: str, wanted: list[str], strict: bool) -> np.ndarray:
    values = read_categories(table, name)
    if strict:
        _refuse_absent(name, wanted, values.categories)
    keys = set(map(value_key, wanted))
    return np.isin(values.codes, [code for code, value in enumerate(values.categories) if value_key(value) in keys])


def _refuse_absent(name: str, wanted: list[str], present: Collection[str]) -> None:
    keys = set(map(value_key, present))
    for value in wanted:
        if value == WITHHELD and value_key(value) not in keys:
            raise InputError(f"a report stores no identifiers, so give the condition on {name!r} again.")
        if value_key(value) not in keys:
            raise InputError(f"the column {name!r} has no value {value!r}. {did_you_mean(value, present)}")


def values_present(table: Table, conditions: Mapping[str, Condition]) -> dict[str, set[str]]:
    """For a part of the rows: the values that the conditions name and it has, and some others to suggest."""
    present = {}
    for name, condition in conditions.items():
        if keys := set(map(value_key, condition.named)):
            values = read_categories(table, name).categories
            present[name] = {*values[:MOST_SUGGESTIONS], *(value for value in values if value_key(value) in keys)}
    return present


def refuse_absent_values(conditions: Mapping[str, Condition], parts: Sequence[dict[str, set[str]]]) -> None:
    """What `strict` does for one table, from each part's `values_present`."""
    for name, condition in conditions.items():
        if condition.named:
            _refuse_absent(name, condition.named, sorted({value for part in parts for value in part[name]}))
