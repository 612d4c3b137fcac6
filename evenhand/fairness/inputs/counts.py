"""Tables of counts, in which a row stands for many people. They are never expanded."""

from dataclasses import replace

import numpy as np

from evenhand.core.errors import InputError
from evenhand.data.columns.numbers import read_counts
from evenhand.data.table import Table
from evenhand.fairness.inputs.columns import Columns

# Sums of whole numbers are exact far beyond this.
MOST_PEOPLE = 10**12


def count_columns(columns: Columns) -> list[str]:
    return [*filter(None, [columns.count, columns.total]), *_passing_columns(columns)]


def _passing_columns(columns: Columns) -> list[str]:
    """In the wide form, those that count who got through."""
    if not columns.total:
        return []
    return [columns.selected] if columns.selected else columns.stages


def with_counts(table: Table, columns: Columns) -> Table:
    """The table in long form, with its `counts`, and without the rows that stand for nobody."""
    if size := columns.total or columns.count:
        counts = read_counts(table, size)
        if columns.total:
            table = _unfolded(table, columns.total, counts, _passing_columns(columns))
        else:
            table = replace(table, counts=counts)
    if table.counts is None:
        return table
    if table.counts.sum(dtype=float) > MOST_PEOPLE:
        raise InputError(f"the counts in {table.name} add up to more than the limit of {MOST_PEOPLE:,}.")
    return table if table.counts.all() else table.take(np.flatnonzero(table.counts))


def _unfolded(table: Table, total: str, totals: np.ndarray, passing: list[str]) -> Table:
    """Each row as one for every point at which its people may have stopped. The `passing` columns become 1 or 0."""
    names = [total, *passing]
    reached = np.column_stack([totals, *(read_counts(table, name) for name in passing)])
    stopped = -np.diff(reached, axis=1, append=0)
    if (stopped < 0).any():
        row, step = np.argwhere(stopped < 0)[0]
        raise InputError(
            f"{table.place(int(row))}: {names[step + 1]!r} is {reached[row, step + 1]:,}, which is more than the "
            f"{reached[row, step]:,} of {names[step]!r}."
        )
    unfolded = table.take(np.repeat(np.arange(len(table)), len(names)))
    steps_passed = np.tile(np.arange(len(names)), len(table))
    for step, name in enumerate(passing):
        unfolded.cells[table.column(name)] = (steps_passed > step).astype(int)
    return replace(unfolded, counts=stopped.ravel())
