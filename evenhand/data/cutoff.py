"""A data set that grows: the rows that a deployed model was made from, and those that came later."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from evenhand.core.config import Settings, Text
from evenhand.core.errors import InputError
from evenhand.core.storage import sha256
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.columns.dates import holds_dates, read_dates
from evenhand.data.columns.periods import natural_length, read_periods
from evenhand.data.copies import fingerprints
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import find_chunks, read_chunk
from evenhand.data.io.joining import join_tables, refuse_different_columns
from evenhand.data.source import read_unfiltered, with_filter
from evenhand.data.spec import SourceSpec, data_files
from evenhand.data.table import Table

# Two files repeat each other if they share this much of the smaller one's rows, and at least this many.
_SHARED, _FEWEST_SHARED = 0.9, 20


class Cutoff(Settings):
    """Models are made from the rows whose `date` is no later than `until`. Any others are new.

    Attributes:
        rows: How many there were. Any further ones came late, and are new too.
        test_after: For a challenger: its test rows are those after this date.
    """

    date: Text
    until: Text
    rows: int | None = Field(None, ge=1)
    test_after: Text | None = None

    @classmethod
    def after(cls, table: Table, column: str) -> Self | None:
        """The one that takes in the whole table. None if the column holds neither dates nor periods."""
        try:
            dates = read_stamps(table, column)
        except InputError:
            return None
        return cls(date=table.column(column), until=dates.categories[-1], rows=len(table))

    def as_keys(self) -> dict[str, object]:
        return self.model_dump(exclude_none=True)

    @property
    def name(self) -> str:
        """Among a data set's files, whose own hashes change with every month."""
        return f"the rows up to {self.until}"


def read_stamps(table: Table, column: str) -> pd.Categorical:
    """Each row's day as 2024-03-31 or, if the column holds whole periods, its period. They are in order of time."""
    aside = replace(table, notes=[])
    if not holds_dates(aside, column):
        return read_periods(aside, column, natural_length(aside, column))
    codes, days = pd.factorize(np.floor(read_dates(aside, column, required=True)).astype(int), sort=True)
    return pd.Categorical.from_codes(codes, days.astype("datetime64[D]").astype(str))


@dataclass(frozen=True)
class DatedRows:
    """All of a data set's rows before its `filter`, as one `table` and as each file has them."""

    table: Table
    parts: Sequence[Table]
    dates: pd.Categorical
    spec: SourceSpec

    @classmethod
    def read(cls, spec: SourceSpec, folder: Path, column: str) -> Self:
        """The oldest file says which columns there are. A later one may lack only those that can wait."""
        if spec.has_own_reader:
            parts = [read_unfiltered(spec, folder)]
        else:
            parts = [read_chunk(chunk, spec) for chunk in find_chunks(data_files(spec, folder), spec)]
        table = join_tables(parts, [column])
        try:
            dates = read_stamps(table, column)
        except InputError:
            # Rows that the filter leaves out need no date.
            parts = _taken(parts, rows_meeting(table, spec.filter))
            table = join_tables(parts, [column])
            dates = read_stamps(table, column)
        oldest = parts[pd.Series(dates.codes).groupby(_part_of_row(parts)).mean().idxmin()]
        needed = set(oldest.cells) - set(map(oldest.find, spec.optional_columns()))
        for part in parts:
            refuse_different_columns(oldest, part, needed)
        _refuse_repeated_files(parts, table.cells[sorted(map(table.column, needed))])
        cells = table.cells[list(map(table.column, oldest.cells))]
        return cls(replace(table, cells=cells), parts, dates, spec)

    def are_after(self, date: str) -> np.ndarray:
        known = list(self.dates.categories)
        if re.sub(r"\d+", "0", date) != re.sub(r"\d+", "0", known[-1]):
            raise InputError(f"`deployed` has the date {date!r}. Write it like the data's latest, {known[-1]!r}.")
        return np.array([_in_order(one) > _in_order(date) for one in known])[self.dates.codes]

    def are_old(self, cutoff: Cutoff) -> np.ndarray:
        """Rows that came late stand at the end of their file, or in a file that reaches further."""
        is_old = ~self.are_after(cutoff.until)
        if not is_old.any():
            raise InputError(f"{self.table.name} has no row up to {cutoff.until}, which `deployed` names.")
        reach = pd.Series(self.dates.codes).groupby(_part_of_row(self.parts)).transform("max").to_numpy()
        arrivals = np.flatnonzero(is_old)[np.argsort(reach[is_old], kind="stable")]
        is_old[arrivals[cutoff.rows or len(arrivals) :]] = False
        return is_old

    def only(self, is_kept: np.ndarray) -> Table:
        """These rows, as if no others had come: without other files' types, or any note on how a file was read."""
        table = join_tables(_taken(self.parts, is_kept), [])
        cells = table.cells[[name for name in table.cells if self.table.find(name)]]
        return replace(table, cells=cells, notes=[])

    def up_to(self, cutoff: Cutoff) -> tuple[Table, np.ndarray, str]:
        """The old rows that the `filter` keeps, their places among the old rows, and the hash of all those."""
        old = self.only(self.are_old(cutoff))
        return *with_filter(old, self.spec), sha256(_fingerprints(old.cells).tobytes())


def _in_order(date: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", date)]


def _part_of_row(parts: Sequence[Table]) -> np.ndarray:
    return np.repeat(np.arange(len(parts)), list(map(len, parts)))


def _taken(parts: Sequence[Table], is_kept: np.ndarray) -> list[Table]:
    marks = np.split(is_kept, np.cumsum(list(map(len, parts)))[:-1])
    return [part.take(np.flatnonzero(own)) for part, own in zip(parts, marks, strict=True) if own.any()]


def _fingerprints(cells: pd.DataFrame) -> np.ndarray:
    """A file that is saved again may write 1.50 as 1.5, or 1 as 1.0."""
    texts = (cells[name].astype(TEXT).fillna("") for name in sorted(cells))
    return fingerprints(*(one.str.replace(r"(\.\d*[1-9])0+$|\.0*$", r"\1", regex=True) for one in texts))


def _refuse_repeated_files(parts: Sequence[Table], cells: pd.DataFrame) -> None:
    """As when a month is copied in twice, or a full export is put beside the last. Its rows would pass for new."""
    if len(parts) < 2:
        return
    rows = pd.DataFrame({"row": _fingerprints(cells), "part": _part_of_row(parts)}).drop_duplicates()
    repeated = rows[rows.duplicated("row", keep=False)].groupby("part")["row"].agg(set)
    for (first, own), (second, theirs) in combinations(repeated.items(), 2):
        shared = len(own & theirs)
        if shared >= max(_SHARED * min(len(parts[first]), len(parts[second])), _FEWEST_SHARED):
            raise InputError(
                f"{parts[first].name} and {parts[second].name} have {shared:,} rows in common, which would count "
                "twice. If one takes the place of the other, remove the older."
            )
