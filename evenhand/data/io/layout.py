"""Finding the table in a grid of cells: its header, and the titles, units, totals and footnotes around it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from evenhand.core.errors import InputError, counted
from evenhand.data.frames import is_filled, stripped
from evenhand.data.io.delimited import MAX_CELL_CHARACTERS, SAMPLE_ROWS, Grid, refuse_too_wide
from evenhand.data.table import ReadOptions, Table, numbered_name, table_of
from evenhand.messages import reading
from evenhand.messages.notice import Notice

MOSTLY_EMPTY = 0.5
NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
MOST_HEADER_ROWS = 3
_FIGURE = re.compile(r"\W{0,3}\d[\d.,' ]*\W{0,3}")
_NO_NAME = re.compile(r"\W*|n/?a|nan|null|none|Unnamed: \d+_level_\d+", re.IGNORECASE)
_UNIT = re.compile(r"(?!(n/?a|nan|null|none|[?.*])$)\D{1,12}", re.IGNORECASE)
_SUM = re.compile(r"(grand )?(totals?|sum|summe|gesamt)\s*:?", re.IGNORECASE)
_MEAN = re.compile(r"(average|mean)\s*:?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"([*†‡]+|\[\w\]|\(\w\))\s*\S+\s.*|(foot)?(notes?|sources?)\s*\d?\s*:.*", re.I | re.S)

Row = Sequence[str]


class _Header(NamedTuple):
    """The columns' `names`, which come from the rows from `start` up to `stop`."""

    names: list[str]
    start: int
    stop: int


def table_from_grid(grid: Grid, source: str, options: ReadOptions) -> Table:
    cells = pd.DataFrame({position: stripped(column) for position, column in grid.cells.items()}, copy=False)
    filled = np.array([is_filled(column) for _, column in cells.items()], dtype=bool).reshape(cells.shape[::-1]).T
    rows = np.flatnonzero(filled.any(axis=1))
    if not len(rows):
        raise InputError(f"{source} is empty.")
    notes: list[Notice] = []
    sample = _sample(cells, rows)
    skipped = 0 if grid.has_row_names else _header_position(cells, filled, rows)
    if grid.delimiter == " " and not options.delimiter:
        notes.append(reading.spaces_as_delimiter(source))
    if grid.has_row_names:
        notes.append(reading.row_names(source))
    if options.columns:
        names, width = list(options.columns), len(options.columns)
        if cells.shape[1] < width:
            advice = " Does it need `delimiter` (--delimiter)?" if grid.delimiter and cells.shape[1] == 1 else ""
            raise InputError(f"{source} has {cells.shape[1]} columns, but `columns` names {width}.{advice}")
    elif header := _stacked_header(sample, skipped):
        if header.start:
            notes.append(reading.text_above_header(source, grid.lines[rows[header.start]]))
        names, width = [unicodedata.normalize("NFC", name) for name in header.names], len(header.names)
        notes.append(reading.header_of_several_rows(source, [*filter(None, names)]))
        rows = rows[header.stop :]
    elif _is_data(sample):
        width = cells.shape[1] if grid.widths is None else int(grid.widths[rows[0]])
        width = int(np.flatnonzero(filled[:, :width].any(axis=0))[-1]) + 1
        names = [numbered_name(position) for position in range(width)]
        notes.append(reading.no_header(source))
    else:
        if skipped:
            notes.append(reading.text_above_header(source, grid.lines[rows[skipped]]))
        names = [unicodedata.normalize("NFC", name) for name in cells.iloc[rows[skipped]]]
        width = len(names) if grid.widths is None else int(grid.widths[rows[skipped]])
        rows = rows[skipped + 1 :]
    rows = _without_non_data(cells, filled, rows, names, grid, source, notes)
    if not len(rows):
        raise InputError(f"{source} has a header but no rows.")
    _refuse_ragged(grid, filled, rows, names[:width], source)

    # A slice spares a copy of every cell.
    is_unbroken = rows[-1] - rows[0] + 1 == len(rows)
    kept = slice(rows[0], rows[-1] + 1) if is_unbroken else rows
    body = cells.iloc[kept, :width].reset_index(drop=True)
    table = Table(body, [source], np.zeros(len(rows), np.int32), grid.lines[kept], options, grid.delimiter)
    table.notes = notes
    if grid.delimiter and width == 1 and not (options.delimiter or options.columns) and _holds_several_values(body):
        table.note(reading.read_as_one_column(source))
    _name_columns(table, names[:width], np.array([np.count_nonzero(one) for one in filled[kept, :width].T]) / len(rows))
    return table


