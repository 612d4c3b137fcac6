"""A table of scored lists, as `evenhand repair --query` takes it."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.attributes import read_attributes
from evenhand.data.columns.categories import distinct, read_identifiers
from evenhand.data.columns.labels import refuse_absent
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.features.screening import is_identifier, protected_attribute, without_people
from evenhand.data.table import Table
from evenhand.fairness.analyses.ranked_lists import (
    UNRANKED,
    attribute_of_categories,
    identifiers_within_lists,
    is_fixed_by,
)
from evenhand.fairness.decisions import find_places
from evenhand.fairness.inputs.columns import with_defaults
from evenhand.fairness.inputs.copies import find_copies
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.messages import audits
from evenhand.messages import lists as said
from evenhand.messages.notice import option
from evenhand.mitigate.ranking.lists import linked, shortlist_of
from evenhand.tabular.manifest import ListsAbout
from evenhand.tabular.repair.reading import Scored, read_with_unlabelled, refuse_repaired, with_features
from evenhand.tabular.repair.request import Request

# Lists that share people are held out together, unless one such web has more than this share of the rows.
LARGEST_UNIT = 0.2
# People recur if there are fewer of them than this share of the rows.
RECURRING = 0.9
_THING = "item|product|sku|doc|document|movie|film|song|track|book|video|article|ad|offer|listing"
_NUMBERED = r"[\W_]?(id|name|no|number)?"
_THINGS = re.compile(f"({_THING}){_NUMBERED}", re.I)
_LIKE_AN_ITEM = re.compile(f"({_THING}|candidate|applicant|cv|name|title)?{_NUMBERED}", re.I)
_LIKE_A_CATEGORY = re.compile(rf"(({_THING})[\W_]?)?(category|categories|cat|genres?|topics?|tags?|type|brand)", re.I)


@dataclass(frozen=True)
class ScoredLists:
    """The rows, with what a repair needs to know of their lists.

    Attributes:
        request: It has `use_attribute` also where there is nothing to guess.
        unit: What is never split: a list, with those that it shares people with.
        receiver: For each row, the group of whoever receives its list.
        corrects: False where the lists are only judged, and no offsets are learned.
    """

    scored: Scored
    request: Request
    about: ListsAbout
    unit: np.ndarray
    receiver: pd.Categorical | None
    corrects: bool


def read_lists(table: Table, request: Request, *, corrects: bool = True) -> ScoredLists:
    """Unless the repair `corrects` the scores, it needs neither features nor groups to rank."""
    _refuse_idle(request)
    refuse_repaired(table)
    spec = _with_columns(table, request.spec)
    column = table.column(str(spec.rank or spec.score))
    given = read_numbers(table, column)
    if not spec.rank:
        refuse_absent(table, column, np.isnan(given), "A repair needs every row's score.")
    query = read_identifiers(table, [str(spec.query)], "list")
    item = _item(table, request, spec, query)
    spec = _with_what_is_ranked(table, spec, item)
    people = read_with_unlabelled(table, spec)
    if spec.rank:
        _refuse_skipped_places(table, column, people)
    if people.relevance is None:
        table.notes = [note for note in table.notes if note.kind != audits.no_labels.name]
        table.note(said.scores_stand_for_relevance())
    elif unlabelled := int(lacking(people).sum()):
        table.note(said.unlabelled_rows_irrelevant(unlabelled))

    of_people = [name for name in spec.sensitive if table.column(name) != table.find(spec.categories_in or "")]
    is_told = request.settings.use_attribute or not (corrects and (of_people or spec.groups))
    request = replace(request, settings=request.settings.model_copy(update={"use_attribute": is_told}))
    own = [table.column(name) for name in (request.receiver, item) if name]
    if request.features is not None:
        own = [name for name in own if name not in map(table.column, request.features)]
    label = np.zeros(len(table)) if people.relevance is None else people.relevance
    asked = replace(request, features=[]) if is_told else request
    are_things = bool(spec.categories_in or (item and _THINGS.fullmatch(item)))
    asked = replace(asked, spec=spec.changed(distinct_people=spec.distinct_people or are_things))
    scored = with_features(table, asked, spec, people, label, given, [column, *own], [])
    if are_things and not (spec.distinct_people or spec.person):
        # Items recur by nature, but a list may still be a copy of another.
        used = spec.used(table) | identifiers_within_lists(table, query)
        scored = replace(scored, copies=find_copies(table, people, used))
    if not (is_told or scored.features.shape[1]):
        raise InputError(_nothing_to_go_by(table, spec))
    about = ListsAbout(
        query=table.column(str(spec.query)),
        item=item if item and (request.item or spec.rank or _has_repeats(given)) else None,
        first_place=int(np.nanmin(given) > 0) if spec.rank else None,
        **vars(shortlist_of(spec)),
        **(_overlapping(table, spec, people, is_told=is_told) if corrects else {}),
    )
    receiver = _receivers(table, request.receiver, spec, query) if request.receiver else None
    unit = units_of(table, query, people.person, spec.person)
    return ScoredLists(replace(scored, score_columns=[column]), request, about, unit, receiver, corrects)


def _refuse_idle(request: Request) -> None:
    spec, settings = request.spec, request.settings
    if spec.threshold is not None or spec.decision:
        raise InputError(
            f"a repair of ranked lists decides by place, so give {option('top_k')} in place of "
            f"{option('decision' if spec.decision else 'threshold')}."
        )
    if settings.costs is not None:
        raise InputError(f"{option('costs')} does nothing for ranked lists, whose cost is in NDCG.")
    if settings.weaken and "margin" in settings.model_fields_set:
        raise InputError(f"for ranked lists, {option('margin')} does nothing without {option('no_weaken', True)}.")
    metrics = AskedMetrics(spec, "classification").metrics
    for one in [] if spec.decision_rules else spec.require:
        if any("decision" in metrics[name].needs for name in parse_rule(one.rule).metrics):
            raise InputError(
                f"{one.rule!r} is about a shortlist. Give its size with {option('top_k')}, or set a rule on exposure, "
                "such as 'exposure_ratio>=0.8'."
            )


def _with_columns(table: Table, spec: AuditSpec) -> AuditSpec:
    if not (spec.rank or spec.score or table.find(DEFAULT_COLUMNS["score"])):
        raise InputError(
            f"a repair works on each list's order. Name its column with {option('score')} or {option('rank')}. "
            + table.hint(DEFAULT_COLUMNS["score"])
        )
    if spec.groups and not spec.show_small:
        for name, conditions in spec.groups.items():
            if without_people(conditions, table) != conditions:
                raise InputError(
                    f"the named group {name!r} picks out single people or items, and a repair stores its conditions. "
                    f"Mark them in a column, or give {option('show_small', True)}."
                )
    return with_defaults(table, spec).changed(decision=None)


def _refuse_skipped_places(table: Table, name: str, people: Predictions) -> None:
    assert people.query is not None
    assert people.score is not None
    rows = np.flatnonzero(people.score != UNRANKED)
    places = find_places(people.query[rows], people.score[rows])
    if (is_skipped := -people.score[rows] > places.ahead + places.tied).any():
        raise InputError(
            f"{table.place(int(rows[is_skipped.argmax()]))}: {name!r} skips a place. A repair orders each list anew, "
            "so it needs all of its ranked rows."
        )


def _item(table: Table, request: Request, spec: AuditSpec, query: np.ndarray) -> str | None:
    """The column that names what is ranked: the first that looks like it, and has no name twice in a list."""
    if request.item:
        return table.column(request.item)
    taken = spec.changed(person=None).used(table) | set(map(table.find, spec.columns_of_named_groups))
    taken |= set(map(table.find, filter(None, [request.receiver, *(request.features or [])])))
    free = [name for name in table.cells if name not in taken]
    aside, person = replace(table, notes=[]), spec.person and table.column(spec.person)
    for name in sorted(free, key=lambda name: (not _LIKE_AN_ITEM.fullmatch(name), name)):
        if _LIKE_AN_ITEM.fullmatch(name) or name == person or is_identifier(aside, name):
            codes, texts = distinct(table, name)
            if not pd.Series(query * len(texts) + codes).duplicated().any():
                return name
    return None


def _with_what_is_ranked(table: Table, spec: AuditSpec, item: str | None) -> AuditSpec:
    """If each `item` always has the same groups, they are things in a category or else people who recur."""
    if item is None or not spec.sensitive:
        return spec
    items, names = distinct(table, item)
    columns = list(map(table.column, spec.sensitive))
    if not all(is_fixed_by(items, distinct(table, name)[0]) for name in columns):
        return spec
    if not _THINGS.fullmatch(item):
        if len(names) > RECURRING * len(table) or spec.person is not None or spec.distinct_people or "" in names:
            return spec
        table.note(said.ranked_people_recur(item))
        return spec.changed(person=item)
    is_category = len(columns) == 1 and _LIKE_A_CATEGORY.fullmatch(columns[0])
    if not is_category or spec.groups or spec.categories_in or protected_attribute(table, columns[0]):
        return spec
    table.note(said.taken_for_categories(columns[0], item))
    return spec.changed(categories_in=columns[0])


def _has_repeats(scores: np.ndarray) -> bool:
    return len(pd.unique(scores)) < 0.99 * len(scores)


def _overlapping(table: Table, spec: AuditSpec, people: Predictions, *, is_told: bool) -> dict[str, object]:
    """The keys for categories and named groups, as far as the offsets are told them."""
    name = spec.categories_in or (is_told and attribute_of_categories(table, spec))
    if name and people.named:
        return {"categories_in": table.column(name), "categories": list(people.named)}
    groups = {name: {table.column(column): one for column, one in own.items()} for name, own in spec.groups.items()}
    return {"groups": groups} if is_told else {}


def _nothing_to_go_by(table: Table, spec: AuditSpec) -> str:
    instead = (
        f"{option('categories_in', spec.sensitive[0])} in place of {option('sensitive')}" if spec.sensitive else ""
    )
    return (
        f"{table.name} has no features to guess the groups from. If they are categories of items, give "
        f"{instead or option('use_attribute', True)}. If they are groups of people, add the model's features as "
        f"columns, or give {option('use_attribute', True)} where it is lawful to rank by them."
    )


def _receivers(table: Table, name: str, spec: AuditSpec, query: np.ndarray) -> pd.Categorical:
    (groups,) = read_attributes(table, [name], spec).values()
    of_list = np.zeros(query.max() + 1, dtype=groups.codes.dtype)
    of_list[query[::-1]] = groups.codes[::-1]
    if (differs := groups.codes != of_list[query]).any():
        raise InputError(
            f"{table.place(int(differs.argmax()))}: {name!r} changes within a list, so it is not the group of whoever "
            f"receives that list. For the groups of those who are ranked, give {option('sensitive')}."
        )
    return groups


def units_of(table: Table, query: np.ndarray, person: np.ndarray | None, column: str | None) -> np.ndarray:
    """What is held out whole. `column` names the people."""
    unit = linked(query, person)
    if person is None or np.bincount(unit).max() <= max(LARGEST_UNIT * len(unit), np.bincount(query).max()):
        return unit
    table.note(said.people_on_both_sides(table.column(str(column))))
    return query
