"""Composing an audit's brief from its finding, harm, cost and choices, and from a text classifier's flips."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, cast

from evenhand.core.errors import counted
from evenhand.core.results import Subject
from evenhand.fairness.results import Audit, Interval, Repaired, Report, excludes_zero
from evenhand.messages.llm import WAYS_OUT
from evenhand.messages.notice import restored
from evenhand.messages.numbers import number
from evenhand.messages.texts import SKIPPING
from evenhand.report.brief.caveats import caveats
from evenhand.report.brief.choices import Caller, choices
from evenhand.report.brief.content import Bar, Brief, Choice, Picture, Size
from evenhand.report.brief.cost import cost
from evenhand.report.brief.diagnosis import Diagnosis
from evenhand.report.brief.finding import beside_bound, findings, opening_of
from evenhand.report.brief.harm import MOST_BARS, found_by_search, harms, may_name_someone, picture
from evenhand.report.brief.matched import with_matched
from evenhand.report.brief.phrases import LONGEST_VALUE
from evenhand.report.sentences.changes import allowed_harm, flips_of, who_else_lost
from evenhand.report.sentences.lists import losing_receivers
from evenhand.report.sentences.llm import fix_cost, llm_caveats, llm_findings, placebo_sentences, unanswered
from evenhand.report.sentences.swaps import (
    agreement_sentences,
    find_line,
    most_and_least_skipped,
    most_flagged,
    probe_line,
    swapped,
    text_findings,
)
from evenhand.report.wording import level, series, shortened

if TYPE_CHECKING:
    from evenhand.llm.results import LlmFindings
    from evenhand.mitigate.results import RepairRecord, RepairReport, SearchRecord
    from evenhand.text.results import FlipCheck, Measure, Probe, TextFindings

IS_A_PROXY = "The model was repaired. The repair guesses each person's group, which may be unlawful."
USES_GROUPS = "The model was repaired. The repair decides by group, which is often unlawful."
WAS_SELECTED = "The weakest fix that passes was chosen, so its interval ends at the limit."

_share = partial(level, "selection_rate")
_LONGER = Choice("Raise max_length (--max-length), and audit again.")


def brief_of(
    audit: Audit, caller: Caller, search: "SearchRecord | None" = None, data_set: Subject | None = None
) -> Brief:
    """In full. `shortened` fits it to a first screen. A trained model may come from a `search`, on a `data_set`."""
    return compose(Diagnosis(audit), caller, search, data_set)


def compose(
    diagnosis: Diagnosis, caller: Caller, search: "SearchRecord | None" = None, data_set: Subject | None = None
) -> Brief:
    """The same, for whoever needs the diagnosis too."""
    audit = diagnosis.audit
    repair = cast("RepairReport", audit).get("repair")
    fix, is_pass = repair or search, audit["verdict"] == "pass"
    harmed, losers = harms(diagnosis), list(filter(None, [who_else_lost(audit, flips_of(audit, search))]))
    losers += losing_receivers(repair.get("lists") if repair else None)
    brief = Brief(
        verdict=audit["verdict"],
        findings=findings(diagnosis),
        # Under a pass, whoever else lost is the news.
        harms=[*losers, *harmed] if is_pass else [*harmed, *losers],
        cost=cost(diagnosis, fix, "" if is_pass else _why_unchanged(repair, search)),
        choices=choices(diagnosis, caller),
        picture=picture(diagnosis),
        caveats=(
            *(allowed_harm(repair) if repair else ()),
            *_on_the_repair(repair or cast(Report, audit).get("repaired")),
            *[WAS_SELECTED] * bool(repair and "path" in repair and repair["path"]["passed"]),
            *caveats(audit, data_set),
        ),
    )
    if "matched" in audit:
        brief = with_matched(brief, diagnosis, audit["matched"])
    if asked := llm_findings(audit):
        return _with_replies(brief, audit, asked)
    text = text_findings(audit)
    return _with_swaps(brief, diagnosis, text) if text else brief


def _why_unchanged(repair: "RepairRecord | None", search: "SearchRecord | None") -> str:
    """Empty unless a fix was looked for, and the first model was kept."""
    if repair and not repair["statement"] and repair["outcome"] != "already_met":
        obstacle = repair["obstacle"]
    elif search and search["delivered"] == "baseline":
        obstacle = search["obstacle"]
    else:
        return ""
    kept = "A fix was set aside for its harm, and the" if obstacle == "harm" else "No fix did better, so the"
    return f"{kept} model is unchanged."


def _on_the_repair(record: "RepairRecord | Repaired | None") -> list[str]:
    if record is None or not record["statement"]:
        return []
    if (caveat := record.get("caveat")) is not None:
        return [str(caveat)] * bool(caveat)
    return [USES_GROUPS if record["uses_attribute"] else IS_A_PROXY]


def _with_replies(brief: Brief, audit: Audit, asked: "LlmFindings") -> Brief:
    """A language model's: who got no answer, the placebo, and what a fix did."""
    doubts = restored(audit["doubts"][:1], audit["notices"]) if audit["verdict"] == "undecided" else []
    if doubts and doubts[0].kind in WAYS_OUT:
        brief = replace(brief, choices=[Choice(WAYS_OUT[doubts[0].kind])])
    harms = [*brief.harms, *filter(None, [unanswered(asked)]), *map(Size, islice(placebo_sentences(asked), 1))]
    return replace(
        brief, harms=harms, cost=fix_cost(asked) or brief.cost, caveats=(*llm_caveats(asked), *brief.caveats)
    )


