"""The one reader behind every command. Formats are told apart by content, never by name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from evenhand.core.decoding import decode, read_bytes
from evenhand.core.errors import InputError, listing
from evenhand.core.storage import sha256
from evenhand.data.io.delimited import parse_delimited, parse_regular, plain_delimiter
from evenhand.data.io.formats import is_arff, is_columnar, is_json, read_arff, read_columnar, read_json, read_workbook
from evenhand.data.io.layout import table_from_grid, typed_table
from evenhand.data.io.statistical import find_package, read_package
from evenhand.data.table import FOR_FILES, ReadOptions, Table
from evenhand.messages import reading
from evenhand.messages.notice import option

FORMATS = "CSV, TSV, Excel, Parquet, Feather, JSON Lines, ARFF, Stata, SPSS or SAS"
MAX_UNPACKED_BYTES = 4 * 2**30
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FOR_TEXT = ("columns", "delimiter", "encoding", "comment")
# By how a file opens, since a pipe or a misnamed export has no suffix to go by.
_DECOMPRESSORS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": partial(pa.CompressedInputStream, compression="zstd"),
}
# Files that people keep tables in, which would otherwise be read as scrambled text.
_OTHER_FORMATS = {
    "R data": rb"RD[AXB][23]\n|X\n\x00\x00\x00[\x02\x03]",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "a NumPy array": rb"\x93NUMPY",
    "an SQLite database": rb"SQLite format 3\x00",
    "HDF5": rb"\x89HDF",
    "ORC": rb"(?s)ORC\W.*ORC.\Z",
    "Avro": rb"Obj\x01",
    "PDF": rb"%PDF-",
    "a SAS CPORT archive": rb"\*\*COMPRESSED\*\*",
}


def read_table(path: Path, options: ReadOptions | None = None, name: str | None = None) -> Table:
    return table_from_bytes(read_bytes(path), name or str(path), options or ReadOptions())


def table_from_bytes(saved: bytes, source: str, options: ReadOptions, lines_before: int = 0) -> Table:
    """`lines_before` counts the lines of a larger file that are left out between the header and these rows."""
    # Hashing lets go of the interpreter, so it can run beside the parsing.
    with ThreadPoolExecutor(1) as helper:
        digest = helper.submit(sha256, saved)
        table = _parse(_unpack(saved, source), source, options, lines_before)
    table.options = options
    table.hashes = [digest.result()]
    return table


def _parse(raw: bytes, source: str, options: ReadOptions, lines_before: int) -> Table:
    if is_columnar(raw):
        return _heeding(typed_table(read_columnar(raw, source), source), options)
    if raw.startswith((_ZIP, _OLD_EXCEL)):
        return _heeding(read_workbook(raw, source, options), options, "sheet", "columns")
    if package := find_package(raw):
        return _heeding(read_package(raw, package, source, options), options, "encoding")
    if other := next((name for name, opening in _OTHER_FORMATS.items() if re.match(opening, raw)), None):
        raise InputError(f"{source} is {other}, which is not read. Save the table as {FORMATS}.")
    delimiter = plain_delimiter(raw, options)
    if delimiter and (grid := parse_regular(raw, delimiter, source)):
        return _heeding(table_from_grid(grid.after(lines_before), source, options), options, *_FOR_TEXT)
    text, guessed = decode(raw, source, options.encoding)
    if is_json(text):
        table = _heeding(read_json(text, source, options), options, "encoding")
    elif is_arff(text):
        table = _heeding(typed_table(read_arff(text, source), source), options, "encoding")
    else:
        # Another encoding, or blank lines at the end, may be all that kept the rows from being regular.
        is_irregular = bool(delimiter) and not guessed and not text.endswith("\n\n")
        grid = parse_delimited(text, source, options, is_irregular=is_irregular)
        table = _heeding(table_from_grid(grid.after(lines_before), source, options), options, *_FOR_TEXT)
    if guessed:
        table.note(reading.encoding_guessed(source, guessed))
    return table


def _heeding(table: Table, options: ReadOptions, *heeded: str) -> Table:
    table.idle_options = frozenset(key for key in FOR_FILES if key not in heeded and getattr(options, key))
    return table


def refuse_idle_options(table: Table) -> Table:
    """An option that did nothing suggests that this is not the file that was meant."""
    if key := min(table.idle_options, default=None):
        raise InputError(f"{option(key)} is for {FOR_FILES[key]}, which {table.name} is not. Leave it out.")
    return table


def _unpack(raw: bytes, source: str) -> bytes:
    decompress = next((one for opening, one in _DECOMPRESSORS.items() if re.match(opening, raw)), None)
    try:
        stream = decompress(io.BytesIO(raw)) if decompress else _zipped_file(raw, source)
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


def _zipped_file(raw: bytes, source: str) -> IO[bytes] | None:
    """The one file in a zip archive. None for anything else, and for a workbook, which is such an archive too."""
    if not raw.startswith(_ZIP):
        return None
    archive = zipfile.ZipFile(io.BytesIO(raw))
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if {"[Content_Types].xml", "mimetype"}.intersection(names):
        return None
    if len(names) != 1:
        raise InputError(f"{source} should hold one file, but holds {listing(names) or 'none'}. Unpack it.")
    return archive.open(names[0])
