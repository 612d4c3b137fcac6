"""The correction itself: a linear function of slice membership, added to a model's log-odds.

Stored models hold a `Correction`, so its module, name and fields must stay as they are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from evenhand.tabular.repair.groups import Guesser
from evenhand.tabular.rescaling import log_odds_of

# Beyond this, log-odds are drawn in, or a forest's scores of exactly 0 and 1 would be out of any correction's reach.
VERY_SURE = 6.0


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
