"""What a data set's `swap` says, and the swappers that it stands for.

A user's own words are pairs, with a column for each group, or terms, with a column for each form.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, StringConstraints, model_validator
from typing_extensions import TypedDict

from evenhand.core.config import Settings, Text, Texts
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.frames import TEXT
from evenhand.data.io.reader import read_table
from evenhand.data.names import RACES
from evenhand.data.table import Table
from evenhand.text.swap.identities import TERMS, Term, adjectival, first_terms
from evenhand.text.swap.race_by_name import RACE_BY_NAME, RaceSwapper
from evenhand.text.swap.swapper import THEY, Swapper
from evenhand.text.swap.terms import TermSwapper
from evenhand.text.swap.words import MIXED, NEUTRAL, key_of

MAX_ROWS = 5_000
MAX_LETTERS = 200
ACCEPT = "accept"
# What `text-terms` writes beside a proposal, for the person who decides on it.
ABOUT_A_PROPOSAL = ("near", "similarity", "texts", "example")

MAX_GROUPS = 100
GENDER, GENDERS = "gender", ["female", "male"]
Word = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1)]
AnySwapper = Swapper | TermSwapper | RaceSwapper


class TermSettings(Settings):
    group: Word
    singular: Word | None = None
    plural: Word | None = None
    adjective: Word | None = None


class SwapSettings(Settings):
    """`pairs` and `terms` are each a list, or the name of a table.

    Pairs add to the built-in words for gender, female first, and to the names for race_by_name. Otherwise they stand
    alone. Terms add to any built-in ones.
    """

    attribute: Text = GENDER
    groups: Annotated[Texts, Field(min_length=2)] | None = None
    pairs: Annotated[list[Annotated[list[Word], Field(min_length=2)]], Field(max_length=MAX_ROWS)] | str = []
    terms: Annotated[list[TermSettings], Field(max_length=MAX_ROWS)] | str = []
    they: bool = False
    held_out: Texts = []

    @model_validator(mode="after")
    def _has_words(self) -> Self:
        if self.attribute not in (builtin := [*TERMS, RACE_BY_NAME]) and not (self.pairs or self.terms):
            raise ValueError(
                f"{self.attribute!r} needs `terms` or `pairs`. There are built-in words for "
                f"{listing(builtin, most=len(builtin))}."
            )
        if self.attribute == RACE_BY_NAME and (self.terms or self.held_out):
            raise ValueError(f"{RACE_BY_NAME} takes no `terms` or `held_out`. More names go under `pairs`.")
        if self.terms and (self.pairs or self.attribute == GENDER):
            raise ValueError(f"`terms` needs an attribute other than {GENDER} (--swap identity), and no `pairs`.")
        if self.they and self.attribute != GENDER:
            raise ValueError(f"`they` is for {GENDER}.")
        return self

    def files(self, folder: Path) -> list[Path]:
        return [folder / Path(name).expanduser() for name in (self.pairs, self.terms) if isinstance(name, str)]


class SwapAbout(TypedDict):
    """The swap, as a data set stores it. `words` and `pairs` are those that debiasing may use."""

    attribute: str
    words: list[str]
    pairs: Sequence[Sequence[str]]
    terms: Sequence[Sequence[str]]
    held_out: list[str]


def terms_of(about: SwapAbout, *, for_training: bool = False) -> list[Term]:
    left_out = about["held_out"] if for_training else []
    return [Term(*term) for term in about["terms"] if term[0] not in left_out]


@dataclass(frozen=True)
class Swapping:
    """An audit swaps with `whole`, and debiasing with `trained`, which lacks the held-out groups or words.

    Where those are words, `unseen` swaps nothing else. Only an attribute with `terms` can fill templates.
    """

    attribute: str
    whole: AnySwapper
    trained: AnySwapper
    terms: Sequence[Term] = ()
    held_out: Sequence[str] = ()
    unseen: Swapper | None = None

    def about(self) -> SwapAbout:
        words, pairs = self.trained.words(), self.trained.plain_pairs()
        terms = [list(term) for term in self.terms]
        return SwapAbout(attribute=self.attribute, words=words, pairs=pairs, terms=terms, held_out=list(self.held_out))


class _Written(NamedTuple):
    """A row of a list, and where it stands, for errors."""

    place: str
    cells: Sequence[str]


def make_swapping(settings: SwapSettings, folder: Path) -> Swapping:
    """The swappers that the settings describe. Files that they name are relative to `folder`."""
    if settings.attribute == RACE_BY_NAME:
        return _by_name(settings, folder)
    if settings.attribute == GENDER or settings.pairs:
        return _by_pairs(settings, folder)
    return by_terms(settings, _terms(settings, folder))


def by_terms(settings: SwapSettings, terms: Sequence[Term]) -> Swapping:
    if settings.groups:
        chosen = _find_groups("groups", settings.groups, terms)
        terms = [term for group in chosen for term in terms if term.group == group]
    held_out = _find_groups("held_out", settings.held_out, terms)
    whole, trained = TermSwapper(terms), TermSwapper([term for term in terms if term.group not in held_out])
    _check_groups(whole.groups)
    if len(trained.groups) < 2:
        raise InputError("swap.held_out must leave two or more groups to train on.")
    return Swapping(settings.attribute, whole, trained if held_out else whole, terms, held_out)


def _terms(settings: SwapSettings, folder: Path) -> list[Term]:
    if isinstance(settings.terms, str):
        rows = _read_terms(settings.files(folder)[0])
    else:
        rows = [
            _Written(f"swap.terms, entry {number}", [getattr(term, field) or "" for field in Term._fields])
            for number, term in enumerate(settings.terms, start=1)
        ]
    return _with_own_terms(TERMS.get(settings.attribute, []), rows)


def _read_terms(path: Path) -> list[_Written]:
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


def _with_own_terms(builtin: Sequence[Term], rows: Iterable[_Written]) -> list[Term]:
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


def _find_groups(key: str, names: Sequence[str], terms: Sequence[Term]) -> list[str]:
    """By a group's name or any of its words, so that "Muslims" will do."""
    groups = {key_of(word): term.group for term in terms for word in term}
    if unknown := [name for name in names if not groups.get(key_of(name)) or not name.strip()]:
        known = [term.group for term in first_terms(terms)]
        raise InputError(f"swap.{key}: there is no group {unknown[0]!r}. {did_you_mean(unknown[0], known)}")
    return list(dict.fromkeys(groups[key_of(name)] for name in names))


