"""A `filter`, applied to one chunk at a time, with the refusals and the note that one table would get."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.data.columns.conditions import Condition, note_kept, refuse_absent_values, rows_meeting, values_present
from evenhand.data.io.witnesses import refuse_different_readings, witnesses
from evenhand.data.table import Table


class Sifted(NamedTuple):
    """What a chunk had before the filter: its `rows`, the named `values` among them, and its `witnesses`."""

    rows: int
    kept: int
    values: dict[str, set[str]]
    witnesses: Table


def sift(table: Table, conditions: Mapping[str, Condition], numbers: Sequence[str]) -> tuple[Table, Sifted | None]:
    """`numbers` are the columns that are read as numbers before the rows are counted."""
    if not (conditions or numbers):
        return table, None
    kept = np.flatnonzero(rows_meeting(table, conditions, strict=False))
    sifted = Sifted(len(table), len(kept), values_present(table, conditions), witnesses(table, numbers))
    return table.take(kept), sifted


def review(parts: Sequence[Sifted], conditions: Mapping[str, Condition], numbers: Sequence[str], whole: Table) -> None:
    if parts:
        refuse_different_readings([part.witnesses for part in parts], numbers)
        refuse_absent_values(conditions, [part.values for part in parts])
        note_kept(whole, sum(part.kept for part in parts), sum(part.rows for part in parts))
