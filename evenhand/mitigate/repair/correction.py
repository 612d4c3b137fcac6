"""What a repair does to a model's scores: it makes probabilities of them, corrects those, and rescales the result.

The correction is a linear function of slice membership, added to the log-odds. The membership is told, or guessed from
the features. Stored models hold a `Repair` and its parts, so their fields must stay as they are.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special, stats
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import MISSING, value_key
from evenhand.data.features.encoder import without_extremes
from evenhand.data.splits import fold_rows
from evenhand.messages import features as said
from evenhand.messages.notice import Notice
from evenhand.mitigate.classification.rescaling import Rescaling, log_odds_of
from evenhand.mitigate.rows import Rows, hard_membership

FOLDS = 3
# A row is learned once for each slice that it may be in. Beyond this many entries, the unlikeliest are thinned out.
MOST_ENTRIES = 300_000
# A guess that is unmixed keeps this much of a slice's overall share, since noise can take it below 0.
LEAST_GUESS = 0.05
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
# Beyond this, log-odds are drawn in, or a forest's scores of exactly 0 and 1 would be out of any correction's reach.
VERY_SURE = 6.0
# Probabilities whose mean is further than this from the real rate are taken for mere scores, and calibrated.
MISCALIBRATED = 0.02
# And that many standard errors from it, so that chance alone changes nothing.
SURELY = 3.0


@dataclass(frozen=True)
class Calibration:
    """Platt's: log-odds that are linear in the score or, if it is a probability already, in its log-odds."""

    of_probabilities: bool
    centre: float
    slope: float
    intercept: float

    def apply(self, score: np.ndarray) -> np.ndarray:
        value = log_odds_of(score) if self.of_probabilities else score
        return special.expit(self.intercept + self.slope * (value - self.centre))

    def score_at(self, chance: float) -> float:
        value = self.centre + (log_odds_of(chance) - self.intercept) / self.slope
        return float(special.expit(value) if self.of_probabilities else value)


def fit_calibration(
    score: np.ndarray, label: np.ndarray, weight: np.ndarray, *, are_probabilities: bool
) -> Calibration | None:
    """None where the scores will do as they are."""
    if are_probabilities and not _is_off(score - label, weight):
        return None
    value = log_odds_of(score) if are_probabilities else score
    centre, scale = float(value.mean()), float(value.std())
    fitted = LogisticRegression(C=100).fit(
        ((value - centre) / scale)[:, None], label, sample_weight=weight / weight.mean()
    )
    return Calibration(are_probabilities, centre, float(fitted.coef_[0, 0]) / scale, float(fitted.intercept_[0]))


def _is_off(error: np.ndarray, weight: np.ndarray) -> bool:
    share = weight / weight.sum()
    return bool(abs(share @ error) > max(MISCALIBRATED, SURELY * np.linalg.norm(share * error)))


def refuse_useless_scores(score: np.ndarray, label: np.ndarray, weight: np.ndarray) -> None:
    ranks = np.unique(score, return_inverse=True)[1]
    of_negatives, of_positives = (np.average(ranks[label == one], weights=weight[label == one]) for one in (0, 1))
    if of_positives <= of_negatives:
        raise InputError(
            "the scores are no higher for the positive label than for the other, so there is nothing to keep. If a "
            "high score stands for the other label, name that one as `positive`, and set `favourable` to match."
        )


@dataclass(frozen=True)
class Guesser:
    """Each of the `models` was fitted without one fold of the rows. New rows get their mean."""

    models: list[Any]
    slices: int

    def membership(self, features: np.ndarray, logits: np.ndarray) -> np.ndarray:
        inputs = np.column_stack([features, logits])
        return np.mean([_chances(model, inputs, self.slices) for model in self.models], axis=0)


@dataclass(frozen=True)
class TableGuesser(Guesser):
    """For a model whose features are no standardised matrix. The `encoder` makes one of them."""

    encoder: Any

    def membership(self, features: Any, logits: np.ndarray) -> np.ndarray:
        return super().membership(self.encoder.transform(features), logits)


class Guessed(NamedTuple):
    """`membership` and its `auc` are for the rows that it was fitted on, each by the model that did not see it."""

    guesser: Guesser
    membership: np.ndarray
    auc: float


