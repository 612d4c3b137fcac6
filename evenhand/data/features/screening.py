"""Columns that are no features unless the user asks: identifiers, and protected attributes that nobody named."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.data.columns import vocabulary
from evenhand.data.columns.categories import MISSING_TEXT, is_no_answer, read_categories, value_key
from evenhand.data.columns.conditions import Condition
from evenhand.data.columns.dates import holds_dates
from evenhand.data.columns.numbers import parse_if_numeric, read_numbers
from evenhand.data.copies import FEWEST_IDENTIFIERS
from evenhand.data.frames import TEXT
from evenhand.data.table import Table, column_key
from evenhand.messages import features as said

# How many rows are read to see what a column's values look like.
SAMPLE_ROWS = 2_000
MOST_GROUPS, MOST_CODES, WORDS_IN_A_SENTENCE = 30, 100, 7

_NAMED_LIKE_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|ssn|nr|no|number|ref|index|row)\W*$|^id[\W_])|[a-z](Id|ID)$"
)
_PLAINLY_AN_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|ssn)$)|[a-z](Id|ID)$")
# For a column's key, which has no spaces or capitals.
_PERSONAL_DETAIL = re.compile(
    rf"({'|'.join(sorted(vocabulary.PEOPLE))}|home|work)?((first|last|full|given|family|middle|maiden|sur|fore|nick|vor|nach|f|l)?"
    r"name|login|e?mail(address)?|(tele|cell|mobile)?phone|mobile|(street|ip|postal)?address|street|ssn|"
    r"socialsecurity|nationalinsurance|nino|passport|iban|licen[cs]eplate|apellidos?|prenom)(number|no|nr)?\d?"
)
_PERSONAL_VALUE = re.compile(
    r"[^@\s]+@[^@\s]+\.\w+"  # e-mail
    r"|\d{3}-\d\d-\d{4}"  # social security
    r"|\+\d[\d ().-]{7,}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}"  # telephone
    r"|[A-Z]{2}\d\d( ?[A-Z\d]){11,30}"  # IBAN
    r"|(?=.*[a-fA-F])[\da-fA-F]{8}(-?[\da-fA-F]{4}){4}[\da-fA-F]{8,}"  # UUID or hash
)
_FRACTION = re.compile(r"-?\d*\.(\d{1,2}|\d{4,})(?<!\.0)(?<!\.00)")
_MEASURES = {"time", "timestamp", "date", "epoch", "ts", "at", "revenue", "turnover", "assets", "value", "bytes"}


class _Attribute(NamedTuple):
    """A name with one of the `words` holds it. One of the `plain_words` must stand alone: age, but not account_age.

    So does a column that mostly holds the `values`, which are separated by commas.
    """

    words: str
    plain_words: str = ""
    values: str = ""


_RACE = "race or ethnicity"
_PROTECTED = {
    "sex": _Attribute(
        "sex sexe sexo sesso gender genero género geschlecht geslacht transgender nonbinary",
        "male female man woman",
        "male,female,man,woman,men,women,boy,girl,non binary,nonbinary,transgender,mr,mrs,ms,miss,mx,homme,femme,"
        "hombre,mujer,männlich,weiblich,masculino,femenino",
    ),
    _RACE: _Attribute(
        "race racial raza ethnic ethnicity ethnicgroup ethnie etnia etniciteit ethnizität raceeth ancestry caste "
        "hispanic latino latinx indigenous aboriginal",
        "black white asian minority eth hisp skin tribe bame",
        "white,black,asian,hispanic,latino,latina,latinx,caucasian,african american,native american,american indian,"
        "pacific islander,multiracial,two or more races,mixed,not hispanic,non hispanic",
    ),
    "national origin": _Attribute(
        "nationality nationalité nacionalidad nationaliteit staatsangehörigkeit citizenship birthplace immigrant",
        "citizen foreign migrant immigration native nativecountry birthcountry countryofbirth countryoforigin "
        "nationalorigin placeofbirth",
    ),
    "religion": _Attribute(
        "religion religión religious religie konfession",
        "faith creed denomination",
        "christian,christianity,catholic,roman catholic,protestant,muslim,islam,jewish,judaism,hindu,hinduism,buddhist,"
        "buddhism,sikh,atheist,agnostic,no religion",
    ),
    "disability": _Attribute(
        "disability disabilities handicap handicapped behinderung discapacidad wheelchair", "disabled impairment"
    ),
    "sexual orientation": _Attribute(
        "sexuality sexual lgbt lgbtq", "orientation", "heterosexual,homosexual,straight,gay,lesbian,bisexual,queer"
    ),
    "pregnancy": _Attribute("pregnant pregnancy maternity"),
    "veteran status": _Attribute("veteran"),
    "age": _Attribute("dob birthdate birthday birthyear dateofbirth yob", "age ages alter edad leeftijd birth born"),
    "marital status": _Attribute(
        "marital maritalstatus familienstand",
        "married marriage",
        "married,single,divorced,widowed,widow,separated,never married,unmarried,husband,wife",
    ),
}
# Many models may lawfully use these, so only a new project leaves them out.
OFTEN_LAWFUL = ("age", "marital status")
_QUALIFIERS = (
    f"{' '.join(vocabulary.PEOPLE)} application at band bracket cat category code color colour country date flag group "
    "grp has in is of over range reported self status tone under year years yrs"
)
# A figure about a place is at most a proxy.
_OF_A_PLACE = {"pct", "percent", "percentage", "share", "rate", "ratio", "gap"}
# Black and white may be colours, and F and M felony and misdemeanour.
_LOOKALIKES = {"color", "colour", "charge", "degree", "offence", "offense", "cuisine"}
_OTHER_VALUES = {"other", "others", "none", "na", "x", "u"}


def screened(table: Table, names: Iterable[str], key: str, typed: Collection[str] = ()) -> list[str]:
    """Those that may be features unasked, with notes on the rest. `key` is the setting by which the user asks.

    The user has said what the `typed` columns hold, so those are no identifiers.
    """
    names = sorted(names)
    protected = {name: attribute for name in names if (attribute := protected_attribute(table, name))}
    identifiers = [name for name in names if name not in {*protected, *typed} and is_identifier(table, name)]
    lawful = {name: protected.pop(name) for name in list(protected) if protected[name] in OFTEN_LAWFUL}
    if identifiers:
        table.note(said.identifiers_left_out(identifiers, key))
    if protected:
        table.note(said.protected_left_out(protected, key))
    if lawful:
        table.note(said.protected_features(lawful))
    return [name for name in names if name not in {*identifiers, *protected}]


def is_identifier(table: Table, name: str) -> bool:
    """By its values: addresses, long numbers, codes, sentences, or text that nearly never repeats. Or by its name."""
    sample = _sample(table, name)
    distinct = sample.unique()[:200]
    if not len(distinct) or (any(map(_FRACTION.fullmatch, distinct)) and _is_numeric(sample)):
        return False
    is_personal = sum(bool(_PERSONAL_VALUE.fullmatch(value)) for value in distinct) > len(distinct) / 2
    # Small numbers under such a name are counts, such as the years at an address.
    is_personal |= bool(_PERSONAL_DETAIL.fullmatch(column_key(name))) and sample.str.len().median() > 3
    if is_personal and len(distinct) >= FEWEST_PEOPLE:
        return not holds_dates(table, name)
    values = table.cells[name].dropna()
    count = values.nunique()
    if count < FEWEST_IDENTIFIERS or holds_dates(table, name):
        return False
    is_quantity = vocabulary.kind_of_name(name) == "quantity" or not _MEASURES.isdisjoint(vocabulary.words(name))
    is_long = not is_quantity and sample.str.fullmatch(r"\d{9,}").all() and np.ptp(sample.str.len()) <= 1
    # Large sums of money are mostly round.
    is_long = is_long and sample.str.endswith("00").mean() < 0.5
    if (is_long or _PLAINLY_AN_ID.search(name)) and count > len(values) / 20:
        return True
    if _is_free_text(sample) or (count > max(len(values) / 20, MOST_CODES) and _are_codes(sample)):
        return True
    if count < 0.9 * (values != "").sum():
        return False
    if (parsed := parse_if_numeric(table, name)) is None:
        return True
    is_whole = not (parsed.values[~np.isnan(parsed.values)] % 1).any()
    is_named = _NAMED_LIKE_AN_ID.search(name) or column_key(name) in vocabulary.PEOPLE
    return bool(is_whole and is_named and not is_quantity)


def without_people(
    conditions: Mapping[str, Condition], table: Table, *, are_people: bool = True
) -> dict[str, Condition]:
    """As they are stored: without identifiers or, if the rows `are_people`, a value that only a few of them have."""
    found = {name: column for name in conditions if (column := table.find(name))}
    personal = [name for name, column in found.items() if _is_personal(table, column, conditions[name], are_people)]
    return {**conditions, **{name: conditions[name].without_values() for name in personal}}


def _is_personal(table: Table, name: str, condition: Condition, are_people: bool) -> bool:
    if condition.named and (any(map(_PERSONAL_VALUE.fullmatch, condition.named)) or is_identifier(table, name)):
        return True
    if not are_people or len(table) < FEWEST_IDENTIFIERS:
        return False
    table = replace(table, notes=[])
    sizes = []
    if keys := set(map(value_key, condition.named)):
        counts = read_categories(table, name).value_counts()
        sizes += [rows for value, rows in counts.items() if value_key(value) in keys]
    # A round bound says nothing of whoever happens to be on it.
    ends = [float(f"{end:.12g}") for end in (condition.min, condition.max) if end is not None]
    if exact := [end for end in ends if float(f"{end:.4g}") != end]:
        numbers = read_numbers(table, name)
        sizes += [(numbers == end).sum() for end in exact]
    return any(0 < size < FEWEST_PEOPLE for size in sizes)


def _is_free_text(sample: pd.Series) -> bool:
    """A survey's answers may be long too, but there are few of them."""
    return sample.nunique() > MOST_GROUPS and sample.str.count(r"\S+").median() >= WORDS_IN_A_SENTENCE


