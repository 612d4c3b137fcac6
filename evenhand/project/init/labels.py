"""What a label means: a class or a number, which value is positive, and whether that is good for the person."""

import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns import vocabulary
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.numbers import parse_if_numeric, read_numbers
from evenhand.data.table import Table
from evenhand.project.init.options import Inferences, InitOptions
from evenhand.tabular.settings import LINEAR_REGRESSION

# A label with more different numbers than this holds no classes.
MOST_CLASSES = 20
# The first rule's bound, in standard deviations of the label. A gap of 0.1 in a rate of a half is as much.
FIRST_BOUND = 0.2
_TRUTH = TRUTH | {"positive": True, "pos": True, "negative": False, "neg": False}


@dataclass(frozen=True)
class Label:
    name: str
    values: list[str]

    @classmethod
    def of(cls, name: str, values: pd.Categorical) -> "Label":
        return cls(name, list(values.categories))

    def answer(self, wanted: bool) -> str | None:
        """The value that says yes, or no, if the label holds nothing but those two answers."""
        keys = [value_key(value) for value in self.values]
        truths = [_TRUTH.get(key) for key in keys]
        is_yes_or_no = set(truths) == {True, False} and not {"0", "-1"} <= set(keys)
        return self.values[truths.index(wanted)] if is_yes_or_no else None

    def is_good(self, value: str) -> bool | None:
        """A yes means what the column's name does. A word speaks for itself, or else the other of two does."""
        if self.answer(True):
            yes_is_good = vocabulary.is_good(self.name)
            is_yes = _TRUTH.get(value_key(value))
            return None if yes_is_good is None or is_yes is None else yes_is_good == is_yes
        own = vocabulary.is_good(value)
        others = [one for one in self.values if value_key(one) != value_key(value)]
        if len(others) != 1 or (other := vocabulary.is_good(others[0])) is None:
            return own
        return None if own == other else not other

    def value_that_is(self, good: bool) -> str | None:
        found = [value for value in self.values if self.is_good(value) is good]
        return found[0] if found and (len(self.values) == 2 or self.answer(True)) else None


def choose_task(table: Table, options: InitOptions, inferences: Inferences) -> str:
    if options.task is not None:
        return options.task
    label = table.column(options.label or "")
    if options.positive is not None or label in map(table.column, [*options.bins, *options.merge]):
        return "classification"
    parsed = parse_if_numeric(table, label)
    if parsed is None or len(np.unique(parsed.values)) <= MOST_CLASSES:
        return "classification"
    inferences.infer(f"{label!r} is a quantity, so the model is a regressor. For a yes or no, cut it with --bins.")
    return "regression"


def choose_positive(label: Label, options: InitOptions, inferences: Inferences) -> str | None:
    """What a classifier predicts, or None if nothing in the file says."""
    if options.positive:
        return options.positive
    positive = label.answer(True) or _positive_word(label, options.favourable)
    if positive:
        inferences.infer(f"the positive label is {positive!r}.")
    return positive


def choose_favourable(label: Label, positive: str, options: InitOptions, inferences: Inferences) -> int | None:
    """None leaves it open, and every report then says what it assumes."""
    if options.favourable is not None:
        return options.favourable
    is_good = label.is_good(positive)
    decision = f"a decision of {positive!r} for {label.name!r}"
    if is_good is None or (is_good and vocabulary.could_make_a_harm(label.name)):
        inferences.warn(
            f"nothing says whether {decision} is good for the person. It is assumed to be, and the report says so. "
            "If it is a harm, the wrong group will be called worst off: set `favourable` to 0, or else to 1."
        )
        return None
    if is_good:
        inferences.infer(f"by its words, {decision} is good for the person, so `favourable` is 1.")
    else:
        inferences.warn(f"by its words, {decision} is a harm, so `favourable` is 0. If it is not, set it to 1.")
    return int(is_good)


def choose_rewarded(label: Label, options: InitOptions, inferences: Inferences) -> str | None:
    """The value that a recommender seeks, which is never a harm unless the user says so."""
    if options.positive:
        return options.positive
    rewarded = label.value_that_is(True) or label.answer(options.favourable != 0)
    if rewarded and rewarded == label.answer(False):
        inferences.warn(f"{label.name!r} is a harm, so the recommender seeks {rewarded!r}. If not, set `positive`.")
    elif rewarded:
        inferences.infer(f"the recommender seeks {rewarded!r} in {label.name!r}.")
    return rewarded


def unknown_positive(label: Label, *, is_reward: bool = False) -> InputError:
    """The refusal for a label whose positive value only the user knows."""
    if len(label.values) > 2:
        return InputError(
            f"the label {label.name!r} has more than two values: {listing(label.values)}. Set one against all the "
            f"others with --positive VALUE, join them with --merge {shlex.quote(f'{label.name}:NEW=OLD,OLD')}, "
            f"or cut a number in two with --bins {shlex.quote(f'{label.name}=EDGE')}. "
            "To predict it as a number, give --task regression."
        )
    choices = " or ".join(shlex.quote(f"--positive={value}") for value in label.values)
    if is_reward:
        return InputError(f"nothing says which value of {label.name!r} a recommender should seek. Give {choices}.")
    return InputError(
        f"nothing says which value of {label.name!r} is the positive one. Give {choices}, "
        "with --favourable 1 if that is good for the person or --favourable 0 if it is a harm."
    )


def review_direction(label: str, options: InitOptions, inferences: Inferences) -> None:
    if options.favourable is None:
        inferences.warn(
            f"a high {label!r} is assumed to be good for the person, and the report says so. If it is a harm, the "
            "wrong group will be called worst off: set `favourable` to 0, or else to 1."
        )


def first_settings(table: Table, label: str) -> dict[str, object]:
    """A regressor's model and first rule for params.yaml, by dotted path."""
    bound = float(f"{FIRST_BOUND * np.nanstd(read_numbers(table, label)):.1g}")
    rule = f"mean_error={np.format_float_positional(bound, trim='-')}"
    return {"tabular.model.class": LINEAR_REGRESSION, "tabular.audit.require": [rule]}


def _positive_word(label: Label, favourable: int | None) -> str | None:
    if favourable is not None:
        return label.value_that_is(bool(favourable))
    good = label.value_that_is(True)
    harmful = label.value_that_is(False)
    # Of fraud and "no fraud", or fraud and other, it is fraud that the label is about.
    return good if good and vocabulary.is_good(good) and not vocabulary.is_negated(good) else harmful
