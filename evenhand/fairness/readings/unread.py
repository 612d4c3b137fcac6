"""Rows that an audit never saw, though they were meant for it: a sheet, an empty export, or what a filter emptied."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.conditions import Condition, rows_meeting
from evenhand.data.columns.periods import PERIODS_A_YEAR, Every, natural_length, read_periods
from evenhand.data.cutoff import read_stamps
from evenhand.data.frames import TEXT
from evenhand.data.io.joining import join_tables
from evenhand.data.table import Table, column_key
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import reading as said
from evenhand.messages.notice import Notice

# A filter may empty a small period by chance, but not one of which it would usually keep this many rows.
FEWEST_EXPECTED = 5
# It is as good as emptied if it would usually keep this many times more.
COLLAPSE = 3
_KEPT, _WATCHED, _ROWS = "(kept)", "(watched)", "(rows)"


def unread_rows(notes: Iterable[Notice], spec: AuditSpec) -> list[Notice]:
    """Those of the notes on a table under which no pass stands."""
    notes = list(notes)
    found = said.sheets_not_read.among(notes)
    if spec.period and not spec.exclude_undefined:
        found += [*said.exports_without_rows.among(notes), *said.filter_empties.among(notes)]
    return found


def tally(
    table: Table, filters: Sequence[Mapping[str, Condition]], period: str, is_watched: np.ndarray | None = None
) -> Table:
    """A row for each file, time and fate under the `filters`, with its count. Those of several chunks can be joined.

    Rows that a condition on the time itself leaves out are left out on purpose, and are not counted.
    """
    table, of_time = replace(table, notes=[]), {column_key(name) for name in (period, *PERIODS_A_YEAR)}
    is_meant = (table.cells[table.column(period)].astype(TEXT).fillna("") != "").to_numpy(dtype=bool, copy=True)
    is_kept = np.ones(len(table), dtype=bool)
    for name, condition in (one for conditions in filters for one in conditions.items()):
        marks = is_meant if column_key(name) in of_time else is_kept
        marks &= rows_meeting(table, {name: condition}, strict=False)
    times = table.cells[list(dict.fromkeys(filter(None, map(table.find, (period, "year")))))]
    cells = times.assign(**{_KEPT: is_kept, _WATCHED: True if is_watched is None else is_watched})
    kinds = cells.groupby([table.source_of_row, *cells], dropna=False, observed=True).ngroup().to_numpy()
    _, firsts, rows = np.unique(kinds[is_meant], return_index=True, return_counts=True)
    packed = [name for name in table.packed if name in times]
    counted = replace(table, cells=cells, packed=packed, value_codes={}).take(np.flatnonzero(is_meant)[firsts])
    counted.cells[_ROWS] = rows
    return counted


def emptied_by_filter(tallies: Sequence[Table], period: str, every: Every | None) -> list[Notice]:
    """A note on the periods, from the first that has a kept row, and the newest files that are all but emptied."""
    table = join_tables([one for one in tallies if len(one)] or tallies[:1])
    rows = table.cells[[_KEPT, _WATCHED, _ROWS]].assign(file=np.array(table.sources)[table.source_of_row])
    if rows[_KEPT].all() or not rows[_KEPT].any():
        return []
    try:
        every = every or natural_length(table, period)
        periods, stamps = read_periods(table, period, every), read_stamps(table, period)
    except InputError:
        # Rows that the filter leaves out need no date, and then only the order of the files tells what is newest.
        order = pd.factorize(rows["file"])[0]
        return _noted(_emptied(rows.assign(time=order), "file", order[rows[_KEPT]].max()))
    rows = rows.assign(period=periods, time=stamps.codes)
    first, last = rows["time"][rows[_KEPT]].agg(["min", "max"])
    # A day may be one on which the kept kind of row never comes, such as a Sunday.
    return _noted(_emptied(rows, "period", last if every == "day" else first) or _emptied(rows, "file", last))


def _emptied(rows: pd.DataFrame, by: str, after: int) -> list[str]:
    kept = rows[_ROWS] * rows[_KEPT]
    share = kept.sum() / rows[_ROWS][kept.groupby(rows[by], observed=True).transform("any")].sum()
    watched = rows.assign(kept=kept)[rows[_WATCHED]]
    parts = watched.groupby(by, observed=True).agg({"kept": "sum", _ROWS: "sum", "time": "min"})
    is_emptied = COLLAPSE * parts["kept"] + FEWEST_EXPECTED * (1 + (parts["kept"] > 0)) <= share * parts[_ROWS]
    return list(parts.index[is_emptied & (parts["time"] > after)])


def _noted(names: list[str]) -> list[Notice]:
    return [said.filter_empties(names)] if names else []
