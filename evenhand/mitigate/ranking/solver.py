"""The offsets that meet the rules at the least cost in score.

The best rankings under bounds on the groups' exposure solve a linear programme (Singh and Joachims 2018). Over all
lists together it has only a few constraints, and for any prices on those it falls apart into sorting each list by the
score plus its group's price. So the prices are all that must be found, which is done by proximal steps on the dual.
The same holds for places in the top k. For error rates, one offset a group is not the best that can be done.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from evenhand.fairness.forecast import Compared
from evenhand.fairness.judging.checks import takes_other_side
from evenhand.fairness.metrics.exposure import PER_RELEVANCE
from evenhand.fairness.metrics.rates import MIRRORS
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.harm import ShortOfParity
from evenhand.mitigate.ranking.lists import Lists

BY_EXPOSURE = ("exposure", PER_RELEVANCE)
STEERABLE = (*BY_EXPOSURE, "selection_rate", "tpr", "fpr", *MIRRORS)
MOST_STEPS = 120
# A step's length is multiplied by the first of these while it points the same way, and by the second when it turns.
ONWARD, BACK = 1.25, 0.5
# No step is longer than its first by more than this.
LONGEST = 30.0
# The values may be off by this share of their standard errors, or by so many times that where no offsets do better.
PRECISION, NEAR_ENOUGH = 0.05, 20.0


class Values:
    """Each compared slice's metric under any order of the lists. All are linear in what the rows get."""

    def __init__(self, lists: Lists, compared: Sequence[Compared], spec: AuditSpec) -> None:
        self._lists = lists
        people, entries, bases, by_exposure = lists.people, [], [], []
        for one in compared:
            metric = MIRRORS.get(one.metric, one.metric)
            counts = people.weights * ({"tpr": people.label == 1, "fpr": people.label == 0}.get(metric, 1.0))
            below = counts * people.relevance if metric == PER_RELEVANCE else counts
            is_turned = (one.metric in MIRRORS) != takes_other_side(one.rule, spec)
            entries += [(rows, (-1 if is_turned else 1) * counts[rows] / below[rows].sum()) for rows in one.rows]
            bases += [float(is_turned)] * len(one.rows)
            by_exposure += [metric in BY_EXPOSURE] * len(one.rows)
        rows, shares = map(np.concatenate, zip(*entries, strict=True))
        starts = np.cumsum([0, *(len(own) for own, _ in entries)])
        self.matrix = sparse.csr_array((shares, rows, starts), shape=(len(entries), len(lists)))
        self._base, self.by_exposure = np.array(bases), np.array(by_exposure)

    def __call__(self, ahead: np.ndarray) -> np.ndarray:
        values = self._base.copy()
        for is_own, gets in ((self.by_exposure, self._lists.exposure), (~self.by_exposure, self._lists.selected)):
            if is_own.any():
                values += is_own * (self.matrix @ gets(ahead))
        return values


class Limits(NamedTuple):
    """The values are good enough where `matrix @ values >= floor`. Each may be off by its `tolerance`."""

    matrix: np.ndarray
    floor: np.ndarray
    tolerance: np.ndarray

    def nearest(self, values: np.ndarray, ease: np.ndarray) -> np.ndarray:
        """The values within the limits that are nearest, if each is as hard to move as one over its `ease`."""
        scale, taken = np.sqrt(ease), np.zeros(len(self.floor), dtype=bool)
        found, short = values, self.floor - self.matrix @ values
        # Of the many pairs of slices, few bind.
        while (is_new := (self.floor - self.matrix @ found > 1e-9) & ~taken).any():
            worst = np.argsort(np.where(is_new, self.matrix @ found - self.floor, np.inf))[: 4 * len(values)]
            taken[worst[is_new[worst]]] = True
            # Least distance programming (Lawson and Hanson 1974), scaled so that the distance is near 1.
            rows = self.matrix[taken] * scale
            lengths = np.linalg.norm(rows, axis=1).clip(min=1e-300)
            size = (short[taken] / lengths).max()
            system, last = np.vstack([rows.T, short[taken] / size]) / lengths, np.eye(len(values) + 1)[-1]
            # Before SciPy 1.15, `nnls` fails where limits depend on each other.
            residual = optimize.lsq_linear(system, last, bounds=(0, np.inf), method="bvls", tol=1e-12).fun
            if abs(residual[-1]) < 1e-12:
                break
            found = values - size * scale * residual[:-1] / residual[-1]
        return found


