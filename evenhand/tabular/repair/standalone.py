"""A repair that stands alone, as the two steps of a stored pipeline.

The model whose scores it takes is elsewhere, so an imitation says what drives those. Stored models hold both steps, so
their fields must stay as they are.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.ensemble import HistGradientBoostingRegressor

from evenhand.core.errors import InputError
from evenhand.data.features.encoder import columns_by_feature, without_extremes
from evenhand.mitigate.repair.correction import Repair, SliceKey, logits_of, membership_of

# An imitation that explains less of the log-odds' variance than this, on rows that it never saw, is not used.
LEAST_FIDELITY = 0.8
MOST_ROWS = 20_000


class _Fitted(BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        raise InputError("a stored repair can't be fitted again. Run `evenhand repair`.")

    def __sklearn_is_fitted__(self) -> bool:
        return True


class RepairInputs(TransformerMixin, _Fitted):
    """Rows as a matrix: the `scores`, then the encoded features, then the membership of any `slices`."""

    def __init__(
        self, scores: list[str], encoder: Any, attributes: list[str], slices: list[SliceKey], shares: np.ndarray
    ) -> None:
        self.scores = scores
        self.encoder = encoder
        self.attributes = attributes
        self.slices = slices
        self.shares = shares

    @property
    def features(self) -> list[str]:
        return [] if self.encoder is None else list(self.encoder.feature_names_in_)

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        return self.around(None if self.encoder is None else self.encoder.transform(X[self.features]), X)

    def around(self, encoded: np.ndarray | None, X: pd.DataFrame) -> np.ndarray:
        """The same, for rows whose features are `encoded` already."""
        parts = [X[self.scores].to_numpy(dtype=float)]
        if encoded is not None:
            parts.append(encoded)
        if self.attributes:
            parts.append(membership_of(X[self.attributes], self.slices, self.shares))
        return np.column_stack(parts)

    def blocks(self) -> dict[str, np.ndarray]:
        """The matrix's columns for the scores, for each feature and for the attributes."""
        start = len(self.scores)
        blocks = {", ".join(self.scores): np.arange(start)}
        if self.encoder is not None:
            blocks |= {name: start + columns for name, columns in columns_by_feature(self.encoder).items()}
        if self.attributes:
            blocks[" × ".join(self.attributes)] = sum(map(len, blocks.values())) + np.arange(len(self.slices))
        return blocks


class RepairedScores(ClassifierMixin, _Fitted):
    """It takes the matrix of a RepairInputs. There are `imitations` of the model only if they are close enough."""

    def __init__(self, repair: Repair, classes: list[str], slices: int, imitations: list[Any]) -> None:
        self.repair = repair
        self.classes = classes
        self.slices = slices
        self.imitations = imitations

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.classes) if self.classes else np.arange(2)

    def parts(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores, the features, and what the correction takes."""
        first = len(self.classes) or 1
        last = matrix.shape[1] - self.slices
        scores, features = matrix[:, :first] if self.classes else matrix[:, 0], matrix[:, first:last]
        return scores, features, matrix[:, last:] if self.repair.uses_attribute else features

    def chances(self, matrix: np.ndarray) -> np.ndarray:
        scores, _, inputs = self.parts(matrix)
        refuse_unusable_scores(scores, are_probabilities=self.repair.takes_probabilities)
        return self.repair.apply(scores, inputs)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        chances = self.chances(X)
        return chances if self.classes else np.column_stack([1 - chances, chances])

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def refuse_unusable_scores(scores: np.ndarray, *, are_probabilities: bool) -> None:
    if np.isnan(scores).any():
        raise InputError("every row needs its score, and some have none.")
    if are_probabilities and not 0 <= scores.min(initial=0) <= scores.max(initial=0) <= 1:
        raise InputError(
            f"the repair takes probabilities, but these scores run from {scores.min():g} to {scores.max():g}."
        )
    if scores.ndim > 1 and not np.allclose(scores.sum(axis=1), 1, atol=0.01 * scores.shape[1]):
        raise InputError("each row's probabilities of the classes must add up to 1.")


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
