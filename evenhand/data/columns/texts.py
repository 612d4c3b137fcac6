"""One type for columns of text, under pandas 2 as under pandas 3."""

import numpy as np
import pandas as pd

# What pandas 3 calls "str". In pandas 2 that name means Python's str, which turns a missing value into "nan".
TEXT = (
    pd.StringDtype("pyarrow_numpy") if pd.__version__.startswith("2.2.") else pd.StringDtype("pyarrow", na_value=np.nan)
)


def with_text_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas 2 holds text as objects, and pandas 3 does if it is told to."""
    frame = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column) == "string":
            frame.isetitem(position, column.astype(TEXT).array)
    return frame
