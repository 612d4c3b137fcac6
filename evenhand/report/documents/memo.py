"""The memo, which fits two printed pages before its list of experiments, and the same as a Markdown model card."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Report, RequirementResult
from evenhand.fairness.slicing import NAMED
from evenhand.messages.audits import notes_to_read
from evenhand.messages.doubts import cause_of
from evenhand.messages.notice import restored
from evenhand.messages.numbers import NO_VALUE
from evenhand.messages.ranking import Rank, rank_of
from evenhand.report.brief import phrases
from evenhand.report.brief.content import Brief, Choice
from evenhand.report.brief.finding import beside_bound, whole_demand
from evenhand.report.brief.focus import is_failed_by_alarm_alone
from evenhand.report.documents.dossier import Byline, Dossier
from evenhand.report.documents.experiments import experiments_table
from evenhand.report.favourable import as_shown
from evenhand.report.mitigation import figure_rows
from evenhand.report.parts import key_metrics, of_slices, slices_by
from evenhand.report.rendering import render
from evenhand.report.sentences import llm
from evenhand.report.sentences.findings import shows_withheld, withheld_sentences
from evenhand.report.sentences.swaps import text_findings
from evenhand.report.weakest import PairFigure, weakest
from evenhand.report.wording import Terms, absent, clipped, interval, series

if TYPE_CHECKING:
    from evenhand.mitigate.results import RepairReport

MOST_REQUIREMENTS, MOST_NOTES, LONGEST_NOTE = 6, 4, 240
MOST_GROUPS = 60
NOT_LEGAL_ADVICE = "This is not legal advice."
_ORDER = {"fail": 0, "undecided": 1, "pass": 2}


def memo_page(dossier: Dossier, byline: Byline) -> str:
    return str(render("memo.html", **_contents(dossier, byline)))


def model_card(dossier: Dossier, byline: Byline) -> str:
    shown = as_shown(dossier.of_latest_rows().audit)
    metrics = of_slices(key_metrics(shown, shown))[:3]
    groups = [
        [phrases.name(shown, entry["slice"]) + " (not judged)" * ("excluded" in entry), f"{entry['rows']:,}"]
        + [interval(entry["metrics"][name]) for name in metrics]
        for entry in (shown["slices"] if metrics else [])
    ]
    contents = _contents(dossier, byline) | {"metrics": metrics, "groups": groups, "most_groups": MOST_GROUPS}
    return str(render("card.md", Terms.of(shown), **contents))


def summary(briefs: Mapping[str, Brief]) -> str:
    """The first screens as Markdown, by their titles, for a pull request."""
    return str(render("summary.md", briefs={title: brief.shortened() for title, brief in briefs.items()}))


def _contents(dossier: Dossier, byline: Byline) -> dict[str, Any]:
    audit = dossier.audit
    groups = series([phrases.short(audit, name) for name in audit["sensitive"]] or ["the named groups"], 6)
    groups += ", alone and together" * (len(audit["sensitive"]) > 1)
    groups += ", and the named groups" * bool(audit["sensitive"] and slices_by(audit, [NAMED]))
    asked = llm.llm_findings(audit)
    model = byline.model or (llm.name_of(asked) if asked else dossier.model)
    requirements = sorted(_on_all_rows(dossier), key=lambda rows: _ORDER[rows[0][-1]])
    return {
        "model": model,
        "facts": [
            ("Model", model),
            ("Date", byline.day),
            ("Author", byline.author),
            ("Data", dossier.data),
            ("Groups", groups),
            ("Tool", dossier.tool),
        ],
        "brief": _for_a_reader(dossier.brief),
        "requirements": [row for rows in requirements[:MOST_REQUIREMENTS] for row in rows],
        "further_requirements": len(requirements[MOST_REQUIREMENTS:]),
        "figures": figure_rows(repair) if (repair := cast("RepairReport", audit).get("repair")) else [],
        "flips": dossier.flips,
        "alternatives": dossier.alternatives,
        "experiments": dossier.experiments and experiments_table(dossier.experiments),
        "reason": byline.reason,
        "limits": list(_limits(dossier)),
    }


def _for_a_reader(brief: Brief) -> Brief:
    """Who signs a memo runs no commands, and finds the notes under its limits."""
    choices = [Choice(choice.for_a_reader or choice.text) for choice in brief.choices]
    if brief.verdict == "pass":
        again = Choice("Audit again whenever the model, its threshold or the people change.")
        choices = [choices[0], again] if brief.is_advice else [again]
    caveats = tuple(one for one in restored(brief.caveats, []) if one.kind != notes_to_read.name)
    return replace(brief, choices=choices, caveats=caveats)


def _on_all_rows(dossier: Dossier) -> Iterator[list[list[str]]]:
    """A deployed model is judged twice."""
    if not (dossier.monitoring and dossier.monitoring.audit):
        yield from _requirement_rows(dossier.audit)
        return
    for rows, audit in (("New rows", dossier.monitoring.audit), ("Test rows", dossier.audit)):
        for (demand, *cells), *further in _requirement_rows(audit):
            yield [[f"{rows}: {demand}", *cells], *further]


def _requirement_rows(audit: Audit) -> Iterator[list[list[str]]]:
    text = text_findings(audit)
    if text and (flips := text["check"]):
        found = beside_bound(flips["figure"], flips["bound"]) if flips["figure"] else NO_VALUE
        yield [[f"The flip rate must be at most {flips['bound']:g}", flips["of"], found, flips["verdict"]]]
    for one in audit["requirements"]:
        first, *others = _where_and_what(audit, one)
        further = (["", f"With more evidence: {where}", what, ""] for where, what in others)
        yield [[whole_demand(audit, one), *first, one["verdict"]], *further]


def _where_and_what(audit: Audit, requirement: RequirementResult) -> list[tuple[str, str]]:
    """The worst figure and then, if that is not the one with the evidence behind it, that one."""
    if is_failed_by_alarm_alone(requirement):
        watch = requirement["watch"]
        return [(phrases.place(audit, watch["pair"]), f"alarm in {watch['alarm']}")]
    lead, found, _, worst = weakest(audit, requirement)
    if found is None:
        return [(phrases.place(audit, lead), absent(lead))]
    return [(_where(audit, one), beside_bound(one.figure, requirement["bound"])) for one in (worst, found) if one]


def _where(audit: Audit, found: PairFigure) -> str:
    if not found.groups:
        return phrases.place(audit, found.check)
    groups = (f"{phrases.name(audit, entry['slice'])} ({counted(entry['rows'], 'row')})" for entry in found.groups)
    return " against ".join(groups) + phrases.within(audit, found.check)


def _limits(dossier: Dossier) -> Iterator[str]:
    """The conclusion has the first doubt, and the notes that bear on the verdict. Only the least notes are cut."""
    audit = dossier.audit
    audits = (dossier.of_latest_rows().audit, audit)
    causes = dict.fromkeys(cause_of(doubt, one["notices"]) for one in audits for doubt in one["doubts"])
    yield from (cause for cause in causes if cause not in dossier.brief.finding)
    yield from (f"On the data: {note}" for note in dossier.notes if rank_of(note) == Rank.UNKNOWN)
    notes = [f"On the data: {note}" for note in dossier.notes if rank_of(note) == Rank.INTERPRETS]
    yield from (clipped(note, LONGEST_NOTE) for note in notes[:MOST_NOTES])
    if further := len(notes[MOST_NOTES:]):
        yield f"The full report has {counted(further, 'more note')} on how the data was read."
    if asked := llm.llm_findings(audit):
        yield from llm.limits(asked)
    if repaired := cast(Report, audit).get("repaired"):
        yield repaired["statement"]
    yield from withheld_sentences(audit) if shows_withheld(audit) else ()
    yield (
        "The conclusion holds for these groups and requirements, and for people like those in these rows. Other "
        "groups and other kinds of fairness were not judged."
    )
    yield (
        f"Figures in brackets are {100 * audit['confidence']:g}% intervals. A pass needs the whole interval within the "
        "limit, and a fail all of it outside."
    )
    if phrases.is_of_offers(audit):
        yield "The values are estimates from past rows. They leave out effects over time, and between offers on a list."
    elif "lists" in audit and audit["overall"]["exposure_per_relevance"]["value"] is not None:
        yield "The labels are taken as the rows' true relevance. If those are biased, so are these figures."
    elif "positives" in audit["counts"] or "classes" in audit:
        yield "Accuracy and error rates take the labels as the truth. If those are biased, so are these figures."
    elif audit["task"] != "regression":
        yield "No true outcomes were given, so nothing is known of whether the decisions were right."
    yield NOT_LEGAL_ADVICE
