"""The family of AUCs: how well the scores rank a slice's people, among themselves and against everyone else."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.fairness.metrics.family import BySlice, Family, Findings, Metric
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.proportions import Proportion, estimate, undefined

# Subgroup, BPSN and BNSP AUC with DeLong's variance, from one sort of the scores.
#
# A slice's pairs with the background are its pairs with everyone minus those inside it, so a slice costs time in
# proportion to its own rows.

# DeLong's variance is about a third of the binomial one at the harmonic sample size. The prior is cautious.
PRIOR_RATIO = 0.6
_LACKS = {
    "auc": ("it has no positive labels", "it has no negative labels"),
    "bpsn_auc": ("its background has no positive labels", "it has no negative labels"),
    "bnsp_auc": ("it has no positive labels", "its background has no negative labels"),
}


class _Side(NamedTuple):
    """Sums over one class in a comparison: of weight w, w², w²·wins and w²·wins²."""

    weight: float
    squares: float
    first: float
    second: float

    def without(self, part: "_Side") -> "_Side":
        return _Side(*(whole - some for whole, some in zip(self, part, strict=True)))


class _OwnClass(NamedTuple):
    """A slice's positives, or its negatives.

    `inside` sums their wins against the slice's other class, and `outward` those against the background's. `rivals`
    is that other class, all of it, against them.
    """

    inside: _Side
    inside_wins: float
    outward: _Side
    outward_wins: float
    rivals: _Side


def _side(weight: np.ndarray, squares: np.ndarray, wins: np.ndarray) -> _Side:
    pull = squares * wins
    return _Side(weight.sum(), squares.sum(), pull.sum(), pull @ wins)


def _with_variance(wins: float, positives: _Side, negatives: _Side) -> Proportion:
    pairs = positives.weight * negatives.weight
    variance = inverse_size = 0.0
    for side in (positives, negatives):
        mean = wins / side.weight
        variance += (side.second - 2 * mean * side.first + mean**2 * side.squares) / pairs**2
        inverse_size += side.squares / side.weight**2
    return estimate(wins / pairs, variance, 1 / inverse_size, PRIOR_RATIO)


def running_total(weight: np.ndarray) -> np.ndarray:
    total = np.zeros(len(weight) + 1)
    np.cumsum(weight, out=total[1:])
    return total


def weight_beaten(level: np.ndarray, positive: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For rows in score order, the weight of the other class that each is ranked correctly against."""
    positive_weight = weight * positive
    positives = running_total(positive_weight)
    negatives = running_total(weight - positive_weight)
    changes = level[1:] != level[:-1]
    if changes.all():
        return np.where(positive, negatives[1:], positives[-1] - positives[1:])
    edges = np.flatnonzero(np.concatenate([[True], changes, [True]]))
    positives = positives[edges]
    negatives = negatives[edges]
    sizes = np.diff(edges)
    below = np.repeat((negatives[:-1] + negatives[1:]) / 2, sizes)
    above = np.repeat(positives[-1] - (positives[:-1] + positives[1:]) / 2, sizes)
    return np.where(positive, below, above)


class Ranking:
    """Rows must come in rising order of score, and a slice's row numbers in rising order."""

    def __init__(
        self, score: np.ndarray, label: np.ndarray, weight: np.ndarray | None = None, squares: np.ndarray | None = None
    ) -> None:
        self._score, self._label = score, label
        self._weight = np.ones(len(score)) if weight is None else weight
        self._squares = self._weight
        if weight is not None:
            self._squares = weight**2 if squares is None else squares
        self._wins = weight_beaten(score, label, self._weight)
        self._square_wins = self._wins if weight is None else weight_beaten(score, label, self._squares)
        self._tied = _tied(score, label, self._squares)
        self._counts = class_counts(label, self._weight)
        self._totals = [(self._weight @ in_class, self._squares @ in_class) for in_class in (label * 1.0, ~label * 1.0)]

    def measure(self, rows: np.ndarray) -> dict[str, Proportion]:
        score = self._score[rows]
        label = self._label[rows]
        weight = self._weight[rows]
        inside = weight_beaten(score, label, weight)

        def own_class(members: np.ndarray, other: int) -> _OwnClass:
            """`members` run from the strongest row to the weakest."""
            own_rows, own_weight, wins_inside = rows[members], weight[members], inside[members]
            wins_outside = self._wins[own_rows] - wins_inside
            squares = own_weight if self._squares is self._weight else self._squares[own_rows]
            return _OwnClass(
                inside=_side(own_weight, squares, wins_inside),
                inside_wins=own_weight @ wins_inside,
                outward=_side(own_weight, squares, wins_outside),
                outward_wins=own_weight @ wins_outside,
                rivals=self._everyone_against(own_rows, own_weight, other),
            )

        positives = own_class(np.flatnonzero(label)[::-1], other=1)
        negatives = own_class(np.flatnonzero(~label), other=0)
        comparisons = {
            "auc": (negatives.inside_wins, positives.inside, negatives.inside),
            "bpsn_auc": (negatives.outward_wins, negatives.rivals.without(positives.inside), negatives.outward),
            "bnsp_auc": (positives.outward_wins, positives.outward, positives.rivals.without(negatives.inside)),
        }
        reasons = undefined_aucs(class_counts(label, weight), self._counts)
        return {
            name: undefined(reasons[name]) if name in reasons else _with_variance(*comparison)
            for name, comparison in comparisons.items()
        }

    def _everyone_against(self, rows: np.ndarray, weight: np.ndarray, other: int) -> _Side:
        """The sums for all rows of the other class against `rows`, without visiting them.

        A squared count of wins is a sum over pairs of `rows`. Whoever is ranked correctly against the weaker
        of a pair is against the stronger too, and a tie with both gives a quarter.
        """
        reach = weight * self._square_wins[rows]
        stronger = np.cumsum(weight)
        second = reach @ (2 * stronger - weight)
        if self._tied is not None and len(rows):
            score = self._score[rows]
            starts = np.flatnonzero(np.concatenate([[True], score[1:] != score[:-1]]))
            second -= self._tied[rows[starts]] @ np.add.reduceat(weight, starts) ** 2 / 4
        return _Side(*self._totals[other], reach.sum(), second)


