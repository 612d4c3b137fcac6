"""An audit in a few plain sentences."""

from collections.abc import Iterator

from evenhand.core.errors import counted
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS, METRICS
from evenhand.report.parts import Part, judged_parts, key_metrics, parts, slice_entry
from evenhand.report.verdict_sentences import incomplete_sentence
from evenhand.report.wording import TITLES, amount, group, interval, level, sentence_case, series, title


def finding_sentences(report: Part) -> Iterator[str]:
    """Who is worst off, by how much, and how surely."""
    places = judged_parts(report)
    metrics = key_metrics(report, places[-1][1])[:2] if places else []
    for metric in metrics:
        gaps = [(place, part, gap) for place, part in places for gap in part["gaps"] if gap["metric"] == metric]
        if gaps := [found for found in gaps if found[2]["range"]["value"] is not None]:
            yield _finding(report, *max(gaps, key=lambda found: (found[2]["range"]["low"], found[2]["range"]["value"])))
    if report["reference"] and metrics:
        yield _against_reference(report, places, metrics[0])
    if "strata" in report and metrics:
        yield from _simpson(report, metrics[0])
    if not any(one["metric"] in IMPACT_RATIOS for one in report["requirements"]):
        yield from _impact(places)
    flagged = [group(entry["slice"]) for entry in report["slices"] if entry["flags"]]
    if flagged:
        yield f"Too small, or with one class only, to judge alone: {series(flagged)}."


def _finding(report: Part, place: str, part: Part, gap: Part) -> str:
    metric, sure = gap["metric"], f"{100 * report['confidence']:g}%"
    named = title(metric, place)
    if not gap["clearest"]:
        return (
            f"No group surely differs in {named}. The widest gap, by {' × '.join(gap['by'])}, is "
            f"{amount(metric, gap['range']['value'])}, which chance alone could give; the true gap could be "
            f"anything up to {amount(metric, gap['range']['high'])}."
        )
    clearest, benefit = gap["clearest"], METRICS[metric].benefit(report["favourable"])
    worse, better = (clearest[end] for end in (("higher", "lower") if benefit < 0 else ("lower", "higher")))
    own, other = (level(metric, slice_entry(part, one)["metrics"][metric]["value"]) for one in (worse, better))
    difference = clearest["difference"]
    standing = "worst off" if gap["worst_off"] == worse else "worse off" if benefit else "lower"
    text = (
        f"{sentence_case(named)}: {group(worse)} is {standing}, "
        f"at {own} against {other} for {group(better)}. With {sure} confidence that gap is between "
        f"{amount(metric, difference['low'], unit=False)} and {amount(metric, difference['high'])}."
    )
    if benefit and gap["worst_off"] != worse:
        entry = slice_entry(part, gap["worst_off"])
        value = level(metric, entry["metrics"][metric]["value"])
        text += (
            f" {group(entry['slice'])} looks worst, at {value}, but is less sure with {counted(entry['rows'], 'row')}."
        )
    return text


def _against_reference(report: Part, places: list[tuple[str, Part]], metric: str) -> str:
    differing = [
        f"{group(entry['slice'])} {place}".strip()
        for place, part in places
        for entry in part["slices"]
        if entry.get("against_reference", {}).get(metric, {}).get("significant")
    ]
    reference = f"the reference, {group(report['reference'])}, in {TITLES[metric]}"
    if not differing:
        return f"No group differs significantly from {reference}."
    return f"Significantly different from {reference}: {series(differing, 6)}."


def _simpson(report: Part, metric: str) -> Iterator[str]:
    def differs(places: list[tuple[str, Part]]) -> bool:
        return any(gap.get("clearest") for _, part in places for gap in part["gaps"] if gap["metric"] == metric)

    pooled = differs(list(parts({key: value for key, value in report.items() if key != "strata"})))
    if pooled != differs(judged_parts(report)):
        yield (
            f"Over all rows together the groups differ in {TITLES[metric]}, but within no stratum is that sure: "
            "it may come from which stratum people are in."
            if pooled
            else f"Over all rows together no gap in {TITLES[metric]} shows; pooling the strata hides it."
        )


def _impact(places: list[tuple[str, Part]]) -> Iterator[str]:
    for name in IMPACT_RATIOS:
        ratios = [(place, one) for place, part in places for one in part["parity"] if one[name]["value"] is not None]
        if ratios:
            place, entry = min(ratios, key=lambda found: found[1][name]["high"])
            ratio = entry[name]
            side = "below" if ratio["high"] < 0.8 else "above" if ratio["low"] >= 0.8 else "not surely either side of"
            where = f"{' × '.join(entry['by'])} {place}".strip()
            yield f"The {TITLES[name]} by {where} is {interval(ratio)}, {side} the four-fifths mark of 0.8."
            return


def setting_sentences(report: Part) -> Iterator[str]:
    """What was audited, and under which assumptions."""
    text = f"{counted(report['rows'], 'row')}."
    if report.get("selected"):
        text += f" Selected means {report['selected']}."
    outcome = "favourable" if report["favourable"] else "the harm, and not being selected is favourable"
    assumed = " (assumed; set favourable to 0 if it is a harm)" if report["favourable_assumed"] else ""
    yield f"{text} Being selected is {outcome}{assumed}."
    if unknown := [f"{name} for {counted(count, 'row')}" for name, count in report["unknown"].items() if count]:
        yield f"Unknown: {series(unknown, 6)}, shown as the group (missing)."
    if "incomplete" in report and not report["requirements"]:
        yield incomplete_sentence(report)
    adjustments = {
        "weighted": "survey weights",
        "clustered": "duplicates and twins" if "text" in report else "several rows from one person",
    }
    if made := [text for key, text in adjustments.items() if report[key]]:
        yield f"Intervals allow for {series(made)}."
