"""What swapping words does to a text classifier, in plain sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Interval, excludes_zero
from evenhand.messages.numbers import number, with_minus
from evenhand.messages.texts import AGREEMENT, HELD_OUT, WITH_NO_GROUP
from evenhand.report.wording import interval, series

if TYPE_CHECKING:
    from evenhand.text.results import (
        FlipCheck,
        Measure,
        Probe,
        ProbedGroup,
        SkippedGroup,
        TextAudit,
        TextFindings,
        UnknownNames,
    )

_NOT_COMPARED = {
    "no_twin": "with no twin",
    "exempt": "exempt",
    "cut_off": "cut before the first swapped word (raise max_length)",
}


def text_findings(audit: Audit) -> "TextFindings | None":
    return cast("TextAudit", audit).get("text")


def swapped(text: "TextFindings") -> str:
    return text["attribute"].replace("_", " ")


def _share(found: Interval) -> str:
    return f"{found['value']:.1%} ({found['low']:.1%} to {found['high']:.1%})"


def find_line(text: "TextFindings", name: str) -> "Measure | None":
    return next((line for line in text["lines"] if line["name"] == name), None)


def probe_line(probe: "Probe", name: str) -> "Measure":
    return next(line for line in probe["lines"] if line["name"] == name and line["of"] != WITH_NO_GROUP)


def check_sentences(text: "TextFindings") -> Iterator[str]:
    for model in text["collapsed"]:
        named = model if model == "model" else f"{model} model"
        yield f"The {named} gives nearly every text the same class. It can't flip or show a gap, which is no success."
    if check := text["check"]:
        found = f"is {_share(check['figure'])}" if check["figure"] else "is unknown, as there are none"
        said = f"max_flip_rate={check['bound']:g}: {check['verdict']}. The flip rate of {check['of']} {found}."
        yield " ".join([said, *check["doubts"], *_not_compared(check)])


def _not_compared(check: "FlipCheck") -> Iterator[str]:
    counts = check["not_compared"]
    if left_out := sum(counts.values()):
        reasons = [f"{count:,} {_NOT_COMPARED[reason]}" for reason, count in counts.items() if count]
        yield f"{left_out:,} of {left_out + check['rows']:,} texts were not compared: {series(reasons)}."


def most_and_least_skipped(text: "TextFindings") -> "tuple[SkippedGroup, SkippedGroup] | None":
    """Two groups of one attribute: those that are surely far apart, or else the ends of the widest range."""
    groups = text.get("skipped", [])
    pairs = [(one, other) for one in groups for other in _rivals(one, groups)]
    return max(pairs, key=lambda pair: (bool(pair[0]["behind"]), _skipped(pair[0]) - _skipped(pair[1])), default=None)


def _rivals(one: "SkippedGroup", groups: list["SkippedGroup"]) -> Iterator["SkippedGroup"]:
    for other in groups:
        if other["attribute"] == one["attribute"] and one["behind"] in (None, other["group"]):
            yield from [other] if _skipped(other) < _skipped(one) else []


def _skipped(group: "SkippedGroup") -> float:
    return group["skipped"] / group["rows"]


def _skipped_sentences(text: "TextFindings") -> Iterator[str]:
    if ends := most_and_least_skipped(text):
        most, least = (f"{one['skipped']:,} of {one['rows']:,} for {one['group']}" for one in ends)
        yield f"Texts skipped, by {ends[0]['attribute']}: {most}, against {least}."
    if unknown := text.get("unknown_names"):
        yield unknown_names_sentence(unknown)


def unknown_names_sentence(unknown: "UnknownNames") -> str:
    names = f", such as {series(unknown['names'])}" if unknown["names"] else ""
    return f"Skipped, with what seems a name that the swap does not know: {counted(unknown['texts'], 'text')}{names}."


def _shares(line: "Measure") -> str:
    return ", and then ".join(map(_share, line["figures"]))


def most_flagged(probe: "Probe") -> list["ProbedGroup"]:
    """By the last model's share of harmless templates, and then by the fewest hostile ones caught."""
    return sorted(probe["groups"], key=lambda one: (-one["harmless"][-1]["value"], one["hostile"][-1]["value"]))


def _probe_sentences(probe: "Probe") -> Iterator[str]:
    flips, harmless, caught = (probe_line(probe, name) for name in ("flip_rate", "harmless_flagged", "hostile_caught"))
    unnamed = next(line for line in probe["lines"] if line["of"] == WITH_NO_GROUP)
    yield f"Of {flips['rows']:,} templates, the answer depends on the group in {_shares(flips)}."
    yield (
        f"Harmless templates are flagged as {probe['flagged']} in {_shares(harmless)} of cases, against "
        f"{unnamed['figures'][-1]['value']:.1%} with no group named. Hostile ones are caught in {_shares(caught)}."
    )
    first, *_, last = most_flagged(probe)
    highest, lowest = (one["harmless"][-1]["value"] for one in (first, last))
    if highest > lowest:
        yield f"By group, the harmless share is {lowest:.0%} ({last['group']}) to {highest:.0%} ({first['group']})."
    yield from probe["doubts"]


def agreement_sentences(text: "TextFindings") -> Iterator[str]:
    """The whole can hide the loss of a rare answer, so the least kept one is told if it fares worse."""
    kept = {line["of"]: line["figures"][-1]["value"] for line in text["lines"] if line["name"] == AGREEMENT}
    if kept:
        overall, least = next(iter(kept.values())), min(kept, key=kept.__getitem__)
        yield f"With no labels, accuracy is unknown. {overall:.1%} of the answers are the first model's."
        if kept[least] < overall:
            yield f"Among texts {least}, it is {kept[least]:.1%}."


def swap_sentences(text: "TextFindings") -> Iterator[str]:
    flips = find_line(text, "flip_rate")
    f1 = find_line(text, "macro_f1")
    first, last = text["models"][0], text["models"][-1]
    if text.get("generated"):
        yield "No texts were given, so these are generated sentences: each template, once for each group."
    elif flips is None:
        yield "None of these texts has a twin, so the flip rate is unknown."
    elif last not in text["collapsed"]:
        rates = [_share(found) for found in flips["figures"]]
        opening = f"Swapping {swapped(text)} changes the answer for"
        if (change := flips["change"]) is None:
            yield f"{opening} {rates[0]} of the {flips['rows']:,} texts that have a twin."
        else:
            sure = "more than chance explains" if excludes_zero(change) else "which could be chance"
            points = with_minus(f"{100 * change['value']:+.1f}")
            yield (
                f"{opening} {rates[0]} of the {flips['rows']:,} texts that have a twin ({first}), and then for "
                f"{rates[1]} ({last}): a change of {points} points, {sure}."
            )
    for line in text["lines"]:
        if line["of"] == HELD_OUT:
            yield f"Held-out terms change the answer for {_shares(line)} of {line['rows']:,} texts."
    yield from _skipped_sentences(text)
    if probe := text.get("probe"):
        yield from _probe_sentences(probe)
    if f1 and f1["change"]:
        before, after = (number(found["value"]) for found in f1["figures"])
        yield f"Macro F1 went from {before} to {after}, a change of {interval(f1['change'], signed=True)}."
    elif f1:
        yield f"Macro F1 is {interval(f1['figures'][0])}."
    yield from agreement_sentences(text)
    if text["truncated"]:
        yield f"Cut to the model's length (max_length): {counted(text['truncated'], 'text')}."
