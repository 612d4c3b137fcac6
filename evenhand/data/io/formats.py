"""The formats beside delimited text: Parquet and Feather, workbooks, JSON and ARFF."""

import io
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather, parquet

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.frames import TEXT, arrow_file, to_pandas
from evenhand.data.io.delimited import grid_of
from evenhand.data.io.layout import NUMBER, table_from_grid, typed_table
from evenhand.data.table import ReadOptions, Table, column_key, numbered_name
from evenhand.messages import reading

_PARQUET = b"PAR1"
_FEATHER = (b"ARROW1\0\0", b"FEA1\0\0\0\0")
_TITLE_ROWS = 30
_STREAM = b"\xff\xff\xff\xff"
# The first and the last cell, each as its row and column.
_Range = tuple[tuple[int, int], tuple[int, int]]
_ARFF_OPENING = re.compile(r"(?:\s*+%[^\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_RELATION = re.compile(r"^[ \t]*@relation\s.*", re.IGNORECASE | re.MULTILINE)
_ATTRIBUTE = re.compile(
    r"""^[ \t]*@attribute[ \t]+(?P<name>'[^'\n]*'|"[^"\n]*"|[^\s{]+)[ \t]*(?P<type>\{.*\}|\w*).*""",
    re.IGNORECASE | re.MULTILINE,
)
_NUMERIC = ("numeric", "real", "integer")


def is_columnar(raw: bytes) -> bool:
    return raw.startswith((_PARQUET, *_FEATHER, _STREAM))


def read_columnar(raw: bytes, source: str) -> pd.DataFrame:
    file = arrow_file(raw)
    try:
        if raw.startswith(_PARQUET):
            return to_pandas(parquet.ParquetFile(file).read())
        table = pa.ipc.open_stream(file).read_all() if raw.startswith(_STREAM) else feather.read_table(file)
        # These formats are used as they lie in memory, so nothing else would notice a wrong offset.
        table.validate(full=True)
        return to_pandas(table)
    except (pa.ArrowException, OSError, ValueError, TypeError) as error:
        kind = "Parquet" if raw.startswith(_PARQUET) else "Feather or Arrow"
        raise InputError(
            f"{source} is a damaged {kind} file, or has a column that pyarrow can't read: {error}"
        ) from None


def read_workbook(raw: bytes, source: str, options: ReadOptions) -> Table:
    """The sheet that `options` names, or else the largest that a person who opens the file can see."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if options.sheet and options.sheet not in book.sheet_names:
            hint = did_you_mean(options.sheet, book.sheet_names)
            raise InputError(f"{source} has no sheet {options.sheet!r}. {hint}")
        hidden = [sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible]
        names = [options.sheet] if options.sheet else [name for name in book.sheet_names if name not in hidden]
        sheets = {name: sheet for name in names if (sheet := book.get_sheet_by_name(name)).height}
        if not sheets:
            advice = f" Set `sheet` to read a hidden one: {listing(hidden)}." if hidden and not options.sheet else ""
            raise InputError(f"{source} is empty in {'the sheet' if options.sheet else 'every visible sheet'}.{advice}")
        name = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
        rows = [[_cell_text(cell, options) for cell in row] for row in sheets[name].to_python(skip_empty_area=False)]
        _fill_merged(rows, sheets[name].merged_cell_ranges or [])
    except CalamineError as error:
        raise InputError(f"{source} is not a readable workbook: {error}") from None
    table = table_from_grid(grid_of(rows, list(range(1, len(rows) + 1)), source), source, options)
    if alike := [other for other in sheets if other != name and _has_columns_of(table, sheets[other], options)]:
        table.note(reading.sheets_not_read(source, name, alike))
    elif len(sheets) > 1:
        table.note(reading.largest_sheet(source, name))
    if hidden and not options.sheet:
        table.note(reading.hidden_sheets(source, hidden))
    return table


def _has_columns_of(table: Table, sheet: Any, options: ReadOptions) -> bool:
    """Whether a row near its top names most of the table's columns, with rows below. Without a header, widths tell."""
    names = list(table.cells)
    if options.columns or names == list(map(numbered_name, range(len(names)))):
        return bool(sheet.width == len(names))
    keys, top = set(map(column_key, names)), sheet.to_python(nrows=_TITLE_ROWS)[:-1]
    return any(2 * len(keys.intersection(column_key(str(cell)) for cell in row)) > len(keys) for row in top)


def _fill_merged(rows: list[list[str]], ranges: Sequence[_Range]) -> None:
    """A label that is merged over several rows is each row's. A figure is not, since it would count several times."""
    tall = [(top, bottom, left) for (top, left), (bottom, _) in ranges if top < min(bottom, len(rows) - 1)]
    merged = {left for _, _, left in tall}
    for top, bottom, left in (one for one in tall if one[2] < len(rows[0])):
        first = rows[top]
        is_leading = all(position in merged or not cell for position, cell in enumerate(first[:left]))
        if is_leading or any(cell and not NUMBER.fullmatch(cell.strip()) for cell in first[left:]):
            # A heading that is merged over empty rows makes no rows of them.
            for row in filter(any, rows[top + 1 : bottom + 1]):
                row[left] = first[left]


def _cell_text(cell: Any, options: ReadOptions) -> str:
    """A typed cell as text. A number gets the decimal mark with which it will be read."""
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < 2**53
        return str(int(cell)) if is_whole else str(cell).replace(".", options.decimal or ".")
    return "" if cell is None else str(cell)


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"', text))


def read_json(text: str, source: str, options: ReadOptions) -> Table:
    """JSON Lines, or one array of objects."""
    is_array = text.lstrip().startswith("[")
    records, lines = [], []
    for number, line in enumerate([text] if is_array else text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source}, line {number}: not valid JSON ({error}).") from None
        for record in value if is_array else [value]:
            if not isinstance(record, dict):
                raise InputError(f"{source}, line {number}: each row must be a JSON object.")
            records.append({key: _cell_text(cell, options) for key, cell in record.items()})
            lines.append(-len(records) if is_array else number)
    table = typed_table(pd.DataFrame(records, dtype=TEXT), source)
    table.lines = np.array(lines)
    return table


def is_arff(text: str) -> bool:
    return bool(_ARFF_OPENING.match(text))


def read_arff(text: str, source: str) -> pd.DataFrame:
    import arff

    types = [declared["type"].lower() for declared in _ATTRIBUTE.finditer(text)]
    text = _ATTRIBUTE.sub(_as_text, _RELATION.sub("@relation table", text, count=1))
    try:
        # Given as lines, so that blank ones at the top count in a message.
        loaded = arff.loads(text.split("\n"))
    except (arff.ArffException, ValueError) as error:
        raise InputError(f"{source} is not valid ARFF: {_describe(error)}") from None
    frame = pd.DataFrame(loaded["data"], columns=[name for name, _ in loaded["attributes"]], dtype=TEXT)
    typed = {name: _as_numbers(frame[name]) for name, kind in zip(frame, types, strict=False) if kind in _NUMERIC}
    return pd.DataFrame({name: typed.get(name, column) for name, column in frame.items()})


def _as_text(declared: re.Match[str]) -> str:
    """liac-arff knows no dates, cuts the fraction off an `integer`, and rounds a long identifier."""
    kind = "string" if declared["type"].lower() in (*_NUMERIC, "date") else declared["type"]
    return f"@attribute {declared['name']} {kind}"


def _as_numbers(column: pd.Series) -> pd.Series:
    """A column with a slip in it stays text, for whoever reads it to name the row."""
    for kind in (pa.int64(), pa.float64()):
        try:
            return to_pandas(pa.array(column).cast(kind))
        except pa.ArrowInvalid:
            continue
    return column


def _describe(error: Exception) -> str:
    """liac-arff fills the line number into a message that holds the file's text, in which a % would break it."""
    message = getattr(error, "message", None) or str(error)
    return message.replace("line %d", f"line {getattr(error, 'line', '')}")[:300]
