"""Raters' comparisons of offers, and the scores that the raters' reward model learns from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from threadpoolctl import threadpool_limits

from evenhand.raters.estimates import FEWEST_RATERS
from evenhand.raters.feedback import Comparisons, Grouping
from evenhand.raters.reward.methods import Group, Learner, groups_of
from evenhand.raters.settings import Method
from evenhand.recommend.offline.estimates import RowEstimates

# Scaling a column up weakens its penalty, so that it takes what it can explain before the context does.
FAVOURED = 5.0
MOST_TRAITS = 16


@dataclass(frozen=True)
class OfferPairs:
    """Raters' verdicts on pairs of offers, from any source.

    `rows` (among the training rows) and `actions` have two columns, one for each side of the pair. A negative row names
    no customer, and only tells one answer from another. `outcome` is 1 where the first side is preferred, 0 where the
    second is, and a half for a tie.
    """

    rows: np.ndarray
    actions: np.ndarray
    outcome: np.ndarray
    rater: np.ndarray

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((0, 2), dtype=int), np.zeros((0, 2), dtype=int), np.zeros(0), np.zeros(0, dtype=object))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(one).values() for one in (cls.none(), *parts)), strict=True)))

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(values[which] for values in vars(self).values()))

    @property
    def has_customer(self) -> np.ndarray:
        return self.rows.min(axis=1) >= 0

    def occasions(self, units: np.ndarray) -> np.ndarray:
        """A number for each side's customer or, without one, for its answer. `units` are the training rows'."""
        found = np.where(self.rows < 0, self.rows, units[self.rows.clip(0)])
        return pd.factorize(found.ravel())[0].reshape(-1, 2)

    def margin(self, table: np.ndarray) -> np.ndarray:
        """The first side's entry in a table of rows by actions, less the second's. Without a customer, the means'."""
        entries = np.where(self.rows < 0, table.mean(axis=0)[self.actions], table[self.rows.clip(0), self.actions])
        return entries @ np.array([1.0, -1.0])


@dataclass(frozen=True)
class Preferences:
    """`scores` has a row for each training row. `held_out` is each comparison's out-of-fold chance of a 1."""

    scores: np.ndarray
    held_out: np.ndarray
    is_pooled: bool


def rater_groups(raters: pd.DataFrame | None, names: np.ndarray) -> list[Group]:
    """Among those `names`, by each of the attributes of the `raters` and by all together."""
    if raters is None:
        return []
    return groups_of(Grouping.all_of(raters.loc[names]))


@threadpool_limits.wrap(1)
def fit_preferences(
    train: RowEstimates,
    units: np.ndarray,
    pairs: OfferPairs,
    seed: int,
    *,
    group_term: bool,
    traits: np.ndarray | None = None,
    raters: pd.DataFrame | None = None,
    method: Method = "pooled",
) -> Preferences:
    """Each item's score is linear in the customer's context. The `method` says how groups of `raters` are weighed.

    With `group_term`, the customer's slice, real and apparent, gets terms that are left out of the scores. The items'
    `traits` get coefficients too, so that an answer on one item says something of those like it.
    """
    items = train.rewards.shape[1]
    centred = [train.contexts - train.contexts.mean(axis=0)]
    if group_term:
        groups = np.hstack([np.eye(train.membership.shape[1])[train.slice], train.membership])
        centred.append(FAVOURED * (groups - groups.mean(axis=0)))
    # The last row is the average customer, whom an answer is about if it names none.
    features = np.pad(np.hstack(centred), ((0, 1), (1, 0)))
    features[:, 0] = FAVOURED
    traits = np.zeros((items, 0)) if traits is None else traits[:, :MOST_TRAITS]
    described = sparse.hstack([sparse.eye_array(items), sparse.csr_array(traits)], format="csr")

    sides, offers = pd.factorize((pairs.rows.clip(-1) % len(features) * items + pairs.actions).ravel())
    design = _row_products(described[offers % items], features[offers // items])
    unit, names = pd.factorize(pairs.rater, sort=True)
    served = rater_groups(raters, names)
    if len(names) < 2 * FEWEST_RATERS:
        unit, served = pairs.occasions(units)[:, 0], []
    comparisons = Comparisons(unit, sides[0::2], sides[1::2], pairs.outcome)
    learner = Learner(comparisons, design, served, np.ones(unit.max() + 1, dtype=bool), seed)

    by_item = described @ learner.coefficients(method).reshape(-1, features.shape[1])
    kept = 1 + train.contexts.shape[1]
    is_pooled = method != "mixture" and learner.shares(method) is None
    return Preferences(features[:-1, :kept] @ by_item[:, :kept].T, special.expit(learner.out_of_fold()), is_pooled)


def _row_products(of_item: sparse.csr_array, of_customer: np.ndarray) -> sparse.csr_array:
    """Every column of the one times every column of the other."""
    width = of_customer.shape[1]
    values = of_item.data[:, None] * of_customer.repeat(np.diff(of_item.indptr), axis=0)
    columns = of_item.indices[:, None] * width + np.arange(width)
    shape = len(of_customer), of_item.shape[1] * width
    products = sparse.csr_array((values.ravel(), columns.ravel(), of_item.indptr * width), shape=shape)
    products.eliminate_zeros()
    return products
