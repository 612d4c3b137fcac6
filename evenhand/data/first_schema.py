"""A first schema, from a file that is taken to be right."""

import json

import numpy as np

from evenhand.data.columns.categories import read_categories, value_key
from evenhand.data.columns.dates import holds_dates, parse_dates
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.numbers import parse_if_numeric
from evenhand.data.rare import are_rare
from evenhand.data.screening import is_identifier
from evenhand.data.table import Table

MOST_ALLOWED = 20


def _rule(table: Table, name: str) -> dict[str, object]:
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


def first_schema(table: Table) -> str:
    """JSON, which is also YAML, with one column a line. The only bound that it guesses is a minimum of 0."""
    lines = [f"  {json.dumps({name: _rule(table, name)}, ensure_ascii=False)[1:-1]}" for name in table.cells]
    return '{"format": 1, "columns": {\n' + ",\n".join(lines) + "\n}}\n"
