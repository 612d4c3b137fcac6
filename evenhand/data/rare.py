"""Categories that too few people share to be stored."""

import numpy as np
import pandas as pd

from evenhand.core.privacy import FEWEST_PEOPLE

# In place of every category that too few people share.
RARE = "(rare)"


def are_rare(codes: np.ndarray, person: np.ndarray | None = None) -> np.ndarray:
    """Whether too few people share each row's value. The code -1 is for no value, which is nobody's secret."""
    size = codes.max(initial=-1) + 2
    own = codes.astype(np.int64) + 1
    counted = own if person is None else pd.unique(person.astype(np.int64) * size + own) % size
    return (np.bincount(counted, minlength=size) < FEWEST_PEOPLE)[own] & (codes >= 0)


def categories_of(column: pd.Series) -> list[str]:
    return sorted(set(column.dropna().unique()) - {RARE})
