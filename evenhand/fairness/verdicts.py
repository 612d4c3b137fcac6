"""Pass, fail or undecided: where a requirement's whole interval lies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.core.errors import InputError
from evenhand.fairness.gaps import joint_gap
from evenhand.fairness.intervals import Estimates, Figure, figure
from evenhand.fairness.measurement import Measured, Measurement
from evenhand.fairness.metrics import IMPACT_RATIOS, METRICS
from evenhand.fairness.reference import find_attribute
from evenhand.fairness.rules import Requirement, Rule, parse_rule
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.summaries import compared

MOST_GROWTH = 2.0**20


@dataclass(frozen=True)
class Scope:
    """A part of the audit that is judged by itself, such as one class within one stratum."""

    place: dict[str, str]
    measurement: Measurement


def combine(verdicts: Iterable[str]) -> str:
    found = set(verdicts)
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "undecided"


def judge(scopes: Sequence[Scope], attributes: Mapping[str, Any], settings: AuditSettings) -> list[dict[str, Any]]:
    planned = [list(_planned(requirement, scopes, attributes)) for requirement in settings.require]
    # A pass needs every check to pass, so more checks don't make a wrong pass likelier. One check is enough
    # to fail, so they share that error rate.
    fail_alpha = settings.alpha / max(sum(map(len, planned)), 1)
    results = []
    for requirement, places in zip(settings.require, planned, strict=True):
        rule = parse_rule(requirement.rule)
        checks = [
            scope.place | _check(rule, measured, scope.measurement.rows, settings, fail_alpha)
            for scope, measured in places
        ]
        # A stratum with one group is skipped, but an attribute that is compared nowhere has not passed.
        judged = [check for check in checks if check["verdict"]]
        uncompared = {tuple(check["by"]) for check in checks} - {tuple(check["by"]) for check in judged}
        verdict = combine([check["verdict"] for check in judged] + ["undecided"] * len(uncompared))
        results.append(
            {
                "rule": requirement.rule,
                "metric": rule.name,
                "kind": "ratio" if rule.is_ratio else "range",
                "bound": rule.bound,
                "verdict": verdict,
                "rows_needed": _soonest_verdict(rule, checks) if verdict == "undecided" else None,
                "checks": checks,
            }
        )
    return results


def _soonest_verdict(rule: Rule, checks: list[dict[str, Any]]) -> int | None:
    """One check that ends outside its bound is enough to fail, while a pass waits for them all."""
    open_checks = [check for check in checks if "rows_needed" in check]
    if failing := [check["rows_needed"] for check in open_checks if not _is_within(rule, check["value"])]:
        return min(filter(None, failing), default=None)
    needed = [check["rows_needed"] for check in open_checks]
    return max(needed) if needed and all(needed) else None


def _is_within(rule: Rule, value: float) -> bool:
    return value >= rule.bound if rule.is_ratio else value <= rule.bound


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


def _check(rule: Rule, measured: Measured, rows: int, settings: AuditSettings, fail_alpha: float) -> dict[str, Any]:
    flip = rule.name in IMPACT_RATIOS and not settings.favoured
    parts = [compared(measured, metric, flip) for metric in rule.metrics]
    left_out = measured.left_out(*rule.metrics)
    for entry in left_out:
        entry["by_setting"] |= settings.exclude_undefined
    interval = _interval(rule, parts, settings.alpha, fail_alpha)
    check = {"by": measured.by, **interval, "verdict": _side(rule, interval), "left_out": left_out}
    if len(measured.slices) < 2:
        return check | {"verdict": None, "reason": f"there is only one group of {' × '.join(measured.by)} to compare"}
    if check["verdict"] == "pass" and not all(entry["by_setting"] for entry in left_out):
        reason = "some slices have no value; set exclude_undefined or min_size to judge without them"
        return check | {"verdict": "undecided", "reason": reason}
    if check["verdict"] == "undecided" and interval["value"] is not None:
        sizes = np.concatenate([part.size for part in parts])
        slices = np.concatenate([measured.counted(metric) for metric in rule.metrics])
        check["least_evidence"] = {"slice": measured.slices[slices[sizes.argmin()]], "size": float(sizes.min())}
        check["fails_alone"] = _side(rule, _interval(rule, parts, settings.alpha, settings.alpha)) == "fail"
        check["rows_needed"] = _rows_needed(rule, parts, rows, settings.alpha, fail_alpha)
    return check


def _interval(rule: Rule, parts: Sequence[Estimates], alpha: float, fail_alpha: float) -> Figure:
    scale = 1 - METRICS[rule.metrics[0]].floor
    for_pass = joint_gap(parts, alpha, is_ratio=rule.is_ratio, scale=scale)
    if for_pass["value"] is None or fail_alpha == alpha:
        return for_pass
    for_fail = joint_gap(parts, fail_alpha, is_ratio=rule.is_ratio, scale=scale)
    lower, upper = (for_pass, for_fail) if rule.is_ratio else (for_fail, for_pass)
    return figure(for_pass["value"], lower["low"], upper["high"])


def _side(rule: Rule, interval: Figure) -> str:
    if interval["value"] is None:
        return "undecided"
    within = [_is_within(rule, interval[end]) for end in ("low", "high")]
    return "pass" if all(within) else "undecided" if any(within) else "fail"


def _rows_needed(rule: Rule, parts: Sequence[Estimates], rows: int, alpha: float, fail_alpha: float) -> int | None:
    """The rows at which today's values and slice shares would give a verdict; None if it sits on the bound."""

    def decided(growth: float) -> bool:
        grown = [Estimates(part.value, part.size * growth) for part in parts]
        return _side(rule, _interval(rule, grown, alpha, fail_alpha)) != "undecided"

    low, high = 1.0, MOST_GROWTH
    if not decided(high):
        return None
    while high > 1.05 * low:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if decided(middle) else (middle, high)
    step = 10 ** max(len(str(int(rows * high))) - 2, 0)
    return int(np.ceil(rows * high / step) * step)