def fit_guesser(rows: Rows, logits: np.ndarray, seed: int) -> Guessed:
    """The better the guesses, the less a correction costs. Trees are slower, and seldom improve on good ones."""
    inputs = np.column_stack([rows.features, logits])
    fold = fold_rows(rows.unit, FOLDS, seed)
    linear = _best_fit(LogisticRegression(C=0.1, max_iter=200, tol=1e-3), inputs, rows, fold, seed)
    if linear.auc >= GOOD_GUESS or len(rows.slice_names) > MOST_SLICES_FOR_TREES:
        return linear
    trees = HistGradientBoostingClassifier(**TREES, random_state=seed)
    return max(linear, _best_fit(trees, without_extremes(inputs), rows, fold, seed), key=lambda guessed: guessed.auc)


def _best_fit(model: Any, inputs: np.ndarray, rows: Rows, fold: np.ndarray, seed: int) -> Guessed:
    """Probabilities are learned as they are, and again once the first guess has sharpened them."""
    first = _cross_fit(model, inputs, rows, rows.membership, fold, seed)
    if rows.is_hard:
        return first
    chances = rows.membership.toarray()
    sharp = _cross_fit(model, inputs, rows, _sharpened(chances, first.membership), fold, seed)

    def unexplained(guessed: Guessed) -> float:
        """A correction is linear in the guesses, so they are judged by what a linear function of them leaves."""
        fitted = guessed.membership @ np.linalg.lstsq(guessed.membership, chances, rcond=1e-8)[0]
        return float(np.square(chances - fitted).sum())

    return min(first, sharp, key=unexplained)


def _sharpened(chances: np.ndarray, guesses: np.ndarray) -> sparse.csr_array:
    """Each row's chances given its features too, by Bayes' rule, as in one step of expectation-maximisation.

    `guesses` of the probabilities mix the slices as the probabilities do, which is undone first.
    """
    shares = chances.mean(axis=0).clip(min=1e-12)
    mixing = chances.T @ chances / len(chances) / shares[:, None]
    joint = chances * (guesses @ np.linalg.pinv(mixing, rcond=1e-6) / shares).clip(min=LEAST_GUESS)
    return sparse.csr_array(joint / joint.sum(axis=1, keepdims=True))


def _cross_fit(
    model: Any, inputs: np.ndarray, rows: Rows, targets: sparse.csr_array, fold: np.ndarray, seed: int
) -> Guessed:
    slices = len(rows.slice_names)
    row, slice_of_entry, share = _entries(targets, seed)
    models, membership = [], np.zeros((len(rows), slices))
    for held_out in (fold == number for number in np.unique(fold)):
        taught = ~held_out[row]
        models.append(_fit(model, inputs[row[taught]], slice_of_entry[taught], (rows.weight[row] * share)[taught]))
        membership[held_out] = _chances(models[-1], inputs[held_out], slices)
    return Guessed(Guesser(models, slices), membership, _auc(membership, rows.membership))


