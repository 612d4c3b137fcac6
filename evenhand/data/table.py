"""A file's cells, with what is needed to point at one of them."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from evenhand.core.config import Settings, Texts
from evenhand.core.errors import InputError, counted, did_you_mean, listing
from evenhand.core.options import READING, Option, refusing
from evenhand.data.frames import TEXT, with_text_columns, without_decimals
from evenhand.messages.notice import Notice
from evenhand.messages.reading import on_one_column

# The options that only some formats have a use for.
FOR_FILES = {
    "columns": "delimited text or a workbook without a header",
    "delimiter": "delimited text",
    "encoding": "a text file or one of Stata, SPSS or SAS",
    "comment": "delimited text",
    "sheet": "a workbook",
}

if TYPE_CHECKING:
    from evenhand.data.columns.conditions import Condition


IN_DATASET_YAML = refusing("it belongs in dataset.yaml", "track")
_FOR_TABLES = IN_DATASET_YAML | refusing("an estimator reads no table", "estimator")
_FOR_FILES = _FOR_TABLES | refusing("it says how to read a file, and `audit` takes arrays", "python")


def _delimiter(name: str) -> str:
    return {"\\t": "\t", "tab": "\t", "space": " "}.get(name, name)


class ReadOptions(Settings):
    """For what the reader can't tell from a file's content."""

    columns: Annotated[
        Texts | None, Option("NAME", "The columns of a file without a header.", READING, refused=_FOR_FILES)
    ] = None
    delimiter: Annotated[
        str | None,
        Field(min_length=1, max_length=1),
        Option("CHAR", "The character between cells, or tab or space.", READING, parse=_delimiter, refused=_FOR_FILES),
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(".|,", "The decimal mark.", READING, refused=_FOR_TABLES)] = (
        None
    )
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option("day-first|month-first", "How 03/04/2024 is meant.", READING, refused=_FOR_TABLES),
    ] = None
    encoding: Annotated[str | None, Option("NAME", "The encoding, such as cp1252.", READING, refused=_FOR_FILES)] = None
    comment: Annotated[
        str | None, Field(min_length=1), Option("MARK", "Skip lines that start with this.", READING, refused=_FOR_FILES)
    ] = None
    sheet: Annotated[str | None, Option("NAME", "A workbook's sheet.", READING, refused=_FOR_FILES)] = None
    missing: Annotated[
        Texts, Option("TEXT", "More ways of writing no value, such as -999.", READING, refused=_FOR_TABLES)
    ] = []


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
    # Where only a few of a column's numbers have a value label: the label of each, which is a code and no quantity.
    special_codes: dict[str, dict[float, str]] = field(default_factory=dict)
    # The keys of `options` that are set, but mean nothing for this format.
    idle_options: frozenset[str] = frozenset()
    # Whether the rows were made from a table of counts.
    is_unfolded: bool = False
    # Where those counts come from rates: the share of each row that got its decision. The rest got the other.
    shares: np.ndarray | None = None
    # By column: the values of rows that were left out for a withheld count, which settings may still name.
    withheld: dict[str, list[str]] = field(default_factory=dict)
    # The filter that picked these rows, as it may be stored. Only the rows before it tell which values are rare.
    filter: dict[str, "Condition"] | None = None

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def name(self) -> str:
        first, *others = dict.fromkeys(self.sources)
        return " + ".join([first, *others] if len(others) < 4 else [first, f"{len(others):,} more files"])

    def place(self, row: int) -> str:
        # A source without lines, such as Parquet or an array, has minus its row number there.
        where = f"line {self.lines[row]}" if self.lines[row] > 0 else f"row {-self.lines[row]}"
        return f"{self.sources[self.source_of_row[row]]}, {where}"

    def such_rows(self, marked: np.ndarray) -> str:
        """How many of the file's rows these are. A row of counts may have become several, or many one."""
        if self.is_unfolded:
            rows = len(np.unique(np.column_stack([self.source_of_row, self.lines])[marked], axis=0))
        else:
            rows = int(marked.sum() if self.counts is None else self.counts[marked].sum())
        return counted(rows, "such row")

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
        counts, shares = (None if values is None else values[rows] for values in (self.counts, self.shares))
        source, lines = self.source_of_row[rows], self.lines[rows]
        return replace(self, cells=cells, source_of_row=source, lines=lines, counts=counts, shares=shares, packed=[])


def table_of(cells: pd.DataFrame, source: str) -> Table:
    """A table for data that has no lines."""
    cells = with_text_columns(without_decimals(cells.reset_index(drop=True)))
    return Table(cells, [source], np.zeros(len(cells), dtype=np.int32), np.arange(-1, -len(cells) - 1, -1))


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
