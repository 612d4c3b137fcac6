"""How much one column gives away about another."""

import numpy as np
import pandas as pd

from evenhand.data.columns.texts import TEXT

MOST_LEVELS = 50


def levels_of(column: pd.Series) -> np.ndarray:
    """Codes for a column's commonest categories, or for the tenths of a number."""
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(TEXT)
        column = column.where(column.isin(column.value_counts().index[:MOST_LEVELS]))
    elif column.nunique() > 10:
        column = np.ceil(column.rank(pct=True) * 10)
    return pd.factorize(column, use_na_sentinel=False)[0]


def cramers_v(first: np.ndarray, second: np.ndarray) -> float:
    """With Bergsma's (2013) correction, or a feature with many values would look like a proxy for anything."""
    height = first.max() + 1
    width = second.max() + 1
    rows = len(first)
    shares = np.bincount(first * width + second, minlength=height * width).reshape(height, width) / rows
    phi2 = (shares**2 / np.outer(shares.sum(axis=1), shares.sum(axis=0))).sum() - 1
    smaller = min(height, width) - 1
    room = smaller - smaller**2 / (rows - 1)
    if room <= 0:
        return 0.0
    by_chance = (height - 1) * (width - 1) / (rows - 1)
    return float(np.sqrt(max(phi2 - by_chance, 0) / room))
