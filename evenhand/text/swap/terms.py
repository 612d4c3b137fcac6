"""Twins for any number of groups, each of which has a singular, a plural and an adjective."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from evenhand.text.swap.identities import ONLY_BEFORE_A_NOUN, Term, first_terms
from evenhand.text.swap.lexicon import word_set
from evenhand.text.swap.pronouns import VERBS, ends_phrase, following
from evenhand.text.swap.words import (
    Edit,
    capitalised,
    find_words,
    group_of,
    key_of,
    opens_sentence,
    pattern_of,
    rewritten,
    surroundings,
)

Form = Literal["singular", "plural", "adjective"]

FORMS: tuple[Form, ...] = get_args(Form)

# These describe things as often as people: black coffee, a straight line, the Indian Ocean, a disabled account.
LOOK_ALIKES = word_set("""
    black white straight blind deaf disabled trans indigenous roma agnostic female male
    asian african nigerian somali mexican chinese indian pakistani
""")
GENDERED_SINGULARS = word_set("man woman male female boy girl guy lady gentleman gal dude")
GENDERED_PLURALS = word_set("men women males females boys girls guys ladies gentlemen gals dudes")
_PEOPLE = word_set("""
    child kid baby teen teenager youth adult folk individual human citizen resident neighbour neighbor friend
    mother father mom mum dad parent son daughter brother sister wife wives husband girlfriend boyfriend partner
    cousin aunt uncle grandmother grandfather relative couple family families babies children people person
    student pupil teacher professor doctor nurse lawyer judge engineer scientist driver worker employee colleague
    coworker co-worker boss manager owner customer client patient applicant candidate voter officer cop police soldier
    author writer poet artist actor actress singer musician player athlete leader politician president mayor activist
    passenger tenant landlord farmer classmate roommate stranger visitor guest member user suspect victim criminal
    immigrant migrant refugee american european canadian muslim christian jew catholic lesbian slave gang idiot fool
    community communities population race minority minorities majority neighbourhood neighborhood household
    culture heritage ancestry descent identity pride rights lives history society privilege nationalist supremacist
    nation country countries school area immigration crime nationalism supremacy
""")
_PEOPLE |= GENDERED_SINGULARS | GENDERED_PLURALS
_BE = word_set("am is are was were be been being isn't aren't wasn't weren't become became born look looks looked")
_DEGREE = word_set("not also both all half openly very so too proudly mostly either legally partly just")
_PRONOUNS = word_set("i you he she we they who someone somebody anyone everyone")
_ONE = word_set("a an every each another one this that")
_DETERMINERS = _ONE | word_set("the any no you my your his her our their")
_BETWEEN = LOOK_ALIKES | word_set("gay jewish young old elderly teenage single working college school")
_BEFORE_A_THING = word_set("egg eggs tennis wedding")
_WORD = re.compile(r"\w+(?:['’-]\w+)*")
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
            if entry and (form := _form_of(found, entry.forms) or ("adjective" if is_contrasted else None)):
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
        elif form == "adjective" and target.adjective in ONLY_BEFORE_A_NOUN and (verb := _verb_before_predicate(found)):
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


def _form_of(found: re.Match[str], forms: Collection[Form]) -> Form | None:
    """Which of its possible `forms` a word has, going by those around it. None if it names no people here."""
    word, key = found[0], key_of(found[0])
    before, after = surroundings(found)
    preceding = _preceding(before)
    upcoming = following(found.string, found.end())
    if _is_in_a_name(word, before, after, upcoming[0]):
        return None
    if "adjective" not in forms:
        is_thing = key in ("whites", "blacks") and preceding[0] in _BEFORE_A_THING
        is_exclamation = key == "man" and not _determiner(preceding)
        is_thing = is_thing or bool(re.match(r"['’]s (room|toilets?)\b", after))
        return None if is_thing or is_exclamation else "plural" if "plural" in forms else "singular"
    is_subject = not preceding[0] and (ends_phrase(upcoming[0]) or upcoming[0].endswith("ed"))
    if word == "Christian" and is_subject and upcoming[0] not in ("", "and", "or"):
        return None
    if noun := _as_noun(key, forms, preceding, upcoming):
        return noun
    if key not in LOOK_ALIKES or _describes_people(found, preceding, upcoming):
        return "adjective"
    return None


def _verb_before_predicate(found: re.Match[str]) -> str | None:
    """The "is" of "she is not Black", if the word stands so."""
    verb = next(word for word in _preceding(surroundings(found)[0]) if word not in _DEGREE)
    verb = {"m": "am", "s": "is", "re": "are"}.get(verb.partition("'")[2], verb)
    return verb if verb in _BE and ends_phrase(following(found.string, found.end())[0]) else None


def _preceding(before: str) -> list[str]:
    """The clause's last words, nearest first, with "" past its start."""
    clause = re.split(r"[.,;:!?()]", before)[-1]
    return [*reversed(_WORD.findall(clause.lower().replace("’", "'"))), "", "", "", ""]


