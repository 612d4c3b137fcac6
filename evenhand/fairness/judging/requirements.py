"""A requirement's first answer: its checks over every grouping, class and stratum, taken together."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from evenhand.core.errors import InputError
from evenhand.core.results import Verdict
from evenhand.fairness.analyses.estimated.correction import lift_contradicted_fails
from evenhand.fairness.judging.checks import Comparisons, check_rule, is_within
from evenhand.fairness.judging.flips import count_checks, judge_flips
from evenhand.fairness.judging.scopes import Scope
from evenhand.fairness.measuring.measurement import Measured
from evenhand.fairness.measuring.reference import find_attribute
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Check, NotCompared, RequirementResult
from evenhand.fairness.rules import BOUND_IS_A_SHARE, Requirement, Rule, parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import Doubt, combine, only_for
from evenhand.messages.notice import Notice

_NEEDS = {
    "pooled": "there are no strata to pool over. Name them with `within` (--within)",
    "adjusted": "there is nothing to adjust for. Name the columns with `adjust_for` (--adjust-for)",
}
Places = Sequence[tuple[Scope, Measured]]
Compared = Sequence[tuple[Scope, Comparisons]]


@dataclass(frozen=True)
class Case:
    """A requirement's first answer, its `result`, with all that it rests on.

    Attributes:
        compared: What each of its checks compares, and where.
        scopes: All of the audit's.
        people: Every row, complete or not.
    """

    result: RequirementResult
    rule: Rule
    compared: Compared
    scopes: Sequence[Scope]
    people: Predictions
    spec: AuditSpec

    def doubt(self, test: Callable[["Case"], Iterable[Notice]], reaches: tuple[Verdict, ...]) -> Doubt:
        """About this requirement alone."""
        return only_for([self.result], Doubt(lambda _: test(self), reaches))


def judge(scopes: Sequence[Scope], people: Predictions, spec: AuditSpec) -> tuple[list[RequirementResult], list[Case]]:
    """Every requirement's first answer, and what those on gaps and ratios rest on."""
    _refuse_without_reference(spec)
    rules = [parse_rule(one.rule) for one in spec.require]
    planned = [
        [] if rule.is_flip_rate else list(_planned(rule, one, scopes, people.groups))
        for rule, one in zip(rules, spec.require, strict=True)
    ]
    # A pass needs every check to pass, so more checks don't make a wrong pass likelier. One check is enough
    # to fail, so they share that error rate.
    checks = sum(map(len, planned)) + sum(rule.is_flip_rate for rule in rules) * count_checks(people)
    fail_alpha = spec.alpha / max(checks, 1)
    results, cases = [], []
    for requirement, rule, places in zip(spec.require, rules, planned, strict=True):
        if rule.is_flip_rate:
            results.append(judge_flips(requirement.rule, people, spec, fail_alpha))
            continue
        compared = [(scope, scope.comparisons(rule, measured)) for scope, measured in places]
        results.append(_first_answer(requirement.rule, compared, people.groups, fail_alpha))
        cases.append(Case(results[-1], rule, compared, scopes, people, spec))
    return results, cases


def _first_answer(text: str, compared: Compared, attributes: Collection[str], fail_alpha: float) -> RequirementResult:
    rule = parse_rule(text)
    checks = [
        check_rule(rule, scope.place, comparisons, scope.measurement.rows, scope.spec, fail_alpha)
        for scope, comparisons in compared
    ]
    lift_contradicted_fails(checks, is_ratio=rule.is_ratio)
    verdict = together(checks)
    checked_attributes = {name for check in checks for name in check["by"]}
    return RequirementResult(
        rule=text,
        metric=rule.name,
        kind="ratio" if rule.is_ratio else "range",
        bound=rule.bound,
        verdict=verdict,
        rows_needed=_soonest_verdict(rule, checks) if verdict == "undecided" else None,
        checks=checks,
        attributes_not_judged=[name for name in attributes if name not in checked_attributes],
        not_compared=list(_not_compared(rule, [(scope, one.measured) for scope, one in compared])),
        doubts=[],
    )


def _refuse_without_reference(spec: AuditSpec) -> None:
    """Not checked when settings are read, since the rule may come from a file and the reference from an option."""
    for requirement in spec.require:
        if parse_rule(requirement.rule).against_reference and not spec.reference:
            raise InputError(
                f"the requirement {requirement.rule!r} needs a reference group. "
                "Name one with `reference` (--reference COL=VALUE), or leave out 'vs reference'."
            )


