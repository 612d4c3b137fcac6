"""Ways of meeting a rule that are no fix: taking from those who get least, going past parity, and levelling down.

A `Guard` finds them in a model's decisions, amounts or lists. Its limits keep an optimiser from the first two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from evenhand.fairness.analyses.estimated.correction import as_audited
from evenhand.fairness.analyses.estimated.estimators import estimated_groupings
from evenhand.fairness.forecast import Compared
from evenhand.fairness.judging.checks import is_within
from evenhand.fairness.measuring.incomplete import lacking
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


# The metrics of what people get, and those of how large a number's errors are.
RECEIVED = {RATE, "exposure", "mean_prediction", "median_prediction", "distribution_gap"}
ERROR_SIZES = {"mae", "rmse"}


class _Benefit(NamedTuple):
    """What each row gets, such that more is better and 1 is a large difference. `factor` takes an amount there."""

    kind: Literal["decision", "exposure", "amount"]
    favoured: int
    factor: float = 1.0

    @classmethod
    def of(cls, before: Predictions, settings: AuditSpec) -> Self:
        if before.task == "regression":
            spread = 2 * float(np.std(_amounts(before))) or 1.0
            return cls("amount", 1, (1 if settings.favoured else -1) / spread)
        ruled = {name for one in settings.require for name in parse_rule(one.rule).metrics}
        if before.exposure is not None and (before.decision is None or any("exposure" in name for name in ruled)):
            return cls("exposure", settings.favoured)
        return cls("decision", settings.favoured)

    def by_row(self, predictions: Predictions) -> np.ndarray | None:
        if self.kind == "amount":
            return self.factor * _amounts(predictions)
        if self.kind == "decision":
            return favourable_chance(predictions, self.favoured)
        assert predictions.exposure is not None
        return predictions.exposure if self.favoured else 1 - predictions.exposure

    def notable(self, level: float) -> float:
        return LEAST_POINTS if self.kind == "amount" else min(LEAST_POINTS, LEAST_SHARE * level)

    def taken(self, group: str, before: float, after: float) -> Notice:
        return models.takes_from_the_least(group, *self._shown(before, after), self.kind)

    def overtaken(self, group: str, other: str, level: float, others_level: float) -> Notice:
        return models.past_parity(group, other, *self._shown(level, others_level), self.kind)

    def _shown(self, one: float, other: float) -> tuple[float, float]:
        if self.kind == "exposure" and not self.favoured:
            return 1 - one, 1 - other
        return one / self.factor, other / self.factor


def _amounts(predictions: Predictions) -> np.ndarray:
    amounts = predictions.decision if predictions.score is None else predictions.score
    assert amounts is not None
    return amounts


# A slice's values, its row numbers, any factors that those count by, and its size.
_Members = tuple[Slice, np.ndarray, np.ndarray | None, int]


class _Group(NamedTuple):
    """Each of an estimated one's `rows` counts by its factor."""

    name: str
    rows: np.ndarray
    factors: np.ndarray | None
    before: float
    error: float