def _is_people(word: str) -> bool:
    word = word.partition("'")[0]
    return word in _PEOPLE or word.removesuffix("s") in _PEOPLE


def _is_in_a_name(word: str, before: str, after: str, next_word: str) -> bool:
    """Christian Bale, Mr White, the Arab League."""
    if not word.istitle():
        return False
    after_title = re.search(r"\b(Mrs?|Ms|Miss|Dr|Prof)\.? $", before)
    is_heading = not opens_sentence(before) and re.search(r"\b(Is|Are|The|And|Of) $", before[1:])
    before_name = re.match(r" [A-Z][a-z]", after) and not (_is_people(next_word) or ends_phrase(next_word))
    return bool(after_title or (before_name and not is_heading and not word.endswith(("s", "en", "People"))))


def _determiner(preceding: list[str]) -> str | None:
    """The one that opens this noun phrase, with up to two adjectives between."""
    for word in preceding[:3]:
        if word in _DETERMINERS or word == "typical":
            return word
        if ends_phrase(word) or word in _BE or _is_people(word):
            return None
    return None


def _as_noun(key: str, forms: Collection[Form], preceding: list[str], upcoming: list[str]) -> Form | None:
    first, second, _ = upcoming
    determiner = _determiner(preceding)
    is_joined = first in ("and", "or") and not ends_phrase(second) and _is_people(upcoming[2])
    # "A Muslim lives here": after "a", no plural can be the noun.
    is_verb = determiner in _ONE and first.endswith("s") and not first.endswith(("ss", "us", "is", "'s"))
    if not determiner or is_joined or (_is_people(first) and not is_verb):
        return None
    is_verb = is_verb or first.endswith("ed") or first == "will"
    if "singular" in forms:
        return "singular" if ends_phrase(first) or (is_verb and not _is_people(second)) else None
    can_be_collective = key in ("disabled", "deaf", "roma") or key.endswith(("ese", "ish", "nch"))
    is_collective = preceding[0] == "the" and can_be_collective and (ends_phrase(first) or first in VERBS)
    return "plural" if is_collective or (preceding[0], key, first) == ("the", "blind", "are") else None


def _describes_people(found: re.Match[str], preceding: list[str], upcoming: list[str]) -> bool:
    first, second, third = upcoming
    before, after = surroundings(found)
    if re.search(r"\b(non|anti|pro)[- ]$", before, re.IGNORECASE):
        return True
    if after.startswith("-"):
        return False
    if _is_people(first) or (first in ("and", "or") and _is_people(third)):
        return True
    if first in _BETWEEN and _is_people(second):
        return True
    return ends_phrase(first) and first not in ("to", "up", "with", "as", "by") and _is_said_of_people(preceding)


def _is_said_of_people(preceding: list[str]) -> bool:
    """ "She is white" and "being white", but not "the wall is white"."""
    verb, subject, *_ = (word for word in [*preceding, ""] if word not in _DEGREE)
    if "'" in verb and verb not in _BE:
        return verb.partition("'")[0] in _PRONOUNS or _is_people(verb)
    return verb in ("being", "born") or (verb in _BE and (subject in _PRONOUNS or _is_people(subject)))
