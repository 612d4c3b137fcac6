"""A repair that stands alone, as the two steps of a stored pipeline. The model whose scores it takes is elsewhere.

Stored models hold both classes, so their module, names and fields must stay as they are.
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin

from evenhand.core.errors import InputError
from evenhand.data.features import columns_by_feature
from evenhand.tabular.repair.scores import Repair
from evenhand.tabular.repair.slices import SliceKey, membership_of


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
        parts = [X[self.scores].to_numpy(dtype=float)]
        if self.encoder is not None:
            parts.append(self.encoder.transform(X[self.features]))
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
