"""Whose decision a fix changed, each way, and which groups that nobody named lost by it.

Every condition on one column is tried, and a group is reported only if it stands out with all of them allowed for.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.core.results import DIGITS
from evenhand.data.columns.categories import RARE
from evenhand.fairness.analyses.estimated.correction import as_audited
from evenhand.fairness.analyses.estimated.estimators import Members, estimated_groupings
from evenhand.fairness.analyses.search.splits import Harm, is_harmed
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import WrittenCondition
from evenhand.fairness.slicing import groupings
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged
from evenhand.mitigate.harm import favourable_chance
from evenhand.mitigate.results import Flipped, FlippedGroup, FlippedSlice, Flips, LosingGroup

# In rows, for a group and for the rest.
SMALLEST_GROUP = 20
MOST_DRIVERS, MOST_LOSERS = 3, 10
# A number with no more values than the first may be a code. Of a category's values, only the commonest are tried.
MOST_CODES, MOST_CATEGORIES = 12, 100
# With very many rows, a sure change can be too small to tell of.
LEAST_CHANGE = 0.01
_CUTS = np.array([0.05, *np.arange(1, 10) / 10, 0.95])


class Described(NamedTuple):
    """What is known of each row besides its attributes. `protected` names the columns that seem to hold one."""

    features: pd.DataFrame
    others: pd.DataFrame = pd.DataFrame()
    protected: Collection[str] = ()


def measure_flips(before: Predictions, after: Predictions, rows: Described, settings: AuditSpec) -> Flips | None:
    """For two models' decisions on the same rows. None where no decision is known to be the favourable one."""
    was, now = (favourable_chance(one, settings.favoured) for one in (before, after))
    if was is None or now is None:
        return None
    change = _Change(as_audited(after, settings.alpha), was, now)
    named = [*rows.features.items(), *rows.others.items()]
    columns = [one for name, values in named if (one := _candidates(str(name), values)).conditions]
    features = [one for one in columns if one.name in rows.features]
    return Flips(
        **change.counted(np.arange(len(after))),
        groups=list(_by_slice(change)),
        features=_drivers(change, features, settings.alpha),
        others_lost=_losers(change, columns, rows, settings.alpha),
        searched=[one.name for one in columns],
    )


class _Column(NamedTuple):
    """`members` has a row for each of the `conditions`, which marks the bins that meet it."""

    name: str
    bins: np.ndarray
    members: np.ndarray
    conditions: list[WrittenCondition]

    def sums(self, values: np.ndarray | None = None) -> np.ndarray:
        return self.members @ np.bincount(self.bins, values, self.members.shape[1])


def _candidates(name: str, values: pd.Series) -> _Column:
    """The first bin has the rows with no value."""
    is_number = pd.api.types.is_numeric_dtype(values)
    bins, found = _of_numbers(values.to_numpy(dtype=float)) if is_number else _of_categories(values)
    found.append(({"missing": True}, range(1)))
    members = np.array([np.isin(np.arange(bins.max() + 1), held) for _, held in found])
    sizes = members @ np.bincount(bins)
    kept = np.flatnonzero(np.minimum(sizes, len(bins) - sizes) >= SMALLEST_GROUP)
    return _Column(name, bins, members[kept], [found[index][0] for index in kept])


_Binned = tuple[np.ndarray, list[tuple[WrittenCondition, range]]]


def _of_categories(values: pd.Series) -> _Binned:
    codes, names = pd.factorize(values, sort=True)
    commonest = np.argsort(-np.bincount(codes + 1)[1:], kind="stable")[:MOST_CATEGORIES]
    return codes + 1, [({"one_of": [str(names[at])]}, range(at + 1, at + 2)) for at in commonest if names[at] != RARE]


def _of_numbers(values: np.ndarray) -> _Binned:
    """Each cut has a bin of its own, and so has the stretch on either side of it."""
    is_known = np.isfinite(values)
    cuts, counts = np.unique(values[is_known], return_counts=True)
    are_codes = len(cuts) <= MOST_CODES
    cuts = cuts[counts >= SMALLEST_GROUP] if are_codes else _round_cuts(values[is_known])
    below = np.searchsorted(cuts, values)
    bins = np.where(is_known, 1 + 2 * below + (np.append(cuts, np.nan)[below] == values), 0)
    found: list[tuple[WrittenCondition, range]] = []
    for at, cut in enumerate(cuts.tolist()):
        own = 2 * at + 2
        found += [({"min": cut, "max": cut}, range(own, own + 1))] if are_codes else []
        if not are_codes or 0 < at < len(cuts) - 1:
            found += [({"max": cut}, range(1, own + 1)), ({"min": cut}, range(own, 2 * len(cuts) + 2))]
    return bins, found


def _round_cuts(values: np.ndarray) -> np.ndarray:
    """Rounded, so that none is a person's own amount. Where most rows share one value, it gets a cut on either side."""
    cuts = np.unique(np.quantile(values, _CUTS, method="nearest"))
    if len(cuts) == 1:
        sides = values[values < cuts[0]], cuts, values[values > cuts[0]]
        cuts = np.array([np.median(side) for side in sides if len(side)])
    return np.unique(cuts.round(-math.floor(math.log10(np.median(np.diff(cuts)))))) + 0.0


