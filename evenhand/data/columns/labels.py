"""Columns as outcomes and decisions, however their two values are spelled, and the user's words for those."""

import re
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from evenhand.core.config import Texts
from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns import vocabulary
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.categories import read_categories, value_key
from evenhand.data.table import Table
from evenhand.messages import reading as notices
from evenhand.messages.notice import option

TRUTH = dict.fromkeys(["1", "true", "t", "yes", "y"], True) | dict.fromkeys(["0", "-1", "false", "f", "no", "n"], False)
MAX_CLASSES = 50
# Whether a label holds classes or numbers.
Task = Literal["classification", "regression"]
_WORDS = re.compile(r"[^\W\d_]{2,}(?:[ _-][^\W\d_]+){0,2}")
_SAYS_NOTHING = re.compile(
    r"\b(y|pred\w*|decisions?|outcomes?|results?|labels?|targets?|class|outputs?|status|model|true|truth|actual|new|old"
    r"|rates?|share|pct|percent\w*|proportion|number|count)\b"
)
_PREFIX = re.compile(r"^(is|was|has|got)[ _]")
LONGEST_WORD = 24
NO_DECISION_TO_NAME = "decision_names is for a yes-or-no decision, and a number has none."


def read_complete(table: Table, name: str) -> pd.Categorical:
    """Categories of a column in which every row needs a value."""
    values = read_categories(table, name)
    refuse_absent(table, name, values.isna())
    return values


def read_outcome(table: Table, name: str, regrouping: Regrouping) -> pd.Categorical:
    """A label or decision, after any `merge` or `bins`. Every row needs a value."""
    values = regrouping.categories(table, name, outcome=True)
    refuse_absent(table, name, values.isna())
    return values


def refuse_absent(table: Table, name: str, absent: np.ndarray, advice: str = "Fill in or remove those rows.") -> None:
    if absent.any():
        place = table.place(int(absent.argmax()))
        codes = [one for one in notices.codes_are_no_numbers.among(table.notes) if one.fields["column"] == name]
        raise InputError(" ".join([f"{place}: {name!r} has no value ({table.such_rows(absent)}).", *codes, advice]))


def is_binary(values: pd.Categorical) -> bool:
    keys = [value_key(value) for value in values.categories]
    # Yes and no, or 0 and 1, beside a third word are a slip, not three classes.
    has_yes_and_no = len({TRUTH[key] for key in keys if key in TRUTH and key.isalpha() and len(key) > 1}) == 2
    has_digits_and_word = {"0", "1"} <= set(keys) and not all(key.lstrip("-").isdigit() for key in keys)
    return (
        len(keys) <= 2 or has_yes_and_no or has_digits_and_word or (_all_truth(keys) and not {"0", "-1"} <= set(keys))
    )


def _all_truth(keys: list[str]) -> bool:
    return all(key in TRUTH for key in keys)


def is_yes_or_no(values: pd.Categorical) -> bool:
    """Whether the values say by themselves which is positive."""
    keys = [value_key(value) for value in values.categories]
    return _all_truth(keys) and not {"0", "-1"} <= set(keys)


def to_binary(
    table: Table, name: str, values: pd.Categorical, positive: str | None, setting: str = "positive"
) -> np.ndarray:
    """True where the value is the positive one, which `setting` names. It stands against all the others."""
    keys = [value_key(value) for value in values.categories]
    wanted = None if positive is None else value_key(positive)
    if wanted not in keys:
        # In a Stata or SPSS file, the positive value may be named by its code.
        codes = table.value_codes.get(table.column(name), {})
        wanted = next((value_key(label) for label, code in codes.items() if value_key(code) == wanted), wanted)
    if is_yes_or_no(values) and (wanted is None or wanted in TRUTH):
        return np.array([TRUTH[key] == TRUTH[wanted or "1"] for key in keys])[values.codes]
    if wanted is None and _are_two_bands(keys):
        table.note(notices.upper_band_positive(name, setting))
        return np.array([key.startswith(">=") for key in keys])[values.codes]
    if len(keys) > (2 if wanted is None else MAX_CLASSES):
        rarest = int(np.bincount(values.codes).argmin())
        place = table.place(int((values.codes == rarest).argmax()))
        advice = (
            "Are they scores? `bins` cuts a number into two bands, and `task: regression` takes it as it is."
            if len(keys) > 20
            else f"The rarest is {values.categories[rarest]!r} ({place}). To set one value against all the others, "
            f"name it with {option(setting)}."
        )
        raise InputError(f"{name!r} should have two values, but has {listing(values.categories)}. {advice}")
    if wanted is None:
        raise InputError(
            f"{name!r} has the values {listing(values.categories)}. "
            f"Say which is the positive one with {option(setting)}."
        )
    # "Yes" also means "y" and "true", so that another spelling of it is never counted as a no.
    is_positive = np.array([key == wanted or (key.isalpha() and _same_truth(key, wanted)) for key in keys])
    if not is_positive.any():
        hint = did_you_mean(str(positive), values.categories)
        raise InputError(f"the positive value {positive!r} never occurs in {name!r}. {hint}")
    if len(keys) > 2:
        named, others = (list(values.categories[side]) for side in (is_positive, ~is_positive))
        table.note(notices.one_against_the_rest(name, named, others))
    return np.asarray(is_positive[values.codes])


