"""The summary of results that New York City's Local Law 144 asks for, as a page and as a table.

Its ratios are worked out afresh from the counts, because the city's rules (6 RCNY 5-300 to 5-303) fix the categories
and leave people of unknown sex or race out of them, whereas an audit compares the groups that it is given.
"""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import pandas as pd

from evenhand.core.errors import InputError, counted
from evenhand.fairness.readings.table import harm_taken_for_good
from evenhand.fairness.results import Audit, Part, Report, Slice, SliceResult
from evenhand.messages.audits import counts_from_rates, counts_suppressed
from evenhand.messages.numbers import NO_VALUE, number
from evenhand.report.documents.dossier import NOT_STATED, Byline, Dossier
from evenhand.report.documents.eeo1 import HISPANIC, RACES, SEXES, Questions
from evenhand.report.favourable import RATE, is_turned
from evenhand.report.parts import available, parts, slices_by
from evenhand.report.rendering import render
from evenhand.report.wording import Terms, level, sentence_case, series

COLUMNS = ["table", "part", "sex", "race", "applicants", "selected", "rate", "impact ratio", "remarks", "category"]
DISCLAIMER = "This is not legal advice. The law asks for an independent auditor."
SMALL_SHARE = 0.02
LONGEST_STATEMENT = 5_000
_TABLES = {"Sex": ["sex"], "Race/ethnicity": ["race"], "Sex and race/ethnicity": ["sex", "race"]}
_HEADINGS = {"sex": "Sex", "race": "Race/ethnicity"}
_OFFICIAL = {"sex": list(SEXES), "race": list(RACES)}
_ABOVE_MEDIAN = "above_median_rate"
# A category's name under each question of its table.
Names = tuple[str, ...]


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
    def of(cls, unknown: str | Sequence[Any] | None = None, used_since: Any = None, **texts: Any) -> Self:
        texts = {key: str(text or "").strip() or None for key, text in texts.items()}
        for key, text in texts.items():
            if text and len(text) > LONGEST_STATEMENT:
                raise InputError(f"`{key}` has {len(text):,} characters; the limit is {LONGEST_STATEMENT:,}.")
        values = [unknown] if isinstance(unknown, str | int) else unknown or ()
        day = Byline.of(None, None, used_since).date if used_since else None
        return cls(**texts, unknown=list(map(str, values)), used_since=day)


class Category(NamedTuple):
    """`as_written` has its names in the data's own spelling, where there is just one."""

    names: Names
    as_written: Names
    applicants: int
    selected: float
    is_official: bool
    is_excluded: bool
    remarks: str
    ratio: float | None = None

    @property
    def rate(self) -> float:
        return self.selected / self.applicants


class Headcount(NamedTuple):
    """A published table may give only a bound, or none."""

    least: int = 0
    most: int | None = 0

    def plus(self, least: int, most: int | None) -> "Headcount":
        return Headcount(self.least + least, None if self.most is None or most is None else self.most + most)

    def __str__(self) -> str:
        if self.most is None:
            return f"at least {self.least:,}" if self.least else "a number that the data withholds"
        return f"{self.least:,}" + f" to {self.most:,}" * (self.most > self.least)


@dataclass(frozen=True)
class CategoryTable:
    """`place` is the stage, stratum or class. Those who are `unknown`, or whose result is `lacking`, are in no row."""

    title: str
    place: str
    is_scored: bool
    categories: list[Category]
    unknown: Headcount
    lacking: Headcount

    @property
    def excluded(self) -> int:
        return sum(one.applicants for one in self.categories if one.is_excluded)

    @property
    def headings(self) -> list[str]:
        rates = ["Scored above the median", "Scoring rate"] if self.is_scored else ["Selected", "Selection rate"]
        return [*(_HEADINGS[question] for question in _TABLES[self.title]), "Applicants", *rates, "Impact ratio"]

    @property
    def rows(self) -> list[list[str]]:
        return [
            [
                *one.names,
                f"{one.applicants:,}",
                f"{round(one.selected, 1):,.12g}",
                level(RATE, one.rate),
                "excluded" if one.is_excluded else _ratio(one.ratio),
            ]
            for one in self.categories
        ]

    def records(self) -> Iterator[dict[str, Any]]:
        for one in self.categories:
            names = dict(zip(_TABLES[self.title], one.as_written, strict=True)) | {"category": " × ".join(one.names)}
            figures = {"rate": one.rate, "impact ratio": one.ratio, "selected": round(one.selected, 1)}
            yield names | figures | {"applicants": one.applicants, "remarks": one.remarks}
        apart = [("Result missing or withheld: in no rate", self.lacking)] * (self.lacking != Headcount())
        for remarks, people in [*apart, ("Unknown: in no category or ratio", self.unknown)]:
            yield {"applicants": people.least, "remarks": remarks + f" ({people})" * (people.most != people.least)}
        yield {"applicants": self.excluded, "remarks": "Excluded, in all: listed above"}


