"""Data sets with a yes-or-no label, or a numeric one."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from evenhand.core.config import Text, Texts
from evenhand.core.errors import InputError
from evenhand.data.about import FeatureAbout
from evenhand.data.columns.categories import RARE, are_rare, read_categories
from evenhand.data.columns.dates import holds_dates
from evenhand.data.columns.labels import (
    NO_DECISION_TO_NAME,
    DecisionNames,
    Task,
    as_word,
    read_label,
    read_outcome,
    refuse_absent,
    refuse_waiting,
    sides_of,
)
from evenhand.data.columns.numbers import numbers_if_numeric, read_quantities, read_weights
from evenhand.data.columns.sentinels import unstated_sentinels
from evenhand.data.columns.vocabulary import is_named_like_a_weight
from evenhand.data.dataset import Dataset, make_dataset
from evenhand.data.features.screening import is_identifier, protected_attribute
from evenhand.data.frames import TEXT
from evenhand.data.source import read_source
from evenhand.data.spec import DatasetSpec, SplitSettings
from evenhand.data.splits import SPLITS
from evenhand.data.table import Table

# Each split gets its share of each quarter of a numeric label.
_BAND_EDGES = (0.25, 0.5, 0.75)
# Beside the outcomes, under this prefix, lie the columns that no model sees. They are searched for groups that lost.
OTHER = "other:"
# And under this one, those that may be weights.
LIKE_WEIGHTS = "weights:"


class LabelledSpec(DatasetSpec):
    # There may be none, if the audit's groups are estimated.
    sensitive: Texts = []
    label: Text
    task: Task = "classification"
    positive: Text | None = None
    favourable: int | None = Field(None, ge=0, le=1)
    decision_names: DecisionNames = []
    weight: Text | None = None

    @model_validator(mode="after")
    def _a_number_has_no_positive(self) -> Self:
        if self.task == "regression" and self.positive is not None:
            raise ValueError("`positive` is for classes. For a number, `favourable` says whether high is good.")
        if self.task == "regression" and self.decision_names:
            raise ValueError(NO_DECISION_TO_NAME)
        return self

    def outcome_columns(self) -> list[str]:
        return [self.label, *filter(None, [self.weight])]

    def strata_column(self) -> str:
        return "band" if self.task == "regression" else "label"


class LabelledAbout(FeatureAbout):
    """`label_words` has a number's name, or else what the label calls its positive rows and its negative ones.

    `like_weights` are columns that nobody named, and that are named like survey weights. `protected` are the
    features and other columns that seem to hold a protected attribute.
    """

    favourable: int | None
    task: NotRequired[Task]
    decision_names: NotRequired[list[str]]
    label_words: NotRequired[list[str]]
    like_weights: NotRequired[list[str]]
    protected: NotRequired[list[str]]


LabelledData = Dataset[LabelledAbout]


def has_numeric_label(dataset: LabelledData) -> bool:
    return dataset.about.get("task") == "regression"


def prepare(
    spec: LabelledSpec, folder: Path, shares: SplitSettings, seed: int, table: Table | None = None
) -> LabelledData:
    table, kept = read_source(spec, folder) if table is None else (table, np.arange(len(table)))
    outcomes, label_words = _read_outcomes(table, spec)
    dataset = make_dataset(table, kept, outcomes, spec, folder, shares, seed)
    for split in SPLITS:
        if dataset.outcomes["label"][dataset.mask(split)].nunique() < 2:
            kind = "value" if spec.task == "regression" else "class"
            raise InputError(f"the label {spec.label!r} has one {kind} only in the {split} rows: too few examples.")
    about = LabelledAbout(
        **dataset.about, favourable=spec.favourable, decision_names=spec.decision_names, label_words=label_words
    )
    if like_weights := _like_weights(table, spec):
        about["like_weights"] = list(like_weights)
        dataset.outcomes = dataset.outcomes.join(pd.DataFrame(like_weights).add_prefix(LIKE_WEIGHTS))
    if spec.task == "regression":
        return dataset.described({**about, "task": spec.task})
    return _with_other_columns(dataset.described(about), table, spec)


def _with_other_columns(dataset: LabelledData, table: Table, spec: LabelledSpec) -> LabelledData:
    roles = [*spec.outcome_columns(), *spec.sensitive, *spec.person[: len(spec.person) == 1], spec.split_column]
    others = other_columns(table, {*dataset.features, *map(table.find, filter(None, roles))})
    dataset.outcomes = dataset.outcomes.join(others.add_prefix(OTHER))
    if protected := protected_among(table, [*dataset.features, *others]):
        dataset.about["protected"] = protected
    return dataset


def other_columns(table: Table, taken: Collection[str | None]) -> pd.DataFrame:
    """The columns that are not `taken`, and that can describe a group: no identifiers, dates or rare values."""
    aside = replace(table, notes=[])
    columns: dict[str, np.ndarray | pd.Series] = {}
    for name in sorted(set(table.cells) - {*taken, *table.unnamed}):
        # A column that the run does not need must not stop it.
        with suppress(InputError):
            if not (is_identifier(aside, name) or holds_dates(aside, name)):
                numbers = numbers_if_numeric(aside, name)
                columns[name] = _common(read_categories(aside, name)) if numbers is None else numbers
    return pd.DataFrame(columns, index=range(len(table)))


def _common(values: pd.Categorical) -> pd.Series:
    return pd.Series(values).astype(TEXT).mask(are_rare(values.codes), RARE)


def protected_among(table: Table, names: Collection[str]) -> list[str]:
    return [name for name in names if protected_attribute(table, name)]


def _like_weights(table: Table, spec: LabelledSpec) -> dict[str, np.ndarray]:
    """To name a column anywhere in the data set says what it is."""
    if spec.weight is not None:
        return {}
    stated = {*spec.outcome_columns(), *spec.sensitive, *spec.keep, *spec.drop, *(spec.features or [])}
    found = {}
    for name in filter(is_named_like_a_weight, sorted(set(table.cells) - set(map(table.find, stated)))):
        with suppress(InputError):
            found[name] = read_weights(replace(table, notes=[]), name)
    return found


def _refuse_sentinels(label: np.ndarray, table: Table, spec: LabelledSpec) -> None:
    """Training can't try them both ways. Tiny amounts are too often true for that."""
    for one in unstated_sentinels(label, table, spec.label, spec.filter):
        if not one.is_tiny:
            value, code = one.value, one.text
            end, without = ("max", f"{value - 3:.0f}") if one.is_high else ("min", "0")
            raise InputError(
                f"{table.place(int((label == value).argmax()))}: {code} in {spec.label!r} may stand for no value. If "
                f"so, leave those rows out with `filter: {{{spec.label}: {{{end}: {without}}}}}`. If it is an amount, "
                f"say so with `{end}: {code}` there."
            )


def _read_outcomes(table: Table, spec: LabelledSpec) -> tuple[pd.DataFrame, list[str]]:
    """The label and any weights, and the label's own words."""
    if spec.task == "regression":
        if table.column(spec.label) in spec.regrouped_columns(table):
            raise InputError(f"{spec.label!r} is predicted as a number, so it can't also be banded or merged.")
        label = read_quantities(table, spec.label)
        refuse_absent(table, spec.label, np.isnan(label))
        _refuse_sentinels(label, table, spec)
        outcomes = pd.DataFrame({"label": label, "band": np.digitize(label, np.quantile(label, _BAND_EDGES))})
        words = list(filter(None, [as_word(spec.label)]))
    else:
        values = read_outcome(table, spec.label, spec)
        refuse_waiting(spec.label, values, spec.positive)
        outcomes = pd.DataFrame({"label": read_label(table, spec.label, values, spec.positive)})
        words = list(sides_of(spec.label, values, outcomes["label"].to_numpy()) or ())
    if spec.weight:
        outcomes["weight"] = read_weights(table, spec.weight)
    return outcomes, words
