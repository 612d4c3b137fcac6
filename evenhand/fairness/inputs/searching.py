"""The columns that a search looks among."""

import numpy as np

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import read_categories
from evenhand.data.columns.dates import holds_dates
from evenhand.data.columns.numbers import numbers_if_numeric
from evenhand.data.table import Table
from evenhand.fairness.search.clauses import Binned, bin_column
from evenhand.fairness.settings import AuditSpec
from evenhand.messages import audits as notices


def read_searched(table: Table, spec: AuditSpec, rows: np.ndarray) -> list[Binned]:
    """These `rows` of each column, read as a named group's conditions read them, so that a finding can be pasted."""
    # Sorted, so that the order in which they are named changes nothing.
    names = sorted(set(map(table.column, spec.search)))
    if audited := [name for name in names if name in map(table.column, spec.outcome_columns)]:
        raise InputError(f"{listing(audited)} is what is audited, so it describes no group. Leave it out of `search`.")
    coded = set(map(table.column, spec.categorical))
    if dated := [name for name in names if name not in coded and holds_dates(table, name)]:
        table.note(notices.dates_not_searched(dated))
    if len(dated) == len(names):
        raise InputError(f"{listing(dated)} holds dates, which are not searched. To look over time, use --period.")

    counts = None if table.counts is None else table.counts[rows]
    searched = []
    for name in (name for name in names if name not in dated):
        numbers = None if name in coded else numbers_if_numeric(table, name)
        searched.append(bin_column(name, (read_categories(table, name) if numbers is None else numbers)[rows], counts))
    return searched
