"""What people write around a table's rows: a header of several rows, units, a last row of totals, and footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
MOST_HEADER_ROWS = 3
_FIGURE = re.compile(r"\W{0,3}\d[\d.,' ]*\W{0,3}")
_NO_NAME = re.compile(r"\W*|n/?a|nan|null|none|Unnamed: \d+_level_\d+", re.IGNORECASE)
_UNIT = re.compile(r"(?!(n/?a|nan|null|none|[?.*])$)\D{1,12}", re.IGNORECASE)
_SUM = re.compile(r"(grand )?(totals?|sum|summe|gesamt)\s*:?", re.IGNORECASE)
_MEAN = re.compile(r"(average|mean)\s*:?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"([*†‡]+|\[\w\]|\(\w\))\s*\S+\s.*|(foot)?(notes?|sources?)\s*\d?\s*:.*", re.I | re.S)

Row = Sequence[str]


class Header(NamedTuple):
    """The columns' `names`, which come from the rows from `start` up to `stop`."""

    names: list[str]
    start: int
    stop: int


def stacked_header(sample: Sequence[Row], position: int) -> Header | None:
    """A header such as 2023 and 2024 above applied, hired, applied and hired. One of its rows is at `position`."""
    for last in range(max(position, 1), min(position + MOST_HEADER_ROWS, len(sample) - 1)):
        # pandas puts the names of its index on a row of their own.
        stop = last + 1 + _names_an_index(sample[last], sample[last + 1])
        if not _needs_the_row_above(sample[last - 1], sample[last], sample[stop:]):
            continue
        for start in range(last - 1, max(last - MOST_HEADER_ROWS, -1), -1):
            names = _joined(sample[start : last + 1], sample[last + 1 : stop])
            if start <= position and not _repeated(names):
                return Header(names, start, stop)
    return None


def _is_name(cell: str) -> bool:
    return not _NO_NAME.fullmatch(cell)


def _repeated(names: Row) -> set[str]:
    return {name for name, uses in Counter(filter(_is_name, names)).items() if uses > 1}


def _names_an_index(header: Row, row: Row) -> bool:
    width = sum(map(bool, row))
    return 0 < width < len(row) - 1 and all(row[:width]) and all(header[width:]) and not any(map(_is_figure, row))


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell) or NUMBER.fullmatch(cell))


def _needs_the_row_above(above: Row, row: Row, body: Sequence[Row]) -> bool:
    """Whether the row names columns of figures, but can't name all columns by itself."""
    columns = [[cell for cell in column if _is_name(cell)] for column in zip(*body, strict=True)]
    if not columns:
        return False
    holds_figures = [2 * sum(map(_is_figure, column)) > len(column) for column in columns]
    over_figures = [
        (cell, column) for cell, column, holds in zip(row, columns, holds_figures, strict=True) if holds and cell
    ]
    named = [cell for cell, column in over_figures if _is_name(cell) and cell not in column]
    if len(named) < max(len(over_figures), 2):
        return False
    spread = _spread(above)
    has_span = any(spread[at] and spread[at] == spread[at + 1] and row[at + 1] for at in range(len(row) - 1))
    lacks_name = any(upper and not own and column for upper, own, column in zip(above, row, columns, strict=True))
    if any(map(_is_figure, named)):
        # Years under a heading are told from a row of data by the label that such a row would have.
        return has_span and lacks_name and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in named)
    return (has_span and lacks_name) or (bool(_repeated(named)) and (has_span or lacks_name))


def _spread(row: Row) -> list[str]:
    """A heading also stands for the empty cells to its right."""
    names = [cell if _is_name(cell) else "" for cell in row]
    return [next(filter(None, reversed(names[: at + 1])), "") for at in range(len(names))]


def _joined(rows: Sequence[Row], index_names: Sequence[Row]) -> list[str]:
    *upper, lowest = rows
    names = []
    for at, parts in enumerate(zip(*map(_spread, upper), lowest, strict=True)):
        own = parts if _is_name(lowest[at]) else [row[at] for row in upper]
        names.append(" ".join(dict.fromkeys(filter(_is_name, own))))
    return [index or name for row in index_names for index, name in zip(row, names, strict=True)] or names


def is_row_of_units(row: Row, body: Sequence[Row]) -> bool:
    """Whether it has something like "kg" or "%" above every column of figures, and nothing above the others."""
    holds_figures = [all(map(_is_figure, filter(None, column))) and any(column) for column in zip(*body, strict=True)]
    if not any(holds_figures) or all(holds_figures):
        return False
    pairs = zip(row, holds_figures, strict=True)
    return all(bool(_UNIT.fullmatch(cell)) if holds else not cell for cell, holds in pairs)


def count_footnotes(cells: pd.DataFrame, filled: np.ndarray, rows: np.ndarray) -> int:
    """How many of the last rows are notes: lone sentences that open like one, or that an empty line sets apart."""
    count = 0
    for back in range(1, min(len(rows), 50) if filled.shape[1] > 1 else 0):
        row = rows[-back]
        parts = cells.iloc[row][filled[row]].tolist()
        # In a CSV file, a comma in a sentence starts another cell.
        text, is_marked = " ".join(parts), bool(_FOOTNOTE.fullmatch(parts[0]))
        if (
            not filled[row, 0]
            or any(map(_is_figure, parts))
            or (len(parts) > 1 and len(parts) >= filled[rows[0]].sum())
        ):
            break
        is_apart = row - rows[-back - 1] > 1
        if is_marked or (is_apart and len(parts) == 1 and len(text.split()) > 2):
            count = back
        elif len(text.split()) < 3:
            break
    return count


def ends_in_totals(cells: pd.DataFrame, filled: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the last row is named as one of totals or means, and has only figures."""
    position = int(filled[rows[-1]].argmax())
    first, *others = cells.iloc[rows[-1], position:]
    if not (_SUM.fullmatch(first) or _MEAN.fullmatch(first)) or (cells.iloc[rows, position] == first).sum() > 1:
        return False
    if not all(not cell or any(map(str.isdigit, cell)) for cell in others):
        return False
    # "Average" is also a rating.
    figures = [cells.iloc[rows, at] for at, cell in enumerate(others, position + 1) if cell]
    return bool(_SUM.fullmatch(first)) or not all(others) or all(map(_ends_in_its_mean, figures))


def _ends_in_its_mean(column: pd.Series) -> bool:
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float)
    known = values[:-1][~np.isnan(values[:-1])]
    return not len(known) or not abs(known.mean() - values[-1]) > max(0.5, 0.005 * abs(values[-1]))
