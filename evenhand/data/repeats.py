"""Files that have the same rows, as when a month is exported twice, or two exports overlap."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.copies import fingerprints
from evenhand.data.frames import TEXT
from evenhand.data.table import Table

# Two files repeat each other if they share this many rows, beyond so many times the most that chance would give.
_FEWEST_SHARED, _TIMES_CHANCE = 20, 4
# Where a column numbers the rows of both, the share of its common values on which the whole rows must agree.
_AGREEMENT = 0.9


def row_fingerprints(cells: pd.DataFrame) -> np.ndarray:
    """A file that is saved again may write 1.50 as 1.5, or 1 as 1.0."""
    return fingerprints(*(_as_written(cells[name]) for name in sorted(cells)))


def _as_written(column: pd.Series) -> pd.Series:
    codes, texts = pd.factorize(column.astype(TEXT).fillna(""))
    return pd.Series(texts.str.replace(r"(\.\d*[1-9])0+$|\.0*$", r"\1", regex=True).take(codes))


def refuse_repeated_files(table: Table, columns: Collection[str]) -> None:
    """Rows are the same if they agree in these `columns`."""
    of_source, names = pd.factorize(pd.Series(table.sources))
    if len(names) < 2 or not columns:
        return
    cells, file = table.cells[sorted(columns)], of_source[table.source_of_row]
    times = pd.DataFrame({"row": row_fingerprints(cells), "file": file}).value_counts().sort_index()
    # The chance that rows of two files are alike is at most the geometric mean of that within each.
    alike = (times * (times - 1)).groupby("file").sum() + 2
    rows = times.index.to_frame(index=False)
    rows["earlier"] = rows.groupby("row")["file"].shift(fill_value=-1)
    shared = rows[rows["earlier"] >= 0].value_counts(["earlier", "file"])
    for (first, second), count in shared[shared >= _FEWEST_SHARED].items():
        is_unlikely = count >= _FEWEST_SHARED + _TIMES_CHANCE * (np.sqrt(alike[first] * alike[second]) - 2)
        if is_unlikely and not _are_numbered_anew(cells[file == first], cells[file == second]):
            raise InputError(
                f"{names[first]} and {names[second]} have {count:,} rows in common, which would count twice. If one "
                "takes the place of the other, remove the older. If they overlap, take those rows out of one."
            )


def _are_numbered_anew(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Where a number starts again in each file, rows with the same one agree in all else only by chance."""
    shared = len(np.intersect1d(row_fingerprints(one), row_fingerprints(other)))
    keys = ([row_fingerprints(cells[[name]]) for cells in (one, other)] for name in one)
    common = [
        len(np.intersect1d(own, theirs))
        for own, theirs in keys
        if pd.Index(own).is_unique and pd.Index(theirs).is_unique
    ]
    return bool(common) and shared < _AGREEMENT * min(common)
