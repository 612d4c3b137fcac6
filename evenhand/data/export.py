"""Writing tables. CSV files are safe to open in a spreadsheet."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from evenhand.core import storage
from evenhand.core.errors import InputError, listing

_FORMULA = r"'*[-+=@]"
_NUMBER = r"[-+]?\d[\d.,]*([eE][-+]?\d+)?%?"


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    storage.write_bytes(path, _csv(frame))


def write_frames(path: Path, frames: Iterable[pd.DataFrame], *, as_folder: bool = False) -> None:
    """One frame after another: as Parquet if the name says so, or as a folder of Parquet files, or else as CSV."""
    if as_folder:
        with storage.output_folder(path, [old.name for old in path.glob("part-*.parquet")]) as folder:
            for number, frame in enumerate(frames):
                storage.write_bytes(folder / f"part-{number:05d}.parquet", frame.to_parquet(index=False))
        return
    with storage.writing(path) as file, ExitStack() as stack:
        columns, writer = None, None
        for frame in frames:
            is_first, columns = columns is None, list(frame) if columns is None else columns
            if set(frame) != set(columns):
                raise InputError(
                    f"the partitions differ in their columns: {listing(sorted(set(frame) ^ set(columns)))}."
                )
            if path.suffix != ".parquet":
                file.write(_csv(frame[columns], header=is_first))
                continue
            rows = pa.Table.from_pandas(frame[columns], preserve_index=False)
            writer = writer or stack.enter_context(parquet.ParquetWriter(file, rows.schema))
            try:
                writer.write_table(rows.cast(writer.schema))
            except pa.ArrowException as error:
                raise InputError(f"the partitions differ in their types ({error}). Write CSV or a folder.") from None


def _csv(frame: pd.DataFrame, *, header: bool = True) -> bytes:
    """Text that would run as a formula gets a leading apostrophe, which Evenhand's reader removes."""
    safe = frame.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = _as_text(safe[name])
    safe.columns = _as_text(pd.Series(safe.columns))
    return safe.to_csv(index=False, header=header, lineterminator="\n").encode(errors="backslashreplace")


def _as_text(values: pd.Series) -> pd.Series:
    texts = values.astype("str")
    return texts.mask(texts.str.match(_FORMULA) & ~texts.str.fullmatch(_NUMBER), "'" + texts)
