"""Knowing a table that Evenhand wrote by its columns, so that a command may replace it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError, listing
from evenhand.core.streams import is_stream
from evenhand.data.io.export import PART_MARK, PART_NAME, table_format
from evenhand.data.table import column_key

REASON = re.compile(r"reason_\d+")
_LONGEST_HEADER = 2**24
_OPENER_OF_MARK: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def table_where(has_our_columns: Callable[[list[str]], bool]) -> ownership.Recogniser:
    def is_ours(path: Path) -> bool:
        try:
            columns = _columns(path)
        except Exception:  # Each library fails in its own way on a file that is no table.
            return False
        return has_our_columns(columns)

    return is_ours


def table_from(*first_columns: str) -> ownership.Recogniser:
    return table_where(lambda columns: columns[: len(first_columns)] == list(first_columns))


is_slice_table = table_from("by", "slice", "rows", "metric", "value", "low", "high")


def _columns(path: Path) -> list[str]:
    """By content, since an earlier release wrote CSV under any name. Only the forms that we write are read."""
    mark = storage.opening(path, 8)
    if mark.startswith(b"PAR1"):
        return parquet.read_schema(path).names
    if mark.startswith(b"ARROW1"):
        with path.open("rb") as file:
            return pa.ipc.open_file(file).schema.names
    if mark.startswith(b"PK"):
        from python_calamine import CalamineWorkbook

        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        # A second sheet is someone's own work.
        return list(map(str, book.get_sheet_by_index(0).to_python(nrows=1)[0])) if len(book.sheet_names) == 1 else []
    opener = next((opener for known, opener in _OPENER_OF_MARK.items() if mark.startswith(known)), open)
    with opener(path, "rb") as file:
        text = file.read(_LONGEST_HEADER).decode(errors="replace")
    if text.startswith(('{"', '[{"')):
        return list(json.JSONDecoder().raw_decode(text.removeprefix("["))[0])
    headers = (next(csv.reader(io.StringIO(text), delimiter=delimiter)) for delimiter in ",\t")
    return max(headers, key=len)


def claim_table(out: Path, is_earlier: ownership.Recogniser, inputs: Sequence[Path]) -> None:
    table_format(out)
    ownership.claim_files([(out, is_earlier)], inputs)


def refuse_losing_columns(out: Path, kept: Iterable[str]) -> None:
    """An earlier output with a column that the new one lacks may be one that somebody has added to."""
    if is_stream(out) or not out.is_file() or not out.stat().st_size:
        return
    keys = set(map(column_key, kept))
    if lost := [name for name in _columns(out) if column_key(name) not in keys and not REASON.fullmatch(name)]:
        raise InputError(
            f"{out} would be overwritten, but it has {listing(lost)}, which the new rows lack. "
            "Move or delete it, or write somewhere else."
        )


def has_our_mark(part: Path) -> bool:
    return PART_MARK.items() <= (parquet.read_schema(part).metadata or {}).items()


def claim_parts(out: Path, is_earlier: ownership.Recogniser, inputs: Sequence[Path]) -> None:
    """A folder of parts is read as one table, so ours can't share it with another's."""
    ownership.protect_inputs([out], inputs)
    storage.refuse_file_as_folder(out)
    for path in sorted(out.rglob("*")):
        name = path.relative_to(out).as_posix()
        is_part = path.suffix == ".parquet" or path.name.startswith("part-")
        if is_part and name[0] != "." and not (PART_NAME.fullmatch(name) and is_earlier(path)):
            raise InputError(
                f"{out} holds {name}, which is not an earlier output of this command. The new rows would replace it "
                "or mix with it. Give another folder."
            )