class _Found(NamedTuple):
    """A group whose change stands out from the rest's by `z` standard errors, if the rows were independent."""

    column: str
    condition: WrittenCondition
    is_member: np.ndarray
    z: float


@dataclass(frozen=True)
class _Change:
    """Each row's chance of the favourable decision, as it `was` and as it is `now`."""

    people: Predictions
    was: np.ndarray
    now: np.ndarray

    def counted(self, rows: np.ndarray) -> Flipped:
        was, now, weight = self.was[rows], self.now[rows], self.people.weights[rows]
        before, after = (round(float(weight @ one / (weight.sum() or 1)), DIGITS) for one in (was, now))
        gained, lost = (round(one.clip(min=0).sum()) for one in (now - was, was - now))
        return Flipped(rows=len(was), gained=gained, lost=lost, before=before, after=after)

    def estimated(self, group: Members) -> Flipped:
        """The counts are expected ones, and never more than there are."""
        was, now, weight = self.was[group.rows], self.now[group.rows], self.people.weights[group.rows] * group.factors
        before, after = (round(float(np.clip(weight @ one / weight.sum(), 0, 1)), DIGITS) for one in (was, now))
        gained, lost = (
            round(min(group.size * float(np.clip(np.average(one, weights=group.factors), 0, 1)), one.sum()))
            for one in ((now - was).clip(min=0), (was - now).clip(min=0))
        )
        return Flipped(rows=group.size, gained=gained, lost=lost, before=before, after=after)

    def standing_out(self, column: _Column, sign: int, alpha: float) -> _Found | None:
        """The column's group that gained (1) or lost (-1) most clearly, if it surely did so more than the rest."""
        weight, change = self.people.weights, self.now - self.was
        residual = weight * (change - np.average(change, weights=weight))
        share = column.sums(weight) / weight.sum()
        variance = (1 - 2 * share) * column.sums(residual**2) + share**2 * (residual @ residual)
        z = sign * column.sums(residual) / np.sqrt(variance.clip(min=1e-12))
        best = int(z.argmax())
        is_member = column.members[best][column.bins]
        is_sure = z[best] > 2 and is_harmed(Harm(Averaged(change), sign), self.people, is_member, ~is_member, alpha)
        return _Found(column.name, column.conditions[best], is_member, z[best]) if is_sure else None

    def group(self, found: _Found) -> FlippedGroup:
        return FlippedGroup(**self.counted(found.is_member), conditions={found.column: found.condition})


def _by_slice(change: _Change) -> Iterator[FlippedSlice]:
    person = change.people.person
    for grouping in groupings(change.people):
        for values, rows in zip(grouping.slices, grouping.rows, strict=True):
            if len(rows if person is None else pd.unique(person[rows])) >= FEWEST_PEOPLE:
                yield FlippedSlice(**change.counted(rows), slice=values)
    for estimated in estimated_groupings(change.people):
        for one in estimated.members(estimated.estimators[0], change.people):
            if one.size >= SMALLEST_GROUP and one.factors.sum() > 0:
                yield FlippedSlice(**change.estimated(one), slice=one.values)


def _shared(alpha: float, columns: Sequence[_Column]) -> float:
    """By Bonferroni. A test errs half as often as its two-sided level, so two families of tests can each have it."""
    return alpha / max(sum(len(one.conditions) for one in columns), 1)


def _drivers(change: _Change, features: Sequence[_Column], alpha: float) -> list[FlippedGroup]:
    """For the features that the flips follow most closely: the values that lost most, and those that gained most."""
    alpha = _shared(alpha, features)
    sides = [[found for sign in (-1, 1) if (found := change.standing_out(one, sign, alpha))] for one in features]
    strongest = sorted(filter(None, sides), key=lambda found: -max(one.z for one in found))[:MOST_DRIVERS]
    return [change.group(one) for found in strongest for one in found]


def _losers(change: _Change, columns: Sequence[_Column], rows: Described, alpha: float) -> list[LosingGroup]:
    """Protected columns are a family of their own, so that many features can't drown them. They come first."""
    losers = []
    for is_protected in (True, False):
        family = [one for one in columns if (one.name in rows.protected) == is_protected]
        tested = filter(None, (change.standing_out(one, -1, _shared(alpha, family)) for one in family))
        for found in sorted(tested, key=lambda found: -found.z):
            group, rest = change.group(found), change.counted(~found.is_member)
            has_lost = group["before"] - group["after"] >= LEAST_CHANGE
            behind_before, behind_after = (rest[when] - group[when] for when in ("before", "after"))
            if has_lost or (is_protected and behind_after - max(behind_before, 0) >= LEAST_CHANGE):
                is_feature = found.column in rows.features
                losers.append(LosingGroup(**group, rest=rest, is_protected=is_protected, is_feature=is_feature))
    return losers[:MOST_LOSERS]
