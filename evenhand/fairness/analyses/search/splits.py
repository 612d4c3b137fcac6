"""Sample splitting: one half of the rows proposes groups, and the other half tests them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from evenhand.fairness.analyses.search.beam import (
    MOST_CONDITIONS,
    MOST_OVERLAP,
    MOST_PROPOSALS,
    SMALLEST_GROUP,
    Evidence,
    meeting,
    overlap,
    propose,
)
from evenhand.fairness.analyses.search.clauses import Binned, Clause
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Detectable, FoundGroup, Interval, SearchFacts
from evenhand.fairness.stats.averages import Averaged, estimate_terms, slice_terms
from evenhand.fairness.stats.means import Means
from evenhand.fairness.stats.multiplicity import bonferroni_z

# The split into rows that propose and rows that test.

# More would slow the search for little gain. The rest go to the test, and narrow its intervals.
MOST_PROPOSING = 200_000
_SEED = 0


class Half(NamedTuple):
    """The positions of its `rows`, and those rows."""

    rows: np.ndarray
    people: Predictions


def halves(people: Predictions, content: np.ndarray) -> tuple[Half, Half]:
    """At random, with a person's or else a list's rows together.

    Rows are first put in the order of their `content`, a fingerprint, so that the file's order changes nothing.
    """
    rng = np.random.default_rng(_SEED)
    order = np.argsort(content, kind="stable")
    share = min(0.5, MOST_PROPOSING / len(people))
    unit = people.query if people.person is None else people.person
    if unit is None and people.count is not None:
        proposing = np.empty_like(people.count)
        proposing[order] = rng.binomial(people.count[order], share)
        return _with_count(people, proposing), _with_count(people, people.count - proposing)

    if unit is None:
        unit = np.empty_like(order)
        unit[order] = np.arange(len(order))
    numbers, units = pd.factorize(unit, sort=True)
    proposes = (rng.permutation(len(units)) < share * len(units))[numbers]
    first, second = order[proposes[order]], order[~proposes[order]]
    return Half(first, people.take(first)), Half(second, people.take(second))


def _with_count(people: Predictions, count: np.ndarray) -> Half:
    """In a table of counts, each row's people are shared out."""
    assert people.count is not None
    weight = None if people.weight is None else people.weight / people.count
    rows = np.flatnonzero(count)
    return Half(rows, replace(people, weight=weight).counted(count).take(rows))


# What each half of the rows does with a metric: one weighs the evidence for a group, and the other tests it.

# Values further out than this many standard deviations are drawn in for proposing, or one outlier would be a group.
FURTHEST = 6.0
DETECTABLE_SHARES = (0.01, 0.05, 0.2)
# The standard errors that a harm needs to survive the test nine times in ten, beside the most proposals.
Z_TO_CONFIRM = 4.5


@dataclass(frozen=True)
class Harm:
    """A mean over rows, and the `sign` of the direction in which it hurts. A change hurts only beyond 0."""

    averaged: Averaged
    sign: int
    is_change: bool = False

    def in_half(self, half: Half) -> Self:
        values, share = self.averaged.values, self.averaged.share
        taken = replace(self.averaged, values=values[half.rows], share=None if share is None else share[half.rows])
        return replace(self, averaged=taken)


class Weighed(NamedTuple):
    """One half's `evidence`, in which the values' `mean` is 0 and their `deviation` is 1."""

    evidence: Evidence
    mean: float
    deviation: float


def weigh(harm: Harm, people: Predictions) -> Weighed | None:
    """None where there is nothing to find: no row counts, or all have one value."""
    weight, squares = harm.averaged.weights(people, np.arange(len(people)))
    if not weight.any():
        return None
    mean = np.average(harm.averaged.values, weights=weight)
    residual = harm.sign * (harm.averaged.values - mean)
    deviation = np.sqrt(np.average(residual**2, weights=weight))
    if deviation <= 1e-12 * abs(mean):
        return None
    if not harm.averaged.is_yes_or_no:
        residual = residual.clip(-FURTHEST * deviation, FURTHEST * deviation)
        residual -= np.average(residual, weights=weight)

    variance = squares @ residual**2
    if (unit := people.query if people.person is None else people.person) is not None:
        by_unit = np.bincount(pd.factorize(unit)[0], weight * residual)
        variance = max(variance, by_unit @ by_unit)
    spread = np.sqrt(np.average(residual**2, weights=weight))
    cases = (weight.sum() * spread) ** 2 / variance
    if harm.is_change:
        # Where most rows gained, gaining less is no harm.
        residual += min(harm.sign * mean, 0.0)
    # A plug-in's share may be any value from 0 to 1.
    is_binary = harm.averaged.is_yes_or_no and np.isclose(deviation**2, mean * (1 - mean), rtol=0.05)
    rate = float(mean if harm.sign > 0 else 1 - mean) if is_binary else None
    evidence = Evidence(cases * weight / weight.sum() * residual / spread, cases * squares / squares.sum(), rate)
    return Weighed(evidence, float(mean), float(deviation))


def means(averaged: Averaged, people: Predictions, groups: Sequence[np.ndarray]) -> Means:
    return estimate_terms(slice_terms(averaged, people, [np.flatnonzero(one) for one in groups]), averaged, people)


