"""Reading a data set chunk by chunk, with the result that reading it whole would give.

What 1.234 or 03.04.2024 means depends on the rest of the file, which one chunk does not see. So each chunk hands in
a few rows, its witnesses, that show every way in which it writes them. They are read once by chunk and once joined.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from evenhand.core.errors import InputError
from evenhand.core.parallel import spread
from evenhand.data.columns.dates import read_dates
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.io.chunks import Chunk, are_small, find_chunks, read_chunk
from evenhand.data.io.joining import join_tables
from evenhand.data.spec import SourceSpec, data_files
from evenhand.data.table import Table

# By mark: it can only be a decimal one; it may be a thousands separator; it must be one.
_MARKED = {
    mark: (
        rf"(?:^|\D)0?[{mark}]\d|\d[{mark}](?:\d\d?|\d{{4,}})(?:\D|$)|\d{{4}}[{mark}]\d",
        rf"(?:^|\D)[1-9]\d{{0,2}}[{mark}]\d{{3}}(?:\D|$)",
        rf"[{mark}]\d{{3}}[{mark}]\d{{3}}",
    )
    for mark in ".,"
}
_ANY_TEXT = r"^."
_CODE = r"^0\d+$"
_WHOLE = r"^-?\d+$"
_UNIT = r"\d ?[^\d.,eE ]|^[^\d.,+ -].*\d"
_ANY_DATE = r"^\d\d?[-/.] ?\d\d?[-/.]"
# The day must be first; it must be second; the order may matter.
_DATES = (r"^(?:1[3-9]|[23]\d)[-/.]", r"^\d\d?[-/.] ?(?:1[3-9]|[23]\d)[-/.]", r"^\d\d?[-/.] ?0?1[-/.]", r"^0?1[-/.]")
# Columns that are not read as numbers are still evidence of the decimal mark, but are only glanced at.
GLANCE_ROWS = 1_000


@dataclass(frozen=True)
class ChunkedTable:
    """`sizes` are the chunks' numbers of rows, and `witnesses` a few rows in the types that suit every chunk."""

    spec: SourceSpec
    chunks: list[Chunk]
    sizes: list[int]
    witnesses: Table

    def read(self, number: int) -> Table:
        """A chunk, with the types that it would have in one table with all the others."""
        table = read_chunk(self.chunks[number], self.spec)
        return replace(table, cells=join_tables([table, self.witnesses]).cells.iloc[: len(table)])

    def rows_before(self, number: int) -> int:
        return sum(self.sizes[:number])


def is_large_folder(spec: SourceSpec, folder: Path) -> bool:
    """Whether the data set has a folder of partitions, and is worth reading chunk by chunk."""
    paths = data_files(spec, folder)
    return any(path.is_dir() for path in paths) and not are_small(find_chunks(paths, spec))


def open_chunks(spec: SourceSpec, folder: Path) -> ChunkedTable:
    """Refuses chunks that can't be one table."""
    chunks = find_chunks(data_files(spec, folder), spec)
    sizes, samples = zip(*spread(_look_at, spec, chunks), strict=True)
    joined = join_tables(samples)
    refuse_different_readings(samples, _bounded(spec))
    return ChunkedTable(spec, chunks, list(sizes), witnesses(joined, list(joined.cells)))


def _bounded(spec: SourceSpec) -> list[str]:
    return [name for name, condition in spec.filter.items() if condition.has_bounds]


def _look_at(spec: SourceSpec, chunk: Chunk) -> tuple[int, Table]:
    table = read_chunk(chunk, spec)
    return len(table), witnesses(table, [name for name in _bounded(spec) if table.find(name)])


def witnesses(table: Table, names: Sequence[str]) -> Table:
    return table.take(witness_rows(table, names))


def witness_rows(table: Table, names: Sequence[str]) -> np.ndarray:
    """For each way of writing, the first row that has it. `names` are the columns that are searched throughout."""
    searched = {table.column(name) for name in names}
    rows = {0}
    for name, column in table.cells.items():
        if not isinstance(column.dtype, pd.StringDtype):
            rows.add(int(column.notna().argmax()))
            continue
        top = column[:GLANCE_ROWS]
        texts = column if name in searched else top
        found = [_first(column, _ANY_TEXT), _first(column, _CODE), _first(top, _WHOLE), _first(top, _UNIT)]
        for mark, (decimal, *others) in _MARKED.items():
            if texts.str.contains(mark, regex=False).any():
                # One figure that proves the mark speaks for all the others.
                proof = _first(texts, decimal)
                found += [_first(texts, form) for form in others] if proof is None else [proof]
        if name in searched and _first(top, _ANY_DATE) is not None:
            found += [_first(texts, form) for form in _DATES]
        rows.update(row for row in found if row is not None)
    return np.array(sorted(rows))


def _first(texts: pd.Series, form: str) -> int | None:
    """The first row of this form, which is usually near the top."""
    cells = pa.array(texts)
    for searched in (cells[:GLANCE_ROWS], cells):
        row = compute.index(compute.match_substring_regex(searched, form), True).as_py()
        if row >= 0:
            return row
    return None


def refuse_different_readings(chunks: Sequence[Table], numbers: Sequence[str], dates: Sequence[str] = ()) -> None:
    """`chunks` are witnesses. Joining and reading them also refuses whatever would be refused in one file."""
    joined = join_tables(chunks, [*numbers, *dates])
    for name in numbers:
        _compare(chunks, joined, name, read_numbers, 'Set `decimal` (--decimal) to "." or ",".')
    for name in dates:
        _compare(chunks, joined, name, read_dates, "Set `dates` (--dates) to day-first or month-first.")


def _compare(
    chunks: Sequence[Table], joined: Table, name: str, read: Callable[[Table, str], np.ndarray], advice: str
) -> None:
    together = read(joined, name)
    apart = np.concatenate([read(chunk, name) for chunk in chunks])
    if (differs := ~np.isclose(together, apart, rtol=1e-12, atol=0, equal_nan=True)).any():
        row = int(differs.argmax())
        raise InputError(
            f"{joined.place(row)}: {str(joined.cells[joined.column(name)].iloc[row])!r} in the column {name!r} means "
            f"one thing beside the rows around it and another beside the rest. {advice}"
        )
