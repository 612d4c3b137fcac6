"""Finding one's way around an audit report."""

from collections.abc import Iterator, Mapping
from typing import Any

from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.rules import parse_rule

Part = Mapping[str, Any]


def parts(report: Part, place: str = "") -> Iterator[tuple[str, Part]]:
    """The whole, then each class and stratum, with its place in words. Parts with no figures are skipped."""
    if report["gaps"]:
        yield place, report
    for part in report.get("classes", []):
        yield from parts(part, f"{place} for {part['class']}".strip())
    for part in report.get("strata", []):
        yield from parts(part, f"within {part['stratum']}")


def judged_parts(report: Part) -> list[tuple[str, Part]]:
    """With strata, gaps are judged inside them only."""
    if "strata" not in report:
        return list(parts(report))
    return [found for part in report["strata"] for found in parts(part, f"within {part['stratum']}")]


def place_of(check: Part) -> str:
    places = [f"{word} {check[key]}" for word, key in (("within", "stratum"), ("for", "class")) if key in check]
    return " ".join([" × ".join(check["by"]), *places])


def available(part: Part) -> list[str]:
    return list(dict.fromkeys(gap["metric"] for gap in part["gaps"]))


def key_metrics(report: Part, part: Part) -> list[str]:
    """What a reader should see first: what was required, who is selected, and who is wrongly turned down."""
    required = [name for one in report["requirements"] for name in parse_rule(one["rule"]).metrics]
    present = available(part)
    selection = "selection_rate" if "selection_rate" in present else "above_median_rate"
    errors = ["tpr", "fpr"] if report["favourable"] else ["fpr", "tpr"]
    plug_ins = [name for name in present if name not in METRICS]
    wanted = [name for name in dict.fromkeys([*required, *plug_ins, selection, *errors, "bpsn_auc"]) if name in present]
    return wanted or present


def slices_by(part: Part, by: list[str]) -> list[Part]:
    return [entry for entry in part["slices"] if list(entry["slice"]) == by]


def slice_entry(part: Part, values: Mapping[str, str]) -> Part:
    return next(entry for entry in part["slices"] if entry["slice"] == values)


def gap_entry(part: Part, metric: str, by: list[str]) -> Part | None:
    return next((gap for gap in part["gaps"] if gap["metric"] == metric and gap["by"] == by), None)
