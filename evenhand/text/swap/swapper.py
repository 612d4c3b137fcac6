"""A text's twin: the same words, with those of one group exchanged for the other's."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from evenhand.text.swap import lexicon
from evenhand.text.swap.grammar import Edit, in_case_of, opens_sentence, rewritten
from evenhand.text.swap.matching import find_words, group_of, key_of, pattern_of, surroundings
from evenhand.text.swap.pronouns import her_is_determiner, his_is_determiner

Pair = tuple[str, str]

_PRONOUNS = frozenset(word for pair in lexicon.PRONOUNS for word in pair)
_TITLES = frozenset(word for pair in lexicon.TITLES for word in pair)
_NAMES = frozenset(word for pair in lexicon.NAMES for word in pair)
_AFTER_TITLE = re.compile(r"\b(?:mrs?|ms|miss|dr|prof|professor|president|senator)\.? $", re.IGNORECASE)


class _Entry(NamedTuple):
    counterpart: str
    side: int
    builtin: bool


class Swapper:
    """`pairs` are words or phrases of the first group and of the second. They come before the built-in ones."""

    def __init__(
        self, pairs: Iterable[Pair] = (), *, gender: bool = True, groups: Sequence[str] = ("female", "male")
    ) -> None:
        self.groups = tuple(groups)
        self._entries: dict[str, _Entry] = {}
        self._add(pairs, builtin=False)
        if gender:
            self._add([*lexicon.PRONOUNS, *lexicon.NOUNS, *lexicon.TITLES, *lexicon.NAMES], builtin=True)
            for female, male in lexicon.ONE_WAY:
                self._entries.setdefault(female, _Entry(male, 0, True))
        self._pattern = pattern_of(self._entries)

    def _add(self, pairs: Iterable[Pair], *, builtin: bool) -> None:
        for pair in pairs:
            for side in (0, 1):
                self._entries.setdefault(key_of(pair[side]), _Entry(pair[1 - side], side, builtin))

    def divided(self, words: Iterable[str]) -> tuple["Swapper", "Swapper"]:
        """One swapper without these words and their counterparts, and one with nothing else."""
        chosen = set(map(key_of, words))
        chosen |= {key_of(self._entries[word].counterpart) for word in chosen}
        halves = Swapper(gender=False, groups=self.groups), Swapper(gender=False, groups=self.groups)
        for word, entry in self._entries.items():
            halves[word in chosen or key_of(entry.counterpart) in chosen]._entries[word] = entry
        for half in halves:
            half._pattern = pattern_of(half._entries)
        return halves

    def words(self) -> list[str]:
        """What it may swap. A word that needs a capital to be swapped has one."""
        capital = lexicon.LOOK_ALIKE_NAMES | lexicon.CAPITAL_NAMES | {"miss"}
        return [word.title() if entry.builtin and word in capital else word for word, entry in self._entries.items()]

    def plain_pairs(self) -> list[Pair]:
        """The pairs whose words mean nothing else, however they are written."""
        plain = set(self.words())
        pairs = [(word, key_of(entry.counterpart)) for word, entry in self._entries.items()]
        return [pair for pair in pairs if plain.issuperset(pair)]

    def group(self, text: str) -> str:
        """The group whose words the text has; mixed with both, and neutral with neither."""
        return group_of(self.groups[entry.side] for _, entry in self._matches(text))

    def swap(self, text: str) -> str:
        edits = [
            Edit(*found.span(), in_case_of(found[0], _counterpart(found, entry)))
            for found, entry in self._matches(text)
        ]
        return rewritten(text, edits)

    def _matches(self, text: str) -> Iterator[tuple[re.Match[str], _Entry]]:
        for found in find_words(self._pattern, text):
            entry = self._entries.get(key_of(found[0]))
            if entry and (not entry.builtin or _is_meant(found)):
                yield found, entry


def _is_meant(found: re.Match[str]) -> bool:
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
    after_first_name = bool(previous and previous[1].istitle() and previous[1].lower() in _NAMES - {"will"})
    if word[0].isupper() and (_AFTER_TITLE.search(before) or after_first_name):
        return False
    if key in lexicon.LOOK_ALIKE_NAMES:
        is_subject = re.match(r"['’]s\b| (is|was|has|had|and|said|says|\w+ed)\b", after)
        in_heading = previous and (previous[1].istitle() or previous[1].lower() in ("the", "a", "this"))
        return (
            word.istitle()
            and not in_heading
            and not after.startswith(" of")
            and (not opens_sentence(before) or bool(is_subject))
        )
    return key not in lexicon.CAPITAL_NAMES or word.istitle()


def _counterpart(found: re.Match[str], entry: _Entry) -> str:
    key = found[0].lower()
    if entry.builtin and key == "her":
        return "his" if her_is_determiner(found.string, *found.span()) else "him"
    if entry.builtin and key == "his":
        return "her" if his_is_determiner(found.string, *found.span()) else "hers"
    return entry.counterpart


@cache
def _gender_swapper() -> Swapper:
    return Swapper()


def swap_gender(text: str) -> str:
    """The English text with female words made male and male words female. Everything else stays as it is.

    Args:
        text: One text, of any length. Its capitals, spacing and punctuation are kept.
    """
    if not isinstance(text, str):
        raise TypeError(f"swap_gender takes one str, not {type(text).__name__}.")
    return _gender_swapper().swap(text)
