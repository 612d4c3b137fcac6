"""Guessing each row's slice from its features, for a correction that is not told the attribute."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from evenhand.data.features import without_extremes
from evenhand.data.split import fold_rows
from evenhand.tabular.rows import Rows

FOLDS = 3
# An AUC.
GOOD_GUESS = 0.75
MOST_SLICES_FOR_TREES = 8
TREES = {
    "max_iter": 30,
    "learning_rate": 0.15,
    "max_leaf_nodes": 8,
    "max_bins": 32,
    "min_samples_leaf": 40,
    "l2_regularization": 5,
    "early_stopping": False,
}


@dataclass(frozen=True)
class Guesser:
    """Each of the `models` was fitted without one fold of the rows. New rows get their mean."""

    models: list[Any]
    slices: int

    def membership(self, features: np.ndarray, logits: np.ndarray) -> np.ndarray:
        inputs = np.column_stack([features, logits])
        return np.mean([_chances(model, inputs, self.slices) for model in self.models], axis=0)


class Guessed(NamedTuple):
    """`membership` is for the rows that the guesser was fitted on, each by the model that did not see it."""

    guesser: Guesser
    membership: np.ndarray


def fit_guesser(rows: Rows, logits: np.ndarray, seed: int) -> Guessed:
    """The better the guesses, the less a correction costs. Trees are slower, and seldom improve on good ones."""
    inputs = np.column_stack([rows.features, logits])
    fold = fold_rows(rows.unit, FOLDS, seed)
    linear = _cross_fit(LogisticRegression(C=0.1, max_iter=200, tol=1e-3), inputs, rows, fold)
    if guessing_auc(linear.membership, rows.slice) >= GOOD_GUESS or len(rows.slice_names) > MOST_SLICES_FOR_TREES:
        return linear
    trees = _cross_fit(HistGradientBoostingClassifier(**TREES, random_state=seed), without_extremes(inputs), rows, fold)
    return max(linear, trees, key=lambda guessed: guessing_auc(guessed.membership, rows.slice))


def _cross_fit(model: Any, inputs: np.ndarray, rows: Rows, fold: np.ndarray) -> Guessed:
    slices = len(rows.slice_names)
    models, membership = [], np.zeros((len(rows), slices))
    for held_out in (fold == number for number in np.unique(fold)):
        models.append(_fit(model, inputs[~held_out], rows.slice[~held_out], rows.weight[~held_out]))
        membership[held_out] = _chances(models[-1], inputs[held_out], slices)
    return Guessed(Guesser(models, slices), membership)


def _fit(model: Any, inputs: np.ndarray, slices: np.ndarray, weight: np.ndarray) -> Any:
    if len(np.unique(slices)) < 2:
        return DummyClassifier().fit(inputs, slices)
    # A rough guess will do, since the correction is fitted to the guesses as they are.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return clone(model).fit(inputs, slices, sample_weight=None if np.ptp(weight) == 0 else weight)


def _chances(model: Any, inputs: np.ndarray, slices: int) -> np.ndarray:
    chances = np.zeros((len(inputs), slices))
    chances[:, model.classes_] = model.predict_proba(inputs)
    return chances


def guessing_auc(membership: np.ndarray, slices: np.ndarray) -> float:
    """How well the guesses tell each slice from the rest, on average over the rows. 0.5 is no better than chance."""
    present, rows = np.unique(slices, return_counts=True)
    return float(np.average([roc_auc_score(slices == one, membership[:, one]) for one in present], weights=rows))
