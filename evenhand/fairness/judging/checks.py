"""One rule on one grouping: where the whole interval lies against the bound."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.core.results import Verdict
from evenhand.fairness.measuring.measurement import SMALL_SLICE, Measured
from evenhand.fairness.measuring.reference import reference_slice
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS
from evenhand.fairness.results import Check, Extremes, Figure, LeastEvidence, LeftOut, Place, Slice, TellingPair, figure
from evenhand.fairness.rules import Rule
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.deciding import ComparedPairs, deciding_interval
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.fairness.stats.multiplicity import bonferroni_z

MOST_GROWTH = 2.0**20
TOO_THIN = f"an interval can't be relied on with under {FEWEST_CASES} independent cases, or with values that never vary"


def is_within(rule: Rule, value: float) -> bool:
    return value >= rule.bound if rule.is_ratio else value <= rule.bound


class Comparisons(NamedTuple):
    """All that one rule compares in one grouping. Each of the `parts` has its own `slices` and one of the `metrics`."""

    measured: Measured
    parts: list[ComparedPairs]
    slices: list[list[Slice]]
    metrics: list[str]
    left_out: list[LeftOut]
    reference: int | None
    rows_compared: int | None = None
    overlap: float | None = None


def takes_other_side(rule: Rule, spec: AuditSpec) -> bool:
    """An impact ratio is about the favourable side."""
    return rule.name in IMPACT_RATIOS and not spec.favoured


def rule_estimates(rule: Rule, measured: Measured, spec: AuditSpec) -> list[Estimates]:
    """What the rule compares, for each of its metrics."""
    return [measured.compared(metric, opposite=takes_other_side(rule, spec)) for metric in rule.metrics]


def raw_comparisons(rule: Rule, measured: Measured, spec: AuditSpec) -> Comparisons:
    """A part for each of the rule's metrics. Without a reference all pairs are taken, which asks more of a pass."""
    reference = counted_reference(rule, measured, spec)
    parts, slices = [], []
    for metric, estimates in zip(rule.metrics, rule_estimates(rule, measured, spec), strict=True):
        counted = measured.counted(metric).tolist()
        parts.append(ComparedPairs(estimates, None if reference is None else counted.index(reference)))
        slices.append([measured.slices[index] for index in counted])
    return Comparisons(measured, parts, slices, list(rule.metrics), measured.left_out(*rule.metrics), reference)


def check_rule(
    rule: Rule, place: Place, comparisons: Comparisons, rows: int, spec: AuditSpec, fail_alpha: float
) -> Check:
    measured, parts, slices, metrics, left_out, reference, rows_compared, overlap = comparisons
    for entry in left_out:
        entry["by_setting"] |= spec.exclude_undefined
    interval = deciding_interval(parts, spec.alpha, fail_alpha, is_ratio=rule.is_ratio)
    check: Check = {
        **place,
        "by": measured.by,
        "value": interval["value"],
        "low": interval["low"],
        "high": interval["high"],
        "verdict": _relied_on(_side(rule, interval), rule, parts, spec.alpha, fail_alpha),
        "left_out": left_out,
        "pairs": sum(part.count for part in parts),
    }
    if measured.estimator:
        check["estimate"] = measured.estimator
    if rule.against_reference:
        check["reference"] = None if reference is None else measured.slices[reference]
    if rows_compared is not None:
        check["rows_compared"] = rows_compared
    if overlap is not None:
        check["overlap"] = overlap
    if check["verdict"] and interval["value"] is not None:
        alphas = spec.alpha, fail_alpha
        # Where nobody looks beyond the bound, the nearest to it tells more than the best known.
        is_only_unsure = check["verdict"] == "undecided" and is_within(rule, interval["value"])
        has_two = all((part.estimates.size >= SMALL_SLICE).sum() > 1 for part in parts)
        fewest = SMALL_SLICE if is_only_unsure and has_two else 0
        if telling := telling_pair(
            parts, slices, metrics, check["verdict"], alphas, is_ratio=rule.is_ratio, fewest=fewest
        ):
            check["telling"] = telling
        if telling and check["verdict"] != "pass" and check["pairs"] > 1:
            widest = telling_pair(parts, slices, metrics, "fail", alphas, is_ratio=rule.is_ratio, fewest=SMALL_SLICE)
            told = rule._replace(bound=telling["figure"]["value"])
            if widest and widest["differ"] and not is_within(told, widest["figure"]["value"]):
                check["widest"] = widest

    if len(measured.slices) < 2:
        check["verdict"] = None
        check["reason"] = f"there is only one group of {' × '.join(measured.by)} to compare"
    elif interval["value"] is None:
        check["reason"] = interval["reason"]
    elif check["verdict"] == "pass" and not all(entry["by_setting"] for entry in left_out):
        check["verdict"] = "undecided"
        check["reason"] = "some slices have no value; set exclude_undefined or min_size to judge without them"
    elif check["verdict"] == "undecided":
        if has_thin := any(part.estimates.is_thin.any() for part in parts):
            check["reason"] = TOO_THIN
        check["least_evidence"] = _least_evidence(comparisons)
        check["fails_alone"] = _verdict(rule, parts, spec.alpha, spec.alpha) == "fail"
        check["rows_needed"] = _rows_needed(rule, parts, rows, spec.alpha, fail_alpha)
        if not (is_within(rule, interval["value"]) or has_thin):
            check["extremes"] = _extremes(rule, comparisons, spec.alpha)
    return check


