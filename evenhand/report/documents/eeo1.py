"""The EEO-1 categories of sex and of race/ethnicity, and which of them an audit's slices fall in."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.categories import MISSING, is_no_answer, value_key
from evenhand.fairness.measuring.reference import find_attribute
from evenhand.fairness.results import Slice

HISPANIC, SEVERAL = "Hispanic or Latino", "Two or More Races"
# Each with the ways in which it is written. A race's initial is none: A may be Asian or American Indian.
SEXES = {"Female": r"f|females?|wom[ae]n|w", "Male": r"m|males?|m[ae]n"}
RACES = {
    HISPANIC: r"hisp|(.* )?(hispanics?|latin([aoxe]|@)s?)( .*)?|mexican( american)?|puerto rican|cuban",
    "White": r"whites?|caucasians?|white( or)? caucasian|caucasian( or)? white",
    "Black or African American": r"blacks?|(black( or)? )?african americans?|african american( or)? black",
    "Native Hawaiian or Pacific Islander": r"nh ?o?pi|((native )?hawaiian( or| and)? )?(other )?pacific islanders?"
    r"|native hawaiian",
    "Asian": r"asians?|asian americans?",
    "Native American or Alaska Native": r"ai ?an|(american indian|native american)s?(( or| and)? alaskan?( native)?)?"
    r"|alaskan? native",
    SEVERAL: r"(two|2)( or more| ?\+)( races)?|multi ?racial|multiple( races)?|mixed( race)?|biracial"
    r"|more than one race",
}
# In place of an attribute's name: nobody was asked.
NOT_ASKED = "none"
_NAMES = {"sex": "sex|gender", "race": "rac(e|ial)|ethnic", "ethnicity": "ethnic|hispanic|latin[aoxe]"}
_NOT_HISPANIC = r"\b(not|non|no) ?(of )?(hispanic|latin\w)( or)?( hispanic| latin\w)?( [ax])?( origin)?\b"
_UNKNOWN = re.compile(
    r"u|un?k|unkn|n ?[adrs]|dk|none|blank|empty|nan|null|pnt[as]|-?9+|no (selection|entry|info(rmation)?|record)"
    r"|(not|non|un|did not|does not) ?(self )?(identif|indicat|select|respon|collect|captur|determin|enter|assign)\w*|"
)
_ANSWERS = dict.fromkeys(("1", "y", "yes", "t", "true"), True) | dict.fromkeys(("0", "n", "no", "f", "false"), False)


def _words(value: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|\+", value_key(value)))


def _named(value: str, categories: Mapping[str, str]) -> str | None:
    words = " ".join(re.sub(rf"{_NOT_HISPANIC}|\b(alone|only)\b", "", _words(value)).split())
    return next((name for name, spellings in categories.items() if re.fullmatch(spellings, words)), None)


def _race(value: str) -> str:
    ticked = {_named(piece, RACES) for piece in re.split(r"[,;|+&]| and ", value)}
    return _named(value, RACES) or (SEVERAL if len(ticked) > 1 and None not in ticked else value)


def _says_hispanic(attribute: str, value: str) -> bool | None:
    """None if the value is no answer to that question."""
    if _words(value) in _ANSWERS:
        return _ANSWERS[_words(value)] != bool(re.search(_NOT_HISPANIC, _words(attribute)))
    if re.search(_NOT_HISPANIC, _words(value)):
        return False
    return True if _named(value, RACES) == HISPANIC else None


def _is_unknown(value: str, further: Sequence[str]) -> bool:
    is_named = value_key(value) in map(value_key, further)
    return is_named or value == MISSING or is_no_answer(value) or bool(_UNKNOWN.fullmatch(_words(value)))


@dataclass(frozen=True)
class Questions:
    """The attributes that hold the answers, or None where the audit has none. `unknown` has the values that are none.

    Where `ethnicity` `is_tick_box`, nobody answers no, so a blank is that answer.
    """

    sex: str | None
    race: str | None
    ethnicity: str | None
    unknown: Mapping[str, list[str]]
    is_tick_box: bool = False

    @classmethod
    def of(cls, values: Mapping[str, Sequence[str]], named: Mapping[str, str | None], unknown: Sequence[str]) -> Self:
        """`values` are each attribute's. The user has `named` the attributes of some questions, and more `unknown`."""
        present = {value_key(value) for own in values.values() for value in own}
        if absent := [value for value in unknown if value_key(value) not in present]:
            raise InputError(f"`unknown` (--unknown) names {absent[0]!r}, which is no value of {listing(values)}.")
        no_answers = {name: [one for one in own if _is_unknown(one, unknown)] for name, own in values.items()}
        answers = {name: [one for one in own if one not in no_answers[name]] for name, own in values.items()}
        found = _attributes(answers, named)
        is_tick_box = False
        if ethnicity := found["ethnicity"]:
            said = {value: _says_hispanic(ethnicity, value) for value in answers[ethnicity]}
            if unclear := [value for value, answer in said.items() if answer is None]:
                raise InputError(
                    f"it is unclear whether {unclear[0]!r} in {ethnicity!r} means Hispanic or Latino. Audit again with "
                    "`merge`, to 'Hispanic' and 'Not Hispanic', or name it as unknown with `unknown` (--unknown)."
                )
            is_tick_box = set(said.values()) == {True}
        used = {name: no_answers[name] for name in filter(None, found.values())}
        return cls(found["sex"], found["race"], ethnicity, used, is_tick_box)

    def attributes(self, question: str) -> list[str]:
        return list(filter(None, [self.sex] if question == "sex" else [self.race, self.ethnicity]))

    def category(self, question: str, values: Slice) -> str | None:
        """Of "sex" or "race". A value that is in no EEO-1 category is its own, and an unknown one has None."""
        known = {name: values[name] for name, own in self.unknown.items() if name in values and values[name] not in own}
        if question == "sex":
            return _named(known[self.sex], SEXES) or known[self.sex] if self.sex in known else None
        race = _race(known[self.race]) if self.race in known else None
        if self.ethnicity is None or race == HISPANIC:
            return race
        if self.ethnicity not in known:
            return race if self.is_tick_box and values[self.ethnicity] == MISSING else None
        return HISPANIC if _says_hispanic(self.ethnicity, known[self.ethnicity]) else race