def _tied(score: np.ndarray, label: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """The weight of the other class at each row's own score, or None without ties."""
    changes = score[1:] != score[:-1]
    if changes.all():
        return None
    level = np.concatenate([[0], np.cumsum(changes)])
    return np.where(label, np.bincount(level, weight * ~label)[level], np.bincount(level, weight * label)[level])


def class_counts(label: np.ndarray, weight: np.ndarray) -> tuple[int, int]:
    counted = weight > 0
    positives = int(np.count_nonzero(label & counted))
    return positives, int(np.count_nonzero(counted)) - positives


def undefined_aucs(inside: tuple[int, int], everyone: tuple[int, int]) -> dict[str, str]:
    present = {
        "auc": inside,
        "bpsn_auc": (everyone[0] - inside[0], inside[1]),
        "bnsp_auc": (inside[0], everyone[1] - inside[1]),
    }
    return {name: _LACKS[name][counts.index(0)] for name, counts in present.items() if 0 in counts}


# The three AUCs through each person's influence on them, as clustered rows and paired comparisons need.
#
# A row's influence is how far the share of rivals that it beats lies from the AUC, times its share of its class's
# weight. A person's is the sum over their rows, and the sum of its squares is DeLong's variance.
#
# BPSN and BNSP AUC involve everyone outside the slice. How much of the slice each of them beats is a step function of
# their rank, with steps only at the slice's own scores. So they cost one sparse product, and no sorting or searching.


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


# The family of AUCs: how well the scores rank a slice's people, among themselves and against everyone else.

# Borkan's composite score joins the slices' AUCs by a power mean, which leans toward the worst.
COMPOSITE_POWER = -5


class Aucs(Family):
    allows_for = ("count", "weight", "person")
    metrics = {
        "auc": Metric(
            "AUC",
            "How well scores rank people within the group: 0.5 is chance and 1 is perfect.",
            ("label", "score"),
            "better",
            unit="index",
        ),
        "bpsn_auc": Metric(
            "BPSN AUC",
            "How often other groups' positives outscore this group's negatives. Low: it is scored too high.",
            ("label", "score"),
            "selected less",
            unit="index",
            needs_other_rows=True,
        ),
        "bnsp_auc": Metric(
            "BNSP AUC",
            "How often this group's positives outscore other groups' negatives. Low: it is scored too low.",
            ("label", "score"),
            "selected more",
            unit="index",
            needs_other_rows=True,
        ),
    }

    def __init__(self, predictions: Predictions) -> None:
        super().__init__(predictions)
        assert predictions.score is not None
        assert predictions.label is not None
        self._score = predictions.score
        self._label = predictions.label

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        ranking = self._by_row if self.predictions.person is None else self._by_person
        found = [ranking.measure(rows) for rows in slices]
        return Findings({name: BySlice.of([one[name] for one in found]) for name in self.metrics})

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        found = self._by_person.influences(rows)
        if self.predictions.count is None:
            return found
        # The AUC inside a slice has an influence for each of its rows, and the other two have one for every row.
        everyone = np.arange(len(self.predictions))
        return {
            name: self.predictions.as_if_expanded(one, everyone if self.metrics[name].needs_other_rows else rows)
            for name, one in found.items()
        }

    @cached_property
    def _by_row(self) -> Ranking:
        weight = None if self.predictions.is_plain else self.predictions.weights
        return Ranking(self._score, self._label, weight, self.predictions.squares)

    @cached_property
    def _by_person(self) -> RankingByPerson:
        return RankingByPerson(self._score, self._label, self.predictions.weights, self.predictions.person)
