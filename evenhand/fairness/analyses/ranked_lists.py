"""Rows that form ranked lists, such as the applicants for each vacancy."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.categories import distinct, missing_keys, read_identifiers, value_key
from evenhand.data.columns.numbers import parse_if_numeric, read_numbers
from evenhand.data.copies import identifier_columns
from evenhand.data.features.screening import protected_attribute
from evenhand.data.table import Table, column_key
from evenhand.fairness.analysis import Analysis, AuditRows, Examine
from evenhand.fairness.decisions import Places, find_places
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.slicing import NAMED
from evenhand.fairness.spec import MAX_NAMED_GROUPS, AuditSpec
from evenhand.fairness.verdict import Examined
from evenhand.messages import audits as notices
from evenhand.messages import lists as said
from evenhand.messages.notice import option

LAST_RANK = 10**7
# In more lists than this, most places must be shared by several of them.
FEW_LISTS = 4
UNRANKED = -2.0 * LAST_RANK
SEPARATOR = "|"
_LIKE_A_RANK = re.compile(r"(.*[\W_])?(rank|ranking|position|pos|place)", re.I)


def is_named_like_a_rank(name: str) -> bool:
    return bool(_LIKE_A_RANK.fullmatch(name))


class RankedLists(Analysis):
    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        people = replace(people, query=read_identifiers(table, [str(spec.query)], "list"))
        _refuse_lists_without_rivals(people, table, str(spec.query))
        if name := attribute_of_categories(table, spec):
            table.note(said.attribute_holds_categories(name))
            return replace(people, named=read_item_categories(table, name))
        return people

    def examine(self, rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
        audit, doubts = inner(rows, spec)
        assert rows.predictions.query is not None
        audit["lists"] = len(pd.unique(rows.predictions.query[~lacking(rows.predictions)]))
        return audit, doubts


class Categories(Analysis):
    """An item may be in several, so they are judged as named groups."""

    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        name = table.column(str(spec.categories_in))
        if attribute := protected_attribute(table, name):
            raise InputError(
                f"{name!r} looks like a protected attribute ({attribute}), and not like categories of items. Name it "
                f"with {option('sensitive')}, which also takes cells such as A{SEPARATOR}B."
            )
        table.note(said.categories_over_all_lists(name))
        is_an_attribute = name in map(table.column, spec.sensitive)
        return people if is_an_attribute else replace(people, named=read_item_categories(table, name))


def are_item_categories(by: list[str], spec: AuditSpec) -> bool:
    """Whether a grouping is of the items' categories."""
    return bool(spec.categories_in) and (
        by == [NAMED] or [*map(column_key, by)] == [column_key(str(spec.categories_in))]
    )


def columns_of_items(table: Table, people: Predictions, spec: AuditSpec) -> set[str]:
    """The identifiers that vary within a list of items. Items recur by nature: the lists are the sample."""
    return identifiers_within_lists(table, people.query) if spec.categories_in and people.query is not None else set()


def identifiers_within_lists(table: Table, query: np.ndarray) -> set[str]:
    return {name for name in identifier_columns(table) if not is_fixed_by(query, distinct(table, name)[0])}


def is_fixed_by(unit: np.ndarray, codes: np.ndarray) -> bool:
    """Whether all the rows of a unit have one code."""
    of_unit = np.zeros(unit.max() + 1, dtype=codes.dtype)
    of_unit[unit] = codes
    return bool((of_unit[unit] == codes).all())


def attribute_of_categories(table: Table, spec: AuditSpec) -> str | None:
    """The only attribute, if its cells list several values, and no setting takes each cell for one group."""
    is_spoken_of = spec.merge or spec.bins or spec.reference or spec.exclude or any(r.attributes for r in spec.require)
    if not spec.query or len(spec.sensitive) != 1 or spec.groups or is_spoken_of:
        return None
    name = spec.sensitive[0]
    if spec.categories_in and table.column(spec.categories_in) != table.column(name):
        return None
    return name if any(SEPARATOR in text for text in distinct(table, name)[1]) else None


def categories_in_cell(cell: str) -> dict[str, str]:
    """Each one's spelling by its key."""
    return {value_key(part): part.strip() for part in cell.split(SEPARATOR)}


def read_item_categories(table: Table, name: str) -> dict[str, np.ndarray]:
    """Marks each category's rows, under its first spelling in the alphabet."""
    codes, texts = distinct(table, name)
    cells, missing = list(map(categories_in_cell, texts)), missing_keys(table)
    spellings = dict(sorted((pair for cell in cells for pair in cell.items() if pair[0] not in missing), reverse=True))
    if not 0 < len(spellings) <= MAX_NAMED_GROUPS:
        raise InputError(
            f"{name!r} has {len(spellings):,} categories, and an audit takes from 1 to {MAX_NAMED_GROUPS}. "
            f"A cell lists its item's, as in Action{SEPARATOR}Drama."
        )
    return {spellings[key]: np.array([key in cell for cell in cells])[codes] for key in sorted(spellings)}


