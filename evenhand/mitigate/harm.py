"""Two ways of meeting a rule that are no fix: taking from those who already get least, and going past parity.

A `Guard` finds either in a model's decisions, and gives an optimiser the limits that rule both out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.fairness.forecast import Compared
from evenhand.fairness.measuring.measurement import exclusion
from evenhand.fairness.measuring.reference import find_attribute, in_the_datas_spelling
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Slice
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import groupings, rows_by_stratum
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.multiplicity import bonferroni_z
from evenhand.messages import models
from evenhand.messages.notice import Notice
from evenhand.mitigate.rows import Rows

RATE = "selection_rate"
# A loss or a lead counts from this many points, or from this share of a low rate.
LEAST_POINTS, LEAST_SHARE = 0.01, 0.05
# With a margin under this even at parity, a pass is a toss-up.
TOSS_UP = 1.0
# Shares of a rule's room: noise of over the first calls for distance from parity, and the second is the most to keep.
MUCH_NOISE, MOST_DISTANCE = 0.5, 0.75


class _Group(NamedTuple):
    name: str
    rows: np.ndarray
    before: float
    error: float


class Guard:
    """For the groups that the rules compare, from a model's decisions `before` any fix.

    A group gets least if it is below the average, surely below another group, and not surely above any. A pair is kept
    in order if the first gets least and the second most, unless only error rates are ruled on and the labels put the
    first ahead.
    """

    def __init__(self, before: Predictions, settings: AuditSpec) -> None:
        self._people, self._settings = before, in_the_datas_spelling(settings, before.groups)
        self._was = favourable_chance(before, settings.favoured)
        self._least: list[_Group] = []
        self._pairs: list[tuple[_Group, _Group]] = []
        for groups in () if self._was is None else self._compared(self._was):
            self._take_in(groups)

    def _compared(self, was: np.ndarray) -> Iterator[list[_Group]]:
        people, settings = self._people, self._settings
        ruled = [{find_attribute(name, people.groups) for name in one.attributes} for one in settings.require]
        for stratum, among in rows_by_stratum(people).items():
            for grouping in groupings(people.take(among)) if len(among) else ():
                if ruled and not any(not named or set(grouping.by) <= named for named in ruled):
                    continue
                yield [
                    _Group(_named(values, stratum), among[rows], *self._mean(was, among[rows]))
                    for values, rows in zip(grouping.slices, grouping.rows, strict=True)
                    if people.weights[among[rows]].any() and not exclusion(values, len(rows), len(among), settings)
                ]

    def _take_in(self, groups: list[_Group]) -> None:
        if len(groups) < 2:
            return
        rate, error = np.array([(one.before, one.error) for one in groups]).T
        is_below = rate - rate[:, None] > bonferroni_z(1, self._settings.alpha) * np.hypot(error, error[:, None])
        average = np.average(rate, weights=[self._people.weights[one.rows].sum() for one in groups])
        gets_least = is_below.any(axis=1) & ~is_below.any(axis=0) & (rate < average)
        for at in np.flatnonzero(gets_least):
            least, most = groups[at], groups[int(np.where(is_below[at], rate - error, -np.inf).argmax())]
            self._least.append(least)
            if not self._may_overtake(least, most):
                self._pairs.append((least, most))

    def _may_overtake(self, least: _Group, most: _Group) -> bool:
        label, settings = self._people.label, self._settings
        if label is None or any(RATE in parse_rule(one.rule).metrics for one in settings.require):
            return False
        merit = 1.0 * (label == settings.favoured)
        return self._mean(merit, least.rows)[0] > self._mean(merit, most.rows)[0]

    def _mean(self, values: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """With its standard error, as if one more person had turned out as unlike the others as can be."""
        share = self._people.weights[rows] / self._people.weights[rows].sum()
        mean = float(share @ values[rows])
        unit = np.arange(len(rows)) if self._people.person is None else pd.factorize(self._people.person[rows])[0]
        pulls, shares = np.bincount(unit, share * (values[rows] - mean)), np.bincount(unit, share)
        return mean, float(np.hypot(np.linalg.norm(pulls), shares @ shares))

    def harm(self, after: Predictions) -> Notice | None:
        """The worst that the decisions on the same rows surely do, with all the groups that are watched allowed for."""
        now = favourable_chance(after, self._settings.favoured)
        if now is None or self._was is None or not self._least:
            return None
        z, change = bonferroni_z(len(self._least), self._settings.alpha), now - self._was
        found = []
        for one in self._least:
            moved, error = self._mean(change, one.rows)
            if -moved > max(z * error, _notable(one.before)):
                found.append((-moved, models.takes_from_the_least(one.name, one.before, one.before + moved)))
        for least, most in self._pairs:
            (rate, error), (other, others_error) = self._mean(now, least.rows), self._mean(now, most.rows)
            if rate - other > max(z * np.hypot(error, others_error), _notable(other)):
                found.append((rate - other, models.past_parity(least.name, most.name, rate, other)))
        return max(found)[1] if found else None

    def limits(self, rows: Rows) -> "Limits":
        """The groups must be unions of the slices of these `rows`, which are the guard's own."""

        def members(groups: Sequence[_Group]) -> np.ndarray:
            slices = len(rows.slice_names)
            held = [np.bincount(rows.slice[one.rows], minlength=slices) > 0 for one in groups]
            return np.array(held, dtype=float).reshape(len(groups), slices)

        behind, ahead = (members([pair[side] for pair in self._pairs]) for side in (0, 1))
        floors = np.array([one.before for one in self._least])
        return Limits(members(self._least), floors, behind, ahead, self._settings.favoured)