def typed_table(frame: pd.DataFrame, source: str) -> Table:
    """A table for a format that has names and types of its own, and rows but no lines."""
    refuse_too_wide(frame.shape[1], source)
    if frame.empty:
        raise InputError(f"{source} has no rows.")
    table = table_of(frame, source)
    filled = np.array([np.count_nonzero(column.notna()) for _, column in frame.items()])
    _name_columns(table, [str(name).strip() for name in frame.columns], filled / len(frame))
    return table


def _sample(cells: pd.DataFrame, rows: np.ndarray) -> list[tuple[str, ...]]:
    """The first of the rows as plain text. A slice is far quicker than picking rows from a long column."""
    wanted = rows[:SAMPLE_ROWS]
    start, stop = wanted[0], wanted[-1] + 1
    head = list(zip(*(column.array[start:stop].tolist() for _, column in cells.items()), strict=True))
    return [head[row - start] for row in wanted]


def _holds_several_values(body: pd.DataFrame) -> bool:
    """Whether most cells of the only column have a number beside something else."""
    sample = body.iloc[:SAMPLE_ROWS, 0].tolist()
    parts = [re.split(r"[^\w.'-]+", cell) for cell in sample]
    return 2 * sum(len(cell) > 1 and any(map(NUMBER.fullmatch, cell)) for cell in parts) > len(sample)


def _header_position(cells: pd.DataFrame, filled: np.ndarray, rows: np.ndarray) -> int:
    """The first row that is about as full as the rows of data, which titles are not."""
    counts = filled[rows[:SAMPLE_ROWS]].sum(axis=1)
    # R and pandas leave the name of their row numbers blank.
    if len(rows) > 1 and not filled[rows[0], 0] and filled[rows[0], 1:].all() and cells.iat[rows[1], 0].isdigit():
        return 0
    usual = np.median(counts)
    position = int(np.argmax(counts > 0.6 * usual))
    if position + 2 >= len(counts):
        return position

    def all_words(row: int) -> bool:
        return not any(cell == "NA" or NUMBER.fullmatch(cell) for cell in cells.iloc[rows[row]])

    # A sparser row above a full row of words is a title or a row of group names.
    full = filled[rows[:SAMPLE_ROWS]].any(axis=0).sum()
    sparse_above_full = counts[position] < counts[position + 1] == full
    return position + int(sparse_above_full and all_words(position + 1) and not all_words(position + 2))


def _is_data(sample: list[tuple[str, ...]]) -> bool:
    """Whether the first row is like those below it, so that taking it for a header would lose a row."""
    first = sample[0]
    rest = [row for row in sample if row != first]
    if len(rest) < 2 or sum(map(bool, first)) < 2:
        return False
    numbers, number_recurs, word_recurs = [], [], []
    for cell, *column in zip(first, *rest, strict=True):
        below = [text for text in column if text not in ("", "?", "NA")]
        if 2 * sum(bool(NUMBER.fullmatch(text)) for text in below) > len(below):
            if not NUMBER.fullmatch(cell):
                return False
            numbers.append(cell)
            number_recurs.append(cell in below)
        elif below:
            word_recurs.append(below.count(cell) > 1)
    if word_recurs:
        return any(word_recurs) if numbers else all(word_recurs)
    return not _could_be_names(numbers, recur=any(number_recurs))


def _could_be_names(numbers: list[str], *, recur: bool) -> bool:
    """Numbers name columns by counting them, or as years and quantiles do, which differ and don't recur below."""
    values = pd.Series(pd.to_numeric(numbers, errors="coerce"))
    if any(values.tolist() == list(range(start, start + len(values))) for start in (0, 1)):
        return True
    return not recur and values.is_unique and bool((values % 1 == 0).all() or values.is_monotonic_increasing)


def _stacked_header(sample: Sequence[Row], position: int) -> _Header | None:
    """A header such as 2023 and 2024 above applied, hired, applied and hired. One of its rows is at `position`."""
    for last in range(max(position, 1), min(position + MOST_HEADER_ROWS, len(sample) - 1)):
        # pandas puts the names of its index on a row of their own.
        stop = last + 1 + _names_an_index(sample[last], sample[last + 1])
        if not _needs_the_row_above(sample[last - 1], sample[last], sample[stop:]):
            continue
        for start in range(last - 1, max(last - MOST_HEADER_ROWS, -1), -1):
            names = _joined(sample[start : last + 1], sample[last + 1 : stop])
            if start <= position and not _repeated(names):
                return _Header(names, start, stop)
    return None


def _is_name(cell: str) -> bool:
    return not _NO_NAME.fullmatch(cell)


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell) or NUMBER.fullmatch(cell))


def _repeated(names: Row) -> set[str]:
    return {name for name, uses in Counter(filter(_is_name, names)).items() if uses > 1}


def _names_an_index(header: Row, row: Row) -> bool:
    width = sum(map(bool, row))
    return 0 < width < len(row) - 1 and all(row[:width]) and all(header[width:]) and not any(map(_is_figure, row))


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


