"""A data set that grows: the rows that a deployed model was made from, and those that came later."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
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
from evenhand.data.io.chunks import find_chunks, read_chunk
from evenhand.data.io.joining import join_tables, refuse_different_columns
from evenhand.data.repeats import refuse_repeated_files, row_fingerprints
from evenhand.data.source import read_unfiltered, with_filter
from evenhand.data.spec import SourceSpec, data_files
from evenhand.data.table import Table

# So many ways are tried in which late rows may have come.
_MOST_GUESSES = 30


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
    """All of a data set's rows before its `filter`, as one `table` and as each file has them.

    `digests` has the hash of a stored model's rows, by the name of its cutoff.
    """

    table: Table
    parts: Sequence[Table]
    dates: pd.Categorical
    spec: SourceSpec
    digests: Mapping[str, str] = field(default_factory=dict)
    _found: dict[Cutoff, np.ndarray] = field(default_factory=dict, init=False)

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
        refuse_repeated_files(table, list(map(table.column, needed)))
        if (order := _by_first_row(parts, dates, needed)) != sorted(order):
            places = np.split(np.arange(len(table)), np.cumsum(list(map(len, parts)))[:-1])
            parts, dates = [parts[one] for one in order], dates[np.concatenate([places[one] for one in order])]
            table = join_tables(parts, [column])
        cells = table.cells[list(map(table.column, oldest.cells))]
        return cls(replace(table, cells=cells), parts, dates, spec)

    def are_after(self, date: str) -> np.ndarray:
        known = list(self.dates.categories)
        if re.sub(r"\d+", "0", date) != re.sub(r"\d+", "0", known[-1]):
            raise InputError(f"`deployed` has the date {date!r}. Write it like the data's latest, {known[-1]!r}.")
        return np.array([_in_order(one) > _in_order(date) for one in known])[self.dates.codes]

    def are_old(self, cutoff: Cutoff) -> np.ndarray:
        """Rows that came late fill files of their own, or stand at a file's end. The old rows' hash tells which."""
        is_old = ~self.are_after(cutoff.until)
        if not is_old.any():
            raise InputError(f"{self.table.name} has no row up to {cutoff.until}, which `deployed` names.")
        if not cutoff.rows or is_old.sum() <= cutoff.rows:
            return is_old
        if cutoff not in self._found:
            likeliest = next(self._guesses(is_old, cutoff.rows))
            known = self.digests.get(cutoff.name)
            guesses = islice(self._guesses(is_old, cutoff.rows), _MOST_GUESSES if known else 0)
            self._found[cutoff] = next((one for one in guesses if _digest(self.only(one)) == known), likeliest)
        return self._found[cutoff].copy()

    def _guesses(self, is_early: np.ndarray, rows: int) -> Iterator[np.ndarray]:
        """Ways to take so many of the rows that `is_early` marks for the old ones, the likeliest first."""
        part = _part_of_row(self.parts)
        sizes, late = np.bincount(part, is_early).astype(int), int(is_early.sum()) - rows
        reach = pd.Series(self.dates.codes).groupby(part).max().to_numpy()
        furthest = [one for one in np.argsort(reach, kind="stable")[::-1] if sizes[one]]
        small = sorted((one for one in furthest if sizes[one] <= late), key=sizes.__getitem__)
        with_new = [one for one in small if sizes[one] < len(self.parts[one])]
        others = [one for one in small if one not in with_new]
        more = [*(others[:count] for count in range(len(others) + 1)), *([one] for one in others[1:])]
        choices = [files for own in more for files in (with_new + own, own) if sizes[files].sum() <= late]
        for files in sorted(dict.fromkeys(map(tuple, choices)), key=lambda one: sizes[list(one)].sum() < late):
            is_old = is_early & ~np.isin(part, files)
            if not (rest := int(is_old.sum()) - rows):
                yield is_old
            for appended in (one for one in furthest if one not in files and sizes[one] > rest > 0):
                yield is_old & ~np.isin(np.arange(len(part)), np.flatnonzero(is_old & (part == appended))[-rest:])
        arrivals = np.flatnonzero(is_early)[np.argsort(reach[part[is_early]], kind="stable")]
        yield np.isin(np.arange(len(part)), arrivals[:rows])

    def only(self, is_kept: np.ndarray) -> Table:
        """These rows, as if no others had come: without other files' types, or any note on how a file was read."""
        table = join_tables(_taken(self.parts, is_kept), [])
        cells = table.cells[[name for name in table.cells if self.table.find(name)]]
        return replace(table, cells=cells, notes=[])

    def up_to(self, cutoff: Cutoff) -> tuple[Table, np.ndarray, str]:
        """The old rows that the `filter` keeps, their places among the old rows, and the hash of all those."""
        old = self.only(self.are_old(cutoff))
        return *with_filter(old, self.spec), _digest(old)


def _digest(table: Table) -> str:
    return sha256(row_fingerprints(table.cells).tobytes())


def _by_first_row(parts: Sequence[Table], dates: pd.Categorical, columns: set[str]) -> list[int]:
    """An order of the parts that no file's name bears on, nor any row that is appended."""
    firsts: dict[str, tuple[int, int]] = {}
    for part, start in zip(parts, np.cumsum([0, *map(len, parts)]), strict=False):
        row = part.cells[list(map(part.column, columns))][:1]
        firsts.setdefault(part.name, (dates.codes[start], int(row_fingerprints(row)[0])))
    return sorted(range(len(parts)), key=lambda one: firsts[parts[one].name])


def _in_order(date: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", date)]


def _part_of_row(parts: Sequence[Table]) -> np.ndarray:
    return np.repeat(np.arange(len(parts)), list(map(len, parts)))


def _taken(parts: Sequence[Table], is_kept: np.ndarray) -> list[Table]:
    marks = np.split(is_kept, np.cumsum(list(map(len, parts)))[:-1])
    return [part.take(np.flatnonzero(own)) for part, own in zip(parts, marks, strict=True) if own.any()]
