"""The summary of results that New York City's Local Law 144 asks for, as a page and as a spreadsheet.

Its ratios are worked out afresh from the counts, because the city's rules leave people of unknown sex or race out of
them, whereas an audit compares those like any group unless it is told not to.
"""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import pandas as pd

from evenhand.core.errors import InputError, counted, listing
from evenhand.data.columns.categories import MISSING, is_no_answer
from evenhand.fairness.reference import find_attribute
from evenhand.fairness.results import Audit, Part, Report, SliceResult
from evenhand.fairness.warning_signs import harm_taken_for_good
from evenhand.messages.figures import NO_VALUE, number
from evenhand.report.brief.choices import SMALL_SHARE
from evenhand.report.documents.dossier import Byline, Dossier
from evenhand.report.favourable import RATE, is_turned
from evenhand.report.parts import available, parts, slices_by
from evenhand.report.rendering import render
from evenhand.report.terms import Terms
from evenhand.report.wording import level, sentence_case

COLUMNS = ["table", "part", "sex", "race", "applicants", "selected", "rate", "impact ratio", "remarks"]
DISCLAIMER = (
    "This is not legal advice. The law asks for an independent auditor, and for the date from which the tool was "
    "used, which you must add."
)
_NAMES = {"sex": re.compile("sex|gender", re.I), "race": re.compile("rac(e|ial)|ethnic", re.I)}
_ABOVE_MEDIAN = "above_median_rate"


@dataclass(frozen=True)
class Statements:
    """What only the auditor can say. `sex`, `race` and `ethnicity` name those attributes, if their own names don't."""

    sex: str | None = None
    race: str | None = None
    ethnicity: str | None = None
    unknown: Sequence[str] = ()
    data_source: str | None = None
    data_explanation: str | None = None
    used_since: datetime.date | None = None
    exclusion_reason: str | None = None

    @classmethod
    def of(cls, unknown: str | Sequence[str] | None = None, used_since: Any = None, **texts: str | None) -> Self:
        day = Byline.of(None, None, used_since).date if used_since else None
        return cls(**texts, unknown=[unknown] if isinstance(unknown, str) else unknown or (), used_since=day)


class Category(NamedTuple):
    """One that is excluded, with its reason under `remarks`, has no ratio."""

    sex: str
    race: str
    applicants: int
    selected: float
    ratio: float | None
    remarks: str

    @property
    def rate(self) -> float:
        return self.selected / self.applicants


@dataclass(frozen=True)
class CategoryTable:
    """`place` is the stage, stratum or class, and `unknown` counts those who are in none of the categories."""

    title: str
    place: str
    is_scored: bool
    categories: list[Category]
    unknown: int

    @property
    def excluded(self) -> int:
        return sum(one.applicants for one in self.categories if one.remarks)

    @property
    def headings(self) -> list[str]:
        names = {"Sex": ["Sex"], "Race/ethnicity": ["Race/ethnicity"]}.get(self.title, ["Sex", "Race/ethnicity"])
        rates = ["Scored above the median", "Scoring rate"] if self.is_scored else ["Selected", "Selection rate"]
        return [*names, "Applicants", *rates, "Impact ratio"]

    @property
    def rows(self) -> list[list[str]]:
        return [
            [
                *filter(None, [one.sex, one.race]),
                f"{one.applicants:,}",
                f"{round(one.selected, 1):,.12g}",
                level(RATE, one.rate),
                "excluded" if one.remarks else _ratio(one.ratio),
            ]
            for one in self.categories
        ]


def _ratio(ratio: float | None) -> str:
    """One that is just under four fifths is not rounded up to it."""
    return NO_VALUE if ratio is None else number(min(ratio, 0.799) if ratio < 0.8 - 1e-12 else ratio, digits=3)


@dataclass(frozen=True)
class Summary:
    facts: list[tuple[str, str]]
    tables: list[CategoryTable]
    notes: list[str]

    def page(self) -> str:
        return str(render("local_law_144.html", summary=self))

    def frame(self) -> pd.DataFrame:
        records: list[dict[str, Any]] = []
        for table in self.tables:
            where = {"table": table.title, "part": table.place}
            for one in table.categories:
                figures = {"rate": one.rate, "impact ratio": one.ratio, "selected": round(one.selected, 1)}
                records.append(where | one._asdict() | figures)
            records.append(where | {"applicants": table.unknown, "remarks": "Unknown: in no category or ratio"})
            records.append(where | {"applicants": table.excluded, "remarks": "Excluded, in all: listed above"})
        texts = [*(f"{name}: {value}" for name, value in self.facts), *self.notes]
        records += [{"table": "Note", "remarks": text} for text in texts]
        frame = pd.DataFrame(records, columns=COLUMNS).astype({"applicants": "Int64"})
        return frame.astype({"selected": "Int64"}) if (frame["selected"].dropna() % 1 == 0).all() else frame


