"""The one reader behind every command. Formats are told apart by content, never by name."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.core.decoding import decode, read_bytes
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.core.storage import sha256
from evenhand.data.delimited import grid_of, parse_delimited, parse_plain, refuse_too_wide
from evenhand.data.layout import name_columns, table_from_grid
from evenhand.data.table import ReadOptions, Table, table_of

MAX_UNPACKED_BYTES = 4 * 2**30
_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"


def read_table(path: Path, options: ReadOptions | None = None, name: str | None = None) -> Table:
    return table_from_bytes(read_bytes(path), name or str(path), options or ReadOptions())


def table_from_bytes(saved: bytes, source: str, options: ReadOptions, lines_before: int = 0) -> Table:
    """`lines_before` counts the lines of a larger file that are left out between the header and these rows."""
    # Hashing lets go of the interpreter, so it can run beside the parsing.
    with ThreadPoolExecutor(1) as helper:
        digest = helper.submit(sha256, saved)
        table = _parse(_unpack(saved, source), source, options, lines_before)
    table.options, table.hashes = options, [digest.result()]
    return table


def _parse(raw: bytes, source: str, options: ReadOptions, lines_before: int) -> Table:
    if raw.startswith(_PARQUET):
        table = _read_parquet(raw, source)
    elif raw.startswith((_ZIP, _OLD_EXCEL)):
        table = _read_workbook(raw, source, options)
    elif grid := parse_plain(raw, source, options, lines_before):
        table = table_from_grid(grid, source, options)
    else:
        text, guessed = decode(raw, source, options.encoding)
        if re.match(r'\s*(\[\s*)?\{\s*"', text):
            table = _read_json(text, source)
        else:
            table = table_from_grid(parse_delimited(text, source, options, lines_before), source, options)
        if guessed:
            table.note(f"{source} is not UTF-8, and was read as {guessed}. If that is wrong, set `encoding`.")
    return table


def _unpack(raw: bytes, source: str) -> bytes:
    try:
        stream = _compressed_stream(raw, source)
        if stream is None:
            return raw
        unpacked = io.BytesIO()
        while block := stream.read(2**24):
            unpacked.write(block)
            if unpacked.tell() > MAX_UNPACKED_BYTES:
                raise InputError(f"{source} unpacks to over {MAX_UNPACKED_BYTES:,} bytes.")
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} is a damaged archive: {error}") from None
    return unpacked.getvalue()


def _compressed_stream(raw: bytes, source: str) -> IO[bytes] | io.BufferedIOBase | None:
    if raw.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=io.BytesIO(raw))
    if re.match(rb"BZh[1-9]1AY", raw):
        return bz2.BZ2File(io.BytesIO(raw))
    if raw.startswith(b"\xfd7zXZ"):
        return lzma.LZMAFile(io.BytesIO(raw))
    if not raw.startswith(_ZIP):
        return None
    archive = zipfile.ZipFile(io.BytesIO(raw))
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if {"[Content_Types].xml", "mimetype"}.intersection(names):
        return None
    if len(names) != 1:
        raise InputError(f"{source} should hold one file, but holds {listing(names) or 'none'}. Unpack it.")
    return archive.open(names[0])


def _read_parquet(raw: bytes, source: str) -> Table:
    from pyarrow import parquet

    try:
        frame = parquet.ParquetFile(pa.BufferReader(raw)).read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is a damaged Parquet file: {error}") from None
    return typed_table(frame.reset_index() if any(frame.index.names) else frame, source)


def _read_json(text: str, source: str) -> Table:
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
            records.append({key: _cell_text(cell) for key, cell in record.items()})
            lines.append(-len(records) if is_array else number)
    table = typed_table(pd.DataFrame(records, dtype="str"), source)
    table.lines = np.array(lines)
    return table


def typed_table(frame: pd.DataFrame, source: str) -> Table:
    refuse_too_wide(frame.shape[1], source)
    if frame.empty:
        raise InputError(f"{source} has no rows.")
    table = table_of(frame, source)
    table.lines = -np.arange(1, len(frame) + 1)
    name_columns(table, [str(name).strip() for name in frame.columns], frame.notna().mean().to_numpy())
    return table


def _read_workbook(raw: bytes, source: str, options: ReadOptions) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        if options.sheet and options.sheet not in book.sheet_names:
            hint = did_you_mean(options.sheet, book.sheet_names)
            raise InputError(f"{source} has no sheet {options.sheet!r}. {hint}")
        names = [options.sheet] if options.sheet else book.sheet_names
        sheets = {name: book.get_sheet_by_name(name) for name in names}
        name = max(sheets, key=lambda name: sheets[name].height * sheets[name].width)
        rows = [[_cell_text(cell) for cell in row] for row in sheets[name].to_python(skip_empty_area=False)]
    except CalamineError as error:
        raise InputError(f"{source} is not a readable workbook: {error}") from None
    table = table_from_grid(grid_of(rows, list(range(1, len(rows) + 1)), source), source, options)
    if sum(sheet.height > 0 for sheet in sheets.values()) > 1:
        table.note(f"{source}: read its largest sheet, {name!r}. Set `sheet` for another.")
    return table


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else str(cell)
