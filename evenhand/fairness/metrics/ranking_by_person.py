"""The three AUCs through each person's influence on them, as clustered rows and paired comparisons need.

A row's influence is how far the share of rivals that it beats lies from the AUC, times its share of its class's weight.
A person's is the sum over their rows, and the sum of its squares is DeLong's variance.

BPSN and BNSP AUC involve everyone outside the slice. How much of the slice each of them beats is a step function of
their rank, with steps only at the slice's own scores. So they cost one sparse product, and no sorting or searching.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.fairness.metrics.ranking import PRIOR_RATIO, class_counts, running_total, undefined_aucs, weight_beaten
from evenhand.fairness.stats.proportions import Proportion, estimate, undefined


class _Comparison(NamedTuple):
    """`inverse_size` is the sum, over both classes, of one over the effective number of people in it."""

    value: float
    influence: np.ndarray
    inverse_size: float


class _Members(NamedTuple):
    """A slice's rows of one class, in rising order of score. `beaten` is the weight that each beats inside the slice.

    `ranks` are places among all rows. `own_person` numbers the slice's people from 0, and `person` all people.
    """

    ranks: np.ndarray
    weight: np.ndarray
    beaten: np.ndarray
    own_person: np.ndarray
    person: np.ndarray

    @property
    def total(self) -> float:
        return float(self.weight.sum())

    def weight_by_person(self) -> np.ndarray:
        return np.bincount(self.own_person, self.weight)

    def inverse_size(self) -> float:
        shares = self.weight_by_person() / self.total
        return float(shares @ shares)


class _WholeClass:
    """All the positives or all the negatives, in rising order of score."""

    def __init__(self, score: np.ndarray, is_member: np.ndarray, weight: np.ndarray, person: np.ndarray) -> None:
        self.size = int(is_member.sum())
        self.total = float(weight[is_member].sum())
        # For every row, how many of this class come before it, score below it, and score no higher.
        self.before = np.cumsum(is_member) - is_member
        self.below = np.searchsorted(score[is_member], score, side="left")
        self.not_above = np.searchsorted(score[is_member], score, side="right")
        places = person[is_member], np.arange(self.size)
        self._weigh_and_add = sparse.coo_array((weight[is_member], places), shape=(person.max() + 1, self.size))
        self.weight_by_person = self.sum_by_person(np.ones(self.size))
        self.squares = float(self.weight_by_person @ self.weight_by_person)

    def sum_by_person(self, values: np.ndarray) -> np.ndarray:
        """Each person's weighted sum of `values`, which has one for each row of this class."""
        # SciPy gives a scalar where there is only one person.
        return np.atleast_1d(self._weigh_and_add @ values)

    def weight_below(self, rivals: _Members) -> tuple[np.ndarray, np.ndarray]:
        """The rivals' weight below each row of this class, as levels and how often each repeats. A tie is half."""
        steps = np.concatenate([self.below[rivals.ranks], self.not_above[rivals.ranks]])
        order = np.argsort(steps, kind="stable")
        levels = running_total(np.tile(rivals.weight / 2, 2)[order])
        return levels, np.diff(steps[order], prepend=0, append=self.size)

    def squares_without(self, members: _Members) -> float:
        """The sum of each person's squared weight, once a slice's rows are taken out."""
        inside = members.weight_by_person()
        outside_and_all = 2 * self.weight_by_person[members.person] - inside[members.own_person]
        return self.squares - float(members.weight @ outside_and_all)


class RankingByPerson:
    """Rows may come in any order. Without `person`, each row is a person."""

    def __init__(self, score: np.ndarray, label: np.ndarray, weight: np.ndarray, person: np.ndarray | None) -> None:
        order = np.argsort(score, kind="stable")
        self._rank = np.empty_like(order)
        self._rank[order] = np.arange(len(order))
        self._score = score[order]
        self._label = label[order]
        self._weight = weight[order]
        self._person = order if person is None else person[order]
        self._counts = class_counts(label, weight)
        self._beaten = weight_beaten(self._score, self._label, self._weight)
        self._positives = _WholeClass(self._score, self._label, self._weight, self._person)
        self._negatives = _WholeClass(self._score, ~self._label, self._weight, self._person)

    def measure(self, rows: np.ndarray) -> dict[str, Proportion]:
        comparisons, reasons = self._compare(rows)
        estimates = {
            name: estimate(value, float(influence @ influence), 1 / inverse_size, PRIOR_RATIO)
            for name, (value, influence, inverse_size) in comparisons.items()
        }
        return estimates | {name: undefined(reason) for name, reason in reasons.items()}

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """People are in the same order for any scores, so that two models' influences pair up."""
        comparisons, reasons = self._compare(rows)
        return {name: one.influence for name, one in comparisons.items()} | dict.fromkeys(reasons, np.zeros(0))

    def _compare(self, rows: np.ndarray) -> tuple[dict[str, _Comparison], dict[str, str]]:
        """The AUCs that are defined, and why the others are not."""
        positives, negatives = self._members(rows)
        counts = int(np.count_nonzero(positives.weight)), int(np.count_nonzero(negatives.weight))
        reasons = undefined_aucs(counts, self._counts)
        comparisons = {}
        if "auc" not in reasons:
            comparisons["auc"] = _inside(positives, negatives)
        if "bpsn_auc" not in reasons:
            comparisons["bpsn_auc"] = self._against_background(negatives, self._positives, positives)
        if "bnsp_auc" not in reasons:
            comparisons["bnsp_auc"] = self._against_background(positives, self._negatives, negatives)
        return comparisons, reasons

    def _members(self, rows: np.ndarray) -> tuple[_Members, _Members]:
        """A slice's positives and its negatives."""
        ranks = self._rank[rows]
        # Numbered before the rows are sorted, so that the numbers don't depend on the scores.
        own_person = pd.factorize(self._person[ranks])[0]
        order = np.argsort(ranks)
        ranks, own_person = ranks[order], own_person[order]
        label, weight = self._label[ranks], self._weight[ranks]
        columns = ranks, weight, weight_beaten(self._score[ranks], label, weight), own_person, self._person[ranks]
        return _Members(*(one[label] for one in columns)), _Members(*(one[~label] for one in columns))

    def _against_background(self, own: _Members, other_class: _WholeClass, left_out: _Members) -> _Comparison:
        """One class of a slice against the other class outside it. `left_out` is that other class inside it."""
        background_total = other_class.total - left_out.total
        own_placement = (self._beaten[own.ranks] - own.beaten) / background_total
        value = float(own.weight @ own_placement) / own.total

        levels, repeats = other_class.weight_below(own)
        placement = levels / own.total if other_class is self._positives else 1 - levels / own.total
        pull = np.repeat((placement - value) / background_total, repeats)
        pull[other_class.before[left_out.ranks]] = 0

        influence = other_class.sum_by_person(pull)
        np.add.at(influence, own.person, own.weight * (own_placement - value) / own.total)
        inverse_size = own.inverse_size() + other_class.squares_without(left_out) / background_total**2
        return _Comparison(value, influence, inverse_size)


def _inside(positives: _Members, negatives: _Members) -> _Comparison:
    pairs = positives.total * negatives.total
    value = float(positives.weight @ positives.beaten) / pairs
    influence = np.zeros(max(positives.own_person.max(), negatives.own_person.max()) + 1)
    for side in (positives, negatives):
        pull = side.weight * (side.beaten / pairs - value / side.total)
        influence += np.bincount(side.own_person, pull, len(influence))
    return _Comparison(value, influence, positives.inverse_size() + negatives.inverse_size())
