"""Reading a user's own words: pairs with a column for each group, and terms with a column for each form."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.texts import TEXT
from evenhand.data.io.reader import read_table
from evenhand.data.table import Table
from evenhand.text.swap.identities import Term, adjectival
from evenhand.text.swap.matching import MIXED, NEUTRAL, key_of

MAX_ROWS = 5_000
MAX_LETTERS = 200
ACCEPT = "accept"
# What `text-terms` writes beside a proposal, for the person who decides on it.
ABOUT_A_PROPOSAL = ("near", "similarity", "texts", "example")


class Written(NamedTuple):
    """A row of a list, and where it stands, for errors."""

    place: str
    cells: Sequence[str]


def read_pairs(
    path: Path, groups: Sequence[str] | None, optional: Sequence[str] = ()
) -> tuple[list[str], list[Written]]:
    """The groups, which head the columns unless they are given, and the rows. `optional` columns come last."""
    table, cells = _read(path)
    if cells.shape[1] < 2:
        raise InputError(f"{table.name} needs a column for each of two or more groups, headed by their names.")
    groups = list(groups or cells)
    columns = [table.column(name) for name in groups] + list(filter(None, map(table.find, optional)))
    if optional and (others := [name for name in cells if name not in columns]):
        raise InputError(f"{table.name} has {listing(others)}, but takes only {listing([*groups, *optional])}.")
    return groups, _rows(table, cells[columns])


def check_pairs(rows: Iterable[Written], groups: Sequence[str]) -> None:
    for place, words in rows:
        if lacking := [group for index, group in enumerate(groups) if not any(words[index : index + 1])]:
            wanted = "a pair needs two words" if len(groups) == 2 else "a row needs a word for every group"
            raise InputError(f"{place}: {wanted}, and has none for {listing(lacking)}.")
        for word in filter(None, words):
            _check_word(place, word)
        if len(set(map(key_of, words[: len(groups)]))) == 1:
            raise InputError(f"{place}: every group has the word {words[0]!r}, so there is nothing to swap.")


def read_terms(path: Path) -> list[Written]:
    table, cells = _read(path)
    found = {field: table.find(field) for field in Term._fields}
    absent = [field for field, name in found.items() if not name]
    # Another column is a remark, unless it may be a misspelling of one that is absent.
    others = [name for name in cells if name not in found.values()]
    if "group" in absent or any(get_close_matches(name.lower(), absent) for name in others):
        raise InputError(
            f"{table.name} has the columns {listing(cells)}, but a list of terms takes {listing(Term._fields)}. "
            "A file with a column for each group goes under `pairs` (--pairs)."
        )
    return _rows(table, pd.DataFrame({field: cells[name] if name else "" for field, name in found.items()}))


def with_own_terms(builtin: Sequence[Term], rows: Iterable[Written]) -> list[Term]:
    terms = list(builtin)
    groups = {key_of(term.group): term.group for term in terms}
    owners = {key_of(word): term.group for term in terms for word in term[1:]}
    for place, cells in rows:
        term = Term(*cells)
        if not term.group or not any(term[1:]):
            raise InputError(f"{place}: a term needs a group, and a singular, a plural or an adjective.")
        if key_of(term.group) in (MIXED, NEUTRAL):
            raise InputError(f"{place}: {MIXED} and {NEUTRAL} are kept for texts that name several groups or none.")
        if key_of(term.group) not in groups:
            term = _with_every_form(place, term)
        term = term._replace(group=groups.setdefault(key_of(term.group), term.group))
        for word in filter(None, term[1:]):
            _check_word(place, word)
            if (owner := owners.setdefault(key_of(word), term.group)) != term.group:
                raise InputError(
                    f"{place}: {word!r} is already a word for {owner!r}, so it can't be for {term.group!r}."
                )
        terms.append(term)
    return terms


def _with_every_form(place: str, term: Term) -> Term:
    """Twins get a group's first term, in whatever form the text needs."""
    if not (term.singular or term.plural):
        return adjectival(term.group, term.adjective)
    if not (term.singular and term.plural):
        raise InputError(
            f"{place}: the first term of {term.group!r} needs both a singular and a plural, or an adjective alone."
        )
    return term._replace(adjective=term.adjective or term.singular)


def _check_word(place: str, word: str) -> None:
    if len(word) > MAX_LETTERS:
        raise InputError(f"{place}: a term has {len(word):,} characters, and the limit is {MAX_LETTERS}.")
    if not any(map(str.isalnum, word)) and word.isascii():
        raise InputError(f"{place}: {word!r} is not a word.")


def _read(path: Path) -> tuple[Table, pd.DataFrame]:
    """The cells keep their rows' numbers. Of a file of proposals, only the accepted rows are kept."""
    table = read_table(path)
    if len(table) > MAX_ROWS:
        raise InputError(f"{table.name} has {len(table):,} rows, and the limit is {MAX_ROWS:,}.")
    cells = table.cells.astype(TEXT).fillna("").apply(lambda column: column.str.strip()).reset_index(drop=True)
    if not (accept := table.find(ACCEPT)):
        return table, cells
    answers = [TRUTH.get(value_key(cell or "no")) for cell in cells[accept]]
    if None in answers:
        row = answers.index(None)
        raise InputError(f"{table.place(row)}: {ACCEPT} takes yes or no, not {cells[accept][row]!r}.")
    if not any(answers):
        raise InputError(f"{table.name}: no proposal is accepted. Write yes under {ACCEPT!r} beside those to use.")
    about = filter(None, map(table.find, (ACCEPT, *ABOUT_A_PROPOSAL)))
    return table, cells[np.array(answers)].drop(columns=list(about))


def _rows(table: Table, cells: pd.DataFrame) -> list[Written]:
    return [Written(table.place(row), words) for row, *words in cells.itertuples(name=None)]