def _by_name(settings: SwapSettings, folder: Path) -> Swapping:
    races = {key_of(race): race for race in RACES}
    if unknown := [name for name in settings.groups or () if key_of(name) not in races]:
        raise InputError(f"swap.groups: there is no group {unknown[0]!r}. {did_you_mean(unknown[0], RACES)}")
    groups = [races[key_of(name)] for name in settings.groups or RACES]
    _check_groups(groups)
    _, rows = _pairs(settings.model_copy(update={"groups": groups}), folder)
    _check_pairs(rows, groups)
    swapper = RaceSwapper(groups, [row.cells for row in rows])
    return Swapping(RACE_BY_NAME, swapper, swapper)


def _by_pairs(settings: SwapSettings, folder: Path) -> Swapping:
    is_gender = settings.attribute == GENDER
    groups, rows = _pairs(settings, folder)
    _check_groups(groups)
    if is_gender and len(groups) > 2:
        raise InputError(f"{GENDER} has two groups. For a twin with they and them too, set swap.they (--they).")
    _check_pairs(rows, groups, spare=is_gender)
    neutral = {word: cells[2] for _, cells in rows if is_gender and any(cells[2:]) for word in cells[:2]}
    pairs = [row.cells[: len(groups)] for row in rows]
    whole = Swapper(pairs, gender=is_gender, groups=groups, they=settings.they, neutral_words=neutral)
    if not settings.held_out:
        return Swapping(settings.attribute, whole, whole)
    if unknown := [word for word in settings.held_out if not whole.row_of(word)]:
        raise InputError(f"swap.held_out: {unknown[0]!r} is not among the words that are swapped.")
    trained, unseen = whole.divided(settings.held_out)
    return Swapping(settings.attribute, whole, trained, held_out=settings.held_out, unseen=unseen)


def _pairs(settings: SwapSettings, folder: Path) -> tuple[Sequence[str], list[_Written]]:
    is_gender = settings.attribute == GENDER
    groups = settings.groups or (GENDERS if is_gender else None)
    if isinstance(settings.pairs, str):
        return _read_pairs(settings.files(folder)[0], groups, optional=[THEY] if is_gender else [])
    rows = [_Written(f"swap.pairs, entry {number}", words) for number, words in enumerate(settings.pairs, start=1)]
    return groups or settings.pairs[0], rows


def _read_pairs(
    path: Path, groups: Sequence[str] | None, optional: Sequence[str] = ()
) -> tuple[list[str], list[_Written]]:
    """The groups, which head the columns unless they are given, and the rows. `optional` columns come last."""
    table, cells = _read(path)
    if cells.shape[1] < 2:
        raise InputError(f"{table.name} needs a column for each of two or more groups, headed by their names.")
    groups = list(groups or cells)
    columns = [table.column(name) for name in groups] + list(filter(None, map(table.find, optional)))
    if optional and (others := [name for name in cells if name not in columns]):
        raise InputError(f"{table.name} has {listing(others)}, but takes only {listing([*groups, *optional])}.")
    return groups, _rows(table, cells[columns])


def _check_pairs(rows: Iterable[_Written], groups: Sequence[str], spare: int = 0) -> None:
    for place, words in rows:
        if len(words) > len(groups) + spare:
            raise InputError(f"{place}: there are more words than groups, which are {listing(groups)}.")
        if lacking := [group for index, group in enumerate(groups) if not any(words[index : index + 1])]:
            wanted = "a pair needs two words" if len(groups) == 2 else "a row needs a word for every group"
            raise InputError(f"{place}: {wanted}, and has none for {listing(lacking)}.")
        for word in filter(None, words):
            _check_word(place, word)
        if len(set(map(key_of, words[: len(groups)]))) == 1:
            raise InputError(f"{place}: every group has the word {words[0]!r}, so there is nothing to swap.")


def _check_groups(groups: Sequence[str]) -> None:
    if len(groups) < 2 or len({*groups, MIXED, NEUTRAL}) < len(groups) + 2:
        raise InputError(
            f"the swap's groups are {listing(groups)}. It needs two or more different ones, "
            f"other than {MIXED} and {NEUTRAL}."
        )
    if len(groups) > MAX_GROUPS:
        raise InputError(f"the swap has {len(groups):,} groups, and the limit is {MAX_GROUPS}.")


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


def _rows(table: Table, cells: pd.DataFrame) -> list[_Written]:
    return [_Written(table.place(row), words) for row, *words in cells.itertuples(name=None)]
