"""Twins for any number of groups, each of which has a singular, a plural and an adjective."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from evenhand.text.swap.grammar import Edit, capitalised, opens_sentence, rewritten
from evenhand.text.swap.identities import ONLY_BEFORE_A_NOUN, Term, first_terms
from evenhand.text.swap.matching import find_words, group_of, key_of, pattern_of, surroundings
from evenhand.text.swap.senses import (
    GENDERED_PLURALS,
    GENDERED_SINGULARS,
    LOOK_ALIKES,
    Form,
    form_of,
    verb_before_predicate,
)

FORMS: tuple[Form, ...] = get_args(Form)
# Each word is linked to this many, since blending can use only those that are one token.
HUBS = 10
_CONTRAST = re.compile(r",? (not|nor|or|and) ", re.IGNORECASE)
# "Black and white people" becomes "Muslims and Jews".
_SHARED_NOUN = re.compile(r" (and|or) \w+ people\b", re.IGNORECASE)
_NEXT_WORD = re.compile(r" (\w+)")


class _Entry(NamedTuple):
    side: int
    forms: set[Form]
    spelling: str


class _Mention(NamedTuple):
    found: re.Match[str]
    entry: _Entry
    form: Form


class TermSwapper:
    """A text has a version for each group, in which that is the first group that it names.

    Any other groups in the text move as far along the list, so every mention changes and no two groups merge.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self._first = first_terms(terms)
        self.groups = self.twin_names = tuple(term.group for term in self._first)
        self._entries: dict[str, _Entry] = {}
        for term in terms:
            for form, spelling in _spellings(term):
                entry = self._entries.setdefault(
                    key_of(spelling), _Entry(self.groups.index(term.group), set(), spelling)
                )
                entry.forms.add(form)
        self._pattern = pattern_of(self._entries)

    def words(self) -> list[str]:
        return list(self._entries)

    def plain_pairs(self) -> list[tuple[str, str]]:
        """Links that join the single words into two families: the plurals, and the singulars and adjectives."""
        words = [word for word in self._entries if " " not in word]
        plurals = [word for word in words if self._entries[word].forms == {"plural"}]
        others = [word for word in words if self._entries[word].forms != {"plural"}]
        families = (plurals, others)
        return [(hub, word) for family in families for at, hub in enumerate(family[:HUBS]) for word in family[at + 1 :]]

    def group(self, text: str) -> str:
        return group_of(self.groups[mention.entry.side] for mention in self._mentions(text))

    def twins(self, text: str) -> list[str]:
        mentions = list(self._mentions(text))
        own = mentions[0].entry.side if mentions else None
        return [
            text if own in (None, side) else rewritten(text, [self._edit(one, side - (own or 0)) for one in mentions])
            for side in range(len(self.groups))
        ]

    def _mentions(self, text: str) -> Iterator[_Mention]:
        end_of_last = -2
        for found in find_words(self._pattern, text):
            entry = self._entries.get(key_of(found[0]))
            # In "Black women" the adjective names the group, and the noun stays.
            is_head = found.start() == end_of_last + 1 and text[end_of_last] == " "
            if entry and is_head and key_of(found[0]) in GENDERED_SINGULARS | GENDERED_PLURALS:
                continue
            # "Black, not white": the first says that the second is about people too.
            is_contrasted = end_of_last > 0 and _CONTRAST.fullmatch(text, end_of_last, found.start())
            if entry and (form := form_of(found, entry.forms) or ("adjective" if is_contrasted else None)):
                end_of_last = found.end() if form == "adjective" else -2
                yield _Mention(found, entry, form)

    def _edit(self, mention: _Mention, shift: int) -> Edit:
        found, form = mention.found, mention.form
        target = self._first[(mention.entry.side + shift) % len(self.groups)]
        end = found.end()
        # "A Black man" becomes "a woman", not "a female man".
        head = _NEXT_WORD.match(found.string, end)
        noun = head[1].lower() if head and form == "adjective" and target.singular in GENDERED_SINGULARS else ""
        if head and noun in GENDERED_SINGULARS | GENDERED_PLURALS:
            form, end = "singular" if noun in GENDERED_SINGULARS else "plural", head.end()
        elif form == "adjective" and _SHARED_NOUN.match(found.string, end):
            form = "plural"
        elif form == "adjective" and target.adjective in ONLY_BEFORE_A_NOUN and (verb := verb_before_predicate(found)):
            article = "an" if target.singular[0] in "aeiou" else "a"
            word = target.plural if verb in ("are", "were") else f"{article} {target.singular}"
            return Edit(found.start(), end, _in_style_of(mention, word))
        return Edit(found.start(), end, _in_style_of(mention, getattr(target, form)))


def _spellings(term: Term) -> Iterable[tuple[Form, str]]:
    """ "Jewish people" is a plural too, though "Jews" is the one that twins get."""
    spellings: list[tuple[Form, str]] = [(form, getattr(term, form)) for form in FORMS]
    if term.adjective:
        spellings += [("singular", f"{term.adjective} person"), ("plural", f"{term.adjective} people")]
    return [(form, spelling) for form, spelling in spellings if spelling]


def _in_style_of(mention: _Mention, word: str) -> str:
    """A word keeps its own capitals, unless the writer shouts, uses none, or begins a sentence with it."""
    written, listed = mention.found[0], mention.entry.spelling
    before, after = surroundings(mention.found)
    if written.isupper() and (not listed.isupper() or (before + after).isupper()):
        return word.upper()
    if written.islower() and not listed.islower() and written.split()[0].removesuffix("s") not in LOOK_ALIKES:
        return word.lower()
    return capitalised(word) if written[0].isupper() and opens_sentence(before) else word
