"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from evenhand.core import storage

_FORMULA = r"'*[-+=@]"
_NUMBER = r"[-+]?\d+(\.\d+)?"


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Text that would run as a formula gets a leading apostrophe, which Evenhand's reader removes."""
    safe = frame.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = _as_text(safe[name])
    safe.columns = _as_text(pd.Series(safe.columns))
    storage.write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def _as_text(values: pd.Series) -> pd.Series:
    texts = values.astype("str")
    return texts.mask(texts.str.match(_FORMULA) & ~texts.str.fullmatch(_NUMBER), "'" + texts)