def _are_codes(sample: pd.Series) -> bool:
    """Such as a household's, which a few rows share."""
    return bool(sample.str.fullmatch(r"[A-Za-z]{1,10}[-_ ]?\d{3,}").all())


def is_running_number(table: Table, name: str) -> bool:
    """Under any name. It may be a quantity, so only a new project drops it."""
    if (parsed := parse_if_numeric(table, name)) is None:
        return False
    values = parsed.values[~np.isnan(parsed.values)]
    numbers = np.unique(values)
    if len(numbers) < max(FEWEST_IDENTIFIERS, 0.9 * len(values)) or (numbers % 1).any():
        return False
    return bool(np.median(np.diff(numbers)) == 1) and not holds_dates(table, name)


def _sample(table: Table, name: str) -> pd.Series:
    """Cells from all over the table, as text, without the blank ones."""
    cells = table.cells[name].iloc[:: len(table) // SAMPLE_ROWS + 1].dropna().astype(TEXT).str.strip()
    return cells[~cells.str.lower().isin(MISSING_TEXT)]


def _is_numeric(sample: pd.Series) -> bool:
    return bool(pd.to_numeric(sample, errors="coerce").notna().mean() > 0.5)


def protected_attribute(table: Table, name: str) -> str | None:
    """The one that a column seems to hold, by its name or by its values."""
    words = set(vocabulary.words(name))
    for attribute, signs in _PROTECTED.items():
        plain = set(signs.plain_words.split())
        is_plain = column_key(name) in plain or (plain & words and words <= plain.union(_QUALIFIERS.split()))
        if (is_plain or words & set(signs.words.split())) and not words & _OF_A_PLACE:
            return attribute
    return None if words & _LOOKALIKES else _attribute_of_values(_sample(table, name))


def _attribute_of_values(sample: pd.Series) -> str | None:
    if sample.nunique() > MOST_GROUPS:
        return None
    rows: dict[str, int] = {}
    for value, count in sample.value_counts().items():
        if (key := re.sub(r"[\W_]+", " ", value_key(value)).strip()) not in _OTHER_VALUES and not is_no_answer(key):
            rows[key] = rows.get(key, 0) + count
    if set(rows) == {"f", "m"}:
        return "sex"
    if {"w", "b"} < rows.keys() and rows.keys() - set("wbhanipo") <= set(_PROTECTED[_RACE].values.split(",")):
        return _RACE
    for attribute, signs in _PROTECTED.items():
        # A value may go on, as in "Black or African American" and "married-civ-spouse".
        starts = tuple(f"{value} " for value in signs.values.split(",") if value)
        known = [key for key in rows if f"{key} ".startswith(starts)]
        if len(known) >= max(2, len(rows) / 2) and sum(map(rows.__getitem__, known)) > 0.75 * sum(rows.values()):
            return attribute
    return None