def _named(values: Slice, stratum: str | None) -> str:
    within = "" if stratum is None else f" within {stratum}"
    return " × ".join(f"{name} {value}" for name, value in values.items()) + within


def _notable(rate: float) -> float:
    return min(LEAST_POINTS, LEAST_SHARE * rate)


class Limits(NamedTuple):
    """Each matrix has a row for each group, which marks its slices."""

    least: np.ndarray
    floors: np.ndarray
    behind: np.ndarray
    ahead: np.ndarray
    favoured: int

    def breaches(self, selected: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """By candidate and limit; none may be above 0. The arguments are weights, by candidate and slice."""
        favoured = selected if self.favoured else totals - selected
        least, behind, ahead = (favoured @ one.T / (totals @ one.T) for one in (self.least, self.behind, self.ahead))
        return np.concatenate([self.floors - least, behind - ahead], axis=1)


@dataclass(frozen=True)
class ShortOfParity(Compared):
    """Selection rates before a fix, of which no more is asked than leaves the groups in their order on new rows.

    With few rows, all the room is needed for a pass, so a fix would aim at parity and land beyond it almost half the
    time. Where a pass is a toss-up even so, it keeps as far from parity as its own rows may err.
    """

    @cached_property
    def distance(self) -> np.ndarray:
        """For each pair: the room to leave unused. It is 0 unless the first slice is surely behind the second."""
        equal = self.if_equal
        reach = equal.interval * np.sqrt(self.noise**2 - 1)
        is_behind = self.standing(self.estimates.value).room < equal.room - reach
        is_at_risk = is_behind & (reach > MUCH_NOISE * equal.room) & (self.margins(equal) < TOSS_UP)
        return np.where(is_at_risk, np.minimum(reach, MOST_DISTANCE * equal.room), 0.0)

    def shortfalls(self, value: np.ndarray, margin: float) -> np.ndarray:
        usual = super().shortfalls(value, margin)
        if not self.distance.any():
            return usual
        return np.minimum(usual, self.if_equal.room - self.distance - self.standing(value).room)


def short_of_parity(compared: Sequence[Compared]) -> list[Compared]:
    return [
        ShortOfParity(**{field.name: getattr(one, field.name) for field in fields(one)}) if one.metric == RATE else one
        for one in compared
    ]


def is_held_back(compared: Sequence[Compared], margin: float) -> bool:
    """Whether less is asked of any pair for its distance from parity."""
    held = [(one, one.estimates.value) for one in compared if isinstance(one, ShortOfParity)]
    return any((one.shortfalls(value, margin) < Compared.shortfalls(one, value, margin)).any() for one, value in held)


def favourable_chance(predictions: Predictions, favoured: int) -> np.ndarray | None:
    """Of each row's decision. None where there are several classes, and nobody said which are good."""
    if predictions.classes:
        good = [predictions.classes[name]["decision"] for name in predictions.good_classes or ()]
        return np.sum(good, axis=0, dtype=float) if good else None
    assert predictions.decision is not None
    return predictions.decision.astype(float) if favoured else 1 - predictions.decision.astype(float)
