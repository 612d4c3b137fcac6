"""Subgroup, BPSN and BNSP AUC with DeLong's variance, from one sort of the scores.

A slice's pairs with the background are its pairs with everyone minus those inside it, so a slice costs
time in proportion to its own rows.
"""

from typing import NamedTuple

import numpy as np

from evenhand.fairness.stats.proportions import Proportion, estimate, undefined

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