def passes_with_fewer_rows(rule: Rule, comparisons: Comparisons, alpha: float, divisor: int) -> bool:
    return _verdict(rule, [part.with_evidence(1 / divisor) for part in comparisons.parts], alpha, alpha) == "pass"


def fails(rule: Rule, comparisons: Comparisons, fail_alpha: float) -> bool:
    return _verdict(rule, comparisons.parts, fail_alpha, fail_alpha) == "fail"


def counted_reference(rule: Rule, measured: Measured, spec: AuditSpec) -> int | None:
    """The slice that the rule compares the others with. It must count in every one of the rule's metrics."""
    reference = reference_slice(measured.by, measured.slices, spec) if rule.against_reference else None
    if reference is None or not all(reference in measured.counted(metric) for metric in rule.metrics):
        return None
    return reference


def _side(rule: Rule, interval: Figure) -> Verdict:
    if interval["value"] is None:
        return "undecided"
    ends_within = [is_within(rule, interval["low"]), is_within(rule, interval["high"])]
    if all(ends_within):
        return "pass"
    return "undecided" if any(ends_within) else "fail"


def _verdict(rule: Rule, parts: Sequence[ComparedPairs], alpha: float, fail_alpha: float) -> Verdict:
    side = _side(rule, deciding_interval(parts, alpha, fail_alpha, is_ratio=rule.is_ratio))
    return _relied_on(side, rule, parts, alpha, fail_alpha)


def _relied_on(side: Verdict, rule: Rule, parts: Sequence[ComparedPairs], alpha: float, fail_alpha: float) -> Verdict:
    """With a thin slice there is no pass, and a fail must stand without it."""
    if side == "undecided" or not any(part.estimates.is_thin.any() for part in parts):
        return side
    reliable = [kept for part in parts if len((kept := part.without_thin()).estimates) > 1]
    fails = bool(reliable) and _verdict(rule, reliable, alpha, fail_alpha) == "fail"
    return "fail" if fails else "undecided"


def _least_evidence(comparisons: Comparisons) -> LeastEvidence:
    sizes = np.concatenate([part.estimates.size for part in comparisons.parts])
    slices = [values for of_part in comparisons.slices for values in of_part]
    return LeastEvidence(slice=slices[sizes.argmin()], size=float(sizes.min()))


def _extremes(rule: Rule, comparisons: Comparisons, alpha: float) -> Extremes:
    """Whether the two slices that are furthest apart differ at all, which is easier to show than by how much."""
    parts = comparisons.parts
    ends_by_part = [part.furthest_apart(is_ratio=rule.is_ratio) for part in parts]
    candidates = [part.estimates[ends] for part, ends in zip(parts, ends_by_part, strict=True)]
    distances = [np.ptp(pair.value) / (pair.value.max() if rule.is_ratio else 1) for pair in candidates]
    widest = int(np.argmax(distances))
    ends = ends_by_part[widest]
    lowest, highest = (comparisons.slices[widest][index] for index in ends)

    # They were picked for being furthest apart, so Bonferroni's adjustment is over every pair that could have been.
    pairs = sum(part.count for part in parts)
    p_value = min(candidates[widest].test_pair()["p_value"] * pairs, 1.0)
    return Extremes(lowest=lowest, highest=highest, pairs=pairs, p_value=p_value, significant=p_value < alpha)