def _are_two_bands(keys: list[str]) -> bool:
    """Whether these are what `bins` makes with a single edge."""
    return all(key.startswith(("<", ">=")) for key in keys) and len({key.lstrip("<>=") for key in keys}) == 1


def _same_truth(key: str, wanted: str) -> bool:
    # A single letter may be a grade or a code, unless the positive value is itself a word.
    return len(wanted) > 1 and wanted.isalpha() and key in TRUTH and TRUTH[key] == TRUTH.get(wanted)


def refuse_one_class(name: str, values: pd.Categorical, binary: np.ndarray | None = None) -> None:
    if len(values.categories) < 2 or (binary is not None and binary.all() == binary.any()):
        raise InputError(f"the label {name!r} has one class only: every row is {listing(values.categories)}.")


def refuse_waiting(name: str, values: pd.Categorical, positive: str | None) -> None:
    """A model would learn such a label as a no, and be judged by that."""
    others = [one for one in values.categories if value_key(one) != value_key(positive)]
    if positive is not None and (waiting := list(filter(vocabulary.is_waiting, others))):
        raise InputError(
            f"{name!r} has {listing(waiting)}, which is no result yet and would count as a no. Leave those rows out "
            "or, if it is final, join it to another value with `merge`."
        )


def read_label(table: Table, name: str, values: pd.Categorical, positive: str | None) -> np.ndarray:
    refuse_one_class(name, values)
    label = to_binary(table, name, values, positive)
    refuse_one_class(name, values, label)
    return label


class Sides(NamedTuple):
    """What a yes-or-no column calls its positive rows, and the others."""

    positive: str
    negative: str


def sides_of(column: str, values: pd.Categorical, is_positive: np.ndarray) -> Sides | None:
    """The values if they are words, or else the column's name if it is one and the values say yes and no."""
    positives, negatives = (list(values.categories[np.unique(values.codes[is_positive == side])]) for side in (1, 0))
    truths = {TRUTH.get(value_key(value)) for value in positives} or {
        not TRUTH.get(value_key(value), True) for value in negatives
    }
    if all(value_key(value) in TRUTH for value in values.categories):
        name = vocabulary.as_participle(column) or as_word(column)
        if name is None or len(truths) != 1:
            return None
        return Sides(name, denied(name)) if truths == {True} else Sides(denied(name), name)
    if len(positives) != 1 or (positive := as_word(positives[0])) is None:
        return None
    negative = as_word(negatives[0]) if len(negatives) == 1 else None
    return Sides(positive, negative or denied(positive))


def as_word(text: str) -> str | None:
    """Fit for a sentence. None for a code, or a name such as y_pred that says nothing."""
    word = _PREFIX.sub("", text.lower()).replace("_", " ")
    is_word = (
        _WORDS.fullmatch(text) and len(word) <= LONGEST_WORD and not _SAYS_NOTHING.search(word) and word not in TRUTH
    )
    return word if is_word else None


def denied(word: str) -> str:
    return word.removeprefix("not ") if word.startswith("not ") else f"not {word}"


def _two_names(names: list[str]) -> list[str]:
    if names and (len(set(names)) != 2 or len(names) != 2 or not all(0 < len(one.strip()) <= 40 for one in names)):
        raise ValueError("give two short names, the favourable decision's first, such as approved and declined.")
    return names


DecisionNames = Annotated[Texts, AfterValidator(_two_names)]