def limits_for(compared: Sequence[Compared], margin: float, near: Sequence[Compared] = ()) -> Limits:
    """What leaves this `margin` for a pass, with the intervals that the same slices have in `near`.

    A shortfall is all but linear in the values, so its slopes give the limits.
    """
    blocks, floors, tolerances = [], [], []
    for first, one in zip(compared, near or compared, strict=True):
        value = one.estimates.value
        step = 1e-6 * max(float(abs(value).mean()), 1e-9)
        short = _shortfalls(first, one, np.vstack([value, value + step * np.eye(len(value))]), margin)
        blocks.append((short[0] - short[1:]).T / step)
        floors.append(short[0] + blocks[-1] @ value)
        low, high = one.estimates.tail_limits(1.0)
        tolerances.append(np.maximum(PRECISION * (high - low) / 2, 10 * step))
    return Limits(sparse.block_diag(blocks).toarray(), np.concatenate(floors), np.concatenate(tolerances))


def _shortfalls(first: Compared, near: Compared, values: np.ndarray, margin: float) -> np.ndarray:
    """The room that is asked for stays as it is at the first row of `values`, so that only the room itself moves."""
    asked = near.shortfalls(values[0], margin) + near.standing(values[0]).room
    if isinstance(first, ShortOfParity):
        asked = np.minimum(asked, first.if_equal.room - first.distance)
    return asked - near.standing(values).room


class Solution(NamedTuple):
    """`weights` has each term's offset."""

    weights: np.ndarray
    is_reached: bool


class Solver:
    """Offsets are linear in the `terms` of each row, which stand for its `true` ones. It goes on from its last prices.

    `score` has any lots added already.
    """

    def __init__(
        self, lists: Lists, values: Values, score: np.ndarray, terms: sparse.csr_array, true: sparse.csr_array
    ) -> None:
        self._lists, self._values, self._score, self._terms = lists, values, score, terms
        # What a price on each value adds to each term: the programme's own offsets, as near as the terms can give them.
        by_term = (values.matrix @ true).toarray()
        self._pushes = np.linalg.lstsq((true.T @ true).toarray(), by_term.T, rcond=1e-12)[0]
        ahead = lists.sorter.ahead(score)
        gets = np.where(values.by_exposure, lists.exposure(ahead).std(), lists.selected(ahead).std()).clip(min=1e-3)
        self._first_ease = (gets / lists.spread * (by_term * self._pushes.T).sum(axis=1)).clip(min=1e-300)
        self._prices = np.zeros(len(self._first_ease))

    def ahead(self, weights: np.ndarray) -> np.ndarray:
        return self._lists.sorter.ahead(self._score + self._terms @ weights, minds_lots=False)

    def solve(self, limits: Limits) -> Solution:
        """Where the limits are out of reach, the offsets that came nearest."""
        prices, ease, last = self._prices, self._first_ease, np.zeros(len(self._prices))
        best, least = prices, np.inf
        for _ in range(MOST_STEPS):
            values = self._values(self.ahead(self._pushes @ prices))
            move = limits.nearest(values - ease * prices, ease) - values
            if (distance := float(np.linalg.norm(move / limits.tolerance) / len(move) ** 0.5)) < least:
                best, least = prices, distance
            if distance < 1:
                break
            turn = np.sign(move * last) * (abs(move) > limits.tolerance / 2)
            ease = np.maximum(ease / np.select([turn > 0, turn < 0], [ONWARD, BACK], 1.0), self._first_ease / LONGEST)
            prices, last = prices + (limits.nearest(values - ease * prices, ease) - values) / ease, move
        self._prices = best
        return Solution(self._pushes @ best, least < NEAR_ENOUGH)
