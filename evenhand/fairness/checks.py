"""One rule on one grouping: where the whole interval lies against the bound."""

import math
from collections.abc import Sequence

import numpy as np

from evenhand.core.results import Verdict
from evenhand.fairness.measurement import Measured
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS
from evenhand.fairness.results import Check, Extremes, Figure, LeastEvidence, Place, figure
from evenhand.fairness.rules import Rule
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.gaps import joint_gap

MOST_GROWTH = 2.0**20


def is_within(rule: Rule, value: float) -> bool:
    return value >= rule.bound if rule.is_ratio else value <= rule.bound


def rule_estimates(rule: Rule, measured: Measured, settings: AuditSettings) -> list[Estimates]:
    """What the rule compares, for each of its metrics. An impact ratio is about the favourable side."""
    opposite = rule.name in IMPACT_RATIOS and not settings.favoured
    return [measured.compared(metric, opposite=opposite) for metric in rule.metrics]


def check_rule(
    rule: Rule, place: Place, measured: Measured, rows: int, settings: AuditSettings, fail_alpha: float
) -> Check:
    parts = rule_estimates(rule, measured, settings)
    left_out = measured.left_out(*rule.metrics)
    for entry in left_out:
        entry["by_setting"] |= settings.exclude_undefined
    interval = _interval(rule, parts, settings.alpha, fail_alpha)
    check: Check = {
        **place,
        "by": measured.by,
        "value": interval["value"],
        "low": interval["low"],
        "high": interval["high"],
        "verdict": _side(rule, interval),
        "left_out": left_out,
    }

    if len(measured.slices) < 2:
        check["verdict"] = None
        check["reason"] = f"there is only one group of {' × '.join(measured.by)} to compare"
    elif interval["value"] is None:
        check["reason"] = interval["reason"]
    elif check["verdict"] == "pass" and not all(entry["by_setting"] for entry in left_out):
        check["verdict"] = "undecided"
        check["reason"] = "some slices have no value; set exclude_undefined or min_size to judge without them"
    elif check["verdict"] == "undecided":
        check["least_evidence"] = _least_evidence(rule, measured, parts)
        check["fails_alone"] = _verdict(rule, parts, settings.alpha, settings.alpha) == "fail"
        check["rows_needed"] = _rows_needed(rule, parts, rows, settings.alpha, fail_alpha)
        if not is_within(rule, interval["value"]):
            check["extremes"] = _extremes(rule, measured, parts, settings.alpha)
    return check


def passes_with_fewer_rows(rule: Rule, measured: Measured, settings: AuditSettings, divisor: int) -> bool:
    parts = [part.with_evidence(1 / divisor) for part in rule_estimates(rule, measured, settings)]
    return _verdict(rule, parts, settings.alpha, settings.alpha) == "pass"


def _interval(rule: Rule, parts: Sequence[Estimates], alpha: float, fail_alpha: float) -> Figure:
    """The end that decides a pass is at `alpha`, and the end that decides a fail at `fail_alpha`."""
    for_pass = joint_gap(parts, alpha, is_ratio=rule.is_ratio)
    for_fail = for_pass if fail_alpha == alpha else joint_gap(parts, fail_alpha, is_ratio=rule.is_ratio)
    if for_pass["value"] is None or for_fail["value"] is None:
        return for_pass
    if rule.is_ratio:
        return figure(for_pass["value"], for_pass["low"], for_fail["high"])
    return figure(for_pass["value"], for_fail["low"], for_pass["high"])


def _side(rule: Rule, interval: Figure) -> Verdict:
    if interval["value"] is None:
        return "undecided"
    ends_within = [is_within(rule, interval["low"]), is_within(rule, interval["high"])]
    if all(ends_within):
        return "pass"
    return "undecided" if any(ends_within) else "fail"


def _verdict(rule: Rule, parts: Sequence[Estimates], alpha: float, fail_alpha: float) -> Verdict:
    return _side(rule, _interval(rule, parts, alpha, fail_alpha))


def _least_evidence(rule: Rule, measured: Measured, parts: Sequence[Estimates]) -> LeastEvidence:
    sizes = np.concatenate([part.size for part in parts])
    slices = np.concatenate([measured.counted(metric) for metric in rule.metrics])
    return LeastEvidence(slice=measured.slices[slices[sizes.argmin()]], size=float(sizes.min()))


def _extremes(rule: Rule, measured: Measured, parts: Sequence[Estimates], alpha: float) -> Extremes:
    """Whether the two slices that are furthest apart differ at all, which is easier to show than by how much."""
    distances = [np.ptp(part.value) / (part.value.max() if rule.is_ratio else 1) for part in parts]
    widest = int(np.argmax(distances))
    estimates = parts[widest]
    ends = [int(estimates.value.argmin()), int(estimates.value.argmax())]
    lowest, highest = (measured.slices[index] for index in measured.counted(rule.metrics[widest])[ends])

    # They were picked for being furthest apart, so Bonferroni's adjustment is over every pair that could have been.
    pairs = sum(math.comb(len(part), 2) for part in parts)
    p_value = min(estimates[ends].test_pair()["p_value"] * pairs, 1.0)
    return Extremes(lowest=lowest, highest=highest, pairs=pairs, p_value=p_value, significant=p_value < alpha)


def _rows_needed(rule: Rule, parts: Sequence[Estimates], rows: int, alpha: float, fail_alpha: float) -> int | None:
    """The rows at which today's values and slice shares would give a verdict; None if it sits on the bound."""

    def is_decided(growth: float) -> bool:
        grown = [part.with_evidence(growth) for part in parts]
        return _verdict(rule, grown, alpha, fail_alpha) != "undecided"

    too_little, enough = 1.0, MOST_GROWTH
    if not is_decided(enough):
        return None
    while enough > 1.05 * too_little:
        middle = (too_little * enough) ** 0.5
        if is_decided(middle):
            enough = middle
        else:
            too_little = middle

    # Rounded up to two significant digits.
    needed = rows * enough
    step = 10 ** max(len(str(int(needed))) - 2, 0)
    return int(np.ceil(needed / step) * step)