class Guard:
    """For the groups that the rules compare, from a model's decisions `before` any fix.

    A group gets least if it is below the average, surely below another group, and not surely above any. A pair is kept
    in order if the first gets least and the second most, unless only error rates are ruled on and the labels put the
    first ahead. Estimated groups are watched by each estimate but the weighted one, which understates every change.
    """

    def __init__(self, before: Predictions, settings: AuditSpec) -> None:
        before = as_audited(before, settings.alpha)
        self._people, self._settings = before, in_the_datas_spelling(settings, before.groups)
        self._benefit = _Benefit.of(before, settings)
        self._was = self._benefit.by_row(before)
        self._groupings = [] if self._was is None else list(self._compared(self._was))
        self._least: list[_Group] = []
        self._pairs: list[tuple[_Group, _Group]] = []
        for groups in self._groupings:
            self._take_in(groups)

    def _compared(self, was: np.ndarray) -> Iterator[list[_Group]]:
        people, settings = self._people, self._settings
        ruled = [{find_attribute(name, people.groups) for name in one.attributes} for one in settings.require]
        for stratum, among in rows_by_stratum(people).items():
            for by, how, slices in _slices_of(people.take(among)) if len(among) else ():
                if ruled and not any(not named or set(by) <= named for named in ruled):
                    continue
                yield [
                    _Group(_named(values, stratum) + how, among[rows], factors, *self._mean(was, among[rows], factors))
                    for values, rows, factors, size in slices
                    if self._weights(among[rows], factors).sum() > 0
                    and not exclusion(values, size, len(among), settings)
                ]

    def _weights(self, rows: np.ndarray, factors: np.ndarray | None) -> np.ndarray:
        return self._people.weights[rows] * (1.0 if factors is None else factors)

    def _take_in(self, groups: list[_Group]) -> None:
        if len(groups) < 2:
            return
        rate, error = np.array([(one.before, one.error) for one in groups]).T
        is_below = rate - rate[:, None] > bonferroni_z(1, self._settings.alpha) * np.hypot(error, error[:, None])
        average = np.average(rate, weights=[self._weights(one.rows, one.factors).sum() for one in groups])
        gets_least = is_below.any(axis=1) & ~is_below.any(axis=0) & (rate < average)
        for at in np.flatnonzero(gets_least):
            least, most = groups[at], groups[int(np.where(is_below[at], rate - error, -np.inf).argmax())]
            self._least.append(least)
            if not self._may_overtake(least, most):
                self._pairs.append((least, most))

    def _may_overtake(self, least: _Group, most: _Group) -> bool:
        people, settings = self._people, self._settings
        label = people.label if people.relevance is None else people.relevance
        if label is None or any(RECEIVED.intersection(parse_rule(one.rule).metrics) for one in settings.require):
            return False
        merit = self._benefit.factor * label * (1.0 if self._benefit.favoured else -1.0)
        return self._mean(merit, least.rows, least.factors)[0] > self._mean(merit, most.rows, most.factors)[0]

    def _mean(self, values: np.ndarray, rows: np.ndarray, factors: np.ndarray | None) -> tuple[float, float]:
        """With its standard error, as if one more person had turned out as unlike the others as can be."""
        share = self._weights(rows, factors)
        share = share / share.sum()
        mean = float(share @ values[rows])
        unit = np.arange(len(rows)) if self._people.person is None else pd.factorize(self._people.person[rows])[0]
        pulls, shares = np.bincount(unit, share * (values[rows] - mean)), np.bincount(unit, share)
        return mean, float(np.hypot(np.linalg.norm(pulls), shares @ shares))

    def harm(self, after: Predictions) -> Notice | None:
        """The worst that the decisions on the same rows surely do, with all the groups that are watched allowed for."""
        now, benefit = self._benefit.by_row(after), self._benefit
        if benefit.kind == "amount" and (levelled := self._levelled_down(after)):
            return levelled
        if now is None or self._was is None or not self._least:
            return None
        z, change = bonferroni_z(len(self._least), self._settings.alpha), now - self._was
        found = []
        for one in self._least:
            moved, error = self._mean(change, one.rows, one.factors)
            if -moved > max(z * error, benefit.notable(one.before)):
                found.append((-moved, benefit.taken(one.name, one.before, one.before + moved)))
        for least, most in self._pairs:
            (rate, error), (other, others_error) = (self._mean(now, one.rows, one.factors) for one in (least, most))
            if rate - other > max(z * np.hypot(error, others_error), benefit.notable(other)):
                found.append((rate - other, benefit.overtaken(least.name, most.name, rate, other)))
        return max(found)[1] if found else None

    def _levelled_down(self, after: Predictions) -> Notice | None:
        """A broken rule on the size of errors must be met mostly by helping the group whose errors are largest."""
        people, rules = self._people, (parse_rule(one.rule) for one in self._settings.require)

        def weight(one: _Group) -> np.ndarray:
            return self._weights(one.rows, one.factors) * ~lacking(people, ["label"])[one.rows]

        for rule in (rule for rule in rules if rule.metrics[0] in ERROR_SIZES and people.label is not None):
            power = 2 if rule.metrics[0] == "rmse" else 1
            errors = [abs(_amounts(one) - people.label) ** power for one in (people, after)]
            for groups in ([one for one in groups if weight(one).sum() > 0] for groups in self._groupings):
                if len(groups) < 2:
                    continue
                was, now = (
                    np.clip([np.average(error[one.rows], weights=weight(one)) for one in groups], 0, None)
                    ** (1 / power)
                    for error in errors
                )
                best, worst = was.argmin(), was.argmax()
                is_broken = not is_within(rule, was[best] / was[worst] if rule.is_ratio else np.ptp(was))
                if is_broken and now[best] - was[best] > max(was[worst] - now[worst], LEAST_SHARE * was[best]):
                    return models.levels_down(groups[best].name, float(was[best]), float(now[best]), groups[worst].name)
        return None

    def limits(self, rows: Rows) -> "Limits":
        """The groups must be made of the slices of these `rows`, which are the guard's own."""

        def members(groups: Sequence[_Group]) -> np.ndarray:
            held = [rows.in_slices(one.rows, one.factors) for one in groups]
            return np.reshape(held, (len(groups), len(rows.slice_names)))

        behind, ahead = (members([pair[side] for pair in self._pairs]) for side in (0, 1))
        floors = np.array([one.before for one in self._least])
        return Limits(members(self._least), floors, behind, ahead, self._benefit.favoured, self._benefit.factor)


def _slices_of(people: Predictions) -> Iterator[tuple[list[str], str, list[_Members]]]:
    """Each grouping, with the words for how it is estimated."""
    for known in groupings(people):
        yield (
            known.by,
            "",
            [(values, rows, None, len(rows)) for values, rows in zip(known.slices, known.rows, strict=True)],
        )
    for grouping in estimated_groupings(people):
        for estimator in (one for one in grouping.estimators if one != "weighted"):
            yield grouping.by, f" ({estimator} estimate)", list(grouping.members(estimator, people))


def _named(values: Slice, stratum: str | None) -> str:
    within = "" if stratum is None else f" within {stratum}"
    return " × ".join(f"{name} {value}" for name, value in values.items()) + within


class Limits(NamedTuple):
    """Each matrix has a row for each group, which marks its slices."""

    least: np.ndarray
    floors: np.ndarray
    behind: np.ndarray
    ahead: np.ndarray
    favoured: int
    factor: float = 1.0

    def breaches(self, selected: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """By candidate and limit; none may be above 0. The arguments are sums, by candidate and slice."""
        favoured = self.factor * selected if self.favoured else totals - selected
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
