"""A funnel: one column for each stage, which says who got through it, or one with the furthest stage reached."""

import re
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.dates import holds_dates
from evenhand.data.columns.labels import TRUTH, is_yes_or_no, refuse_absent, to_binary
from evenhand.data.columns.vocabulary import is_good, is_negated, is_waiting, words
from evenhand.data.table import Table, first_repeat
from evenhand.fairness.analysis import Analysis, AuditRows, CountedBy, Examine, counted_as_categories
from evenhand.fairness.inputs.outcomes import with_absent
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import Examined
from evenhand.messages import audits as notices
from evenhand.messages.notice import option

MAX_STAGES = 20
NO_CHANGES_BY_STAGE = (
    "The two models are compared over the whole funnel only, since they let different people reach each stage."
)


class Funnel(Analysis):
    """The decision is to have passed every stage."""

    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        stages, passed_all, is_waiting = _read_funnel(table, spec)
        people = replace(people, decision=passed_all, stages=stages)
        if not is_waiting.any():
            return people
        if people.estimated or not people.attributes:
            raise InputError(
                f"{table.place(int(is_waiting.argmax()))} is waiting at a stage, and only a known group can "
                "stand in for those who are. Audit the stages that everyone has finished."
            )
        return with_absent(people, table, spec.stages[-1], "decision", is_waiting, spec)

    def examine(self, rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
        audit, doubts = inner(rows, spec)
        if rows.against is not None:
            audit["remarks"] = [*audit.get("remarks", []), NO_CHANGES_BY_STAGE]
        return audit, doubts

    def counted_by(self, header: Table, spec: AuditSpec) -> list[CountedBy]:
        return counted_as_categories(spec.stages, header, spec)


class _Progress(NamedTuple):
    """Each of the `stages` has 1 or 0 for those who reached it and have a result, and NaN for all others.

    `is_waiting` marks the rows that reached a stage and have no result there.
    """

    stages: dict[str, np.ndarray]
    passed_all: np.ndarray
    is_waiting: np.ndarray


def _read_funnel(table: Table, spec: AuditSpec) -> _Progress:
    if (count := len(spec.stage_order or spec.stages)) > MAX_STAGES:
        raise InputError(f"{count} stages are named; the limit is {MAX_STAGES}.")
    if order := _order_of_furthest(table, spec):
        return _from_furthest(table, spec.stages[0], order, spec)
    if repeat := first_repeat(map(table.column, spec.stages)):
        raise InputError(f"the column {repeat!r} is named twice as a stage.")
    stages: dict[str, np.ndarray] = {}
    reached = np.ones(len(table), dtype=bool)
    is_waiting = ~reached
    for name in spec.stages:
        passed, is_blank = _read_stage(table, name, spec)
        if (skipped := passed & ~reached).any():
            raise InputError(
                f"{table.place(int(skipped.argmax()))} passes {name!r} without having passed {list(stages)[-1]!r} "
                f"({table.such_rows(skipped)}). Give the stages in order. If some people skip one, audit "
                f"them apart, with {option('filter')}."
            )
        if not spec.drop_incomplete and (waiting := reached & is_blank).any():
            raise InputError(
                f"{table.place(int(waiting.argmax()))} reached {name!r} but has no result there "
                f"({table.such_rows(waiting)}). Fill those in or, if they withdrew or are still waiting, "
                f"leave them out from that stage on with {option('drop_incomplete', True)}."
            )
        stages[name] = np.where(reached & ~is_blank, passed, np.nan)
        is_waiting |= reached & is_blank
        reached = passed
    return _Progress(stages, reached, is_waiting)


def _order_of_furthest(table: Table, spec: AuditSpec) -> list[str]:
    """The stages in order, if the only column names the furthest that each person reached."""
    name, *others = spec.stages
    if spec.stage_order or others or spec.total or spec.positive_decision or holds_dates(table, name):
        return spec.stage_order
    values = spec.categories(table, name, outcome=True)
    names = list(values.categories)
    if is_yes_or_no(values) or value_key(spec.positive) in map(value_key, names):
        return []
    if order := usual_order(names):
        _refuse_running_counts(table, spec, order)
        table.note(notices.furthest_stage(name, order))
    elif len(names) > 2 and not _are_results(names, name):
        raise InputError(
            f"{name!r} has the values {listing(names, most=MAX_STAGES)}. If "
            f"each is the furthest stage that someone reached, list them from first to last with "
            f"{option('stage_order')}. Otherwise name the one that means passing with {option('positive_decision')}."
        )
    return order or []


def _refuse_running_counts(table: Table, spec: AuditSpec, order: list[str]) -> None:
    """Counts that never rise from stage to stage may each include those who went further."""
    if not spec.count or table.counts is None:
        return
    name = spec.stages[0]
    labels = [spec.categories(table, one).codes for one in spec.sensitive if table.find(one)]
    counts = pd.crosstab(
        [np.zeros(len(table)), *labels], spec.categories(table, name, outcome=True), table.counts, aggfunc="sum"
    )
    if (np.diff(counts[order].fillna(0), axis=1) <= 0).all():
        raise InputError(
            f"the counts fall with each value of {name!r}, so they may be of everyone who reached that stage, or of "
            f"those who got no further. For the second, list the stages with {option('stage_order')}. For the first, "
            f"give each stage a column, and name those with {option('total')} and {option('stages')}."
        )


def _are_results(values: list[str], name: str) -> bool:
    """As Hired, Rejected and Pending are. Beside Interviewed, they would be statuses at several stages."""
    places = set(map(usual_place, values)) - {None}
    return usual_place(name) is not None or (len(places) < 2 and all(result_of(one, name) for one in values))


def _from_furthest(table: Table, name: str, order: list[str], spec: AuditSpec) -> _Progress:
    """Everyone reached the first stage, so each later one is a decision."""
    values = spec.categories(table, name, outcome=True)
    refuse_absent(table, name, values.isna(), f"Write {order[0]!r} for those who got no further.")
    place = {value_key(stage): position for position, stage in enumerate(order)}
    if len(place) < max(len(order), 2):
        raise InputError(f"{option('stage_order')} needs two stages or more, each once.")
    if unknown := [value for value in values.categories if value_key(value) not in place]:
        hint = did_you_mean(unknown[0], order)
        raise InputError(f"{name!r} has {listing(unknown)}, which {option('stage_order')} lacks. {hint}")
    furthest = np.array([place[value_key(value)] for value in values.categories])[values.codes]
    stages = {stage: np.where(furthest >= at, furthest > at, np.nan) for at, stage in enumerate(order[1:])}
    if empty := [stage for stage, passed in stages.items() if np.isnan(passed).all()]:
        raise InputError(f"nobody in {name!r} got as far as the stage before {empty[0]!r}.")
    return _Progress(stages, furthest == len(order) - 1, np.zeros(len(table), dtype=bool))


def _read_stage(table: Table, name: str, spec: AuditSpec) -> tuple[np.ndarray, np.ndarray]:
    """Who passed, and who has no result."""
    values = spec.categories(table, name, outcome=True)
    is_blank = values.isna()
    if holds_dates(table, name):
        table.note(notices.stage_of_dates(name))
        return ~is_blank, np.zeros(len(table), dtype=bool)
    if is_blank.all():
        raise InputError(f"{table.name}: the stage {name!r} has no value in any row.")
    filled = pd.Categorical.from_codes(values.codes.clip(min=0), values.categories)
    positive = spec.positive_decision or spec.positive
    # Stages may be coded differently, and one of yes and no, or of plain words, needs no help.
    if is_yes_or_no(filled):
        passed = to_binary(table, name, filled, positive if value_key(positive) in TRUTH else None)
    elif value_key(positive) in map(value_key, values.categories) or table.column(name) in spec.regrouped_columns(
        table
    ):
        passed = to_binary(table, name, filled, positive)
    else:
        passed, is_waiting = _read_words(table, name, filled, positive)
        if (is_waiting := is_waiting & ~is_blank).any():
            return passed & ~is_blank, is_blank | is_waiting
    passed &= ~is_blank
    if is_blank.any() and (passed | is_blank).all():
        table.note(notices.stage_of_passes(name))
        is_blank = np.zeros(len(table), dtype=bool)
    return passed, is_blank


def _read_words(table: Table, name: str, values: pd.Categorical, positive: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Who passed and who is waiting, by words such as Shortlisted, No offer and Pending."""
    results = [result_of(value, name) for value in values.categories]
    if None in results and positive and table.column(name) in table.value_codes:
        return to_binary(table, name, values, positive), np.zeros(len(table), dtype=bool)
    if None in results:
        raise InputError(
            f"{name!r} has the values {listing(values.categories)}, and it is not plain whether "
            f"{values.categories[results.index(None)]!r} means passing. Name the value that does with "
            f"{option('positive_decision')}. If each stage has its own, `merge` them into yes and no in a groups file."
        )
    is_passed, is_waiting = (np.array([result == one for result in results]) for one in ("passed", "waiting"))
    table.note(notices.stage_in_words(name, list(values.categories[is_passed])))
    return is_passed[values.codes], is_waiting[values.codes]


# What recruiters' words say of a stage: whether someone got through it, and which stage comes after which.

Result = Literal["passed", "stopped", "waiting"]
_PASSED = re.compile(r"(advanc|progress|proceed|select|clear|mov)(e|ed)?( on| forward)?|✓|✔|x")
_STOPPED = re.compile(r"(screened|knocked|sifted) out|regret(ted)?|disqualified|dropped|eliminated|✗|✘")
_MADE = {"made", "extended", "sent", "given", "issued", "received"}
# The usual order of hiring, admission and lending, by the beginnings of words.
_USUAL_ORDER = [
    "appl submit new",
    "screen review sift longlist phone",
    "shortlist",
    "interview onsite",
    "final",
    "offer admit approv",
    "accept",
    "hire appoint enrol fund",
    "start onboard",
]


def result_of(value: str, stage: str) -> Result | None:
    """None if the words don't tell. "Offer declined" does not, since it was not the employer who declined."""
    key, said = value_key(value), words(value)
    if key in TRUTH:
        return "passed" if TRUTH[key] else "stopped"
    if is_waiting(value):
        return "waiting"
    if _STOPPED.fullmatch(key):
        return "stopped"
    stems = {word[:5] for word in words(stage)}
    of_stage = {word for word in said if word[:5] in stems or usual_place(word) is not None}
    is_favourable = is_good(value)
    if is_negated(value):
        denies_passing = of_stage or is_favourable is False or _PASSED.fullmatch(said[-1])
        return "stopped" if denies_passing and not is_favourable else None
    if is_favourable is False:
        return None if of_stage and {"declined", "refused"} & set(said) else "stopped"
    # Under "offer", Interviewed is someone who got no further.
    if (place := usual_place(value)) is not None and place < max(usual_place(stage) or 0, 1):
        return None
    is_plain = bool(of_stage) and set(said) <= of_stage | _MADE
    return "passed" if is_favourable or is_plain or _PASSED.fullmatch(key) else None


def usual_place(text: str) -> int | None:
    said = words(text)
    places = [at for at, stems in enumerate(_USUAL_ORDER) if any(one.startswith(tuple(stems.split())) for one in said)]
    # A phone interview is a screening, and a final interview a final.
    return None if not places else min(places) if "phone" in said else max(places)


def usual_order(values: list[str]) -> list[str] | None:
    """Stages by their numbers, as in "2 - Interview", or else by their words. None if those leave any doubt."""
    numbers = [re.match(r"(?:stage|step|round)? ?(\d+)(?!\d|st|nd|rd|th)", value_key(value)) for value in values]
    places = [int(found[1]) for found in filter(None, numbers)] if all(numbers) else list(map(usual_place, values))
    if any(is_negated(value) or is_good(value) is False for value in values):
        return None
    if None in places or len(set(places)) < len(values):
        return None
    return [value for _, value in sorted(zip(places, values, strict=True))]
