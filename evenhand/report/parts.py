"""Finding one's way around an audit report."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import (
    Audit,
    BrokenPair,
    Check,
    Figure,
    Gap,
    GapChange,
    Part,
    Place,
    RequirementResult,
    RuleInPeriod,
    Slice,
    SliceResult,
    Summary,
)
from evenhand.fairness.rules import parse_rule

# A part of the audit, and where it lies in words, such as "within nurse". That is empty for the whole.
Placed = tuple[str, Part]
G = TypeVar("G", Gap, GapChange)
MOST_CHECKS = 300


def parts(audit: Part) -> Iterator[Placed]:
    """The whole, then each class and stratum, and likewise for each stage. Parts with no figures are skipped."""
    for place, part in whole_and_stages(audit):
        yield from _with_classes(part, place)
        yield from _stratum_parts(part, place)


def whole_and_stages(audit: Part) -> Iterator[Placed]:
    yield "over the whole funnel" if "stages" in audit else "", audit
    for stage in audit.get("stages", []):
        yield f"at {stage['stage']}", stage


def pooled_parts(audit: Part) -> Iterator[Placed]:
    """The whole, its classes and its stages, without strata."""
    for place, part in whole_and_stages(audit):
        yield from _with_classes(part, place)


def _with_classes(part: Part, place: str) -> Iterator[Placed]:
    if part["gaps"]:
        yield place, part
    for of_class in part.get("classes", []):
        yield from _with_classes(of_class, f"{place} for {of_class['class']}".strip())


def _stratum_parts(part: Part, place: str) -> Iterator[Placed]:
    for stratum in part.get("strata", []):
        yield from _with_classes(stratum, f"{place} within {stratum['stratum']}".strip())


def judged_parts(audit: Audit) -> list[Placed]:
    """With strata, gaps are judged inside them only."""
    if "strata" not in audit:
        return list(pooled_parts(audit))
    return [found for place, part in whole_and_stages(audit) for found in _stratum_parts(part, place)]


def place_of(check: Check | BrokenPair | RuleInPeriod, *, with_estimate: bool = True) -> str:
    words = [" × ".join(check["by"])]
    if "stage" in check:
        words.append(f"at {check['stage']}")
    if "stratum" in check:
        words.append(f"within {check['stratum']}")
    if "class" in check:
        words.append(f"for {check['class']}")
    if with_estimate and (estimate := check.get("estimate")):
        words.append(f"({estimate} estimate)")
    return " ".join(words)


def available(part: Summary) -> list[str]:
    return list(dict.fromkeys(gap["metric"] for gap in part["gaps"]))


def key_metrics(audit: Audit, part: Part) -> list[str]:
    """What a reader should see first: what was required, who is selected, and who is wrongly turned down."""
    present = available(part)
    required = [name for one in audit["requirements"] for name in parse_rule(one["rule"]).metrics]
    plug_ins = [name for name in present if name not in METRICS]
    selection = "selection_rate" if "selection_rate" in present else "above_median_rate"
    errors = ["tpr", "fpr"] if audit["favourable"] else ["fpr", "tpr"]
    numbers = ["mean_prediction", "mean_error", "mae", "mean_outcome"]
    aucs = [] if "estimated" in audit else ["bpsn_auc"]
    wanted = dict.fromkeys(
        [*required, *plug_ins, selection, "exposure", "exposure_per_relevance", *errors, *aucs, *numbers]
    )
    return [name for name in wanted if name in present] or present


def overall_figures(part: Summary) -> dict[str, Figure]:
    """The few that say how good the model is."""
    names = ["selection_rate", "accuracy", "auc", "mean_outcome", "mae", "rmse"]
    return {
        name: part["overall"][name]
        for name in names
        if name in part["overall"] and part["overall"][name]["value"] is not None
    }


def slices_by(part: Summary, by: list[str]) -> list[SliceResult]:
    return [entry for entry in part["slices"] if list(entry["slice"]) == by]


def slice_entry(part: Summary, values: Slice) -> SliceResult:
    return next(entry for entry in part["slices"] if entry["slice"] == values)


def gap_entry(gaps: Sequence[G], metric: str, by: list[str]) -> G | None:
    """An earlier model may lack a metric, and then there is no change in it either."""
    return next((gap for gap in gaps if gap["metric"] == metric and gap["by"] == by), None)


def find_part(audit: Part, place: Place) -> Part:
    part = audit
    if "stage" in place:
        part = next(one for one in part["stages"] if one["stage"] == place["stage"])
    if "stratum" in place:
        part = next(one for one in part["strata"] if one["stratum"] == place["stratum"])
    if "class" in place:
        part = next(one for one in part["classes"] if one["class"] == place["class"])
    return part


def worst_checks(requirement: RequirementResult) -> list[Check]:
    """All in their own order, unless they are too many for a page."""
    checks = requirement["checks"]
    if len(checks) <= MOST_CHECKS:
        return checks
    sign, order = 1 if requirement["kind"] == "ratio" else -1, ["fail", "undecided", None, "pass"]
    return sorted(checks, key=lambda one: (order.index(one["verdict"]), sign * (one["value"] or 0.0)))[:MOST_CHECKS]
