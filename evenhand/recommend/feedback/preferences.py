"""Preference scores from raters' comparisons, and an audit of whether the comparisons are biased."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.offline.reward_model import CrossFitter

# Scaling a column up weakens its penalty, so that it takes what it can explain before the context does.
FAVOURED = 5.0
MOST_TRAITS = 16
# The row of an answer that names no customer.
NOBODY = -1


@dataclass(frozen=True)
class Comparisons:
    """Raters' verdicts on pairs of offers, from any source.

    `rows` (among the training rows) and `actions` have two columns, one for each side of the pair.
    `outcome` is 1 where the first side is preferred, 0 where the second is, and a half for a tie.
    """

    rows: np.ndarray
    actions: np.ndarray
    outcome: np.ndarray
    rater: np.ndarray

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((0, 2), dtype=int), np.zeros((0, 2), dtype=int), np.zeros(0), np.zeros(0, dtype=str))

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(values[which] for values in vars(self).values()))

    def margin(self, table: np.ndarray) -> np.ndarray:
        """The first side's entry in a table of rows by actions, less the second's. Without a customer, the means'."""
        entries = np.where(self.rows == NOBODY, table.mean(axis=0)[self.actions], table[self.rows, self.actions])
        return entries @ np.array([1.0, -1.0])


@dataclass(frozen=True)
class Preferences:
    """`scores` has a row for each training row. `held_out` is each comparison's out-of-fold chance of a 1."""

    scores: np.ndarray
    held_out: np.ndarray
    accuracy: float | None


@threadpool_limits.wrap(1)
def fit_preferences(
    train: RowEstimates,
    units: np.ndarray,
    comparisons: Comparisons,
    seed: int,
    *,
    group_term: bool,
    traits: np.ndarray | None = None,
) -> Preferences:
    """A Bradley-Terry model: the chance that one offer is preferred is the logistic of a difference in scores.

    With `group_term`, the customer's slice, real and apparent, gets terms that are left out of the scores. The items'
    `traits` get coefficients too, so that an answer on one item says something of those like it.
    """
    actions = train.rewards.shape[1]
    features = kept = np.hstack([np.full((len(train.contexts), 1), FAVOURED), train.contexts])
    if group_term:
        groups = np.hstack([np.eye(train.membership.shape[1])[train.slice], train.membership])
        features = np.hstack([kept, FAVOURED * (groups - groups.mean(axis=0))])
    design = _pair_design(features, comparisons, actions)
    traits = np.zeros((actions, 0)) if traits is None else traits[:, :MOST_TRAITS]
    design = sparse.hstack([design, sparse.csr_array(_trait_design(features, comparisons, traits))], format="csr")
    outcome = comparisons.outcome

    def coefficients(penalty: float, rows: np.ndarray) -> np.ndarray:
        # Each pair enters once as a win and once as a loss, weighted by its outcome, so a tie is half of each.
        weight = np.concatenate([outcome[rows], 1 - outcome[rows]])
        signed = sparse.vstack([design[rows], -design[rows]], format="csr")[weight > 0]
        # The model is symmetric, so mirroring every second pair gives the solver two classes.
        mirror = np.arange(signed.shape[0]) % 2 == 0
        model = LogisticRegression(C=1 / penalty, fit_intercept=False, solver="newton-cg", tol=1e-3)
        return model.fit(signed * np.where(mirror, 1.0, -1.0)[:, None], mirror, weight[weight > 0]).coef_[0]

    def loss(chance: np.ndarray) -> float:
        return -np.mean(special.xlogy(outcome, chance + 1e-9) + special.xlogy(1 - outcome, 1 - chance + 1e-9))

    fitter = CrossFitter(np.ones(len(outcome), dtype=bool), units[comparisons.rows[:, 0]], seed)
    held_out, penalty = fitter.predict(
        lambda penalty, fit, predict: special.expit(design[predict] @ coefficients(penalty, fit)),
        loss,
        (1000.0, 100.0, 30.0, 10.0, 3.0, 1.0),
    )
    own, of_traits = np.split(coefficients(penalty, fitter.train).reshape(-1, features.shape[1]), [actions])
    by_action = own + traits @ of_traits
    decided = outcome != 0.5
    accuracy = float(np.mean((held_out > 0.5)[decided] == outcome[decided])) if decided.any() else None
    return Preferences(kept @ by_action[:, : kept.shape[1]].T, held_out, accuracy)


def _pair_design(features: np.ndarray, comparisons: Comparisons, actions: int) -> sparse.csr_array:
    """Each action has its own block of coefficients: the first side's features count up, the second's down."""
    width, design = features.shape[1], None
    for side, sign in ((0, 1.0), (1, -1.0)):
        part = sparse.coo_array(features[comparisons.rows[:, side]])
        columns = comparisons.actions[part.row, side] * width + part.col
        block = sparse.csr_array((sign * part.data, (part.row, columns)), shape=(len(comparisons), actions * width))
        design = block if design is None else design + block
    return design


def _trait_design(features: np.ndarray, comparisons: Comparisons, traits: np.ndarray) -> np.ndarray:
    first, second = (
        traits[comparisons.actions[:, side], :, None] * features[comparisons.rows[:, side], None] for side in (0, 1)
    )
    return (first - second).reshape(len(comparisons), -1)
