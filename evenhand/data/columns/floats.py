"""Floats of 16 and 32 bits as the numbers that they were written as."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa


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
