"""Cells that list several values: Action|Drama, or a list of Parquet or JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import distinct, missing_keys, value_key
from evenhand.data.frames import TEXT
from evenhand.data.table import Table
from evenhand.messages import features as said

# No name holds one of the first. "Food, Drink & Tobacco" and "Audio/Video" may each be one.
SEPARATORS, DOUBTFUL_SEPARATORS = "|;", ",/"
# As JSON, Python, NumPy and PostgreSQL print a list.
_LIST = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
_ENTRY = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_RECORD = re.compile(r"""\[?\s*\{\s*(["']).*?\1\s*:""")


def with_lists_as_text(table: Table, name: str) -> Table:
    """Parquet and data frames have lists of their own, which become JSON."""
    column = table.cells[table.column(name)]
    if column.dtype.kind != "O" or not any(map(pd.api.types.is_list_like, cells := column.tolist())):
        return table

    def as_text(cell: object) -> object:
        if isinstance(cell, np.ndarray | list | tuple | set | frozenset):
            return json.dumps(
                [one if isinstance(one, dict) else str(one) for one in cell if one is not None], default=str
            )
        return None if pd.isna(cell) else str(cell)

    return replace(table, cells=table.cells.assign(**{column.name: pd.Series(map(as_text, cells), dtype=TEXT)}))


def distinct_cells(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """As `distinct`, for a column that may hold lists. A cell without a value is the empty text."""
    codes, texts = distinct(with_lists_as_text(table, name), name)
    if records := [code for code, text in enumerate(texts) if _RECORD.match(text)]:
        place = table.place(int(np.isin(codes, records).argmax()))
        raise InputError(f"{place}: {name!r} holds records. List only their names, as in Action|Drama.")
    missing = missing_keys(table)
    return codes, ["" if value_key(text) in missing else text.strip() for text in texts]


def split_cell(cell: str, separator: str) -> list[str]:
    """With an empty `separator`, only a list in brackets is taken apart."""
    if not _LIST.fullmatch(cell):
        parts = cell.split(separator) if separator else [cell]
    else:
        parts = [re.sub(r"\\(['\"])", r"\1", "".join(groups)) for groups in _ENTRY.findall(cell[1:-1])]
        with suppress(ValueError, RecursionError):
            parts = [str(one) for one in json.loads(cell) if one is not None]
    return [part.strip() for part in parts if part.strip()]


def read_sets(table: Table, name: str, separator: str | None = None) -> list[tuple[str, ...]] | None:
    """Each row's values, sorted and in one spelling, or None if the cells are not lists.

    Unless the `separator` is given, the cells show it.
    """
    codes, texts = distinct_cells(table, name)
    if separator is None:
        separator = _find_separator(table, name, [text for text in texts if not _LIST.fullmatch(text)])
    if not any(_LIST.fullmatch(text) or (separator and separator in text) for text in texts):
        return None
    missing = missing_keys(table)
    cells = [{value_key(part): part for part in split_cell(text, separator)} for text in texts]
    uses = Counter(pair for code in codes for pair in cells[code].items())
    # The commonest spelling comes last, and so stays.
    spellings = dict(sorted(sorted(uses, reverse=True), key=uses.__getitem__))
    values = [tuple(sorted(spellings[key] for key in cell.keys() - missing)) for cell in cells]
    return [values[code] for code in codes]


def _find_separator(table: Table, name: str, texts: Sequence[str]) -> str:
    """A doubtful one separates if what follows it mostly also opens a cell, as Drama does beside "Action, Drama"."""
    present = [one for one in SEPARATORS + DOUBTFUL_SEPARATORS if any(one in text for text in texts)]
    for separator in present:
        cells = {tuple(map(value_key, split_cell(text, separator))) for text in texts} - {()}
        first, several = {cell[0] for cell in cells}, [cell for cell in cells if len(cell) > 1]
        if separator in SEPARATORS or 2 * sum(not first.isdisjoint(cell[1:]) for cell in several) >= len(several) > 0:
            return separator
        if max(Counter(part for cell in cells for part in cell).values(), default=0) > 1:
            table.note(said.cells_kept_whole(table.column(name), separator))
    return ""


def known_in_cell(cell: str, known: Mapping[str, int]) -> list[int]:
    """The number of each value that the cell lists, or -1. `known` has them by `value_key`, and shows the separator."""
    if _LIST.fullmatch(cell) and cell.casefold() not in known:
        entries = split_cell(cell, "")
        # NumPy prints numbers without commas.
        return known_in_cell(entries[0], known) if len(entries) == 1 else numbers_of(entries, known)
    whole = " ".join(cell.casefold().split()) in known
    marks = [mark for mark in f"{SEPARATORS}{DOUBTFUL_SEPARATORS}\n" if mark in cell and not whole]
    readings = [numbers_of(split_cell(cell, mark), known) for mark in (*marks, "")]
    words = numbers_of(cell.split(), known)
    complete = [found for found in (*readings, words) if -1 not in found]
    return complete[0] if complete else max(readings, key=lambda found: len(found) - found.count(-1))


def numbers_of(values: Iterable[str], known: Mapping[str, int]) -> list[int]:
    """A spreadsheet drops a code's leading zeros."""
    return [known.get(key, known.get(key.lstrip("0"), -1)) for key in map(value_key, values)]
