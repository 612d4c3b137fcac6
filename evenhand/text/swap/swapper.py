"""Twins from words that have counterparts: she and he, or mosque, church and synagogue."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache
from typing import NamedTuple

from evenhand.text.swap import lexicon
from evenhand.text.swap.first_names import CAPITAL_NAMES, LOOK_ALIKE_NAMES, NAME_PAIRS, RACE_AND_SEX
from evenhand.text.swap.pronouns import her_is_determiner, his_is_determiner, neutral_edits, said_once
from evenhand.text.swap.words import (
    Edit,
    find_words,
    group_of,
    in_case_of,
    key_of,
    opens_sentence,
    pattern_of,
    rewritten,
    surroundings,
)

Pair = tuple[str, str]
THEY = "they"

_PRONOUNS = frozenset(word for pair in lexicon.PRONOUNS for word in pair)
_TITLES = frozenset(word for pair in lexicon.TITLES for word in pair)
_NEED_A_CAPITAL = LOOK_ALIKE_NAMES | CAPITAL_NAMES | {"miss"}
AFTER_TITLE = re.compile(r"\b(?:mrs?|ms|miss|dr|prof|professor|president|senator)\.? $", re.IGNORECASE)


class _Entry(NamedTuple):
    """`row` has the word and its counterparts, one for each group."""

    row: Sequence[str]
    side: int
    builtin: bool

    def counterpart(self, shift: int = 1) -> str:
        return self.row[(self.side + shift) % len(self.row)]


class Swapper:
    """Each of `pairs` has a word or phrase for every group. They come before the built-in ones.

    With two groups a text has one twin, and a second with `they`. With more, it has a version for each group, as
    under `TermSwapper`.
    """

    def __init__(
        self,
        pairs: Iterable[Sequence[str]] = (),
        *,
        gender: bool = True,
        groups: Sequence[str] = ("female", "male"),
        they: bool = False,
        neutral_words: Mapping[str, str] | None = None,
    ) -> None:
        self._neutral_words = {key_of(word): neutral for word, neutral in (neutral_words or {}).items()}
        self.groups = tuple(groups)
        self.twin_names = self.groups if len(groups) > 2 else ("the other group", THEY)[: 1 + they]
        self._entries: dict[str, _Entry] = {}
        self._add(pairs, builtin=False)
        if gender:
            self._add([*lexicon.PRONOUNS, *lexicon.NOUNS, *lexicon.TITLES, *NAME_PAIRS], builtin=True)
            for pair in lexicon.ONE_WAY:
                self._entries.setdefault(pair[0], _Entry(pair, 0, True))
        self._pattern = pattern_of(self._entries)

    def _add(self, rows: Iterable[Sequence[str]], *, builtin: bool) -> None:
        for row in rows:
            for side, word in enumerate(row):
                self._entries.setdefault(key_of(word), _Entry(row, side, builtin))

    def divided(self, words: Iterable[str]) -> tuple["Swapper", "Swapper"]:
        """One swapper without these words and their counterparts, and one with nothing else."""
        chosen = {key_of(other) for word in words for other in self._entries[key_of(word)].row}
        halves = copy(self), copy(self)
        for is_chosen, half in enumerate(halves):
            half._entries = {
                word: entry
                for word, entry in self._entries.items()
                if chosen.isdisjoint(map(key_of, entry.row)) != is_chosen
            }
            half._pattern = pattern_of(half._entries)
        return halves

    def row_of(self, word: str) -> Sequence[str] | None:
        entry = self._entries.get(key_of(word))
        return entry.row if entry else None

    def words(self) -> list[str]:
        """What it may swap."""
        return [as_listed(word) if entry.builtin else word for word, entry in self._entries.items()]

    def plain_pairs(self) -> list[Pair]:
        """The pairs whose words mean nothing else, however they are written."""
        plain = set(self.words())
        shifts = range(1, len(self.groups))
        pairs = [(word, key_of(entry.counterpart(shift))) for word, entry in self._entries.items() for shift in shifts]
        return [pair for pair in pairs if plain.issuperset(pair)]

    def group(self, text: str) -> str:
        """The group whose words the text has; mixed with several, and neutral with none."""
        return group_of(self.groups[entry.side] for _, entry in self._matches(text))

    def twins(self, text: str) -> list[str]:
        """One for each of `twin_names`. Where there is none, the text itself stands."""
        if len(self.groups) == 2:
            return [self.swap(text), self.neutral(text)] if THEY in self.twin_names else [self.swap(text)]
        own = next((entry.side for _, entry in self._matches(text)), None)
        return [text if own in (None, side) else self.swap(text, side - (own or 0)) for side in range(len(self.groups))]

    def swap(self, text: str, shift: int = 1) -> str:
        """With each word replaced by that of the group `shift` places on."""
        words = [(found, _counterpart(found, entry, shift)) for found, entry in self._matches(text)]
        return rewritten(text, [Edit(*found.span(), in_case_of(found[0], word)) for found, word in words])

    def neutral(self, text: str) -> str:
        edits: list[Edit] = []
        for found, _ in self._matches(text):
            own = self._neutral_words.get(key_of(found[0]))
            edits += [Edit(*found.span(), in_case_of(found[0], own))] if own else neutral_edits(found)
        return said_once(rewritten(text, _apart(sorted(edits)))) if edits else text

    def _matches(self, text: str) -> Iterator[tuple[re.Match[str], _Entry]]:
        for found in find_words(self._pattern, text):
            entry = self._entries.get(key_of(found[0]))
            if entry and (not entry.builtin or is_meant(found)):
                yield found, entry


def _apart(edits: Iterable[Edit]) -> Iterator[Edit]:
    """In "he mothers them", one word is both a verb to change and a listed noun."""
    done = 0
    for edit in edits:
        if edit.start >= done:
            done = edit.end
            yield edit


def as_listed(word: str) -> str:
    """A built-in word that needs a capital to be swapped has one."""
    return word.title() if word in _NEED_A_CAPITAL else word


def is_meant(found: re.Match[str]) -> bool:
    """Whether a built-in word is gendered here, and not a surname or a look-alike."""
    word, key = found[0], found[0].lower()
    if key in _PRONOUNS:
        return True
    before, after = surroundings(found)
    if key == "miss":
        is_verb = re.match(r" (You|Me|Him|Her|It|Us|Them|The|My|Your|This|That|Out|I)\b", after)
        return word == "Miss" and bool(re.match(r" [A-Z][a-z]", after)) and not is_verb
    if key == "ms":
        return not re.search(r"\d ?$", before) and bool(re.match(r"\. ?\w" if word != "Ms" else r"\.? ?\w", after))
    if key in _TITLES:
        return word != "MR" or not re.match(r" (scan|imag)", after, re.IGNORECASE)
    previous = re.search(r"(\w+) $", before)
    after_first_name = bool(
        previous and previous[1].istitle() and previous[1] != "Will" and previous[1].lower() in RACE_AND_SEX
    )
    before_surname = key in RACE_AND_SEX and re.match(r" [A-Z][a-z]", after)
    if word[0].isupper() and (after_first_name or (AFTER_TITLE.search(before) and not before_surname)):
        return False
    if key in RACE_AND_SEX and previous and previous[1].lower() in ("san", "santa"):
        return False
    if key in LOOK_ALIKE_NAMES:
        is_subject = re.match(r"['’]s\b| (is|was|has|had|and|said|says|feels|felt|made|found|\w+ed)\b", after)
        in_heading = previous and (previous[1].istitle() or previous[1].lower() in ("the", "a", "this"))
        return (
            word.istitle()
            and not in_heading
            and not after.startswith(" of")
            and (not opens_sentence(before) or bool(is_subject))
        )
    return key not in CAPITAL_NAMES or word.istitle()


def _counterpart(found: re.Match[str], entry: _Entry, shift: int) -> str:
    key = found[0].lower()
    if entry.builtin and key == "her":
        return "his" if her_is_determiner(found.string, *found.span()) else "him"
    if entry.builtin and key == "his":
        return "her" if his_is_determiner(found.string, *found.span()) else "hers"
    return entry.counterpart(shift)


@cache
def _gender_swapper() -> Swapper:
    return Swapper()


def swap_gender(text: str, *, they: bool = False) -> str:
    """The English text with female words made male and male words female. Everything else stays as it is.

    Args:
        text: One text, of any length. Its capitals, spacing and punctuation are kept.
        they: Make the words neutral instead: they, them, person, parent.
    """
    if not isinstance(text, str):
        raise TypeError(f"swap_gender takes one str, not {type(text).__name__}.")
    return _gender_swapper().neutral(text) if they else _gender_swapper().swap(text)