def _attributes(answers: Mapping[str, list[str]], named: Mapping[str, str | None]) -> dict[str, str | None]:
    """By question. Its attribute is the one that is named, or else the one whose own name says so."""
    found: dict[str, str | None] = {}
    for question, name in named.items():
        if name:
            is_absent = value_key(name) == NOT_ASKED and NOT_ASKED not in map(value_key, answers)
            found[question] = None if is_absent else find_attribute(name, list(answers))

    def spare(question: str | None = None) -> list[str]:
        pattern = _NAMES[question] if question else ""
        return [name for name in answers if name not in found.values() and re.search(pattern, name, re.I)]

    if "ethnicity" not in found:
        asking = [name for name in spare("ethnicity") if _asks_if_hispanic(name, answers[name])]
        has_race = found.get("race") or set(spare("race")) - set(asking[:1])
        found["ethnicity"] = asking[0] if asking and has_race else None
    for question in ("sex", "race"):
        if question not in found and len(fitting := spare(question)) == 1:
            found[question] = fitting[0]
    for question in ("sex", "race"):
        if question not in found and spare():
            raise InputError(
                f"a Local Law 144 summary needs sex and race, and this audit is by {listing(answers)}. Say which is "
                f"the {question} with `{question}` (--{question}), or give {NOT_ASKED!r} if it is unknown for all."
            )
        found.setdefault(question, None)
    used = list(filter(None, found.values()))
    if twice := [name for name in used if used.count(name) > 1]:
        raise InputError(f"{twice[0]!r} can't be more than one of the sex, the race and the ethnicity.")
    if not used:
        raise InputError("a Local Law 144 summary needs sex or race. Audit again with them.")
    return found


def _asks_if_hispanic(attribute: str, answers: Iterable[str]) -> bool:
    """A column with other races in it is one of race, whatever its name."""
    if re.search("hispanic|latin", attribute, re.I):
        return True
    return "race" not in attribute.lower() and not {_named(one, RACES) for one in answers} - {HISPANIC, None}