def _ratio(ratio: float | None) -> str:
    """One that is just under four fifths is not rounded up to it."""
    return NO_VALUE if ratio is None else number(min(ratio, 0.799) if ratio < 0.8 - 1e-12 else ratio, digits=3)


@dataclass(frozen=True)
class BiasAuditSummary:
    """`unstated` has the options that would give what the law asks for and the summary lacks."""

    facts: list[tuple[str, str]]
    tables: list[CategoryTable]
    notes: list[str]
    unstated: list[str]

    def page(self) -> str:
        return str(render("local_law_144.html", summary=self))

    def frame(self) -> pd.DataFrame:
        records = [{"table": one.title, "part": one.place} | record for one in self.tables for record in one.records()]
        texts = [*(f"{name}: {value}" for name, value in self.facts), *self.notes]
        records += [{"table": "Note", "remarks": text} for text in texts]
        frame = pd.DataFrame(records, columns=COLUMNS).astype({"applicants": "Int64"})
        return frame.astype({"selected": "Int64"}) if (frame["selected"].dropna() % 1 == 0).all() else frame


def summarise(dossier: Dossier, byline: Byline, stated: Statements) -> BiasAuditSummary:
    audit = dossier.audit
    _refuse_unfit(audit)
    is_scored = not _has_decisions(dossier)
    placed = [
        (place, part) for place, part in parts(audit) if (_ABOVE_MEDIAN if is_scored else RATE) in available(part)
    ]
    if not placed:
        raise InputError("a Local Law 144 summary needs decisions, or scores that can be compared over all applicants.")
    if is_scored and not audit["favourable"]:
        raise InputError("the law's scoring rate takes a high score for a good one. Audit with a threshold instead.")
    slices = [*(entry["slice"] for entry in audit["slices"]), *(one for one, _ in _without_result(dossier))]
    values = {name: list(dict.fromkeys(one[name] for one in slices if name in one)) for name in audit["sensitive"]}
    named = {"sex": stated.sex, "race": stated.race, "ethnicity": stated.ethnicity}
    tally = _Tally(dossier, Questions.of(values, named, stated.unknown), is_scored, stated.exclusion_reason)
    tables = [tally.table(title, place, part) for place, part in placed for title in _TABLES]

    asked = {
        "author": ("Auditor", None if byline.author == NOT_STATED else byline.author),
        "used_since": ("Tool in use since", stated.used_since and f"{stated.used_since:%Y-%m-%d}"),
        "data_source": ("Source of the data", stated.data_source),
        "data_explanation": ("Explanation of the data", stated.data_explanation),
    }
    if any(table.excluded for table in tables):
        asked["exclusion_reason"] = (f"Reason for excluding under {SMALL_SHARE:.0%}", stated.exclusion_reason)
    facts = [("Tool audited", byline.model or dossier.model), ("Date of the audit", byline.day)]
    facts += [*((name, text or NOT_STATED) for name, text in asked.values()), ("Data", dossier.data)]
    if audit["favourable_assumed"] and "classes" not in audit:
        assumed = "a high score" if is_scored else f"being {Terms.of(audit).favourable}"
        facts.append(("Assumed", f"That {assumed} is good for the applicant. The audit was not told."))
    notes = [*_on_rates(audit, placed, is_scored), *_on_categories(tally.questions, tables), *_on_data(dossier, tables)]
    return BiasAuditSummary(facts, tables, [*notes, DISCLAIMER], [key for key, (_, text) in asked.items() if not text])


def _has_decisions(dossier: Dossier) -> bool:
    """An audit cuts probabilities at 0.5 if it is told nothing else, but nobody was selected that way."""
    audit = dossier.audit
    return not cast(Report, audit).get("threshold_assumed") and any(RATE in available(part) for _, part in parts(audit))


