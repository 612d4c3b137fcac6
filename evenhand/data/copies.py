"""Rows that are copies of each other, and so are less evidence than their number suggests."""

import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.data.table import Table, column_key

ROW_COLUMN = "row"
# Fewer different values than this may be codes, or the cells of a table of counts.
FEWEST_IDENTIFIERS, FEWEST_PATTERNS = 20, 50
# The share of an identifier's repeats that must agree with its first row. A number that merely starts again in
# each of several files agrees by chance only.
AGREEMENT = 0.95
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|index)|.*[a-z](Id|ID)")


class Copies(NamedTuple):
    """`most` is how often the most copied row occurs, and `evidence` says how that is known."""

    most: int
    evidence: str


def identifier_columns(table: Table) -> list[str]:
    return [
        name
        for name in table.cells
        if column_key(name) == ROW_COLUMN or name in table.unnamed or _IDENTIFIER.fullmatch(name)
    ]


def fingerprints(*columns: object) -> np.ndarray:
    """One number for each row, equal where the rows are."""
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def repeated_identifier(name: str, identifier: pd.Series | pd.Index, content: np.ndarray) -> Copies | None:
    """An identifier that repeats on rows of the same `content`. A job's or a school's repeats on different rows."""
    known = np.asarray(identifier.notna() & (identifier != ""), dtype=bool)
    codes, values = pd.factorize(identifier[known])
    repeats = len(codes) - len(values)
    if not repeats or len(values) < FEWEST_IDENTIFIERS:
        return None
    same = len(codes) - len(pd.unique(fingerprints(codes, content[known])))
    if same < AGREEMENT * repeats:
        return None
    evidence = f"{name} repeats: {len(codes):,} rows have only {len(values):,} different values of it"
    return Copies(int(np.bincount(codes).max()), evidence)


def repeated_throughout(content: np.ndarray, count: np.ndarray | None = None) -> Copies | None:
    """Many different rows, each there a multiple of the same number of times. Chance does not give that."""
    occurrences = np.bincount(pd.factorize(content)[0], count).astype(int)
    times = math.gcd(*np.unique(occurrences).tolist())
    if times < 2 or len(occurrences) < FEWEST_PATTERNS:
        return None
    return Copies(times, f"the rows look like {occurrences.sum() // times:,} rows, each repeated {times:,} times")
