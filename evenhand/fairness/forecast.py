"""Foreseeing the verdict of an audit that is yet to be run, from other rows of the same kind.

A pass needs room between every pair of slices and the bound, enough for the audit's interval. What the audit will
measure differs from what is measured here by the noise of both sets of rows, and a margin is counted in that noise.
Seldonian algorithms choose their candidates in the same way (Thomas et al. 2019).
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.core.errors import InputError
from evenhand.fairness.analyses.estimated.correction import as_audited
from evenhand.fairness.analyses.estimated.estimators import estimated_groupings
from evenhand.fairness.analyses.estimated.measuring import with_estimated
from evenhand.fairness.judging.checks import counted_reference, is_within, rows_at_which, rule_estimates
from evenhand.fairness.measuring.measurement import Measured, Measurement, measure
from evenhand.fairness.measuring.reference import find_attribute, in_the_datas_spelling
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Slice
from evenhand.fairness.rules import Rule, parse_rule
from evenhand.fairness.slicing import groupings, rows_by_stratum
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.distances import Distances
from evenhand.fairness.stats.estimates import Estimates
from evenhand.messages.models import not_aimed_at
from evenhand.messages.notice import Notice

# Shares of the room that two equal slices have. No model makes slices quite equal, so not all of it is asked for.
MOST_ROOM_ASKED = 0.9
# Where an interval takes more than the first of these, a pass is out of reach, and only the second is asked for.
OUT_OF_REACH, ROOM_ASKED_ANYWAY = 0.85, 0.4
# A slice near `min_size` or `min_share` may count in the audit although it does not here.
NEARLY = 0.9
# Rows are too few if equal slices would pass with less than the first chance, and enough at the second.
EVEN_CHANCE, GOOD_CHANCE = 0.5, 0.95
# That chance is from this many simulated audits, or from fewer if they would hold more pairs than the second.
AUDITS, MOST_PAIRS = 1000, 1_000_000


class Standing(NamedTuple):
    """For each pair: how far it is inside the bound, and how much of that the audit's interval will take."""

    room: np.ndarray
    interval: np.ndarray