def _rows_needed(rule: Rule, parts: Sequence[ComparedPairs], rows: int, alpha: float, fail_alpha: float) -> int | None:
    """The rows at which today's values and slice shares would give a verdict; None if it sits on the bound."""

    def is_decided(growth: float) -> bool:
        grown = [part.with_evidence(growth) for part in parts]
        return _verdict(rule, grown, alpha, fail_alpha) != "undecided"

    return rows_at_which(is_decided, rows)


def rows_at_which(is_enough: Callable[[float], bool], rows: int) -> int | None:
    """The least multiple of `rows` that is enough, rounded up to two significant digits. None if there is none."""
    too_little, enough = 1.0, MOST_GROWTH
    if not is_enough(enough):
        return None
    while enough > 1.05 * too_little:
        middle = (too_little * enough) ** 0.5
        if is_enough(middle):
            enough = middle
        else:
            too_little = middle
    return rounded_up(rows * enough)


def rounded_up(count: float) -> int:
    """To two significant digits: a count of rows or people to gather is no more exact than that."""
    step = 10 ** max(len(str(int(count))) - 2, 0)
    return int(np.ceil(count / step) * step)


# The two slices that tell why a check ended as it did.
#
# The extremes are often the smallest slices: one row that was turned down makes a ratio of 0. Unless the check passed,
# each pair therefore gets the benefit of the doubt before the furthest apart is taken. That favours the largest slices,
# so the widest pair that surely differs is told too.

# Standard errors of benefit where the check is undecided: enough to pass over a handful of rows, but not a small group.
LIKELY = 1.0


def telling_pair(
    parts: Sequence[ComparedPairs],
    slices: Sequence[list[Slice]],
    metrics: Sequence[str],
    verdict: Verdict,
    alphas: tuple[float, float],
    *,
    is_ratio: bool,
    fewest: int = 0,
) -> TellingPair | None:
    """Each of the `parts` has its slices and its metric. `alphas` are the error rates of a pass and of a fail.

    With `fewest`, it is simply the furthest apart among the slices with so many cases.
    """
    alpha, fail_alpha = alphas
    candidates = []
    for part, names, metric in zip(parts, slices, metrics, strict=True):
        is_kept = ~part.estimates.is_thin & (part.estimates.size >= fewest)
        reliable = part.among(is_kept)
        fail_z = part.joint_z(fail_alpha / len(parts))
        is_thin = len(reliable.estimates) < 2
        if not is_thin:
            part, names = reliable, [names[index] for index in np.flatnonzero(is_kept)]
        z = 0.0 if fewest else {"pass": 0.0, "undecided": LIKELY, "fail": fail_z}[verdict]
        if found := part.surest_apart(z, is_ratio=is_ratio):
            distance, (lower, higher) = found
            pair = ComparedPairs(part.estimates[[lower, higher]])
            candidates.append(((not is_thin, distance), pair, fail_z, metric, names[lower], names[higher]))
    if not candidates:
        return None

    (is_reliable, _), pair, fail_z, metric, lower_slice, higher_slice = max(candidates, key=lambda one: one[0])
    for_pass, for_fail = (pair.worst_pair(z, is_ratio=is_ratio) for z in (bonferroni_z(1, alpha), fail_z))
    if for_pass["value"] is None or for_fail["value"] is None:
        return None
    # The same two ends as the check's own interval.
    low, high = (for_pass["low"], for_fail["high"]) if is_ratio else (for_fail["low"], for_pass["high"])
    return TellingPair(
        metric=metric,
        lower=lower_slice,
        higher=higher_slice,
        values=pair.estimates.value.tolist(),
        figure=figure(for_pass["value"], low, high),
        differ=is_reliable and bool(high < 1 if is_ratio else low > 0),
    )
