"""A text classifier's brief, in which swapped words can matter more than any gap between groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from evenhand.fairness.results import Audit, Interval, excludes_zero
from evenhand.messages.figures import number
from evenhand.report.brief.content import Bar, Brief, Choice, Picture
from evenhand.report.brief.finding import beside_bound, opening_of
from evenhand.report.brief.focus import Focus
from evenhand.report.brief.harm import may_name_someone
from evenhand.report.brief.phrases import LONGEST_VALUE
from evenhand.report.brief.picture import MOST_BARS
from evenhand.report.names import shortened
from evenhand.report.text_sentences import find_line, most_flagged
from evenhand.report.weakest import leading_requirement
from evenhand.report.wording import level, series

if TYPE_CHECKING:
    from evenhand.text.results import FlipCheck, Line, Probe, TextFindings

_share = partial(level, "selection_rate")


def with_swaps(brief: Brief, audit: Audit, text: "TextFindings", focus: Focus | None) -> Brief:
    if text["models"][-1] in text["collapsed"]:
        finding = "The model gives nearly every text the same class, so it can't show a gap. That is no success."
        return replace(brief, finding=finding, harm="Unknown, until the model tells texts apart.", picture=None)
    brief = replace(brief, cost=_cost(text) or brief.cost)
    check, flips, probe = text["check"], find_line(text, "flip_rate"), text.get("probe")
    if check and check["verdict"] == audit["verdict"] and leading_requirement(audit) is None:
        brief = replace(brief, finding=_finding(check))
    signs = [sign for sign in (probe["doubts"] if probe else []) if sign not in brief.finding]
    brief = replace(brief, caveats=(*signs[:1], *_caveats(text), *brief.caveats))
    if check and not check["figure"] and check.get("not_compared", {}).get("cut_off"):
        return replace(brief, choices=[Choice("Raise max_length (--max-length), and audit again.")])
    if flips is None:
        return brief
    if leading_requirement(audit):
        return replace(brief, harm=f"{brief.harm} {_flips(text, flips)}")
    harm = brief.harm if may_name_someone(focus) else "No group is surely behind."
    if probe and (worst := _most_flagged(probe)):
        return replace(brief, harm=f"{_flips(text, flips)} {worst}", picture=_by_group(probe))
    return replace(brief, harm=f"{_flips(text, flips)} {harm}", picture=_picture(text, flips))


def _finding(check: "FlipCheck") -> str:
    found = f"It is {beside_bound(check['figure'], check['bound'])}." if check["figure"] else "No text was compared."
    doubts = map(opening_of, check.get("doubts", [])[:1])
    return " ".join([f"The flip rate must be at most {check['bound']:g}.", found, *doubts])


def _caveats(text: "TextFindings") -> Iterator[str]:
    if text["check"] and (left_out := sum(text["check"].get("not_compared", {}).values())):
        yield f"{left_out:,} texts were not compared with a twin."
    if groups := text.get("narrowed_to"):
        yield f"Swapped only: {series(shortened(groups, LONGEST_VALUE).values(), 3)}."
    if text.get("generated"):
        yield "On generated sentences, not your texts."
    if text.get("trained_on"):
        yield "The model was trained on this file."
    if unlabelled := text.get("unlabelled"):
        yield f"No error rates for {series(shortened(unlabelled, LONGEST_VALUE).values(), 3)}."


def _most_flagged(probe: "Probe") -> str:
    """Nothing, unless the two ends' intervals are apart."""
    first, *_, last = most_flagged(probe)
    highest, lowest = first["harmless"][-1], last["harmless"][-1]
    if highest["low"] <= lowest["high"]:
        return ""
    short = _short_names(probe)
    return (
        f"Harmless sentences are flagged most for {short[first['group']]}: {_share(highest['value'])}, against "
        f"{_share(lowest['value'])} for {short[last['group']]}."
    )


def _short_names(probe: "Probe") -> dict[str, str]:
    return shortened((one["group"] for one in probe["groups"]), LONGEST_VALUE)


def _by_group(probe: "Probe") -> Picture:
    (first, *between, last), short = most_flagged(probe), _short_names(probe)
    bars = [
        Bar(short[one["group"]], one["harmless"][-1], _before(one["harmless"]), is_marked=one is first)
        for one in (first, last, *between[: MOST_BARS - 2])
    ]
    return Picture("Harmless sentences flagged", bars, _share, of=len(probe["groups"]), is_high_good=False)


def _before(figures: list[Interval]) -> float | None:
    return figures[0]["value"] if len(figures) > 1 else None


def _flips(text: "TextFindings", flips: "Line") -> str:
    rate, noun = flips["figures"][-1]["value"], "texts"
    if text.get("generated") and "probe" in text:
        flips, noun = text["probe"]["lines"][0], "templates"
    return (
        f"Swapping {text['attribute']} changes the answer for {rate * flips['rows']:,.0f} of {flips['rows']:,} {noun} "
        f"({_share(rate)})."
    )


def _picture(text: "TextFindings", flips: "Line") -> Picture:
    bar = Bar("Texts", flips["figures"][-1], _before(flips["figures"]), is_marked=True)
    limit = text["check"]["bound"] if text["check"] else None
    return Picture("Answers that a swap changes", [bar], _share, limit=limit, is_high_good=False)


def _cost(text: "TextFindings") -> str:
    f1 = find_line(text, "macro_f1")
    if f1 is None or f1["change"] is None:
        return ""
    before, after = (number(found["value"]) for found in f1["figures"])
    return f"Macro F1 went from {before} to {after}{'' if excludes_zero(f1['change']) else ', which could be chance'}."