def _without_non_data(
    cells: pd.DataFrame,
    filled: np.ndarray,
    rows: np.ndarray,
    names: list[str],
    grid: Grid,
    source: str,
    notes: list[Notice],
) -> np.ndarray:
    """Leave out a first row of units, repeats of the header, footnotes and a last row of totals."""
    if (
        len(rows) > 2
        and not filled[rows[0]].all()
        and _is_row_of_units(_sample(cells, rows[:1])[0], _sample(cells, rows[1:]))
    ):
        notes.append(reading.row_of_units(source, grid.lines[rows[0]]))
        rows = rows[1:]
    repeats = rows[(cells.iloc[:, 0] == names[0]).to_numpy(dtype=bool)[rows]]
    for position, name in enumerate(names):
        repeats = repeats[(cells.iloc[repeats, position] == name).to_numpy(dtype=bool)]
    if len(repeats):
        notes.append(reading.header_repeated(source, grid.lines[repeats[0]]))
        rows = np.setdiff1d(rows, repeats)
    if footnotes := _count_footnotes(cells, filled, rows):
        notes.append(reading.footnotes_skipped(source, grid.lines[rows[-footnotes]]))
        rows = rows[:-footnotes]
    if len(rows) > 1 and _ends_in_totals(cells, filled, rows):
        notes.append(reading.last_row_of_totals(source, grid.lines[rows[-1]]))
        rows = rows[:-1]
    return rows


def _is_row_of_units(row: Row, body: Sequence[Row]) -> bool:
    """Whether it has something like "kg" or "%" above columns of figures, and nothing else. Not all need a unit."""
    holds_figures = [all(map(_is_figure, filter(None, column))) and any(column) for column in zip(*body, strict=True)]
    if not any(holds_figures) or all(holds_figures):
        return False
    pairs = zip(row, holds_figures, strict=True)
    return all(holds and _UNIT.fullmatch(cell) for cell, holds in pairs if cell)


def _count_footnotes(cells: pd.DataFrame, filled: np.ndarray, rows: np.ndarray) -> int:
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


def _ends_in_totals(cells: pd.DataFrame, filled: np.ndarray, rows: np.ndarray) -> bool:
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


def _refuse_ragged(grid: Grid, filled: np.ndarray, rows: np.ndarray, names: list[str], source: str) -> None:
    ragged = np.asarray(filled[:, len(names) :].any(axis=1))[rows]
    if grid.widths is not None:
        named = max((position + 1 for position, name in enumerate(names) if name), default=0)
        ragged |= grid.widths[rows] < named
    if ragged.any():
        row = rows[ragged.argmax()]
        found = filled.shape[1] if grid.widths is None else grid.widths[row]
        lacks_name = ragged.all() and len(rows) > 1 and found > len(names)
        raise InputError(
            f"{source}, line {grid.lines[row]}: {counted(found, 'cell')}, where there are {len(names)} columns. "
            f"{'Does a column lack its name' if lacks_name else 'Is the row cut short'}, "
            "or does a value hold the delimiter without quotes?"
        )


def _name_columns(table: Table, names: list[str], filled_share: np.ndarray) -> None:
    """Give the columns their names, keeping one of each repeated column."""
    kept: dict[str, pd.Series] = {}
    sparse = []
    for position, name in enumerate(names):
        column = table.cells.iloc[:, position]
        if not name or re.fullmatch(r"Unnamed: \d+", name):
            if not filled_share[position]:
                continue
            name = name or numbered_name(position)
            table.unnamed.append(name)
        if name in kept:
            if not column.equals(kept[name]):
                raise InputError(f"{table.name} has two different columns named {name!r}. Rename one.")
            table.note(reading.column_repeated(table.name, name))
        elif filled_share[position] < MOSTLY_EMPTY:
            sparse.append(name)
        kept[name] = column
    if sparse:
        table.note(reading.mostly_empty(table.name, sparse))
    table.cells = pd.DataFrame(kept, copy=False)
    _refuse_long_cells(table)


def _refuse_long_cells(table: Table) -> None:
    for name, column in table.cells.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(column.dtype.categories.dtype) if _is_long(column.dtype.categories) else column
        if _is_long(column):
            place = table.place(int(column.str.len().argmax()))
            raise InputError(f"{place}: a cell of {name!r} is over the limit of {MAX_CELL_CHARACTERS:,} characters.")


def _is_long(column: pd.Series | pd.Index) -> bool:
    """Counting bytes takes no time, and no cell has more characters than bytes."""
    if pd.api.types.infer_dtype(column) != "string":
        return False
    return all(
        (pa.compute.max(length(pa.array(column, from_pandas=True))).as_py() or 0) > MAX_CELL_CHARACTERS
        for length in (pa.compute.binary_length, pa.compute.utf8_length)
    )
