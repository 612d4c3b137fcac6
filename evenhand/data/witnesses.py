"""Whether pieces that are read apart take their figures and dates as they would if they were read together.

What 1.234 or 03.04.2024 means depends on the rest of the file, which one piece does not see. So each piece hands in
a few rows, its witnesses, that show every way in which it writes them. They are read once by piece and once joined.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.dates import read_dates
from evenhand.data.joining import join_tables
from evenhand.data.numbers import read_numbers
from evenhand.data.table import Table

_MARKS = (
    # The mark can only be a decimal one; it may be a thousands separator; it must be one.
    *(rf"(^|\D)0?[{mark}]\d|\d[{mark}](\d\d?|\d{{4,}})(\D|$)|\d{{4}}[{mark}]\d" for mark in ".,"),
    *(rf"(^|\D)[1-9]\d{{0,2}}[{mark}]\d{{3}}(\D|$)" for mark in ".,"),
    *(rf"[{mark}]\d{{3}}[{mark}]\d{{3}}" for mark in ".,"),
)
# Any figure, one with a unit, and a code with a leading zero.
_FIGURES = (r"\d", r"\d ?[^\d.,eE ]|^[^\d.,+ -].*\d", r"^0\d+$")
# The day must be first; it must be second; the order may matter.
_DATES = (r"^(1[3-9]|[23]\d)[-/.]", r"^\d\d?[-/.] ?(1[3-9]|[23]\d)[-/.]", r"^0?[2-9][-/.] ?(0?1|1[0-2])[-/.]")
# Columns that are not read as numbers are still evidence of the decimal mark, but are only glanced at.
GLANCE_ROWS = 1_000


def witnesses(table: Table, names: Sequence[str]) -> Table:
    """For each way of writing, the first row that has it. `names` are the columns that are searched throughout."""
    searched, rows = {table.column(name) for name in names}, {0}
    for name, column in table.cells.items():
        if not isinstance(column.dtype, pd.StringDtype):
            rows.add(int(column.notna().argmax()))
            continue
        texts, forms = (column, _MARKS + _FIGURES + _DATES) if name in searched else (column[:GLANCE_ROWS], _MARKS)
        rows.update(int(texts.str.contains(form.replace("(", "(?:"), na=False).argmax()) for form in forms)
    return table.take(np.array(sorted(rows)))


def refuse_different_readings(pieces: Sequence[Table], numbers: Sequence[str], dates: Sequence[str] = ()) -> None:
    """`pieces` are witnesses. Joining and reading them also refuses whatever would be refused in one file."""
    joined = join_tables(pieces, [*numbers, *dates])
    for name in numbers:
        _compare(pieces, joined, name, read_numbers, 'Set `decimal` (--decimal) to "." or ",".')
    for name in dates:
        _compare(pieces, joined, name, read_dates, "Set `dates` (--dates) to day-first or month-first.")


def _compare(
    pieces: Sequence[Table], joined: Table, name: str, read: Callable[[Table, str], np.ndarray], advice: str
) -> None:
    together, apart = read(joined, name), np.concatenate([read(piece, name) for piece in pieces])
    if (differs := ~np.isclose(together, apart, rtol=1e-12, atol=0, equal_nan=True)).any():
        row = int(differs.argmax())
        raise InputError(
            f"{joined.place(row)}: {str(joined.cells[joined.column(name)].iloc[row])!r} in the column {name!r} means "
            f"one thing beside the rows around it and another beside the rest. {advice}"
        )
