"""A file's cells, with what is needed to point at one of them."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from evenhand.core.config import Settings, Texts
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.texts import TEXT, with_text_columns
from evenhand.data.io.frames import without_decimals
from evenhand.messages.notice import Notice
from evenhand.messages.reading import on_one_column


class ReadOptions(Settings):
    """For what the reader can't tell from a file's content."""

    columns: Texts | None = None
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    encoding: str | None = None
    comment: str | None = Field(None, min_length=1)
    sheet: str | None = None
    missing: Texts = []


@dataclass
class Table:
    """Cells as saved: text, unless the file's format has types of its own."""

    cells: pd.DataFrame
    sources: list[str]
    source_of_row: np.ndarray
    lines: np.ndarray
    options: ReadOptions = field(default_factory=ReadOptions)
    delimiter: str | None = None
    unnamed: list[str] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    notes: list[Notice] = field(default_factory=list)
    # Where a row stands for many alike: how many.
    counts: np.ndarray | None = None
    # Where a column shows the value labels of a statistics package: the number behind each label.
    value_codes: dict[str, dict[str, float]] = field(default_factory=dict)
    # Text columns that are held as categories only to spare decoding every row. Rows that are taken are text again.
    packed: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def name(self) -> str:
        first, *others = dict.fromkeys(self.sources)
        return " + ".join([first, *others] if len(others) < 4 else [first, f"{len(others):,} more files"])

    def place(self, row: int) -> str:
        # A source without lines, such as Parquet, has minus its row number there, and an array has 0.
        where = f"line {self.lines[row]}" if self.lines[row] > 0 else f"row {-self.lines[row] or row + 1}"
        return f"{self.sources[self.source_of_row[row]]}, {where}"

    def note(self, notice: Notice) -> None:
        if notice not in self.notes:
            self.notes.append(notice)

    def find(self, name: str) -> str | None:
        """The column that `name` means, whatever its case, spacing or punctuation."""
        if name in self.cells:
            return name
        matches = [column for column in self.cells if column_key(column) == column_key(name)]
        if len(matches) > 1:
            raise InputError(f"{self.name}: {name!r} could mean {listing(matches)}. Spell it exactly.")
        return matches[0] if matches else None

    def column(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.name} has no column {name!r}. {self.hint(name)}")
        return found

    def hint(self, name: str) -> str:
        """Advice on a column that is not there, for which the cause may be the way that the file was read."""
        choices = did_you_mean(name, self.cells)
        if list(self.cells) == [numbered_name(position) for position in range(self.cells.shape[1])]:
            return f"{choices} It has no header: name its columns with `columns` (--columns)."
        if self.delimiter and self.cells.shape[1] == 1:
            return f"{choices} {on_one_column()}"
        return choices

    def take(self, rows: np.ndarray) -> "Table":
        cells = self.cells.iloc[rows].reset_index(drop=True)
        for name in self.packed:
            cells[name] = cells[name].astype(TEXT)
        counts = None if self.counts is None else self.counts[rows]
        source_of_row, lines = self.source_of_row[rows], self.lines[rows]
        return replace(self, cells=cells, source_of_row=source_of_row, lines=lines, counts=counts, packed=[])


def table_of(cells: pd.DataFrame, source: str) -> Table:
    """A table for data that has no lines."""
    zeros = np.zeros(len(cells), dtype=np.int32)
    return Table(with_text_columns(without_decimals(cells.reset_index(drop=True))), [source], zeros, zeros)


def numbered_name(position: int) -> str:
    return f"column {position + 1}"


def column_key(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(character for character in folded if character.isalnum()) or folded


def first_repeat(names: Iterable[str]) -> str | None:
    seen = set()
    for name in names:
        if name in seen:
            return name
        seen.add(name)
    return None
