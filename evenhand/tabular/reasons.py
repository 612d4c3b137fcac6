"""A linear model's main reasons for each decision."""

from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.texts import TEXT
from evenhand.data.features import feature_of_columns


def contributions(model: Any, features: pd.DataFrame, means: list[float] | None) -> pd.DataFrame:
    """What each feature adds to a row's log-odds, against the average training row."""
    encoder, classifier = model["encode"], model["classify"]
    if np.ndim(getattr(classifier, "coef_", 0)) != 2:
        raise InputError(f"reasons need a linear model, which {type(classifier).__name__} is not.")
    terms = (encoder.transform(features) - np.array(means or 0.0)) * classifier.coef_[0]
    owners = np.array(feature_of_columns(encoder))
    return pd.DataFrame({name: terms[:, owners == name].sum(axis=1) for name in features})


def main_reasons(shares: pd.DataFrame, cells: pd.DataFrame, selected: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """The features that pushed hardest toward the decision given, with the row's own values. Blank where none did."""
    toward = shares.to_numpy() * np.where(selected, 1, -1)[:, None]
    texts = cells.astype(TEXT).fillna("").replace("", "(missing)")
    described = np.column_stack([(f"{name} = " + texts[name]).to_numpy(dtype=object) for name in shares])
    order = np.argsort(-toward, axis=1, kind="stable")[:, :count]
    found = np.where(np.take_along_axis(toward, order, 1) > 0, np.take_along_axis(described, order, 1), "")
    return {f"reason_{place}": column for place, column in enumerate(found.T, start=1)}
