"""For a repair that stands alone. The model is not at hand, so an imitation says what drives its score."""

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from evenhand.data.features import without_extremes
from evenhand.tabular.repair.correction import logits_of
from evenhand.tabular.repair.served import RepairedScores

# An imitation that explains less of the log-odds' variance than this, on rows that it never saw, is not used.
LEAST_FIDELITY = 0.8
MOST_ROWS = 20_000


def _centred_logits(chances: np.ndarray) -> np.ndarray:
    logits = logits_of(chances)
    return logits if chances.ndim == 1 else logits - logits.mean(axis=1, keepdims=True)


def fit_imitations(
    chances: np.ndarray, features: np.ndarray, is_held_out: np.ndarray, seed: int
) -> tuple[list[Any], float]:
    """One for each column of the log-odds, or none if they are poor, and the share of variance that they explain."""
    if not features.shape[1]:
        return [], 0.0
    logits = _centred_logits(chances)
    rng = np.random.default_rng(seed)
    fitted_on, checked_on = (rng.permutation(np.flatnonzero(rows))[:MOST_ROWS] for rows in (~is_held_out, is_held_out))
    # A tree stores the edges of its bins, of which the outer ones lie halfway to an extreme value.
    known = without_extremes(features[fitted_on])
    imitations = [
        HistGradientBoostingRegressor(max_iter=60, learning_rate=0.2, early_stopping=False, random_state=seed).fit(
            known, column[fitted_on]
        )
        for column in logits.T
    ]
    errors = logits[checked_on] - _imitated(imitations, features[checked_on])
    fidelity = 1 - float((errors**2).mean(axis=0).sum() / max(logits[checked_on].var(axis=0).sum(), 1e-12))
    return imitations if fidelity >= LEAST_FIDELITY else [], fidelity


def _imitated(imitations: list[Any], features: np.ndarray) -> np.ndarray | float:
    return np.column_stack([one.predict(features) for one in imitations]) if imitations else 0.0


def with_unexplained_scores(model: RepairedScores, matrix: np.ndarray) -> np.ndarray:
    """The matrix, with the log-odds that the imitations leave unexplained in the scores' place."""
    scores, features, _ = model.parts(matrix)
    unexplained = _centred_logits(model.repair.probabilities(scores)) - _imitated(model.imitations, features)
    return np.column_stack([unexplained, matrix[:, unexplained.shape[1] :]])
