"""The columns that say whom a row is about, as against those that hold its figures."""

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import distinct, missing_keys
from evenhand.data.columns.texts import TEXT
from evenhand.data.table import Table
from evenhand.fairness.settings import DEFAULT_COLUMNS, AuditSpec

_SAMPLE_ROWS = 200
_FIGURE = r"[-+(<$€£ ]*[\d.,]*\d(?:e[-+]?\d+)?[ %)]*"
_YEAR, _CODE = r"(?:19|20)\d\d(?:\.0)?", r"\d+(?:\.0)?"


def group_labels(table: Table, spec: AuditSpec) -> list[str]:
    """Those that the audit divides people by."""
    names = filter(None, [*spec.sensitive, *spec.within, spec.period])
    return list(dict.fromkeys(filter(None, map(table.find, names))))


def audited_labels(table: Table, spec: AuditSpec) -> list[str]:
    """With the outcomes, where those are classes."""
    outcomes = [getattr(spec, role) or DEFAULT_COLUMNS[role] for role in ("label", "decision")]
    outcomes += [] if spec.total else spec.stages
    found = filter(None, map(table.find, outcomes if spec.task == "classification" else []))
    return list(dict.fromkeys([*group_labels(table, spec), *found]))


def label_columns(table: Table, spec: AuditSpec) -> list[str]:
    """In the table's order. Of the columns that the audit doesn't read: words, years, and codes before the counts."""
    audited = audited_labels(table, spec)
    figures = [spec.count, spec.total, spec.selected, spec.label, spec.score, *spec.stages]
    others = set(table.cells) - {table.find(name) for name in figures if name}
    names = list(table.cells)
    first_count = min((names.index(found) for name in spec.counts if (found := table.find(name))), default=0)
    return [
        name
        for at, name in enumerate(names)
        if name in audited
        or (name in others and _holds_labels(table.cells[name], _CODE if at < first_count else _YEAR))
    ]


def _holds_labels(column: pd.Series, code: str) -> bool:
    """`code` is the form of the numbers that are labels."""
    head = column[:_SAMPLE_ROWS].dropna()
    if pd.api.types.infer_dtype(head) == "mixed" or pd.api.types.is_bool_dtype(head):
        return False
    texts = head.astype(TEXT)
    texts = texts[texts.str.contains(r"[^\s*?.–—-]") & ~texts.isin(["NA", "N/A", "n/a"])]
    return bool(len(texts)) and (texts.str.fullmatch(_FIGURE).mean() < 0.5 or texts.str.fullmatch(code).mean() > 0.5)


def read_label_codes(table: Table, name: str) -> tuple[np.ndarray, pd.Index]:
    """Each row's index into the column's values, in lower case. No value is the empty text."""
    codes, texts = distinct(table, name)
    keys = pd.Index(texts, dtype=TEXT).str.strip().str.lower()
    code_of_text, distinct_keys = pd.factorize(keys.where(~keys.isin(missing_keys(table)), ""))
    return code_of_text[codes], distinct_keys