def summarise(dossier: Dossier, byline: Byline, stated: Statements) -> Summary:
    audit = dossier.audit
    _refuse_unfit(audit)
    sex, race = _attribute(audit, "sex", stated.sex), _attribute(audit, "race", stated.race)
    if sex == race:
        raise InputError(f"{sex!r} can't be both the sex and the race.")
    is_scored = not _has_decisions(dossier)
    good = " or ".join(audit.get("favourable_classes", []))
    groupings = {"Sex": {sex}, "Race/ethnicity": {race}, "Sex and race/ethnicity": {sex, race}}
    tables = [
        _table(
            audit, place, part, is_scored, title, [name for name in audit["sensitive"] if name in names], (sex, race)
        )
        for place, part in parts(audit)
        if (_ABOVE_MEDIAN if is_scored else RATE) in available(part) and (not good or part.get("class") == good)
        for title, names in groupings.items()
    ]
    if not tables:
        raise InputError("a Local Law 144 summary needs decisions, or scores that can be compared over all applicants.")
    if is_scored and not audit["favourable"]:
        raise InputError("the law's scoring rate takes a high score for a good one. Audit with a threshold instead.")
    facts = [("Tool audited", byline.model or dossier.model), ("Date", byline.day), ("Auditor", byline.author)]
    facts.append(("Data", dossier.data))
    if audit["favourable_assumed"]:
        assumed = "a high score" if is_scored else f"being {Terms.of(audit).favourable}"
        facts.append(("Assumed", f"That {assumed} is good for the applicant. The audit was not told."))
    return Summary(facts, tables, list(_notes(dossier, tables)))


def _has_decisions(dossier: Dossier) -> bool:
    """An audit cuts probabilities at 0.5 if it is told nothing else, but nobody was selected that way."""
    audit = dossier.audit
    return not cast(Report, audit).get("threshold_assumed") and any(RATE in available(part) for _, part in parts(audit))


def _refuse_unfit(audit: Audit) -> None:
    harm = harm_taken_for_good(audit)
    reasons = {
        f"takes being {harm} for the good decision. Run it again with `favourable`": harm,
        "is of a number, and not of who is selected": audit.get("task") == "regression",
        "has survey weights, and the law counts individuals": audit["weighted"],
        "has estimated groups, and the law needs each applicant's own": "estimated" in audit,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        raise InputError(f"there can be no Local Law 144 summary: this audit {reason}.")


def _attribute(audit: Audit, role: str, named: str | None) -> str:
    if named:
        return find_attribute(named, audit["sensitive"])
    fitting = [name for name in audit["sensitive"] if _NAMES[role].search(name)]
    if len(fitting) != 1:
        raise InputError(
            f"a Local Law 144 summary needs sex and race, and this audit is by {listing(audit['sensitive'])}. "
            f"Say which is the {role} with `{role}` (--{role}), or audit again with it."
        )
    return fitting[0]


def _is_unknown(entry: SliceResult) -> bool:
    return any(value == MISSING or is_no_answer(value) for value in entry["slice"].values())


def _table(
    audit: Audit, place: str, part: Part, is_scored: bool, title: str, by: list[str], names: tuple[str, str]
) -> CategoryTable:
    entries = slices_by(part, by)
    known = [entry for entry in entries if not _is_unknown(entry)]

    def rate(entry: SliceResult) -> float:
        share = entry["metrics"][_ABOVE_MEDIAN if is_scored else RATE]["value"] or 0.0
        return 1 - share if is_turned(audit) else share

    highest = max((rate(entry) for entry in known if "excluded" not in entry), default=0)
    categories = [
        Category(
            entry["slice"].get(names[0], ""),
            entry["slice"].get(names[1], ""),
            applicants=entry["rows"],
            selected=rate(entry) * entry["rows"],
            ratio=rate(entry) / highest if highest and "excluded" not in entry else None,
            remarks=_why_excluded(entry, part),
        )
        for entry in known
    ]
    unknown = sum(entry["rows"] for entry in entries if _is_unknown(entry))
    return CategoryTable(title, sentence_case(place), is_scored, categories, unknown)


def _why_excluded(entry: SliceResult, part: Part) -> str:
    if "excluded" not in entry:
        return ""
    share = entry["rows"] / part["rows"]
    if share < SMALL_SHARE:
        return f"Excluded from the ratios, as {level(RATE, share)} of the data, which is under {SMALL_SHARE:.0%}."
    return f"Excluded, though it is {level(RATE, share)} of the data. The law allows that only under {SMALL_SHARE:.0%}."


def _notes(dossier: Dossier, tables: list[CategoryTable]) -> Iterator[str]:
    audit = dossier.audit
    if any(table.is_scored for table in tables):
        yield "The scoring rate is the share whose score is above the median of all applicants."
    elif "classes" in audit:
        yield "To be selected is to be given the class that a table names."
    else:
        terms = Terms.of(audit)
        if terms.favourable != "selected":
            yield f"Those who were {terms.favourable} count as selected."
        if audit.get("selected"):
            yield f"{sentence_case(terms.positive)} means {audit['selected']}."
    yield "An impact ratio is a category's rate over the highest rate in its table."
    yield "These are the observed figures. The full report has their intervals, which are wide for a small category."
    if any(round(one.selected, 6) % 1 for table in tables for one in table.categories):
        yield "Applicants who are tied at the cut-off share the last places, so some counts are not whole."
    if audit["clustered"]:
        yield "One person can have several rows, so the counts are of applications."
    if "incomplete" in audit:
        yield f"{counted(audit['incomplete']['rows'], 'more applicant')} had no result or label, and are left out."
    if dossier.provenance["parameters"].get("filter"):
        yield "Only the rows that met a filter were audited. The full report's provenance has it."
    yield DISCLAIMER