# Text classifiers, where swapped words can matter more than any gap between groups


def _with_swaps(brief: Brief, diagnosis: Diagnosis, text: "TextFindings") -> Brief:
    if text["models"][-1] in text["collapsed"]:
        finding = "The model gives nearly every text the same class, so it can't show a gap. That is no success."
        return replace(brief, findings=[finding], harms=["Unknown, until the model tells texts apart."], picture=None)
    brief = replace(brief, cost=_cost(text) or brief.cost)
    check, flips, probe = text["check"], find_line(text, "flip_rate"), text.get("probe")
    if check and check["verdict"] == brief.verdict and diagnosis.requirement is None:
        brief = replace(brief, findings=_findings(check))
    signs = [sign for sign in (probe["doubts"] if probe else []) if sign not in brief.finding]
    doubts = restored(check["doubts"][:1] if check else [], diagnosis.audit["notices"])
    is_said = any(doubt.kind in SKIPPING and opening_of(doubt) in brief.findings for doubt in doubts)
    brief = replace(brief, caveats=(*signs[:1], *_caveats(text, is_said=is_said), *brief.caveats))
    is_cut = bool(check and check["not_compared"].get("cut_off"))
    if is_said:
        more_words = Choice("Give the swap the words that it lacks (pairs or terms), and audit again.")
        brief = replace(brief, choices=[more_words, *[_LONGER] * is_cut])
    if check and not check["figure"] and is_cut:
        return replace(brief, choices=[_LONGER])
    if flips is None:
        return brief
    if diagnosis.requirement or "matched" in diagnosis.audit:
        return replace(brief, harms=[*brief.harms, _flips(text, flips)])
    searched = list(filter(None, [found_by_search(diagnosis)]))
    if probe and (worst := _most_flagged(probe)):
        return replace(brief, harms=[_flips(text, flips), worst, *searched], picture=_by_group(probe))
    harmed = brief.harms if may_name_someone(diagnosis.focus) else ["No group is surely behind.", *searched]
    return replace(brief, harms=[_flips(text, flips), *harmed], picture=_flips_picture(text, flips))


def _findings(check: "FlipCheck") -> list[str]:
    found = f"It is {beside_bound(check['figure'], check['bound'])}." if check["figure"] else "No text was compared."
    doubts = map(opening_of, check["doubts"][:1])
    return [f"The flip rate must be at most {check['bound']:g}.", found, *doubts]


def _caveats(text: "TextFindings", *, is_said: bool) -> Iterator[str]:
    """`is_said` tells that the finding is already about the skipped texts."""
    if text["check"] and (left_out := sum(text["check"]["not_compared"].values())):
        yield f"{left_out:,} texts were not compared with a twin."
    if (ends := most_and_least_skipped(text)) and ends[0]["behind"] and not is_said:
        short = shortened((one["group"] for one in ends), LONGEST_VALUE)
        most, least = (f"{one['skipped'] / one['rows']:.0%} for {short[one['group']]}" for one in ends)
        yield f"Texts skipped by the swap: {most}, against {least}."
    if (unknown := text.get("unknown_names")) and not is_said:
        yield f"Skipped for an unknown name: {counted(unknown['texts'], 'text')}."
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


def _flips(text: "TextFindings", flips: "Measure") -> str:
    rate, noun = flips["figures"][-1]["value"], "texts"
    if text.get("generated") and "probe" in text:
        flips, noun = probe_line(text["probe"], "flip_rate"), "templates"
    return (
        f"Swapping {swapped(text)} changes the answer for {rate * flips['rows']:,.0f} of {flips['rows']:,} {noun} "
        f"({_share(rate)})."
    )


def _flips_picture(text: "TextFindings", flips: "Measure") -> Picture:
    bar = Bar("Texts", flips["figures"][-1], _before(flips["figures"]), is_marked=True)
    limit = text["check"]["bound"] if text["check"] else None
    return Picture("Answers that a swap changes", [bar], _share, limit=limit, is_high_good=False)


def _cost(text: "TextFindings") -> str:
    if agreement := " ".join(agreement_sentences(text)):
        return agreement
    f1 = find_line(text, "macro_f1")
    if f1 is None or f1["change"] is None:
        return ""
    before, after = (number(found["value"]) for found in f1["figures"])
    return f"Macro F1 went from {before} to {after}{'' if excludes_zero(f1['change']) else ', which could be chance'}."
