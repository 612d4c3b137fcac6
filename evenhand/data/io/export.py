"""Writing tables, in the format that the file's name promises. Text stays text in a spreadsheet."""

import bz2
import datetime
import gzip
import json
import lzma
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError, listing
from evenhand.core.storage import COMPRESSIONS, promised_format
from evenhand.data.frames import TEXT

_PARTS = "part-" + "[0-9]" * 5 + "*.parquet"
_PART_NAME = re.compile(r"part-\d{5,}\.parquet")
_PARTS_FOLDER = ownership.FolderKind("parts", [_PARTS], rows=[_PARTS], are_decisions=True, is_one_table=True)
_FORMULA = r"'*[-+=@]"
_NUMBER = r"[-+]?\d[\d.,]*([eE][-+]?\d+)?%?"
Frames = Iterable[pd.DataFrame]


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """For a file whose name Evenhand chooses."""
    storage.write_bytes(path, _csv(frame))


def claim_table(output: ownership.Output, inputs: Sequence[Path]) -> None:
    table_format(output.path)
    ownership.claim_files([output], inputs)


def write_table(output: ownership.Output, frames: Frames, run: ownership.RunKey | None = None) -> None:
    """For a file whose name the user chooses."""
    with ownership.draft(output, run) as path:
        write_frames(path, frames)


def write_frames(path: Path, frames: Frames) -> None:
    """One frame after another, in the format that the name promises, or else as CSV."""
    kind, compression = table_format(path)
    with storage.writing(path) as file, _COMPRESSORS[compression](file) as packed:
        _WRITERS[kind](packed, _alike(frames))


def table_format(path: Path) -> tuple[str, str | None]:
    """The format and the compression, as suffixes. A name that promises what can't be written is refused."""
    compression = promised_format(path) if promised_format(path) in COMPRESSIONS else None
    kind = promised_format(path.with_suffix("") if compression else path) or ".csv"
    if kind not in (_TEXT_WRITERS if compression else _WRITERS):
        raise InputError(
            f"{path} names a format that is not written. End it in one of {', '.join(_WRITERS)}. "
            f"The first {len(_TEXT_WRITERS)} may be followed by {', '.join(COMPRESSIONS)}."
        )
    return kind, compression


def write_parts(out: Path, frames: Frames, inputs: Sequence[Path], run: ownership.RunKey) -> None:
    """Decisions as a folder of Parquet. That is read as one table, so ours can't share it with another's."""
    with ownership.claim_folder(out, _PARTS_FOLDER, inputs, run) as folder:
        for name in storage.file_names(out):
            is_part = name.endswith(".parquet") or Path(name).name.startswith("part-")
            if is_part and name[0] != "." and not _PART_NAME.fullmatch(name):
                raise InputError(f"{out} holds {name}, and the new rows would mix with it. Give another folder.")
        for number, frame in enumerate(frames):
            with storage.writing(folder / f"part-{number:05d}.parquet") as file:
                parquet.write_table(pa.Table.from_pandas(frame, preserve_index=False), file)


def _alike(frames: Frames) -> Iterator[pd.DataFrame]:
    """With their columns in the first one's order."""
    columns = None
    for frame in frames:
        columns = list(frame) if columns is None else columns
        if set(frame) != set(columns):
            raise InputError(f"the partitions differ in their columns: {listing(sorted(set(frame) ^ set(columns)))}.")
        yield frame[columns]


def _write_delimited(file: BinaryIO, frames: Frames, delimiter: str) -> None:
    for number, frame in enumerate(frames):
        file.write(_csv(frame, delimiter, header=number == 0))


def _csv(frame: pd.DataFrame, delimiter: str = ",", *, header: bool = True) -> bytes:
    """Text that would run as a formula gets a leading apostrophe, which Evenhand's reader removes."""
    safe = frame.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = _as_text(safe[name])
    safe.columns = _as_text(pd.Series(safe.columns))
    return _encoded(safe.to_csv(sep=delimiter, index=False, header=header, lineterminator="\n"))


