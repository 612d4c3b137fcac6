"""The columns of prepared texts, of which there can be several for twins, labels and named groups."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.data.columns.texts import TEXT

TWIN, LABEL, NAMED, STRATUM = "twin", "label", "named", "stratum"
# Where some terms are held out: the twins that debiasing may use, and those that show what it carries over to.
TRAINED_TWIN, UNSEEN_TWIN = "trained twin", "unseen twin"
# For a label of the model that the data doesn't have.
UNKNOWN = -1


def column_of(role: str, name: str) -> str:
    """Such as "twin: Muslim", "label: insult" or "named: under 25"."""
    return f"{role}: {name}"


def columns_in(frame: pd.DataFrame, role: str) -> dict[str, str]:
    """By name. The only column of a role may be called just that."""
    return {column.removeprefix(f"{role}: "): column for column in frame if column.partition(": ")[0] == role}


def twin_columns(role: str, names: Sequence[str], texts: Sequence[str], twins: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Empty where a twin is the text itself, as most are."""
    rows = [[None if twin == text else twin for twin in own] for text, own in zip(texts, twins, strict=True)]
    return pd.DataFrame(rows, columns=[column_of(role, name) for name in names], dtype=TEXT)


def twins_in(frame: pd.DataFrame, role: str = TWIN) -> np.ndarray:
    """By text and twin. Where a text has no such twin, it stands there itself."""
    twins = frame[list(columns_in(frame, role).values())]
    return np.where(twins.isna(), frame[["text"]].to_numpy(dtype=object), twins.to_numpy(dtype=object))


def is_twin(frame: pd.DataFrame, role: str = TWIN) -> np.ndarray:
    return twins_in(frame, role) != frame[["text"]].to_numpy(dtype=object)


def has_twin(frame: pd.DataFrame, role: str = TWIN) -> np.ndarray:
    return np.asarray(is_twin(frame, role).any(axis=1))


def role_in_training(frame: pd.DataFrame) -> str:
    return TRAINED_TWIN if columns_in(frame, TRAINED_TWIN) else TWIN


def labels_in(frame: pd.DataFrame) -> np.ndarray | None:
    """By text and question."""
    columns = list(columns_in(frame, LABEL).values())
    return frame[columns].to_numpy(dtype=int) if columns else None