def _entries(targets: sparse.csr_array, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, slice and share of each. Where some are thinned out, those that are kept make up for them."""
    entries = targets.tocoo()
    least = min(targets.shape[0] / MOST_ENTRIES, 1.0) if entries.nnz > MOST_ENTRIES else 0.0
    is_kept = entries.data > least * np.random.default_rng(seed).random(entries.nnz)
    return entries.row[is_kept], entries.col[is_kept], entries.data[is_kept].clip(min=least)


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
    return _auc(membership, hard_membership(slices, membership.shape[1]))


def _auc(guesses: np.ndarray, truth: sparse.csr_array) -> float:
    """From each slice's mean rank. Regression gives that where the `truth` is itself only probabilities."""
    ranks = (stats.rankdata(guesses, axis=0) - 0.5) / len(guesses)
    mean_rank = np.diag(np.linalg.lstsq((truth.T @ truth).toarray(), truth.T @ ranks, rcond=1e-10)[0])
    shares = truth.sum(axis=0) / len(guesses)
    return float(shares @ (0.5 + (mean_rank - 0.5) / (1 - shares).clip(min=1e-6)).clip(0, 1))


# A slice's value of each attribute.
SliceKey = list[str]


def _slice_keys(attributes: pd.DataFrame) -> tuple[np.ndarray, list[SliceKey]]:
    """Each row's slice by its number, and the slices, whatever their spelling."""
    columns = [pd.factorize(column.astype(object).fillna(MISSING)) for _, column in attributes.items()]
    distinct, number = np.unique(np.column_stack([codes for codes, _ in columns]), axis=0, return_inverse=True)
    keys = [[value_key(str(values[code])) for code, (_, values) in zip(row, columns, strict=True)] for row in distinct]
    return number.ravel(), keys


def known_slices(attributes: pd.DataFrame, slices: np.ndarray) -> list[SliceKey]:
    """In the order of the `slices`' numbers, as a correction has them."""
    number, keys = _slice_keys(attributes)
    return [keys[number[first]] for first in np.unique(slices, return_index=True)[1]]


def membership_of(attributes: pd.DataFrame, known: Sequence[SliceKey], shares: np.ndarray) -> np.ndarray:
    """A row of a slice that is not `known` gets the average correction: it belongs to each by its share."""
    number, keys = _slice_keys(attributes)
    return np.array([np.eye(len(known))[known.index(key)] if key in known else shares for key in keys])[number]


def unknown_slices_note(membership: np.ndarray) -> Notice | None:
    unknown = int((membership.max(axis=1) < 1).sum())
    return said.unknown_groups_averaged(unknown) if unknown else None


@dataclass(frozen=True)
class Correction:
    """`weights` has a row for each term, and a column for each of the log-odds. Without a `guesser`, it is told."""

    weights: np.ndarray
    by_label: bool
    guesser: Guesser | None

    def apply(self, chances: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """`inputs` are the features to guess the slices from, or else each row's membership of each slice."""
        if not self.weights.any():
            return chances
        logits = logits_of(chances)
        membership = inputs if self.guesser is None else self.guesser.membership(inputs, logits)
        return self.with_membership(logits, membership)

    def with_membership(self, logits: np.ndarray, membership: np.ndarray) -> np.ndarray:
        return chances_of(logits + terms(logits, membership, by_label=self.by_label) @ self.weights)


def logits_of(chances: np.ndarray) -> np.ndarray:
    """From each row's chance of the positive label, or from a column for each of three or more classes."""
    if chances.ndim == 1:
        logits = log_odds_of(chances)[:, None]
    else:
        logits = np.log(chances.clip(min=1e-15) / chances.max(axis=1, keepdims=True))
    beyond = (abs(logits) - VERY_SURE).clip(min=0)
    return logits - np.sign(logits) * (beyond - np.log1p(beyond))


def chances_of(logits: np.ndarray) -> np.ndarray:
    return special.expit(logits[:, 0]) if logits.shape[1] == 1 else special.softmax(logits, axis=1)


def terms(logits: np.ndarray, membership: np.ndarray, *, by_label: bool) -> np.ndarray:
    """What a correction is linear in, by row. `logits` has one column for two classes, and else one for each class.

    The best model under a rule on selection rates moves each slice's threshold. Under a rule on error rates, it moves
    it by another amount for those who are likely to be positive, which `by_label` allows.
    """
    if not by_label:
        return membership
    chances = chances_of(logits)[:, None] if logits.shape[1] == 1 else chances_of(logits)[:, 1:]
    return np.column_stack([membership, *(membership * (2 * chance[:, None] - 1) for chance in chances.T)])


@dataclass(frozen=True)
class Repair:
    """With several classes, scores have a column for each, and there is only the correction."""

    calibration: Calibration | None
    correction: Correction
    rescaling: Rescaling | None

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The model's own, before any correction."""
        if scores.ndim > 1:
            return scores / scores.sum(axis=1, keepdims=True)
        return scores if self.calibration is None else self.calibration.apply(scores)

    def apply(self, scores: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """`inputs` are as the correction takes them."""
        return self.of_probabilities(self.probabilities(scores), inputs)

    def of_probabilities(self, chances: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        corrected = self.correction.apply(chances, inputs)
        return corrected if self.rescaling is None else self.rescaling.apply(corrected)

    @property
    def uses_attribute(self) -> bool:
        return self.correction.guesser is None

    @property
    def takes_probabilities(self) -> bool:
        return self.calibration is None or self.calibration.of_probabilities
