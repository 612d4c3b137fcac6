"""The user's own words for the two decisions, such as approved and declined, as their columns give them."""

import re
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from evenhand.core.config import Texts
from evenhand.data.columns import vocabulary
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import TRUTH

_WORDS = re.compile(r"[^\W\d_]{2,}(?:[ _-][^\W\d_]+){0,2}")
_SAYS_NOTHING = re.compile(
    r"\b(y|pred\w*|decisions?|outcomes?|results?|labels?|targets?|class|outputs?|status|model|true|truth|actual|new|old"
    r"|rates?|share|pct|percent\w*|proportion|number|count)\b"
)
_PREFIX = re.compile(r"^(is|was|has|got)[ _]")
LONGEST = 24
NO_DECISION_TO_NAME = "decision_names is for a yes-or-no decision, and a number has none."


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
    is_word = _WORDS.fullmatch(text) and len(word) <= LONGEST and not _SAYS_NOTHING.search(word) and word not in TRUTH
    return word if is_word else None


def denied(word: str) -> str:
    return word.removeprefix("not ") if word.startswith("not ") else f"not {word}"


def _two_names(names: list[str]) -> list[str]:
    if names and (len(set(names)) != 2 or len(names) != 2 or not all(0 < len(one.strip()) <= 40 for one in names)):
        raise ValueError("give two short names, the favourable decision's first, such as approved and declined.")
    return names


DecisionNames = Annotated[Texts, AfterValidator(_two_names)]
