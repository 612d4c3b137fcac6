"""Checking a file against a schema, and drafting a schema from a file."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from evenhand.core import config
from evenhand.core.config import Format, Settings, Text, Texts
from evenhand.core.errors import InputError, counted, listing
from evenhand.data.columns.categories import are_rare, read_categories, value_key
from evenhand.data.columns.dates import holds_dates, parse_dates
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.numbers import parse_if_numeric, parse_numbers
from evenhand.data.features.screening import is_identifier
from evenhand.data.table import Table
from evenhand.messages import features as said

EXAMPLES_SHOWN = 5
_TYPE_NAMES = {
    "int": "integer",
    "float": "number",
    "str": "string",
    "text": "string",
    "category": "string",
    "categorical": "string",
    "bool": "boolean",
}
MOST_ALLOWED = 20


class ColumnRule(Settings):
    type: Literal["integer", "number", "string", "boolean", "date"]
    allowed: Texts | None = None
    min: float | None = None
    max: float | None = None
    nullable: bool = False

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, data: Any) -> Any:
        data = {"type": data} if isinstance(data, str) else data
        if isinstance(data, Mapping) and isinstance(data.get("type"), str):
            name = value_key(data["type"])
            return {**data, "type": _TYPE_NAMES.get(name, name)}
        return data

    @model_validator(mode="after")
    def _bounds_need_numbers(self) -> Self:
        if self.type not in ("integer", "number") and (self.min, self.max) != (None, None):
            raise ValueError("min and max are for integer and number columns.")
        if self.type == "date" and self.allowed is not None:
            raise ValueError("a date column takes no `allowed`.")
        return self


class Schema(Settings):
    format: Format = 1
    columns: dict[Text, ColumnRule] = Field(min_length=1)


@dataclass(frozen=True)
class Violation:
    column: str
    fault: str
    rows: int = 0
    examples: tuple[str, ...] = ()

    def __str__(self) -> str:
        count = f" in {counted(self.rows, 'row')}" if self.rows else ""
        return "\n    ".join([f"{self.column}: {self.fault}{count}", *self.examples])


def load_schema(path: Path) -> Schema:
    return config.load(Schema, path)


def find_violations(table: Table, schema: Schema) -> list[Violation]:
    """Every way in which the table breaks the schema."""
    violations = []
    for name, rule in schema.columns.items():
        column = table.find(name)
        if column is None:
            violations.append(Violation(name, f"no such column. {table.hint(name)}"))
            continue
        try:
            faults = list(_faults(table, column, rule))
        except InputError as error:
            violations.append(Violation(name, str(error)))
            continue
        for fault, faulty in faults:
            rows = np.flatnonzero(faulty)
            cells = table.cells[column]
            examples = [f"{table.place(row)}: {str(cells.iloc[row])[:60]!r}" for row in rows[:EXAMPLES_SHOWN]]
            if len(rows):
                violations.append(Violation(name, fault, len(rows), tuple(examples)))
    if extra := sorted(set(table.cells) - {table.find(name) for name in schema.columns}):
        table.note(said.not_in_schema(extra))
    return violations


def _faults(table: Table, column: str, rule: ColumnRule) -> Iterator[tuple[str, np.ndarray]]:
    if rule.type == "date":
        days, unreadable = parse_dates(table, column)
        present = allowed = ~np.isnan(days)
        absent = ~present & ~unreadable
        yield "not a date", unreadable
    elif rule.type in ("integer", "number"):
        parsed = parse_numbers(table, column)
        present = ~np.isnan(parsed.values)
        absent = ~present & ~parsed.unreadable
        yield "not a number", parsed.unreadable
        if rule.type == "integer":
            yield "not a whole number", present & (parsed.values != np.round(parsed.values))
        if rule.min is not None:
            yield f"below the minimum of {rule.min:.12g}", parsed.values < rule.min
        if rule.max is not None:
            yield f"above the maximum of {rule.max:.12g}", parsed.values > rule.max
        allowed = np.isin(parsed.values, pd.to_numeric(rule.allowed or [], errors="coerce"))
    else:
        # Where the rule lists the values and NA is not among them, NA is R's word for no value.
        is_closed = rule.type == "boolean" or (rule.allowed is not None and "na" not in map(value_key, rule.allowed))
        values = read_categories(table, column, outcome=is_closed)
        absent = values.isna()
        present = ~absent
        keys = np.array([value_key(value) for value in values.categories] + [""])[values.codes]
        if rule.type == "boolean":
            yield "not true or false", present & ~np.isin(keys, list(TRUTH))
        allowed = np.isin(keys, [value_key(value) for value in rule.allowed or []])
    if rule.allowed is not None:
        yield f"not one of {listing(rule.allowed)}", present & ~allowed
    if not rule.nullable:
        yield "missing", absent


def first_schema(table: Table) -> str:
    """A draft from a file that is taken to be right, as JSON with one column a line. The only bound is a min of 0."""
    lines = [f"  {json.dumps({name: _drafted_rule(table, name)}, ensure_ascii=False)[1:-1]}" for name in table.cells]
    return '{"format": 1, "columns": {\n' + ",\n".join(lines) + "\n}}\n"


def _drafted_rule(table: Table, name: str) -> dict[str, object]:
    if holds_dates(table, name):
        days, unreadable = parse_dates(table, name)
        return {"type": "date", "nullable": bool((np.isnan(days) & ~unreadable).any())}
    parsed = parse_if_numeric(table, name)
    if parsed is not None:
        present = parsed.values[~np.isnan(parsed.values)]
        rule: dict[str, object] = {"type": "integer" if (present % 1 == 0).all() else "number"}
        rule |= {"min": 0} if present.min() >= 0 else {}
        return rule | {"nullable": bool((np.isnan(parsed.values) & ~parsed.unreadable).any())}
    answers = read_categories(table, name, outcome=True)
    if len(answers.categories) and all(value_key(one) in TRUTH for one in answers.categories):
        return {"type": "boolean", "nullable": bool(answers.isna().any())}
    values = read_categories(table, name)
    rule = {"type": "string"}
    # A schema is kept in git, so it lists no value that only a few people have.
    if 0 < len(values.categories) <= MOST_ALLOWED and not (are_rare(values.codes).any() or is_identifier(table, name)):
        rule["allowed"] = list(values.categories)
    return rule | {"nullable": bool(values.isna().any())}