def _as_text(values: pd.Series) -> pd.Series:
    texts = values.astype(TEXT)
    return texts.mask(texts.str.match(_FORMULA, na=False) & ~texts.str.fullmatch(_NUMBER, na=False), "'" + texts)


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _rows(frame: pd.DataFrame) -> Iterator[list[Any]]:
    """As the values that both JSON and a workbook have: none, truth, finite numbers and text."""

    def plain(cell: Any) -> Any:
        is_plain = cell is None or isinstance(cell, int) or (isinstance(cell, float) and math.isfinite(cell))
        return cell if is_plain else str(cell)

    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        yield list(map(plain, row))


def _records(frames: Frames) -> Iterator[bytes]:
    # pandas' own to_json rounds numbers to 15 places.
    for frame in frames:
        names = list(frame)
        for row in _rows(frame):
            yield _encoded(json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False))


def _write_json_lines(file: BinaryIO, frames: Frames) -> None:
    file.writelines(record + b"\n" for record in _records(frames))


def _write_json(file: BinaryIO, frames: Frames) -> None:
    file.write(b"[")
    file.writelines((b",\n" if number else b"") + record for number, record in enumerate(_records(frames)))
    file.write(b"]\n")


def _write_columnar(file: BinaryIO, frames: Frames, open_writer: Callable[[BinaryIO, pa.Schema], Any]) -> None:
    with ExitStack() as stack:
        schema = None
        for frame in frames:
            rows = pa.Table.from_pandas(frame, preserve_index=False)
            if schema is None:
                schema = rows.schema
                writer = stack.enter_context(open_writer(file, rows.schema))
            try:
                writer.write_table(rows.cast(schema))
            except pa.ArrowException as error:
                raise InputError(f"the partitions differ in their types ({error}). Write CSV or a folder.") from None


@contextmanager
def new_workbook(file: BinaryIO, **options: bool) -> Iterator[Any]:
    """An xlsxwriter Workbook, in which the same cells give the same bytes."""
    from xlsxwriter import Workbook

    with Workbook(file, options) as book:
        # The first day that a zip file can have.
        book.set_properties({"created": datetime.datetime(1980, 1, 1)})
        yield book


def _write_workbook(file: BinaryIO, frames: Frames) -> None:
    def rows() -> Iterator[list[Any]]:
        for number, frame in enumerate(frames):
            if number == 0:
                yield list(frame)
            yield from _rows(frame)

    with new_workbook(file, constant_memory=True) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(rows()):
            for column, cell in enumerate(row):
                # `write` would take some texts for formulas or links, and a sheet's numbers keep only 15 digits.
                is_text = isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= 10**15)
                failed = sheet.write_string(line, column, str(cell)) if is_text else sheet.write(line, column, cell)
                if failed:
                    raise InputError(
                        f"row {line + 1:,}, column {column + 1:,} does not fit in a workbook, which holds 1,048,576 "
                        "rows, 16,384 columns and 32,767 characters a cell. Write CSV or Parquet."
                    )


_TEXT_WRITERS: dict[str, Callable[[BinaryIO, Frames], None]] = {
    ".csv": partial(_write_delimited, delimiter=","),
    ".tsv": partial(_write_delimited, delimiter="\t"),
    ".jsonl": _write_json_lines,
    ".json": _write_json,
}
_WRITERS: dict[str, Callable[[BinaryIO, Frames], None]] = _TEXT_WRITERS | {
    ".parquet": partial(_write_columnar, open_writer=parquet.ParquetWriter),
    ".feather": partial(_write_columnar, open_writer=pa.ipc.new_file),
    ".xlsx": _write_workbook,
}
_COMPRESSORS: dict[str | None, Callable[[BinaryIO], Any]] = {
    None: nullcontext,
    # Without a name or a time, so that the same rows give the same bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
}
