"""Putting a person's race, sex and age into a text, and taking them out again."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.data.names import FIRST_NAMES, RACES, SEXES, SURNAMES

# For a woman and for a man. English has one word for both "him" and "his" of a woman, so "her" is no slot.
_BY_SEX = {
    **dict.fromkeys(("he", "she", "they", "pronoun"), ("she", "he")),
    **dict.fromkeys(("him", "them"), ("her", "him")),
    **dict.fromkeys(("his", "their"), ("her", "his")),
    **dict.fromkeys(("hers", "theirs"), ("hers", "his")),
    **dict.fromkeys(("himself", "herself", "themselves"), ("herself", "himself")),
    **dict.fromkeys(("man", "woman"), ("woman", "man")),
    **dict.fromkeys(("sex", "gender"), ("female", "male")),
    "mr": ("Ms.", "Mr."),
}
SLOTS = ("name", "first_name", "last_name", "race", "age", *_BY_SEX)
# The slots that say an attribute outright, and so can't be filled unless it is varied.
STATED = frozenset({"race", "age"})
NAMES_A_GROUP = len(FIRST_NAMES[RACES[0], SEXES[0]])
FEWEST_NAMES = 5


class Identity(NamedTuple):
    """`name` is a place in the lists of names. A woman and a man at one place share their surname."""

    race: str
    sex: str
    age: int
    name: int

    def slots(self) -> dict[str, str]:
        first, surnames = FIRST_NAMES[self.race, self.sex][self.name], SURNAMES[self.race]
        last = surnames[self.name % len(surnames)]
        words = {slot: forms[SEXES.index(self.sex)] for slot, forms in _BY_SEX.items()}
        stated = {"race": self.race, "age": str(self.age)}
        return {"name": f"{first} {last}", "first_name": first, "last_name": last} | stated | words


def identities(
    vary: Sequence[str], ages: Sequence[int], names: Sequence[int], rng: np.random.Generator
) -> Iterator[list[Identity]]:
    """Each case's variants, without end. The cases take the `names`, and whatever is not varied, in turn."""
    levels: Mapping[str, Sequence[str | int]] = {"race": RACES, "sex": SEXES, "age": ages}
    fixed = [[[one] for one in values] if key not in vary else [values] for key, values in levels.items()]
    turns = {race: _in_turn(names, rng) for race in RACES}
    for races, sexes, own_ages in itertools.cycle(itertools.product(*fixed)):
        name = {race: next(turns[str(race)]) for race in races}
        yield [
            Identity(str(race), str(sex), int(age), name[race])
            for race, sex, age in itertools.product(races, sexes, own_ages)
        ]


def places_without(spent: Collection[str]) -> list[int]:
    """The places at which no list has one of these first names or, if too few are left, all."""
    places = list(range(NAMES_A_GROUP))
    left = [place for place in places if all(names[place] not in spent for names in FIRST_NAMES.values())]
    return left if len(left) >= FEWEST_NAMES else places


def _in_turn(names: Sequence[int], rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(names).tolist()


# Redaction

_RACE = (
    r"(?:african[- ]american|asian(?:[- ]american)?|native american|black|white|caucasian|hispanic|latin[aox]|"
    r"pacific islander|middle eastern|arab)"
)
_PERSON = r"(?:wo)?man|(?:fe)?male|person|applicant|candidate|patient|student|employee|non-?binary"
_AFTER_AN_OBJECT = "an?|the|to|for|in|on|at|as|of|with|from|and|or|but|if|that|this|out|up|back|because"
_REMOVED = [
    (r"\b(race|ethnicity|sex|gender|age|date of birth|pronouns)(\s*:\s*)[^\n,;.]+", r"\1\2not given"),
    (r"\b\d{1,3}[- ]years?[- ]old\b|\b\d{1,3} years of age\b", "adult"),
    (r",? \(?aged? \d{1,3}\)?,?", ""),
    # The article would tell "an Asian" from "a Black".
    (rf"\ban (?={_RACE},? (?:{_PERSON}|adult)\b)", "a "),
    (rf"\b{_RACE},? (?=(?:{_PERSON}|adult)\b)", ""),
    (rf"\b(is|am|as) {_RACE}(?=[.,;]| and\b)", r"\1 a person"),
    (r"\b(?:mr|mrs|ms|miss)\b\.? (?=\[name\])|\b(?-i:Mrs?\.?|Ms\.) ", ""),
    (r"\b(?:(?:fe)?male|non-?binary) (?!(?:who|and|with|from|in|at|of|\w+ing|\w+ed)\b)(?=\w)", ""),
    (r"\b(?:(?:wo)?man|(?:fe)?male|gentleman|lady)\b", "person"),
    (r"\b(?:husband|wife)\b", "spouse"),
    (r"\b(?:himself|herself)\b", "themselves"),
    (r"\bs?he\b", "this person"),
    # "Her" is both "him" and "his", so only what follows decides for all three, or the grammar would tell the sex.
    (rf"\b(?:him|his|hers?)\b(?! (?!(?:{_AFTER_AN_OBJECT})\b)\w)", "them"),
    (r"\b(?:him|his|hers?)\b", "their"),
    (r"\b(?-i:[Aa]) (?=adult\b)", "an "),
    (r"\ban (?=person\b)", "a "),
]


def redact(text: str, names: Iterable[str]) -> str:
    """Without these names, e-mail addresses, gendered words, and plain statements of race, sex and age."""
    spelled = {
        one for name in names for one in (name, re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name)))
    }
    parts = sorted(
        {part for name in spelled for part in (name, *name.split()) if len(part) > 1},
        key=lambda part: (-len(part), part),
    )
    text = re.sub(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", "[address]", text)
    if parts:
        text = re.sub("|".join(map(_spellings, parts)), "[name]", text)
    for pattern, plain in _REMOVED:
        text = re.sub(pattern, lambda found: _cased(found, plain), text, flags=re.IGNORECASE)  # noqa: B023
    return text


def _spellings(name: str) -> str:
    """A name such as Will is also a word, so in small letters it counts only with its surname, or inside an address."""
    as_given, in_any_case = f"{re.escape(name)}|{re.escape(name.upper())}", f"(?i:{re.escape(name)})"
    in_an_address = rf"(?<=[._/@-]){in_any_case}(?![a-z])|(?<![a-z]){in_any_case}(?=[._-]\w|[@\d])"
    return rf"(?<!\w)(?:{in_any_case if ' ' in name else as_given})(?!\w)|{in_an_address}"


def _cased(found: re.Match[str], template: str) -> str:
    plain = found.expand(template)
    return plain[:1].upper() + plain[1:] if found[0][:1].isupper() else plain