def _refuse_unfit(audit: Audit) -> None:
    harm = harm_taken_for_good(audit)
    reasons = {
        f"takes being {harm} for the good decision. Run it again with `favourable`": harm,
        "is of a number, and not of who is selected": audit["task"] == "regression",
        "has survey weights, and the law counts individuals": audit["weighted"],
        "has estimated groups, and the law needs each applicant's own": "estimated" in audit,
    }
    if reason := next((reason for reason, holds in reasons.items() if holds), None):
        raise InputError(f"there can be no Local Law 144 summary: this audit {reason}.")


def _without_result(dossier: Dossier) -> Iterator[tuple[Slice, Headcount]]:
    """Those whom the audit left out because their result is empty, or a published table withholds it."""
    for notice in counts_suppressed.among(dossier.notes):
        yield from ((one["slice"], Headcount(one["least"], one["most"])) for one in notice.fields["groups"])
    for one in dossier.audit["incomplete"]["slices"] if "incomplete" in dossier.audit else ():
        if list(one["slice"]) == dossier.audit["sensitive"]:
            yield one["slice"], Headcount(one["rows"], one["rows"])


@dataclass(frozen=True)
class _Tally:
    """Adds an audit's slices up to the law's categories."""

    dossier: Dossier
    questions: Questions
    is_scored: bool
    exclusion_reason: str | None

    def table(self, title: str, place: str, part: Part) -> CategoryTable:
        audit, asked = self.dossier.audit, _TABLES[title]
        needed = {name for question in asked for name in self.questions.attributes(question)}
        members: dict[Names, list[SliceResult]] = defaultdict(list)
        for entry in slices_by(part, [name for name in audit["sensitive"] if name in needed]):
            if names := self._names(asked, entry["slice"]):
                members[names].append(entry)
        everyone = part["rows"]
        rest = everyone - sum(entry["rows"] for entries in members.values() for entry in entries)
        unknown, lacking = Headcount(rest, rest), Headcount()
        # The audit does not say in which stratum or at which stage they were.
        is_whole = any(part is one for one in (audit, *audit.get("classes", [])))
        for values, people in _without_result(self.dossier) if is_whole else ():
            everyone += people.least
            if self._names(asked, values):
                lacking = lacking.plus(*people)
            else:
                unknown = unknown.plus(*people)
        found = [self._category(asked, names, entries, everyone) for names, entries in members.items()]
        found.sort(key=lambda one: [_rank(question, name) for question, name in zip(asked, one.names, strict=True)])
        return CategoryTable(title, sentence_case(place), self.is_scored, _with_ratios(found), unknown, lacking)

    def _names(self, asked: list[str], values: Slice) -> Names | None:
        names = tuple(filter(None, (self.questions.category(question, values) for question in asked)))
        return names if len(names) == len(asked) else None

    def _selected(self, entry: SliceResult) -> float:
        share = entry["metrics"][_ABOVE_MEDIAN if self.is_scored else RATE]["value"] or 0.0
        return round(entry["rows"] * (1 - share if is_turned(self.dossier.audit) else share), 6)

    def _category(self, asked: list[str], names: Names, entries: list[SliceResult], everyone: int) -> Category:
        applicants = sum(entry["rows"] for entry in entries)
        share, was_left_out = applicants / everyone, all("excluded" in entry for entry in entries)
        is_excluded = share < SMALL_SHARE and (was_left_out or bool(self.exclusion_reason))
        remarks = ""
        if is_excluded:
            size = level(RATE, min(share, SMALL_SHARE - 0.001))
            remarks = f"Excluded from the ratios, as {size} of the data, which is under {SMALL_SHARE:.0%}."
        elif was_left_out:
            remarks = (
                f"In the ratios, though the audit left it out at {level(RATE, share)} of the data. "
                f"The law allows that only under {SMALL_SHARE:.0%}."
            )
        written = []
        for question, name in zip(asked, names, strict=True):
            attribute, *second = self.questions.attributes(question)
            spellings = {entry["slice"][attribute] for entry in entries}
            written.append(name if len(spellings) > 1 or (second and name == HISPANIC) else spellings.pop())
        is_official = all(name in _OFFICIAL[question] for question, name in zip(asked, names, strict=True))
        selected = sum(map(self._selected, entries))
        return Category(names, tuple(written), applicants, selected, is_official, is_excluded, remarks)


