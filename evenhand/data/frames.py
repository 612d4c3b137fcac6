"""Data frames of pandas, polars and pyarrow in one set of types, without losing a digit."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

# What pandas 3 calls "str". In pandas 2 that name means Python's str, which turns a missing value into "nan".
TEXT = (
    pd.StringDtype("pyarrow_numpy") if pd.__version__.startswith("2.2.") else pd.StringDtype("pyarrow", na_value=np.nan)
)
# pandas' own choice for integers beside a null is float64, in which long identifiers become equal.
_NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    **{pa.type_for_alias(f"int{bits}"): pd.api.types.pandas_dtype(f"Int{bits}") for bits in (8, 16, 32, 64)},
    **{pa.type_for_alias(f"uint{bits}"): pd.api.types.pandas_dtype(f"UInt{bits}") for bits in (8, 16, 32, 64)},
}

# A column from a Python caller: a list, or an array of NumPy, pandas, polars or Arrow.
Array = Any


def to_pandas(value: Any) -> Any:
    """A DataFrame or Series for a lazy frame or whatever has the Arrow interface. Anything else is left as it is."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value
    if hasattr(value, "collect_schema") and hasattr(value, "collect"):
        value = value.collect()
    if hasattr(value, "__arrow_c_stream__"):
        values = pa.chunked_array(value)
    elif hasattr(value, "__arrow_c_array__"):
        values = pa.chunked_array([pa.array(value)])
    else:
        return value
    if isinstance(value, pa.Table | pa.RecordBatch):
        return _frame(pa.table(value))
    # The interface hands over any table as one column of records.
    if pa.types.is_struct(values.type):
        return _frame(pa.Table.from_arrays(values.flatten(), [field.name for field in values.type]))
    return _series(values).rename(getattr(value, "name", None) or None)


def _frame(table: pa.Table) -> pd.DataFrame:
    """An index that pandas saved is a column if it has a name which no column has, and is otherwise left out."""
    saved = table.schema.pandas_metadata or {}
    levels = saved.get("index_columns", [])
    columns = [
        _series(values).rename(name)
        for name, values in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    ]
    # An index that counts up is saved as its bounds, which say nothing about a part of the rows.
    for level in levels:
        if isinstance(level, dict) and level["name"] is not None and str(level["name"]) not in table.column_names:
            counted = pd.Series(range(level["start"], level["stop"], level["step"]), name=str(level["name"]))
            columns = [counted, *columns] if len(counted) == len(table) else columns
    columns.sort(key=lambda column: column.name not in levels)
    return pd.concat(columns, axis=1) if columns else pd.DataFrame()


def _series(values: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(values.type) and isinstance(values.type.value_type, pa.ExtensionType | pa.StructType):
        # pyarrow can't convert categories of intervals, which pandas' `cut` makes, so they become their names.
        chunks = [pa.array(map(str, chunk.dictionary.to_pandas())).take(chunk.indices) for chunk in values.chunks]
        values = pa.chunked_array(chunks, pa.string())
    elif pa.types.is_dictionary(values.type) and pa.types.is_unsigned_integer(values.type.index_type):
        # polars numbers its categories without a sign, which older versions of pyarrow can't convert.
        values = values.cast(pa.dictionary(pa.int64(), values.type.value_type, values.type.ordered))
    elif pa.types.is_decimal(values.type):
        values = _from_decimals(values)
    elif values.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        # Hive and Impala save text without saying that it is text.
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.large_string())
    if values.type in (pa.string(), pa.large_string()):
        return pd.Series(TEXT.__from_arrow__(values))
    is_nullable = values.null_count and (pa.types.is_integer(values.type) or pa.types.is_boolean(values.type))
    return values.to_pandas(types_mapper=_NULLABLE.get if is_nullable else None)


def _from_decimals(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers stay exact, as text if they pass 64 bits. Others become the floats that their digits give."""
    values = values.cast(pa.decimal256(76, values.type.scale))
    if not pa.compute.all(pa.compute.equal(values, pa.compute.trunc(values)), min_count=0).as_py():
        return values.cast(pa.string()).cast(pa.float64())
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values.cast(pa.decimal256(76, 0)).cast(pa.string())


def without_decimals(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas data can hold decimals too, whose spellings (1.000, 0E-18) would pass for words."""
    frame = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O" and pd.api.types.infer_dtype(column) == "decimal":
            # Arrow takes no infinite decimal, nor one of over 76 digits. Those columns are read as text.
            with suppress(pa.ArrowInvalid, TypeError):
                frame.isetitem(position, to_pandas(pa.array(column)).array)
    return frame


def with_text_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas 2 holds text as objects, and pandas 3 does if it is told to."""
    frame = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column) == "string":
            frame.isetitem(position, column.astype(TEXT).array)
    return frame


def is_short_float(column: pd.Series) -> bool:
    return _numpy_type(column) in (np.float16, np.float32)


def widened(column: pd.Series) -> np.ndarray:
    """The float64 that the column's digits give in a CSV file.

    A plain cast makes 0.699999988 of the float32 0.7, which then misses a threshold of 0.7.
    """
    values = column.to_numpy(dtype=_numpy_type(column), na_value=np.nan)
    if values.dtype == np.float16:
        # Arrow prints these with a float32's digits. There are only 65,536, so NumPy can print each once.
        codes, bits = pd.factorize(values.view(np.uint16))
        return bits.view(np.float16).astype(str).astype(float)[codes]
    return pa.array(values).cast(pa.large_string()).cast(pa.float64()).to_numpy()


def _numpy_type(column: pd.Series) -> Any:
    """What lies under a categorical, nullable, Arrow or sparse column."""
    kind = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    return getattr(kind, "numpy_dtype", getattr(kind, "subtype", kind))


def stripped(column: pd.Series) -> pd.Series:
    """Without spaces at the ends. A look at the bytes spares most columns the copy: a space is below 33 as an int8."""
    return column if all(text.min(initial=33) > 32 for text in text_bytes(column)) else column.str.strip()


def is_filled(column: pd.Series) -> np.ndarray:
    lengths = [pa.compute.binary_length(chunk).to_numpy() > 0 for chunk in _chunks(column)]
    return np.concatenate([np.zeros(0, dtype=bool), *lengths])


def text_bytes(column: pd.Series) -> list[np.ndarray]:
    """The memory that holds a text column, for a quick look. It may hold rows that were cut off, too."""
    return [np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in _chunks(column)]


def _chunks(column: pd.Series) -> list[pa.Array]:
    values = pa.array(column)
    return values.chunks if isinstance(values, pa.ChunkedArray) else [values]


def arrow_file(raw: bytes) -> pa.BufferReader:
    """A copy of the bytes in Arrow's own memory.

    Arrow's threads may let go of a file after the read has returned. If Python owns its memory, and is exiting by then,
    the process aborts with status 134 in place of its own.
    """
    copy = pa.allocate_buffer(len(raw))
    pa.FixedSizeBufferWriter(copy).write(raw)
    return pa.BufferReader(copy)
