"""How a brief names a group, a place and the people that a rate is about."""

from collections.abc import Iterator
from typing import cast

from evenhand.fairness.predictions import OFFERS
from evenhand.fairness.results import Audit, BrokenPair, Check, Report, Slice, SliceResult
from evenhand.report.brief.focus import Focus
from evenhand.report.favourable import RATE
from evenhand.report.parts import only_the_place, place_of
from evenhand.report.wording import Terms, group, sentence_case, shortened

LONGEST_VALUE = 40
# The label of those whom an error rate is about.
_AMONG = {"tpr": "positives", "fnr": "positives", "fpr": "negatives", "tnr": "negatives"}
_OF_EVERYONE = (RATE, "accuracy", "above_median_rate")


def short(audit: Audit, text: str) -> str:
    """A user's name for something, cut so that it still differs from the others in the audit."""
    return text if len(text) <= LONGEST_VALUE else shortened([text, *_names_in(audit)], LONGEST_VALUE)[text]


def _names_in(audit: Audit) -> Iterator[str]:
    yield from (*audit["sensitive"], *audit.get("adjusted_for", []))
    yield from (value for entry in audit["slices"] for value in entry["slice"].values())
    yield from (one["stratum"] for one in audit.get("strata", []))
    yield from (one["stage"] for one in audit.get("stages", []))
    yield from (one["class"] for one in audit.get("classes", []))


def name(audit: Audit, values: Slice) -> str:
    return group({attribute: short(audit, value) for attribute, value in values.items()})


def opening_name(audit: Audit, values: Slice) -> str:
    """At the start of a sentence. A user's value keeps its own case."""
    named = name(audit, values)
    return named if named.startswith(short(audit, next(iter(values.values())))) else sentence_case(named)


def place(audit: Audit, check: Check | BrokenPair) -> str:
    """Such as "race × sex within Sales"."""
    names = {key: short(audit, str(value)) for key, value in only_the_place(check).items()}
    return place_of(cast(Check, {**check, **names, "by": [short(audit, one) for one in check["by"]]}))


def within(audit: Audit, check: Check) -> str:
    """Its place without the grouping, after a space."""
    return place(audit, {**check, "by": []})


def at_stage(audit: Audit, stage: str) -> str:
    return f"at the “{short(audit, stage)}” stage"


def is_of_offers(audit: Audit) -> bool:
    return audit.get("words") == OFFERS


def offered(audit: Audit) -> tuple[str, str]:
    """What a recommender's classes are: one, and several."""
    return ("category", "categories") if audit.get("is_by_category") else ("item", "items")


def _class_name(audit: Audit, focus: Focus) -> str:
    """A code such as 12 gets a noun before it."""
    return name(audit, {offered(audit)[0] if is_of_offers(audit) else "class": focus.place["class"]})


def where(audit: Audit, focus: Focus) -> str:
    """With a space before it, unless it is empty. A class is named with what it is to get one."""
    words = []
    if "stages" in audit:
        words.append(at_stage(audit, focus.place["stage"]) if "stage" in focus.place else "over all stages")
    if "stratum" in focus.place:
        words.append(f"within {short(audit, focus.place['stratum'])}")
    if "class" in focus.place and focus.metric != RATE:
        words.append(f"for {_class_name(audit, focus)}")
    if focus.period:
        words.append(f"in {focus.period}")
    return "".join(f" {word}" for word in words)


def people(audit: Audit, count: float) -> str:
    """Such as "1,240 people". One person's several rows are not several people."""
    one, several = ("row", "rows") if audit["clustered"] else ("person", "people")
    if "lists" in audit:
        is_of_items = cast(Report, audit).get("provenance", {}).get("parameters", {}).get("categories_in")
        one, several = ("item", "items") if is_of_items else ("candidate", "candidates")
    if "text" in audit:
        one, several = "text", "texts"
    return f"{count:,.0f} {one if round(count) == 1 else several}"


def more(audit: Audit, count: float, word: str = "more") -> str:
    return people(audit, count).replace(" ", f" {word} ", 1)


def counted_as(audit: Audit, focus: Focus) -> str:
    """What a selection rate's level is the share of, such as "approved"."""
    terms = Terms.of(audit)
    if "class" in focus.place:
        verb = "offered" if is_of_offers(audit) else "given"
        return f"{'not ' * focus.is_other_side}{verb} {_class_name(audit, focus)}"
    return terms.favourable if focus.direction >= 0 else terms.unfavourable


def is_told_by_its_harm(audit: Audit, focus: Focus) -> bool:
    """Nobody says that 69% were "not searched"."""
    terms = Terms.of(audit)
    is_a_rate = focus.metric == RATE and "class" not in focus.place and focus.direction > 0
    return is_a_rate and terms.favourable == f"not {terms.unfavourable}" and not audit["favourable"]


def metric_title(audit: Audit, focus: Focus) -> str:
    if focus.metric == RATE:
        return f"share {counted_as(audit, focus)}"
    return "share scoring below the median" if focus.is_other_side else Terms.of(audit).title(focus.metric)


def base(focus: Focus, entry: SliceResult) -> float | None:
    """How many of a group's rows its level is a share of. None if a difference in it is no number of people."""
    if focus.metric in _OF_EVERYONE:
        return entry["rows"]
    counts = entry["counts"]
    if focus.metric not in _AMONG or not counts.keys() >= {"positives", "negatives"}:
        return None
    # The counts are weighted, and the rows are not.
    return entry["rows"] * counts[_AMONG[focus.metric]] / (counts["positives"] + counts["negatives"] or 1)


def is_wrongly_turned_down(audit: Audit, focus: Focus) -> bool:
    """Whether the rate is about those who merit the favourable decision."""
    return _AMONG.get(focus.metric) == ("positives" if audit["favourable"] else "negatives")