def _rank(question: str, name: str) -> int:
    return [*_OFFICIAL[question], name].index(name)


def _with_ratios(categories: list[Category]) -> list[Category]:
    """A value such as "Other" is no benchmark, unless the data mostly has names of its own."""
    counted_in = [one for one in categories if not one.is_excluded]
    official = [one for one in counted_in if one.is_official]
    in_official, in_all = (sum(one.applicants for one in some) for some in (official, counted_in))
    is_usual = len(official) > 1 and 2 * in_official > in_all
    highest = max((one.rate for one in (official if is_usual else counted_in)), default=0)

    def rated(one: Category) -> Category:
        if one.is_excluded or not highest:
            return one
        aside = "Not an EEO-1 category, so its rate is not the benchmark." if one.rate > highest else ""
        return one._replace(ratio=one.rate / highest, remarks=f"{aside} {one.remarks}".strip())

    return list(map(rated, categories))


def _on_rates(audit: Audit, placed: list[tuple[str, Part]], is_scored: bool) -> Iterator[str]:
    if is_scored:
        medians = {place: part.get("median_score") for place, part in placed}
        _, *inner = medians
        given = {place: "" if median is None else f"{median:,.10g}" for place, median in medians.items()}
        whole = f", which is {given['']}" if given.get("") else ""
        everyone = counted(audit["rows"], "applicant")
        yield f"The scoring rate is the share whose score is above the median of all {everyone}{whole}."
        if inner:
            each = ", ".join(f"{given[place]} {place}" for place in inner if given[place])
            yield (
                "That holds for the first three tables, which are those that the law asks for. Each further table "
                f"takes the median of its own part{f': {each}' * bool(each)}."
            )
    elif "classes" in audit:
        yield "To be selected is to be given the class that a table names."
    else:
        terms = Terms.of(audit)
        if terms.favourable != "selected":
            yield f"Those who were {terms.favourable} count as selected."
        if audit["selected"]:
            yield f"{sentence_case(terms.positive)} means {audit['selected']}."
    yield "An impact ratio is a category's rate over the highest category's in its table."


def _on_categories(questions: Questions, tables: list[CategoryTable]) -> Iterator[str]:
    if questions.ethnicity:
        blank = "A blank there counts as no." if questions.is_tick_box else "Whoever did not say is unknown."
        yield (
            f"Whoever is Hispanic or Latino by {questions.ethnicity!r} is in that category, whatever their race. "
            f"Each race is of people who are not. {blank}"
        )
    if values := [f"{value!r} in {name}" for name, own in questions.unknown.items() for value in own]:
        yield f"Counted as unknown: {series(values, 20)}."
    for question, title in _HEADINGS.items():
        names = {one.names[0] for table in tables if table.title == title for one in table.categories}
        if not questions.attributes(question):
            yield f"{title} was not in the audit, so it counts as unknown for everyone."
        if others := sorted(names - set(_OFFICIAL[question])):
            yield f"Not EEO-1 categories of {title.lower()}, and shown as the data has them: {series(others, 20)}."
        if names & set(_OFFICIAL[question]) and (empty := [one for one in _OFFICIAL[question] if one not in names]):
            yield f"No applicant with a result is recorded as: {'; '.join(empty)}."


def _on_data(dossier: Dossier, tables: list[CategoryTable]) -> Iterator[str]:
    audit = dossier.audit
    yield "These are the observed figures. The full report has their intervals, which are wide for a small category."
    if counts_from_rates.among(dossier.notes):
        yield "The numbers selected are worked out from rounded rates."
    elif any(round(one.selected, 4) % 1 for table in tables for one in table.categories):
        yield "Applicants who are tied at the cut-off share the last places, so some counts are not whole."
    if audit["clustered"]:
        yield "One person can have several rows, so the counts are of applications."
    if "incomplete" in audit:
        yield f"No rate includes the {counted(audit['incomplete']['rows'], 'applicant')} who had no result or label."
    if audit.keys() & {"strata", "stages"} and any(_without_result(dossier)):
        yield "Applicants without a result are counted only under the tables for everyone."
    if dossier.provenance["parameters"].get("filter") or "filter" in audit:
        yield "Only the rows that met a filter were audited. The full report's provenance has it."
