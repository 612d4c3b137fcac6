"""One rule on one grouping: where the whole interval lies against the bound."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evenhand.fairness.measurement import Measured
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS, METRICS
from evenhand.fairness.reference import significance
from evenhand.fairness.rules import Rule
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.stats.gaps import joint_gap
from evenhand.fairness.stats.intervals import Estimates, Figure, figure
from evenhand.fairness.summaries import compared

MOST_GROWTH = 2.0**20


def is_within(rule: Rule, value: float) -> bool:
    return value >= rule.bound if rule.is_ratio else value <= rule.bound


def rule_estimates(rule: Rule, measured: Measured, settings: AuditSettings) -> list[Estimates]:
    """What the rule compares, for each of its metrics. An impact ratio is about the favourable side."""
    flip = rule.name in IMPACT_RATIOS and not settings.favoured
    return [compared(measured, metric, flip) for metric in rule.metrics]


def check_rule(rule: Rule, measured: Measured, rows: int, settings: AuditSettings, fail_alpha: float) -> dict[str, Any]:
    parts = rule_estimates(rule, measured, settings)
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
        if not is_within(rule, interval["value"]):
            check["extremes"] = _extremes(rule, measured, parts, settings.alpha)
    return check


def _extremes(rule: Rule, measured: Measured, parts: Sequence[Estimates], alpha: float) -> dict[str, Any]:
    """Whether the two slices that are furthest apart differ at all, which is easier to show than by how much."""

    def distance(part: Estimates) -> float:
        return float(np.ptp(part.value) / (part.value.max() if rule.is_ratio else 1))

    metric, part = max(zip(rule.metrics, parts, strict=True), key=lambda pair: distance(pair[1]))
    ends = [part.value.argmin(), part.value.argmax()]
    # They were picked for being furthest apart, so Bonferroni's adjustment is over every pair that could have been.
    pairs = sum(math.comb(len(one), 2) for one in parts)
    p_value = min(significance(part[ends])["p_value"] * pairs, 1.0)
    lowest, highest = (measured.slices[index] for index in measured.counted(metric)[ends])
    return {"lowest": lowest, "highest": highest, "pairs": pairs, "p_value": p_value, "significant": p_value < alpha}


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
    within = [is_within(rule, interval[end]) for end in ("low", "high")]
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


def passes_with_fewer_rows(rule: Rule, measured: Measured, settings: AuditSettings, divisor: int) -> bool:
    parts = [Estimates(part.value, part.size / divisor) for part in rule_estimates(rule, measured, settings)]
    return _side(rule, _interval(rule, parts, settings.alpha, settings.alpha)) == "pass"
