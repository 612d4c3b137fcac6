"""A requirement judged again, on rows that were read another way or on figures at the end of their range."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.core.errors import InputError
from evenhand.core.results import Verdict
from evenhand.fairness.analyses.estimated.correction import with_own_corrections
from evenhand.fairness.judging.checks import Comparisons, check_rule
from evenhand.fairness.judging.flips import count_checks, judge_flips
from evenhand.fairness.judging.requirements import Case, Compared, places_like, together
from evenhand.fairness.judging.scopes import Scope, measure_rows
from evenhand.fairness.measuring.reference import in_the_datas_spelling
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Check, Place, RequirementResult, Slice, figure
from evenhand.fairness.rules import Rule, parse_rule
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.deciding import ComparedPairs
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.messages.doubts import Finding

# Of many slices, only so many of the lowest are each set against all the others.
MOST_LOWERED = 20


class Outcome(NamedTuple):
    """What a reading gives."""

    verdict: Verdict
    found: Finding


UNKNOWN, PASSED = Outcome("undecided", Finding()), Outcome("pass", Finding())
# From a metric and a slice to how far its value may be lower, and higher. The first is 0 or less.
Leeway = Callable[[str, Slice], tuple[float, float]]


def needs_of(rule: Rule, people: Predictions, spec: AuditSpec) -> tuple[str, ...]:
    return AskedMetrics(spec, people.task).needs(rule, people)


def measure_for(rule: Rule, people: Predictions, spec: AuditSpec) -> list[Scope]:
    """Only this rule's metrics, on every row that has what they need."""
    people = with_own_corrections(people, spec.alpha)
    spec = in_the_datas_spelling(spec, people.groups)
    return measure_rows(people, None, spec, rule.metrics, needs_of(rule, people, spec))[1]


def case_for(first: RequirementResult, people: Predictions, spec: AuditSpec) -> Case:
    """The rule of a `first` answer, in the same groupings, on other rows."""
    rule, people = parse_rule(first["rule"]), people.judged()
    scopes = measure_for(rule, people, spec)
    compared = [(scope, scope.comparisons(rule, measured)) for scope, measured in places_like(first, rule, scopes)]
    return Case(first, rule, compared, scopes, people, spec)


def rejudge(first: RequirementResult, people: Predictions, spec: AuditSpec) -> Outcome:
    """A reading on which the rule can't be judged gives no pass."""
    try:
        if parse_rule(first["rule"]).is_flip_rate:
            return flips_rejudged(first, people, spec)
        case = case_for(first, people, spec)
    except InputError:
        return UNKNOWN
    return outcome_of(case.rule, case.compared)


def flips_rejudged(
    first: RequirementResult, people: Predictions, spec: AuditSpec, *, at_worst: bool = False
) -> Outcome:
    """With `at_worst`, a case that lacks a decision is taken to flip."""
    people = people.judged()
    spec = in_the_datas_spelling(spec, people.groups)
    result = judge_flips(first["rule"], people, spec, spec.alpha / count_checks(people), at_worst=at_worst)
    known = [one for one in result["checks"] if one["value"] is not None and one["verdict"] == result["verdict"]]
    if (worst := max(known, key=lambda one: one["value"] or 0, default=None)) is None:
        return Outcome(result["verdict"], Finding())
    found = figure(worst["value"] or 0, worst["low"] or 0, worst["high"] or 0)
    return Outcome(
        result["verdict"],
        Finding(**found, where=f"of the cases within {worst['stratum']}" if "stratum" in worst else "of the cases"),
    )


def outcome_of(rule: Rule, compared: Compared) -> Outcome:
    """With the figure that is furthest from a pass or, if all pass, nearest to the bound."""
    checks = [
        check_rule(rule, scope.place, one, scope.measurement.rows, scope.spec, scope.spec.alpha / len(compared))
        for scope, one in compared
    ]
    verdict = together(checks)
    deciding = [pair for pair in zip(checks, compared, strict=True) if pair[0]["verdict"] == verdict]
    figures = [found for check, (_, one) in deciding if (found := _finding(check, one))]
    sign = -1 if rule.is_ratio else 1
    return Outcome(verdict, max(figures, key=lambda one: sign * one["value"], default=Finding()))


def finding_of(rule: Rule, place: Place, comparisons: Comparisons, spec: AuditSpec) -> Finding:
    return _finding(check_rule(rule, place, comparisons, 1, spec, spec.alpha), comparisons)


def _finding(check: Check, comparisons: Comparisons) -> Finding:
    """There is none for a few people, whose values it would give away."""
    if (pair := check.get("telling")) is None:
        return Finding()
    measured, names = comparisons.measured, (pair["lower"], pair["higher"])
    facts = [measured.facts[measured.slices.index(values)] for values in names]
    if min(one.get("people", one["rows"]) for one in facts) < FEWEST_CASES:
        return Finding()
    places = {"on": check.get("class"), "within": check.get("stratum"), "at": check.get("stage")}
    where = [f"for {' against '.join(map(slice_name, names))}", *(f"{word} {at}" for word, at in places.items() if at)]
    return Finding(**pair["figure"], where=" ".join(where))


def at_worst(comparisons: Comparisons, leeway: Leeway) -> Comparisons:
    """Each slice as low as it may be, against the others as high as they may be."""
    parts, slices, metrics = [], [], []
    for part, names, metric in zip(comparisons.parts, comparisons.slices, comparisons.metrics, strict=True):
        down, up = np.array([leeway(metric, values) for values in names]).reshape(-1, 2).T
        for moved in _extremes(part, down, up):
            parts.append(moved)
            slices.append(names)
            metrics.append(metric)
    return comparisons._replace(parts=parts, slices=slices, metrics=metrics)


def _extremes(part: ComparedPairs, down: np.ndarray, up: np.ndarray) -> Iterator[ComparedPairs]:
    estimates = part.estimates
    if len(estimates) < 2:
        yield part
        return
    lowest, highest = estimates.value + down, estimates.value + up
    if estimates.is_share and estimates.value.min() >= 0:
        lowest, highest = lowest.clip(0, 1), highest.clip(0, 1)
    position = np.arange(len(estimates))
    lowered: Iterable[np.ndarray]
    if part.reference is None:
        lowered = (position == one for one in np.argsort(estimates.tail_limits(2.0)[0] + down)[:MOST_LOWERED])
    else:
        lowered = position == part.reference, position != part.reference
    for is_low in lowered:
        yield from (replace(part, estimates=one) for one in estimates.moved_to(np.where(is_low, lowest, highest)))


def overturns(first: RequirementResult, verdict: Verdict) -> bool:
    """Another reading rings no alarm, so a fail by the alarm alone gives way only to a pass."""
    is_by_alarm = all(check["verdict"] != first["verdict"] for check in first["checks"])
    return verdict == "pass" if is_by_alarm else verdict != first["verdict"]
