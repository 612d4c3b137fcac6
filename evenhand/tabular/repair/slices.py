"""New rows' slices, for a correction that is told the attribute."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import MISSING, value_key
from evenhand.messages import features as said
from evenhand.messages.notice import Notice

# A slice's value of each attribute.
SliceKey = list[str]


def slice_keys(attributes: pd.DataFrame) -> tuple[np.ndarray, list[SliceKey]]:
    """Each row's slice by its number, and the slices, whatever their spelling."""
    columns = [pd.factorize(column.astype(object).fillna(MISSING)) for _, column in attributes.items()]
    distinct, number = np.unique(np.column_stack([codes for codes, _ in columns]), axis=0, return_inverse=True)
    keys = [[value_key(str(values[code])) for code, (_, values) in zip(row, columns, strict=True)] for row in distinct]
    return number.ravel(), keys


def known_slices(attributes: pd.DataFrame, slices: np.ndarray) -> list[SliceKey]:
    """In the order of the `slices`' numbers, as a correction has them."""
    number, keys = slice_keys(attributes)
    return [keys[number[first]] for first in np.unique(slices, return_index=True)[1]]


def membership_of(attributes: pd.DataFrame, known: Sequence[SliceKey], shares: np.ndarray) -> np.ndarray:
    """A row of a slice that is not `known` gets the average correction: it belongs to each by its share."""
    number, keys = slice_keys(attributes)
    return np.array([np.eye(len(known))[known.index(key)] if key in known else shares for key in keys])[number]


def unknown_slices_note(membership: np.ndarray) -> Notice | None:
    unknown = int((membership.max(axis=1) < 1).sum())
    return said.unknown_groups_averaged(unknown) if unknown else None
