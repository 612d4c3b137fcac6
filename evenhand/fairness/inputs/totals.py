"""Rows that add up other rows."""

import re
import shlex

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import distinct
from evenhand.data.columns.numbers import read_counts
from evenhand.data.table import Table
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.settings import Groups

_TOTAL = re.compile(r"(.*\b)?(sub)?totals?\b.*|all( (?!other).*)?|overall|both( sexes)?|combined|sum", re.I)


def without_totals(table: Table, columns: Columns, groups: Groups) -> Table:
    if groups.totals != "keep" and (size := columns.total or columns.count):
        _refuse_totals(table, read_counts(table, size))
    return table


def _refuse_totals(table: Table, counts: np.ndarray) -> None:
    """Rows of totals would count everyone twice, and the intervals would be too narrow."""
    for name in [name for name, column in table.cells.items() if not pd.api.types.is_numeric_dtype(column)]:
        if pd.api.types.infer_dtype(table.cells[name]) == "mixed":
            continue
        codes, texts = distinct(table, name)
        is_total = np.array([bool(_TOTAL.fullmatch(text.strip())) for text in texts])
        totals, others = counts[is_total[codes]].sum(), counts[~is_total[codes]].sum()
        if not (totals and others):
            continue
        named = [text for text, marked in zip(texts, is_total, strict=True) if marked]
        advice = f"Leave them out, as with --filter {shlex.quote(f'{name}!={named[0]}')}."
        # A total may exceed its parts, where small ones were not published.
        if 0.95 <= totals / others <= 1.25:
            raise InputError(
                f"the rows whose {name!r} is {listing(named)} add up the others, who would count twice. {advice}"
            )
        table.note(f"the rows whose {name!r} is {listing(named)} may be totals, and then people count twice. {advice}")