@dataclass(frozen=True)
class Compared:
    """One metric of one rule, in the slices of one grouping that count.

    Attributes:
        written: The rule as the user wrote it.
        of_class: The class that stands against the rest, if there are several.
        rows: Each slice's row numbers.
        among: The row numbers of the whole stratum.
        estimates: The values here, with the evidence that the audit will have.
        reference: The slice that all others are compared with. None compares all pairs.
        is_blocked: Whether a slice has no value, which rules out a pass.
        z: The audit's critical value for a pass.
        noise: The standard error of the audit's figure less this one, over that of the audit's figure alone.
        unit: A large difference in the metric. Room is counted in it, so that pay and rates can stand side by side.
        factors: For estimated slices: how much each of their `rows` counts, by one estimator. Some may be negative.
    """

    written: str
    rule: Rule
    metric: str
    of_class: str | None
    slices: list[Slice]
    rows: list[np.ndarray]
    among: np.ndarray
    estimates: Estimates
    reference: int | None
    is_blocked: bool
    z: float
    noise: float
    unit: float = 1.0
    factors: list[np.ndarray] | None = None

    @cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        """Each pair comes in both orders: the slice that must not be too low, and the one that must not be too high."""
        is_pair = ~np.eye(len(self.slices), dtype=bool)
        if self.reference is not None:
            is_reference = np.arange(len(self.slices)) == self.reference
            is_pair &= is_reference | is_reference[:, None]
        return np.nonzero(is_pair)

    @property
    def found(self) -> np.ndarray:
        """The values here, as `standing` takes them."""
        return self.estimates.value

    def standing(self, value: np.ndarray) -> Standing:
        """If the slices had these values. `value` may have a row for each of several models."""
        low, high = replace(self.estimates, value=value).tail_limits(self.z)
        lower, higher = self.pairs
        reach_down, reach_up = (value - low)[..., lower], (high - value)[..., higher]
        bound = self.rule.bound
        if not self.rule.is_ratio:
            room = bound - value[..., higher] + value[..., lower]
            return Standing(room / self.unit, np.hypot(reach_down, reach_up) / self.unit)
        # As a share of the usual rate, or selecting nobody would seem to come close.
        usual = self._mean(value)[..., None].clip(min=1e-6)
        room = value[..., lower] - bound * value[..., higher]
        return Standing(room / usual, np.hypot(reach_down, bound * reach_up) / usual)

    def margins(self, standing: Standing) -> np.ndarray:
        """The room that the interval leaves, in standard errors."""
        return (standing.room - standing.interval) / (standing.interval * self.noise / self.z).clip(min=1e-12)

    def shortfalls(self, value: np.ndarray, margin: float) -> np.ndarray:
        """For each pair: the room that is worth asking for, less the room that it has."""
        standing, equal = self.standing(value), self.if_equal
        for_a_pass = np.minimum(standing.interval * (1 + margin * self.noise / self.z), MOST_ROOM_ASKED * self._most)
        # Of a slice that is mostly noise, it is asked only that it is not plainly outside the bound.
        anyway = np.minimum(ROOM_ASKED_ANYWAY * self._most, self._most - equal.interval / (2 * self.z))
        return np.where(equal.interval > OUT_OF_REACH * self._most, anyway, for_a_pass) - standing.room

    @property
    def _equal_values(self) -> np.ndarray:
        return np.full_like(self.estimates.value, self._mean(self.estimates.value))

    @cached_property
    def if_equal(self) -> Standing:
        return self.standing(self._equal_values)

    def chance_if_equal(self) -> float:
        """That the audit passes slices whose true values are all the same."""
        equal = replace(self.estimates, value=self._equal_values)
        low, high = equal.tail_limits(1.0)
        audits = min(AUDITS, max(MOST_PAIRS // len(self.pairs[0]), 10))
        errors = np.random.default_rng(0).standard_normal((audits, len(equal))) * (high - low) / 2
        # Far limits keep the values within the metric's range.
        found = self.standing((equal.value + errors).clip(*equal.tail_limits(5.0)))
        return float((found.room >= found.interval).all(axis=1).mean())

    @property
    def worst_value(self) -> float:
        """The lowest ratio, or the widest gap."""
        lower, higher = (self.estimates.value[side] for side in self.pairs)
        if not self.rule.is_ratio:
            return float((higher - lower).max())
        return float(np.divide(lower, higher, out=np.ones_like(lower), where=higher > 0).min())

    @property
    def _most(self) -> float:
        return 1 - self.rule.bound if self.rule.is_ratio else self.rule.bound / self.unit

    def _mean(self, value: np.ndarray) -> np.ndarray:
        return np.asarray(np.average(value, axis=-1, weights=self.estimates.size))


@dataclass(frozen=True)
class ComparedDistributions(Compared):
    """A value is of an ordered pair, and not of a slice: how far their distribution functions are apart."""

    estimates: Distances

    @property
    def found(self) -> np.ndarray:
        return self.estimates.distances()[self.pairs]

    @cached_property
    def _interval(self) -> np.ndarray:
        return self.estimates.reach_up(self.z)[self.pairs]

    def standing(self, value: np.ndarray) -> Standing:
        return Standing(self.rule.bound - value, np.broadcast_to(self._interval, value.shape))

    @property
    def _noise_scale(self) -> np.ndarray:
        """Two samples of one distribution are apart by this times a variable with Kolmogorov's distribution."""
        return 2 * self._interval / self.z

    @property
    def _equal_values(self) -> np.ndarray:
        return np.sqrt(np.pi / 2) * np.log(2) * self._noise_scale

    def chance_if_equal(self) -> float:
        return float(1 - special.kolmogorov(((self.rule.bound - self._interval) / self._noise_scale).min()))

    @property
    def worst_value(self) -> float:
        return float(self.found.max())


@dataclass(frozen=True)
class Outlook:
    """How one model is likely to fare.

    Attributes:
        margin: The least of any pair. From 0 up, the audit passes if it finds what was found here.
        shortfall: The largest of any pair. Below 0, the model does all that these rows can ask of it.
        values: Each rule's worst figure.
        is_within: Whether all of those are inside their bounds.
        is_plainly_outside: Whether a pair is outside its bound by more than the audit's interval.
    """

    margin: float
    shortfall: float
    values: dict[str, float]
    is_within: bool
    is_plainly_outside: bool = False


class TooFewRows(NamedTuple):
    """Even slices that were treated alike would pass only with this `chance`. None marks that no rows would do."""

    chance: float
    rows_needed: int | None
    weakest: Slice


def foreseeable(spec: AuditSpec) -> AuditSpec:
    """Without its rules on adjusted gaps, which are no means over a slice's rows."""
    return spec.changed(require=[one for one in spec.require if parse_rule(one.rule).basis != "adjusted"])


def unforeseen(spec: AuditSpec) -> list[Notice]:
    """The note on what the audit will judge although no forecast covers it, if there is any such thing."""
    rules = [one.rule for one in spec.require if one not in foreseeable(spec).require]
    return [not_aimed_at(rules, bool(spec.period))] if rules or spec.period else []


def comparisons(predictions: Predictions, spec: AuditSpec, audit_rows: int) -> list[Compared]:
    """All that an audit of `audit_rows` will compare, for the rules that can be foreseen."""
    if flips := [one.rule for one in spec.require if parse_rule(one.rule).is_flip_rate]:
        raise InputError(
            f"a fix can't aim at {flips[0]!r}: a flip rate is of matched cases, which only an audit takes."
        )
    if spec.require and not (spec := foreseeable(spec)).require:
        raise InputError("a fix can't aim at an adjusted gap. Add a rule on the raw gap; the audit then judges both.")
    growth = audit_rows / len(predictions)
    least = {"min_size": int(NEARLY * spec.min_size / growth), "min_share": NEARLY * spec.min_share}
    spec = in_the_datas_spelling(spec, predictions.groups).model_copy(update=least)

    found: list[Compared] = []
    reasons, judged = {}, set()
    amounts = predictions.figures if predictions.task == "regression" else None
    unit = 1.0 if amounts is None else float(amounts.std()) or 1.0
    for among, of_class, question in _questions(predictions, spec.alpha):
        measurement = with_estimated(measure(question, spec), question, spec)
        slicings = list(_slicings(measurement, question))
        unavailable = measurement.unavailable | ({} if of_class is None else {"accuracy": "it is for all classes"})
        for requirement in spec.require:
            if reason := unavailable.get(parse_rule(requirement.rule).metrics[0]):
                reasons[requirement.rule] = reason
                continue
            judged.add(requirement.rule)
            named = {find_attribute(name, predictions.groups) for name in requirement.attributes}
            for measured, members, factors in slicings:
                if not named or set(measured.by) <= named:
                    place = _Place(of_class, among, [among[rows] for rows in members], factors, unit)
                    found += _of_grouping(requirement.rule, measured, place, spec, growth)
    for written in sorted(reasons.keys() - judged):
        raise InputError(f"the requirement {written!r} can't be judged: {reasons[written]}.")
    return found


def _slicings(
    measurement: Measurement, people: Predictions
) -> Iterator[tuple[Measured, list[np.ndarray], list[np.ndarray] | None]]:
    """Each grouping by each of its estimators, with its slices' row numbers and any factors."""
    known = {tuple(one.by): one for one in groupings(people)}
    estimated = {tuple(one.by): one for one in estimated_groupings(people)}
    for measured in (*measurement.groupings, *measurement.other_estimates):
        if measured.estimator is None:
            yield measured, known[tuple(measured.by)].rows, None
        else:
            members = list(estimated[tuple(measured.by)].members(measured.estimator, people))
            yield measured, [one.rows for one in members], [one.factors for one in members]


class _Place(NamedTuple):
    """A class, a stratum's row numbers, those of each slice in it with any factors, and the spread of its outcomes."""

    of_class: str | None
    among: np.ndarray
    rows: list[np.ndarray]
    factors: list[np.ndarray] | None
    unit: float


def _of_grouping(written: str, measured: Measured, place: _Place, spec: AuditSpec, growth: float) -> Iterator[Compared]:
    rule = parse_rule(written)
    reference = counted_reference(rule, measured, spec)
    for metric, estimates in zip(rule.metrics, rule_estimates(rule, measured, spec), strict=True):
        counted = measured.counted(metric).tolist()
        if len(counted) > 1:
            kind: type[Compared] = ComparedDistributions if isinstance(estimates, Distances) else Compared
            yield kind(
                written=written,
                rule=rule,
                metric=metric,
                of_class=place.of_class,
                slices=[measured.slices[index] for index in counted],
                rows=[place.rows[index] for index in counted],
                among=place.among,
                estimates=estimates.with_evidence(growth),
                reference=None if reference is None else counted.index(reference),
                is_blocked=_lacks_a_value(measured, metric, spec),
                z=float(special.ndtri(1 - spec.alpha / 2)),
                noise=(1 + growth) ** 0.5,
                unit=place.unit if METRICS[metric].unit == "own" else 1.0,
                factors=place.factors and [place.factors[index] for index in counted],
            )


def _questions(predictions: Predictions, alpha: float) -> Iterator[tuple[np.ndarray, str | None, Predictions]]:
    """Each stratum's row numbers, with its predictions as a whole and for each class."""
    for rows in rows_by_stratum(predictions).values():
        rows = rows if predictions.is_judged is None else rows[predictions.is_judged[rows]]
        if len(rows):
            part = as_audited(predictions.take(rows), alpha)
            yield rows, None, part
            yield from ((rows, name, part.of_class(name)) for name in part.classes)


def _lacks_a_value(measured: Measured, metric: str, spec: AuditSpec) -> bool:
    return not spec.exclude_undefined and not all(entry["by_setting"] for entry in measured.left_out(metric))


def outlook(compared: Sequence[Compared], margin: float = 0.0) -> Outlook:
    """`margin` is for the shortfall."""
    if not compared:
        return Outlook(-np.inf, 0.0, {}, is_within=False)
    standings = [one.standing(one.found) for one in compared]
    margins = np.concatenate([one.margins(standing) for one, standing in zip(compared, standings, strict=True)])
    if any(one.is_blocked for one in compared):
        margins = np.array([-np.inf])
    values: dict[str, float] = {}
    for one in compared:
        worse = min if one.rule.is_ratio else max
        values[one.written] = worse(one.worst_value, values.get(one.written, one.worst_value))
    return Outlook(
        margin=float(margins.min()),
        shortfall=max(float(one.shortfalls(one.found, margin).max()) for one in compared),
        values=values,
        is_within=all(is_within(one.rule, one.worst_value) for one in compared),
        is_plainly_outside=any((standing.room < -standing.interval).any() for standing in standings),
    )


def too_few_rows(compared: Sequence[Compared], audit_rows: int) -> TooFewRows | None:
    """Known before any model is trained, since it is about the slices' sizes."""
    if blocked := [one for one in compared if one.is_blocked]:
        return TooFewRows(0.0, None, _weakest(blocked))
    chance = _chance_if_equal(compared, 1.0)
    if chance >= EVEN_CHANCE:
        return None
    return TooFewRows(chance, _rows_for_a_good_chance(compared, audit_rows), _weakest(compared))


def _rows_for_a_good_chance(compared: Sequence[Compared], audit_rows: int) -> int | None:
    """The audit's rows at which slices that are treated alike would probably pass."""
    return rows_at_which(lambda growth: _chance_if_equal(compared, growth) >= GOOD_CHANCE, audit_rows)


def rows_to_pass(compared: Sequence[Compared], audit_rows: int) -> int | None:
    """The audit's rows at which this model would pass, if its figures held."""
    return rows_at_which(lambda growth: outlook(_grown(compared, growth)).margin >= 0, audit_rows)


def _grown(compared: Sequence[Compared], growth: float) -> list[Compared]:
    return [replace(one, estimates=one.estimates.with_evidence(growth)) for one in compared]


def _chance_if_equal(compared: Sequence[Compared], growth: float) -> float:
    """One metric's groupings share their rows, so the hardest of them decides. Metrics are taken for independent."""
    hardest: dict[Hashable, float] = {}
    for one in _grown(compared, growth):
        question = one.metric, one.of_class, one.among[0]
        hardest[question] = min(one.chance_if_equal(), hardest.get(question, 1.0))
    return math.prod(hardest.values())


def _weakest(compared: Sequence[Compared]) -> Slice:
    tightest = min(compared, key=lambda one: one.margins(one.if_equal).min())
    return tightest.slices[int(tightest.estimates.size.argmin())]