def is_harmed(harm: Harm, people: Predictions, group: np.ndarray, rest: np.ndarray, alpha: float) -> bool:
    """Whether the group is surely worse off than the rest. It errs half as often as its two-sided `alpha`."""
    pair = means(harm.averaged, people, [group, rest])
    if np.isnan(pair.value).any() or pair.is_thin.any():
        return False
    z = bonferroni_z(1, alpha)
    (low, high), floors = pair.tail_limits(z), pair.difference_floors(z)
    least_excess, least_harm = (floors[0, 1], low[0]) if harm.sign > 0 else (floors[1, 0], -high[0])
    return bool(least_excess > 0 and (least_harm > 0 or not harm.is_change))


def group_and_rest(averaged: Averaged, people: Predictions, group: np.ndarray, alpha: float) -> list[Interval]:
    return means(averaged, people, [group, ~group]).figures(alpha)


def detectable(harm: Harm, weighed: Weighed | None, conditions: int) -> Iterator[Detectable]:
    """For groups of several sizes, how much worse than the rest one would have to be to be found nine times in ten.

    To be proposed, it must stand out from the luckiest of all conjunctions of this many `conditions`.
    """
    z_to_propose = np.sqrt(2 * MOST_CONDITIONS * np.log(conditions))
    for share in DETECTABLE_SHARES:
        cases = 0.0 if weighed is None else weighed.evidence.cases * share * (1 - share)
        if weighed is None or cases < 2 * SMALLEST_GROUP:
            yield Detectable(share=share, difference=None)
            continue
        difference = max(z_to_propose, Z_TO_CONFIRM) * weighed.deviation / np.sqrt(cases)
        if harm.averaged.is_yes_or_no:
            # A harmed group's own rate can vary much more than a rare rate does, so the test is solved at that rate.
            rate = weighed.mean if harm.sign > 0 else 1 - weighed.mean
            pull = Z_TO_CONFIRM**2 / cases
            harmed = (rate + pull / 2 + np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)) / (1 + pull)
            difference = max(difference, harmed - rate)
            difference = difference if rate + difference <= 1 else None
        yield Detectable(share=share, difference=None if difference is None else float(difference))


# One split of the rows: what one half proposes, and which of that the other half confirms.


class Confirmed(NamedTuple):
    entry: FoundGroup
    members: np.ndarray
    split: "Split"
    alpha: float


@dataclass(frozen=True)
class Split:
    """Each direction of a search has `alpha` to itself."""

    columns: Sequence[Binned]
    people: Predictions
    metric: str
    proposing: Half
    testing: Half
    alpha: float

    def facts(self, harm: Harm) -> SearchFacts:
        weighed = weigh(harm.in_half(self.proposing), self.proposing.people)
        conditions = sum(len(column.spans()) for column in self.columns)
        return SearchFacts(
            columns=[column.name for column in self.columns],
            metric=self.metric,
            proposing_rows=self.proposing.people.size(),
            testing_rows=self.testing.people.size(),
            detectable=list(detectable(harm, weighed, conditions)),
        )

    def find(self, harms: Sequence[Harm]) -> list[Confirmed]:
        confirmed: list[Confirmed] = []
        for harm in harms:
            proposals = self._proposals(harm)
            for clauses in proposals:
                members = meeting(clauses, self.columns)
                alpha = self.alpha / len(proposals)
                if self._stands(harm, members, [one.members for one in confirmed], alpha):
                    confirmed.append(Confirmed(self._entry(harm, clauses, members, alpha), members, self, alpha))
        return confirmed[:MOST_PROPOSALS]

    def figures(self, averaged: Averaged, members: np.ndarray, alpha: float) -> list[Interval]:
        """Of the group and of the rest, in the testing rows."""
        tested = Harm(averaged, 1).in_half(self.testing).averaged
        return group_and_rest(tested, self.testing.people, members[self.testing.rows], alpha)

    def _proposals(self, harm: Harm) -> list[tuple[Clause, ...]]:
        weighed = weigh(harm.in_half(self.proposing), self.proposing.people)
        if weighed is None or not len(self.testing.rows):
            return []
        counts = weighed.evidence.variances > 0
        columns = [replace(column, bins=column.bins[self.proposing.rows[counts]]) for column in self.columns]
        return [proposal.clauses for proposal in propose(columns, weighed.evidence.take(counts))]

    def _stands(self, harm: Harm, members: np.ndarray, earlier: Sequence[np.ndarray], alpha: float) -> bool:
        """It must be harmed without the few rows that it shares with the groups that were confirmed before it."""
        if any(overlap(members, other) > MOST_OVERLAP for other in earlier):
            return False
        own = members & ~np.any(earlier, axis=0) if earlier else members
        rows, people = self.testing
        return is_harmed(harm.in_half(self.testing), people, own[rows], ~members[rows], alpha)

    def _entry(self, harm: Harm, clauses: Sequence[Clause], members: np.ndarray, alpha: float) -> FoundGroup:
        value, rest = self.figures(harm.averaged, members, alpha)
        columns = [self.columns[clause.column] for clause in clauses]
        return FoundGroup(
            conditions={column.name: clause.written(column) for clause, column in zip(clauses, columns, strict=True)},
            rows=self.people.size(np.flatnonzero(members)),
            tested_rows=self.testing.people.size(np.flatnonzero(members[self.testing.rows])),
            metric=self.metric,
            value=value,
            rest=rest,
        )
