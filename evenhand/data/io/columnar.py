"""Parquet, Feather and Arrow streams."""

import pandas as pd
import pyarrow as pa
from pyarrow import feather, parquet

from evenhand.core.errors import InputError
from evenhand.data.frames import to_pandas

_PARQUET = b"PAR1"
_FEATHER = (b"ARROW1\0\0", b"FEA1\0\0\0\0")
_STREAM = b"\xff\xff\xff\xff"


def is_columnar(raw: bytes) -> bool:
    return raw.startswith((_PARQUET, *_FEATHER, _STREAM))


def arrow_file(raw: bytes) -> pa.BufferReader:
    """A copy of the bytes in Arrow's own memory.

    Arrow's threads may let go of a file after the read has returned. If Python owns its memory, and is exiting by then,
    the process aborts with status 134 in place of its own.
    """
    copy = pa.allocate_buffer(len(raw))
    pa.FixedSizeBufferWriter(copy).write(raw)
    return pa.BufferReader(copy)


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
