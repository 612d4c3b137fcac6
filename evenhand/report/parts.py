"""Finding one's way around an audit report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar, cast

from evenhand.core.results import Subject
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.metrics.quantiles import DISTRIBUTION_GAP
from evenhand.fairness.results import (
    Audit,
    BrokenPair,
    Check,
    Figure,
    Gap,
    GapChange,
    LeftOut,
    Part,
    Place,
    Report,
    RequirementResult,
    RuleInPeriod,
    Slice,
    SliceResult,
    Summary,
)
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import NAMED
from evenhand.messages.notice import Notice, restored

# A part of the audit, and where it lies in words, such as "within nurse". That is empty for the whole.
Placed = tuple[str, Part]
G = TypeVar("G", Gap, GapChange)
MOST_CHECKS = 300
_PREPOSITIONS = {"stage": "at", "stratum": "within", "class": "for"}


def located_parts(audit: Part) -> Iterator[tuple[Place, Part]]:
    """The whole, then each class and stratum, and likewise for each stage. Parts with no figures are skipped."""
    for stage in (audit, *audit.get("stages", [])):
        for stratum in (stage, *stage.get("strata", [])):
            for part in (stratum, *stratum.get("classes", [])):
                if part["gaps"]:
                    # A part knows its own stage, stratum or class, but not those that it lies in.
                    yield only_the_place({**stage, **stratum, **part}), part


def only_the_place(found: Mapping[str, object]) -> Place:
    return cast(Place, {key: found[key] for key in _PREPOSITIONS if key in found})


def _in_words(place: Place) -> list[str]:
    return [f"{_PREPOSITIONS[key]} {name}" for key, name in only_the_place(place).items()]


def _said_in(audit: Part, place: Place) -> str:
    is_whole_funnel = "stages" in audit and "stage" not in place
    return " ".join(["over the whole funnel"] * is_whole_funnel + _in_words(place))


def parts(audit: Part) -> Iterator[Placed]:
    return ((_said_in(audit, place), part) for place, part in located_parts(audit))


def whole_and_stages(audit: Part) -> list[Placed]:
    return [(_said_in(audit, part), part) for part in (audit, *audit.get("stages", []))]


def pooled_parts(audit: Part) -> list[Placed]:
    """The whole, its classes and its stages, without strata."""
    return [(_said_in(audit, place), part) for place, part in located_parts(audit) if "stratum" not in place]


def is_judged(audit: Audit, place: Place) -> bool:
    """With strata, gaps are judged inside them only."""
    return ("stratum" in place) == ("strata" in audit)


def judged_parts(audit: Audit) -> list[Placed]:
    return [(_said_in(audit, place), part) for place, part in located_parts(audit) if is_judged(audit, place)]


def place_of(check: Check | BrokenPair | RuleInPeriod, *, with_estimate: bool = True) -> str:
    words = [" × ".join(check["by"]), *_in_words(check)]
    if with_estimate and (estimate := check.get("estimate")):
        words.append(f"({estimate} estimate)")
    return " ".join(words)


def finest_grouping(audit: Audit) -> list[str]:
    return audit["sensitive"] or [NAMED]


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
    numbers += ["median_prediction" if "median_prediction" in present else "median_outcome", DISTRIBUTION_GAP]
    aucs = [] if "estimated" in audit else ["bpsn_auc"]
    wanted = dict.fromkeys(
        [*required, *plug_ins, selection, "exposure", "exposure_per_relevance", *errors, *aucs, *numbers]
    )
    return [name for name in wanted if name in present] or present


def of_slices(metrics: Iterable[str]) -> list[str]:
    """Those in which a slice has a value of its own."""
    return [name for name in metrics if not METRICS[name].is_of_pairs]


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


def summary_of(audit: Audit, check: Check) -> Summary:
    part = find_part(audit, check)
    return part["estimates"][check["estimate"]] if "estimate" in check else part


def left_out_groups(audit: Audit, requirement: RequirementResult) -> Iterator[tuple[Check, LeftOut, int]]:
    """Each group that one of its checks did not compare, with its rows."""
    for check in (check for check in requirement["checks"] if check["left_out"]):
        rows = {frozenset(entry["slice"].items()): entry["rows"] for entry in summary_of(audit, check)["slices"]}
        yield from ((check, one, rows[frozenset(one["slice"].items())]) for one in check["left_out"])


def notes_of(audit: Audit, data_set: Subject | None = None) -> list[Notice]:
    """A report's own or, for a track, its data set's. What an analysis noted of held-out rows is among the remarks."""
    about = data_set or cast(Report, audit)
    notes = restored(about.get("notes", []), about["notices"])
    remarks = restored(audit.get("remarks", []), audit["notices"])
    return notes + [one for one in remarks if one.kind and one not in notes]


def worst_checks(requirement: RequirementResult) -> list[Check]:
    """All in their own order, unless they are too many for a page."""
    checks = requirement["checks"]
    if len(checks) <= MOST_CHECKS:
        return checks
    sign, order = 1 if requirement["kind"] == "ratio" else -1, ["fail", "undecided", None, "pass"]
    return sorted(checks, key=lambda one: (order.index(one["verdict"]), sign * (one["value"] or 0.0)))[:MOST_CHECKS]
