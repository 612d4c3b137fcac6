"""People who have several rows, where nobody has named the column that tells them apart.

A person's groups don't change. So a column may identify people if rows that share its value have the same groups, far
more often than chance gives. The same goes for the whole row, if it was copied.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.data.columns import vocabulary
from evenhand.data.columns.labels import Task
from evenhand.data.columns.texts import TEXT
from evenhand.data.copies import FEWEST_IDENTIFIERS, FEWEST_PATTERNS, repeated_throughout
from evenhand.data.table import Table
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import Groups
from evenhand.fairness.slicing import crossed
from evenhand.fairness.stats.means import FEWEST_CASES

# Of what chance gives, the share of rows that may differ from the first of their person, or of their copies.
MOST_SLIPS, MOST_SLIPS_IN_COPIES = 0.15, 0.05
# A sample of this many times the root of the rows holds hundreds of pairs, if everyone has two rows.
SAMPLED = 30
FAR_MORE = 4
_NUMBERING = frozenset({"id", "no", "nr", "num", "number", "code", "key", "ref", "name"})


class Recurring(NamedTuple):
    """Each row's `person`, by this `column` or else by all of them."""

    column: str | None
    person: np.ndarray


def find_recurring(table: Table, people: Predictions, columns: Columns, settings: Groups) -> Recurring | None:
    if people.person is not None or people.count is not None or (groups := _groups(people)) is None:
        return None
    size = min(SAMPLED * math.isqrt(len(table)) + 1000, len(table))
    sample = np.sort(np.random.default_rng(0).choice(len(table), size, replace=False))
    sampled = {
        name: _codes(table.cells[name].iloc[sample]) for name in _besides_groups(table, people, columns, settings)
    }

    used = columns.used(table, settings)
    found = [
        Recurring(name, _as_people(table.cells[name]))
        for name in sampled
        if name not in used and _may_identify(name) and _identifies(table.cells[name].iloc[sample], groups[sample])
    ]
    if identified := [one for one in found if _effective(one.person) >= FEWEST_CASES]:
        return min(identified, key=lambda one: _effective(one.person))

    # A number that counts the rows would tell copies apart, and a column that gives a group away proves nothing.
    shared = {
        name: codes
        for name, codes in sampled.items()
        if codes.max() + 1 < size and not _gives_away(codes, people, sample)
    }
    whole = _together(shared, size)
    if _effective(whole) < FEWEST_IDENTIFIERS or not _are_many_repeated(whole):
        return None
    person = crossed(groups, *(_codes(table.cells[name]) for name in shared)).codes.astype(np.int64)
    are_copies = _are_copies(shared, groups[sample], columns, people.task) or repeated_throughout(person)
    return Recurring(None, person) if are_copies else None


def _besides_groups(table: Table, people: Predictions, columns: Columns, settings: Groups) -> list[str]:
    """Without the columns that give the groups, or are named after an attribute."""
    probabilities = [name for one in columns.estimated.values() for names in one.values() for name in names]
    conditions = [name for one in settings.groups.values() for name in one]
    attributes = set(map(table.find, (*settings.sensitive, *probabilities, *conditions)))
    own_words = {word for name in people.groups for word in vocabulary.words(name)}
    return [name for name in table.cells if name not in attributes and own_words.isdisjoint(vocabulary.words(name))]


def _are_copies(sampled: dict[str, np.ndarray], groups: np.ndarray, columns: Columns, task: Task) -> bool:
    """A pay scale or a model may give each group amounts of its own, so those alone are weak evidence.

    They count only if they tell far more rows apart than the other columns do, and then fix a class label too.
    """
    others = {
        name: codes for name, codes in sampled.items() if name not in (columns.label, columns.score, columns.decision)
    }
    plain = _together(others, len(groups))
    if _effective(plain) >= FEWEST_IDENTIFIERS and _fixes(plain, groups, MOST_SLIPS_IN_COPIES):
        return True
    if task == "classification" and columns.label in sampled:
        groups = crossed(groups, sampled[columns.label]).codes
        sampled = {name: codes for name, codes in sampled.items() if name != columns.label}
    whole = _together(sampled, len(groups))
    are_telling = _effective(whole) >= FAR_MORE * _effective(crossed(groups, plain).codes)
    return are_telling and _fixes(whole, groups, MOST_SLIPS_IN_COPIES)


def _together(columns: dict[str, np.ndarray], rows: int) -> np.ndarray:
    return crossed(np.zeros(rows), *columns.values()).codes


def _groups(people: Predictions) -> np.ndarray | None:
    """For a search with no attribute, the labels serve."""
    likeliest = [one.chances.argmax(axis=1) for one in people.estimated.values()]
    columns = [*people.attributes.values(), *likeliest, *people.named.values()]
    if not columns and (outcome := _outcome(people)) is not None:
        columns = [outcome]
    return crossed(*columns).codes if columns else None


def _identifies(column: pd.Series, groups: np.ndarray) -> bool:
    person = _as_people(column)
    return _are_many_repeated(person) and _fixes(person, groups, MOST_SLIPS)


def _are_many_repeated(codes: np.ndarray) -> bool:
    """One common value, such as a default score, shows nothing."""
    return bool((np.bincount(codes) > 1).sum() >= FEWEST_CASES)


def _may_identify(name: str) -> bool:
    """An age or a country fixes a band of ages or a region, and is no person."""
    return vocabulary.kind_of_name(name) is None or vocabulary.words(name)[-1] in _NUMBERING


def _codes(column: pd.Series) -> np.ndarray:
    """A cell that holds a list is taken by its text."""
    return pd.factorize(column.astype(TEXT) if column.dtype == object else column, use_na_sentinel=False)[0]


def _as_people(column: pd.Series) -> np.ndarray:
    """A row with no value is a person of its own."""
    text = column.astype(TEXT)
    is_blank = np.asarray(text.isna() | (text == ""), dtype=bool)
    return pd.factorize(np.where(is_blank, -1 - np.arange(len(column)), _codes(column)))[0]


def _effective(codes: np.ndarray) -> float:
    """The number of equal units that these are worth."""
    sizes = np.bincount(codes).astype(float)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _slips(codes: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """How many rows have other groups than the first row with their code, and how many would by chance."""
    _, first = np.unique(codes, return_index=True)
    by_chance = (len(codes) - len(first)) * (1 - 1 / _effective(groups))
    return float((groups != groups[first][codes]).sum()), by_chance


def _fixes(codes: np.ndarray, groups: np.ndarray, most: float) -> bool:
    slips, by_chance = _slips(codes, groups)
    return by_chance >= FEWEST_CASES and slips <= most * by_chance


def _gives_away(codes: np.ndarray, people: Predictions, sample: np.ndarray) -> bool:
    """Whether it has few values, each of one group. A copy's values would fix its outcome too."""
    outcome = _outcome(people)
    fixes_a_group = _effective(codes) < 2 * FEWEST_PATTERNS and any(
        _fixes(codes, one.codes[sample], MOST_SLIPS) for one in people.attributes.values()
    )
    return fixes_a_group and (
        outcome is None or not _fixes(codes, pd.factorize(outcome[sample])[0], MOST_SLIPS_IN_COPIES)
    )


def _outcome(people: Predictions) -> np.ndarray | None:
    return next((one for one in (people.label, people.decision, people.correct, people.score) if one is not None), None)