def has_graded_relevance(table: Table, spec: AuditSpec) -> bool:
    """Whether the label of a ranked row is a degree of relevance, and no yes or no."""
    if not (spec.query and spec.label) or spec.positive is not None:
        return False
    if table.column(spec.label) in spec.regrouped_columns(table):
        return False
    numbers = parse_if_numeric(table, spec.label)
    if numbers is None:
        return False
    known = numbers.values[~np.isnan(numbers.values)]
    return not (np.isin(known, (0, 1)).all() or np.isin(known, (-1, 1)).all())


def read_relevance(table: Table, name: str) -> np.ndarray:
    relevance = read_numbers(table, name)
    if (relevance < 0).any():
        raise InputError(f"{table.place(int(np.nanargmin(relevance)))}: the relevance {name!r} is negative.")
    return relevance


def with_label_for_relevance(predictions: Predictions) -> Predictions:
    """A yes-or-no label is a relevance of 1 or 0."""
    if predictions.label is None:
        return predictions
    unlabelled = {"relevance": predictions.absent["label"]} if "label" in predictions.absent else {}
    return replace(predictions, relevance=predictions.label.astype(float), absent=predictions.absent | unlabelled)


def read_ranks(table: Table, name: str, query: np.ndarray) -> np.ndarray:
    """As scores, of which the highest is -1. A row without a rank did not make its list, and has UNRANKED."""
    ranks = read_numbers(table, name)
    if (is_wrong := (ranks % 1 > 0) | (ranks < 0) | (ranks > LAST_RANK)).any():
        raise InputError(
            f"{table.place(int(is_wrong.argmax()))}: a rank is a whole number from 1 to {LAST_RANK:,}, but {name!r} is "
            f"{ranks[is_wrong][0]:g}. If a higher value is a better one, name the column with --score."
        )
    if (ranks == 0).any():
        zeros = np.bincount(query, ranks == 0)
        if zeros.max() > 1 or zeros.mean() < 0.5:
            raise InputError(
                f"{table.place(int((ranks == 0).argmax()))}: {name!r} is 0, but not once in each list. If that means "
                "unranked, leave those cells empty; if it is the first place, count from 1."
            )
        table.note(notices.ranks_from_zero(name))
        ranks = ranks + 1
    if (is_unranked := np.isnan(ranks)).all():
        raise InputError(f"{table.name}: {name!r} has no value in any row.")
    if query.max() >= FEW_LISTS and 2 * len(np.unique(ranks[~is_unranked])) > (~is_unranked).sum():
        raise InputError(
            f"{name!r} does not start again in each list. Number the places in each from 1, or use --score."
        )
    if is_unranked.any():
        table.note(notices.unranked_rows(name, int(is_unranked.sum())))
    return np.where(is_unranked, UNRANKED, -ranks)


def with_places(predictions: Predictions, table: Table, spec: AuditSpec) -> tuple[Predictions, str | None]:
    """With each row's exposure and, under a quota, its decision and that rule in words. Unscored rows have no place."""
    assert predictions.query is not None
    assert predictions.score is not None
    if spec.score and is_named_like_a_rank(spec.score):
        table.note(notices.highest_comes_first(spec.score))
    unscored = predictions.absent.get("score", np.zeros(len(predictions), dtype=bool))
    if spec.rank:
        is_placed = predictions.score != UNRANKED
        places = _places_by_rank(predictions.query, predictions.score, is_placed)
    else:
        is_placed = ~unscored
        places = find_places(predictions.query[is_placed], predictions.score[is_placed])

    def for_all_rows(values: np.ndarray) -> np.ndarray:
        filled = np.zeros(len(predictions))
        filled[is_placed] = values
        return filled

    predictions = replace(predictions, exposure=for_all_rows(places.exposure()))
    if not (spec.top_k or spec.approval_rate):
        return predictions, None
    chances, rule = places.decide(spec)
    absent = predictions.absent | ({"decision": unscored} if unscored.any() else {})
    return replace(predictions, decision=for_all_rows(chances), absent=absent), rule


def _places_by_rank(query: np.ndarray, score: np.ndarray, is_ranked: np.ndarray) -> Places:
    """Of the ranked rows. A rank holds although the rows ahead of it may not be in the table."""
    lengths = np.bincount(query)
    query, score = query[is_ranked], score[is_ranked]
    places = find_places(query, score)
    ahead = np.maximum(places.ahead, -score.astype(int) - 1)
    np.maximum.at(lengths, query, ahead + places.tied)
    return Places(ahead, places.tied, lengths[query])


def _refuse_lists_without_rivals(predictions: Predictions, table: Table, name: str) -> None:
    """In a list of one group, any order is fair."""
    query = predictions.query
    assert query is not None
    lengths = np.bincount(query)
    for attribute, values in predictions.attributes.items():
        one_member = np.zeros(len(lengths), dtype=values.codes.dtype)
        one_member[query] = values.codes
        is_mixed = np.bincount(query, values.codes != one_member[query]) > 0
        if not is_mixed.any() and len(values.categories) > 1:
            raise InputError(
                f"no list of {name!r} has two groups of {attribute!r}, so no ranking compares them. If it is the group "
                f"of whoever receives a list, `repair` takes it as {option('receiver')}."
            )
        if 2 * (alone := int(lengths[~is_mixed].sum())) > len(query):
            table.note(notices.lists_of_one_group(attribute, alone, len(query)))
