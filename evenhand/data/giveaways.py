"""Features that all but repeat the label or a sensitive attribute."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from evenhand.data.columns.association import cramers_v, levels_of

LEAKS_FROM_AUC = 0.97
GIVES_AWAY_FROM_V = 0.95


def leaks(features: pd.DataFrame, label: np.ndarray) -> dict[str, float]:
    """Features that alone nearly give the label away, with their AUC. One half of the rows predicts the other."""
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