def together(checks: Sequence[Check]) -> Verdict:
    """A stratum with one group is skipped, but an attribute that is compared nowhere has not passed."""
    verdicts = [check["verdict"] for check in checks if check["verdict"] is not None]
    compared = {tuple(check["by"]) for check in checks if check["verdict"] is not None}
    if any(tuple(check["by"]) not in compared for check in checks):
        verdicts.append("undecided")
    return combine(verdicts)


def _not_compared(rule: Rule, places: Places) -> Iterator[NotCompared]:
    """For each stage and grouping, the rows that are left out: in slices that don't count, or alone in a stratum."""
    for stage in dict.fromkeys(scope.place.get("stage") for scope, _ in places):
        for entry in _left_out(rule, [place for place in places if place[0].place.get("stage") == stage]):
            yield entry if stage is None else {**entry, "stage": stage}


def _left_out(rule: Rule, places: Places) -> list[NotCompared]:
    # Each class is judged on the same rows, so a slice is keyed without it.
    left_out: dict[tuple[str, ...], dict[tuple[str | None, int], int]] = {}
    alone: dict[tuple[str, ...], dict[str, None]] = {}
    for scope, measured in places:
        by, stratum = tuple(measured.by), scope.place.get("stratum")
        counted = set.intersection(*(set(measured.counted(metric)) for metric in rule.metrics))
        for index, facts in enumerate(measured.facts):
            if len(counted) < 2 or index not in counted:
                left_out.setdefault(by, {})[stratum, index] = facts["rows"]
        if stratum is not None and len(measured.slices) < 2:
            alone.setdefault(by, {})[stratum] = None
    return [
        NotCompared(by=list(by), rows=sum(rows.values()), strata_with_one_group=list(alone.get(by, {})))
        for by, rows in left_out.items()
    ]


def _soonest_verdict(rule: Rule, checks: list[Check]) -> int | None:
    """One check that ends outside its bound is enough to fail, while a pass waits for them all."""
    to_pass, to_fail = [], []
    for check in checks:
        if "rows_needed" in check and check["value"] is not None:
            if is_within(rule, check["value"]):
                to_pass.append(check["rows_needed"])
            else:
                to_fail.append(check["rows_needed"])
    if to_fail:
        return min(filter(None, to_fail), default=None)
    return None if None in to_pass else max(filter(None, to_pass), default=None)


def _planned(
    rule: Rule, requirement: Requirement, scopes: Sequence[Scope], attributes: Collection[str]
) -> Iterable[tuple[Scope, Measured]]:
    """The places to check, or an error if there can be none."""
    metric = rule.metrics[0]
    if not (able := _able(rule, scopes)):
        fitting = [scope for scope in scopes if rule.basis in scope.bases and "stage" not in scope.place]
        reason = fitting[-1].measurement.unavailable[metric] if fitting else _NEEDS[rule.basis]
        raise InputError(f"the requirement {requirement.rule!r} can't be judged: {reason}.")
    if rule.bound > 1 and all(scope.measurement.everyone.found[metric].estimates.is_share for scope in able):
        raise InputError(f"{requirement.rule!r}: {BOUND_IS_A_SHARE}")
    return places_to_check(rule, requirement, scopes, attributes)


def _able(rule: Rule, scopes: Sequence[Scope]) -> list[Scope]:
    fitting = [scope for scope in scopes if rule.basis in scope.bases]
    able = [scope for scope in fitting if rule.metrics[0] not in scope.measurement.unavailable]
    return [scope for scope in able if scope.has_impact or rule.name != "impact_ratio"]


def places_to_check(
    rule: Rule, requirement: Requirement, scopes: Sequence[Scope], attributes: Collection[str]
) -> Iterator[tuple[Scope, Measured]]:
    named = {find_attribute(name, attributes) for name in requirement.attributes}
    for scope in _able(rule, scopes):
        for measured in (*scope.measurement.groupings, *scope.measurement.other_estimates):
            if not named or set(measured.by) <= named:
                yield scope, measured


def places_like(first: RequirementResult, rule: Rule, scopes: Sequence[Scope]) -> Places:
    """Where these scopes have the groupings that a `first` answer is about."""
    judged = [check["by"] for check in first["checks"]]
    every = places_to_check(rule, Requirement.model_construct(rule=first["rule"]), scopes, ())
    return [(scope, measured) for scope, measured in every if measured.by in judged]
