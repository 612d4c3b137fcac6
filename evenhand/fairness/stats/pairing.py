"""From rows to paired estimates: what each case adds to the comparison of each two slices.

Matched slices are compared on the cases that have both, and each case counts once however many rows it has. So no
case's difficulty can become a gap. People's rows all count as they do unpaired, and only the variance changes.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError
from evenhand.core.privacy import DOMINANT_SHARE
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.clusters import cells_of
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.means import FEWEST_CASES, ROUNDING
from evenhand.fairness.stats.names import Names
from evenhand.fairness.stats.paired import Contrast, Paired

# Every pair costs a pass over the cases.
MOST_PAIRED = 200
MOST_PEOPLE_BY_SLICES = 20_000_000
# Two slices that share less than this of their people, as a geometric mean, are all but independent.
LEAST_SHARED = 0.05
# The next extreme difference is taken to be this share of the furthest yet. A whole one costs a fifth more width.
NEXT_EXTREME = 0.65
# While fewer cases than this differ at all, the next may differ by as much as cases differ from each other.
FEW_DIFFER = 5


def can_be_paired(people: Predictions) -> bool:
    """Ranked lists have their own allowance for rivals."""
    return people.case is not None or (people.person is not None and people.query is None and not people.moments)


class Pairing:
    """The cases, or the people, that the slices of one grouping have in common."""

    def __init__(self, people: Predictions, slices: Sequence[np.ndarray], names: Names | None = None) -> None:
        unit = people.person if people.case is None else people.case
        assert unit is not None
        self._people, self._slices, self._names = people, slices, names
        self._is_matched, self._crossing = people.case is not None, people.crossing
        if self._is_matched and len(slices) > MOST_PAIRED:
            raise InputError(
                f"the attributes make {len(slices):,} slices; the limit for matched cases is {MOST_PAIRED}. "
                "Audit fewer attributes at once, or join values with `merge` or `bins`."
            )
        self._rows = np.concatenate(slices)
        # Cases are numbered person by person, so those of one person stay side by side.
        self._unit, units = pd.factorize(unit[self._rows], sort=True)
        self._shape = len(slices), len(units)
        self._cell = np.repeat(np.arange(len(slices)), list(map(len, slices))) * len(units) + self._unit

    def __bool__(self) -> bool:
        """Whether there is anything to pair."""
        slices, units = self._shape
        if slices < 2 or self._is_matched:
            return slices > 1
        is_affordable = slices <= MOST_PAIRED and slices * units <= MOST_PEOPLE_BY_SLICES
        return is_affordable and bool(self._are_overlapping.sum() > slices)

    @cached_property
    def shared(self) -> np.ndarray:
        """Entry [i, j] counts the cases, or people, that have both slices."""
        has = self._has.astype(np.float32)
        return np.asarray(has @ has.T, dtype=float)

    @cached_property
    def _are_overlapping(self) -> np.ndarray:
        own = self.shared.diagonal()
        # Slices with no text in common may still have the same raters.
        least = LEAST_SHARED if self._crossing is None else 0
        return np.asarray(self.shared >= least * np.sqrt(np.outer(own, own)))

    @cached_property
    def _weight(self) -> np.ndarray:
        return self._summed(self._people.weights[self._rows])

    @cached_property
    def _has(self) -> np.ndarray:
        return self._weight > 0

    @cached_property
    def _scale(self) -> np.ndarray | float:
        """What turns a slice's sum in a case into its mean there, times the mean weight of the case's rows."""
        if not self._is_matched:
            return 1.0
        return np.asarray(self._weight.sum(axis=0) / np.bincount(self._unit) / np.where(self._has, self._weight, 1))

    @cached_property
    def _starts(self) -> np.ndarray | None:
        """Where each person's cases begin, if anyone has several."""
        if not self._is_matched or self._people.person is None:
            return None
        person = np.zeros(self._shape[1], dtype=np.int64)
        person[self._unit] = self._people.person[self._rows]
        starts = np.flatnonzero(np.diff(person, prepend=-1))
        return starts if len(starts) < len(person) else None

    @cached_property
    def _freedom(self) -> np.ndarray:
        assert self._names is not None
        return np.array([self._names.freedom(rows) for rows in self._slices])

    def _summed(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._cell, values, self._shape[0] * self._shape[1]).reshape(self._shape)

    def _by_person(self, values: np.ndarray) -> np.ndarray:
        return values if self._starts is None else np.add.reduceat(values, self._starts, axis=1)

    def wins(self, values: np.ndarray) -> np.ndarray:
        """Entry [i, j] counts the cases in which slice i has a higher mean than slice j."""
        sums = self._summed((self._people.weights * values)[self._rows])
        means = np.divide(sums, self._weight, out=np.full(self._shape, np.nan), where=self._has)
        tie = 1e3 * ROUNDING * abs(values).max()
        return np.array([(one > means + tie).sum(axis=1) for one in means])

    @property
    def is_alone(self) -> np.ndarray:
        """Marks the matched slices that have cases, and share none."""
        return np.asarray(self._is_matched & (np.count_nonzero(self.shared, axis=1) == 1))

    def paired(self, own: Estimates, averaged: Averaged) -> Paired:
        """`own` has the slices' means of these values."""
        weight, _ = averaged.weights(self._people, np.arange(len(self._people)))
        sums = self._summed((weight * averaged.values)[self._rows]) * self._scale
        counts = self._summed(weight[self._rows]) * self._scale
        found = _Sums(len(own))
        is_whole = not self._is_matched or self._has.all()
        for first in range(len(own) - 1):
            sides = [(sums[rows], counts[rows]) for rows in (slice(first, first + 1), slice(first + 1, None))]
            if not is_whole:
                is_shared = self._has[first] & self._has[first + 1 :]
                sides = [(total * is_shared, count * is_shared) for total, count in sides]
            one, others = (_Side(*map(self._by_person, side)) for side in sides)
            found.add(first, one, others, is_yes_or_no=averaged.is_yes_or_no)

        value = np.nan_to_num(own.value)[:, None]
        if self._crossing is not None:
            found.widen(*self._by_second_unit(self._crossing[self._rows], weight, averaged.values))
        # Two slices with no case in common are given no gap, and an interval that rules none out.
        offset = np.where(found.cases > 0, found.level, (value + value.T) / 2) - value
        is_paired = np.ones_like(offset, dtype=bool)
        if not self._is_matched:
            is_paired = self._are_overlapping & (found.cases >= FEWEST_CASES - 1e-9)
            # The unpaired interval is blurred where it would give away one person's amount.
            is_paired &= ~(found.is_dominated & averaged.is_amount)
            np.fill_diagonal(is_paired, True)
        names = None
        if self._names is not None:
            names = self._names.variance(averaged.values, weight, self._slices, self._freedom)
        return Paired(
            own.value,
            own.size,
            own=own,
            offset=offset * (abs(offset) > 1e3 * ROUNDING * abs(averaged.values).max()) * self._is_matched,
            cases=found.cases,
            variance=found.variance,
            covariance=found.covariance,
            difference=found.difference,
            ratio=found.ratio,
            unseen=found.unseen,
            is_paired=is_paired,
            span=1.0 if averaged.is_yes_or_no else float(np.ptp(averaged.values)),
            names=names,
        )

    def _by_second_unit(
        self, unit: np.ndarray, weight: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What it adds to the covariances of the slices' means, and how many such units each slice is worth."""
        own, weight, values = self._cell // self._shape[1], weight[self._rows], values[self._rows]
        shares = weight / np.bincount(own, weight).clip(min=1e-300)[own]
        pulls = shares * (values - np.bincount(own, shares * values)[own])

        def products(terms: np.ndarray, units: np.ndarray) -> np.ndarray:
            sums = sparse.csr_array((terms, (own, units)), shape=(self._shape[0], units.max() + 1))
            return (sums @ sums.T).toarray()

        added = products(pulls, unit) - products(pulls, cells_of(self._unit, unit))
        return added, 1 / products(shares, unit).diagonal().clip(min=1e-300)


class _Side:
    """One side of some pairs, with a row for each pair. Its `step` is the share that a typical case has in it."""

    def __init__(self, sums: np.ndarray, counts: np.ndarray) -> None:
        total = counts.sum(axis=1)
        scale = 1 / np.where(total > 0, total, 1)
        self.level = sums.sum(axis=1) * scale
        self.pulls = (sums - self.level[:, None] * counts) * scale[:, None]
        self.step = _dot(counts, counts) * scale**2
        self.cases = np.divide(1, self.step, out=np.zeros(len(total)), where=total > 0)
        self.variance = _dot(self.pulls, self.pulls)
        self.case_means = np.divide(sums, counts, out=np.full(sums.shape, np.inf), where=counts > 0)


class _Sums:
    """The matrices of `Paired`, as they are filled in."""

    def __init__(self, slices: int) -> None:
        shape = slices, slices
        self.level, self.cases, self.variance, self.covariance, self.unseen = np.zeros((5, *shape))
        self.difference, self.ratio = Contrast(*np.zeros((3, *shape))), Contrast(*np.zeros((3, *shape)))
        self.is_dominated = np.zeros(shape, dtype=bool)

    def add(self, first: int, one: _Side, others: _Side, *, is_yes_or_no: bool) -> None:
        """The pairs of slice `first` with every later one."""
        later = slice(first + 1, None)

        def put(matrix: np.ndarray, of_one: np.ndarray, of_others: np.ndarray | None = None) -> None:
            matrix[first, later], matrix[later, first] = of_one, of_one if of_others is None else of_others

        put(self.level, one.level, others.level)
        put(self.cases, np.minimum(one.cases, others.cases))
        put(self.variance, one.variance, others.variance)
        put(self.covariance, _dot(one.pulls, others.pulls))

        step = np.maximum(one.step, others.step)
        if is_yes_or_no:
            # A case can always turn out against either slice, even if none did.
            unseen = step
        else:
            differ = (one.case_means != others.case_means).sum(axis=1)
            between_cases = np.sqrt(np.maximum(one.variance * one.step, others.variance * others.step))
            unseen = between_cases * (1 - differ / FEW_DIFFER).clip(min=0)

        # A ratio's contrast is each side times the other's level. If both are 0, any weights will do.
        highest = np.maximum(abs(one.level), abs(others.level))
        of_ratio = [np.divide(side.level, highest, out=np.ones(len(step)), where=highest > 0) for side in (others, one)]
        for contrast, (own, other) in ((self.difference, np.ones((2, len(step)))), (self.ratio, of_ratio)):
            pulls = own[:, None] * one.pulls - other[:, None] * others.pulls
            squares = pulls * pulls
            variance, third = squares.sum(axis=1), _dot(squares, pulls)
            put(contrast.variance, variance)
            put(contrast.third, third, -third)
            lead = (own * one.level - other * others.level) * is_yes_or_no
            fall = np.maximum(-NEXT_EXTREME * pulls.min(axis=1), unseen * (other + lead))
            rise = np.maximum(NEXT_EXTREME * pulls.max(axis=1), unseen * (own - lead))
            put(contrast.fall, fall, rise)
            if contrast is self.difference:
                put(self.is_dominated, squares.max(axis=1) > DOMINANT_SHARE * variance)
            else:
                put(self.unseen, fall / np.where(other > 0, other, np.inf), rise / np.where(own > 0, own, np.inf))

    def widen(self, added: np.ndarray, cases: np.ndarray) -> None:
        """By a second kind of unit (Cameron, Gelbach and Miller 2011), which never makes an interval narrower."""
        own = added.diagonal().clip(min=0)[:, None]
        shared = added.clip(-np.sqrt(own * own.T), np.sqrt(own * own.T))
        self.cases = np.minimum(self.cases, np.minimum.outer(cases, cases))
        self.variance += own
        self.covariance += shared
        highest = np.maximum(abs(self.level), abs(self.level.T))
        of_ratio = np.divide(self.level.T, highest, out=np.ones_like(highest), where=highest > 0)
        for contrast, factor in ((self.difference, np.ones_like(highest)), (self.ratio, of_ratio)):
            contrast.variance[:] += factor**2 * own + (factor**2 * own).T - 2 * factor * factor.T * shared


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...i,...i->...", one, other))
