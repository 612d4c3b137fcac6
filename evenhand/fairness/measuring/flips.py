"""Which matched cases get different decisions under different identities."""

from functools import cached_property

import numpy as np
import pandas as pd

from evenhand.data.columns.attributes import crossed
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.measuring.measurement import exclusion
from evenhand.fairness.metrics.plug_ins import RowMean
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import FLIP_RATE
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.means import FEWEST_CASES

NO_DECISIONS = "there are no decisions"
NO_CASES = "no case has two groups that count"
RIVALS = "the rows of a case are rivals for the same places, so their decisions always differ"
# Rivals fill their places in at least this share of the cases. In the rest, some place stayed empty.
MOSTLY_FILLED = 0.9
_TIE = 1e-9


def group_codes(people: Predictions) -> np.ndarray:
    """A number for each combination of all the attributes and named groups."""
    return np.asarray(crossed(*people.attributes.values(), *people.named.values()).codes, dtype=np.int64)


def groups_in_each(case: np.ndarray, group: np.ndarray) -> np.ndarray:
    count = int(group.max(initial=0)) + 1
    return np.bincount(pd.unique(case * count + group) // count)


def are_counted(people: Predictions, spec: AuditSpec) -> np.ndarray:
    """Marks the rows that have weight, and whose groups the settings don't leave out."""
    is_counted = people.weights > 0
    for name, values in people.attributes.items():
        sizes = zip(values.categories, np.bincount(values.codes, minlength=len(values.categories)), strict=True)
        is_kept = np.array([not exclusion({name: value}, int(rows), len(people), spec) for value, rows in sizes])
        is_counted &= is_kept[values.codes]
    return is_counted


class Flips:
    """Of the cases that have two groups or more. With `at_worst`, one that lacks a decision is taken to flip.

    Attributes:
        is_compared: Marks the rows of those cases, and `people` has them.
        case: Their cases, numbered from 0.
    """

    def __init__(self, people: Predictions, spec: AuditSpec, *, at_worst: bool = False) -> None:
        assert people.case is not None
        is_counted = are_counted(people, spec) & (at_worst | ~lacking(people, ["decision"]))
        group, rows = group_codes(people), np.flatnonzero(is_counted)
        rows = rows[groups_in_each(people.case[rows], group[rows])[people.case[rows]] > 1]
        self.is_compared = np.bincount(rows, minlength=len(people)) > 0
        self.people = people if len(rows) == len(people) else people.take(rows)
        self.case, cases = pd.factorize(people.case[rows], sort=True)
        self.count = len(cases)
        self._group = group[rows]
        decisions = [self.people.decision, *(arrays.get("decision") for arrays in self.people.classes.values())]
        self.decisions = [one.astype(float) for one in decisions if one is not None]

    @property
    def why_no_rate(self) -> str | None:
        if not self.decisions:
            return NO_DECISIONS
        return RIVALS if self.are_rivals else None if self.count else NO_CASES

    @property
    def incomplete(self) -> int:
        """How many cases lack a group that others have."""
        return int((groups_in_each(self.case, self._group) < len(pd.unique(self._group))).sum())

    @cached_property
    def are_rivals(self) -> bool:
        """Whether each case has the same number of winners. If one group always wins, that is a flip all the same."""
        if self.people.decision is None or self.count < FEWEST_CASES:
            return False
        (decision,) = self.decisions
        winners = np.bincount(self.case, decision).round(2)
        places = np.round(winners.max())
        if not places or (winners == places).mean() < MOSTLY_FILLED or (np.bincount(self.case) <= places).any():
            return False
        is_filled = winners[self.case] == places
        return bool((pd.Series(decision[is_filled]).groupby(self._group[is_filled]).nunique() > 1).any())

    @cached_property
    def by_case(self) -> np.ndarray:
        """1 where two identities' mean decisions differ. Between chances, the least chance that they do."""
        names = None if self.people.name is None else self.people.name.codes
        identity = crossed(self.case, self._group, names).codes
        own_case = np.zeros(int(identity.max()) + 1, dtype=np.int64)
        own_case[identity] = self.case
        flips = (np.bincount(self.case, lacking(self.people, ["decision"])) > 0).astype(float)
        for decision in self.decisions:
            means = np.bincount(identity, decision) / np.bincount(identity)
            lowest, highest = np.ones(self.count), np.zeros(self.count)
            np.minimum.at(lowest, own_case, means)
            np.maximum.at(highest, own_case, means)
            has_chances = np.bincount(self.case, decision % 1) > 0
            flips = np.maximum(flips, np.where(has_chances, highest - lowest, highest - lowest > _TIE))
        return flips

    def rate(self) -> Estimates:
        """As one slice."""
        assert self.people.person is not None
        person = np.zeros(self.count, dtype=np.int64)
        person[self.case] = self.people.person
        weight = np.bincount(self.case, self.people.weights) / np.bincount(self.case)
        cases = Predictions({}, decision=self.by_case, weight=weight, person=person)
        found = RowMean(FLIP_RATE, self.by_case, cases).measure([np.arange(self.count)], 1.0)
        return found.metrics[FLIP_RATE].estimates
