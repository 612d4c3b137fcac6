"""Pass, fail or undecided: a requirement's checks over every grouping, class and stratum, taken together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.copies import Copies
from evenhand.fairness.answers import vary
from evenhand.fairness.checks import check_rule, is_within, passes_with_fewer_rows, rule_estimates
from evenhand.fairness.doubts import combine, doubt
from evenhand.fairness.measurement import Measured, Measurement
from evenhand.fairness.reference import find_attribute
from evenhand.fairness.rules import Requirement, Rule, parse_rule
from evenhand.fairness.settings import AuditSettings


@dataclass(frozen=True)
class Scope:
    """A part of the audit that is judged by itself, such as one class within one stratum."""

    place: dict[str, str]
    measurement: Measurement


Places = Sequence[tuple[Scope, Measured]]


def judge(
    scopes: Sequence[Scope], attributes: Mapping[str, Any], settings: AuditSettings, copies: Copies | None = None
) -> list[dict[str, Any]]:
    planned = [list(_planned(requirement, scopes, attributes)) for requirement in settings.require]
    # A pass needs every check to pass, so more checks don't make a wrong pass likelier. One check is enough
    # to fail, so they share that error rate.
    fail_alpha = settings.alpha / max(sum(map(len, planned)), 1)
    results = []
    for requirement, places in zip(settings.require, planned, strict=True):
        rule = parse_rule(requirement.rule)
        checks = [
            scope.place | check_rule(rule, measured, scope.measurement.rows, settings, fail_alpha)
            for scope, measured in places
        ]
        # A stratum with one group is skipped, but an attribute that is compared nowhere has not passed.
        judged = [check for check in checks if check["verdict"]]
        uncompared = {tuple(check["by"]) for check in checks} - {tuple(check["by"]) for check in judged}
        verdict = combine([check["verdict"] for check in judged] + ["undecided"] * len(uncompared))
        result = {
            "rule": requirement.rule,
            "metric": rule.name,
            "kind": "ratio" if rule.is_ratio else "range",
            "bound": rule.bound,
            "verdict": verdict,
            "rows_needed": _soonest_verdict(rule, checks) if verdict == "undecided" else None,
            "checks": checks,
            "attributes_not_judged": [name for name in attributes if not any(name in one["by"] for one in checks)],
            "not_compared": _not_compared(rule, places),
            "doubts": [],
        }
        if reason := _one_answer(rule, places, settings):
            doubt(result, reason)
        elif copies and verdict == "pass" and not _passes_without(copies, rule, places, settings):
            doubt(result, _too_many_copies(copies))
        results.append(result)
    return results


def _not_compared(rule: Rule, places: Places) -> list[dict[str, Any]]:
    """For each grouping, the rows that its checks leave out: in slices that don't count, or alone in a stratum."""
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
        {"by": list(by), "rows": sum(rows.values()), "strata_with_one_group": list(alone.get(by, {}))}
        for by, rows in left_out.items()
    ]


def _one_answer(rule: Rule, places: Places, settings: AuditSettings) -> str | None:
    """Why the rule is met for nothing, if everyone whom it compares has the same answer."""
    metric = rule.metrics[0]
    needs = places[0][0].measurement.needs[metric]
    kind = next((kind for kind in ("decision", "score") if kind in needs), None)
    comparing = [measured for _, measured in places if len(measured.counted(metric)) > 1]
    if kind is None:
        return None
    # A metric such as precision has no value where nobody is selected, so then all slices are looked at.
    spans = [[one.answers[index] for index in one.counted(metric)] for one in comparing]
    if not any(vary(some, kind) for some in spans or [measured.answers for _, measured in places]):
        where = " in their stratum" if "stratum" in places[0][0].place else ""
        return f"Everyone who is compared got one answer, the same {kind} as all others{where}. That is not a pass."
    on_its_side = (rule_estimates(rule, measured, settings)[0].value.any() for measured in comparing)
    if metric == "above_median_rate" and comparing and not any(on_its_side):
        return "So many scores are tied at the median that everyone who is compared got one answer. That is not a pass."
    return None


def _passes_without(copies: Copies, rule: Rule, places: Places, settings: AuditSettings) -> bool:
    """Whether every check would still pass if each row were copied as often as the most copied one."""
    comparing = [measured for _, measured in places if len(measured.slices) > 1]
    return all(passes_with_fewer_rows(rule, measured, settings, copies.most) for measured in comparing)


def _too_many_copies(copies: Copies) -> str:
    return (
        f"Copies are no further evidence, and {copies.evidence}. Remove the copies, or name the column that "
        "identifies a person with `person` (--person)."
    )


def _soonest_verdict(rule: Rule, checks: list[dict[str, Any]]) -> int | None:
    """One check that ends outside its bound is enough to fail, while a pass waits for them all."""
    open_checks = [check for check in checks if "rows_needed" in check]
    if failing := [check["rows_needed"] for check in open_checks if not is_within(rule, check["value"])]:
        return min(filter(None, failing), default=None)
    needed = [check["rows_needed"] for check in open_checks]
    return max(needed) if needed and all(needed) else None


def _planned(
    requirement: Requirement, scopes: Sequence[Scope], attributes: Mapping[str, Any]
) -> Iterable[tuple[Scope, Measured]]:
    metric = parse_rule(requirement.rule).metrics[0]
    able = [scope for scope in scopes if metric not in scope.measurement.unavailable]
    if not able:
        reason = scopes[-1].measurement.unavailable[metric]
        raise InputError(f"the requirement {requirement.rule!r} can't be judged: {reason}.")
    named = {find_attribute(name, attributes) for name in requirement.attributes}
    for scope in able:
        for measured in scope.measurement.groupings:
            if not named or set(measured.by) <= named:
                yield scope, measured
