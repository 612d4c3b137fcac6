"""How much a feature gives away about the label or a sensitive attribute."""

import numpy as np
import pandas as pd

from evenhand.data.frames import TEXT

MOST_LEVELS = 50
LEAKS_FROM_AUC = 0.97
GIVES_AWAY_FROM_V = 0.95


def leaks(features: pd.DataFrame, label: np.ndarray) -> dict[str, float]:
    """Features that alone nearly give the label away, with their AUC. One half of the rows predicts the other."""
    # Audits import this module, and must start without scikit-learn.
    from sklearn.metrics import roc_auc_score

    half = np.random.default_rng(0).random(len(label)) < 0.5
    found = {}
    for name, column in features.items():
        levels, guess = levels_of(column), np.zeros(len(label))
        for known in (half, ~half):
            counts, sums = (np.bincount(levels[known], weights, levels.max() + 1) for weights in (None, label[known]))
            guess[~known] = ((sums + label.mean()) / (counts + 1))[levels[~known]]
        auc = roc_auc_score(label, guess)
        if pd.api.types.is_numeric_dtype(column):
            auc = max(auc, 0.5 + abs(roc_auc_score(label, column.fillna(column.median()).fillna(0)) - 0.5))
        if auc >= LEAKS_FROM_AUC:
            found[str(name)] = auc
    return found


def stand_ins(features: pd.DataFrame, sensitive: pd.DataFrame) -> list[tuple[str, str]]:
    """Each feature that is all but a copy of a sensitive attribute, with that attribute."""
    attributes = {str(name): levels_of(column) for name, column in sensitive.items()}
    found = []
    for feature, column in features.items():
        levels = levels_of(column)
        strengths = {name: cramers_v(levels, groups) for name, groups in attributes.items()}
        found += [(str(feature), name) for name, strength in strengths.items() if strength >= GIVES_AWAY_FROM_V]
    return found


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
