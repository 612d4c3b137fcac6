"""Tables of choices (who chose what) and logs (who was offered what, and the reward)."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from evenhand.core.config import Text
from evenhand.core.errors import InputError, listing
from evenhand.data.about import FeatureAbout
from evenhand.data.columns.association import cramers_v, levels_of
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import read_label, read_outcome, refuse_absent
from evenhand.data.columns.numbers import parse_numbers, read_numbers
from evenhand.data.columns.texts import TEXT
from evenhand.data.dataset import Dataset, build_dataset
from evenhand.data.spec import DatasetSpec, SplitSettings
from evenhand.data.table import Table

MAX_ACTIONS = 50
MAX_SLICES = 50
FEWEST_UNITS = 20
GIVES_AWAY = 0.9


class OfferSpec(DatasetSpec):
    """Without a `reward`, the table is one of choices. `true_rewards` names a simulated log's column per action."""

    action: Text
    reward: Text | None = None
    positive: Text | None = None
    propensity: Text | None = None
    true_rewards: dict[Text, Text] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _only_logs_have_these(self) -> Self:
        if not self.reward and (self.propensity or self.positive):
            raise ValueError("`propensity` and `positive` belong to a log, which also needs `reward`.")
        return self

    def outcome_columns(self) -> list[str]:
        return [self.action, *filter(None, [self.reward, self.propensity]), *self.true_rewards.values()]

    def strata_column(self) -> str:
        return "action"


class OfferAbout(FeatureAbout):
    kind: Literal["log", "choices"]
    actions: list[str]


OfferData = Dataset[OfferAbout]


def prepare(spec: OfferSpec, folder: Path, shares: SplitSettings, seed: int) -> OfferData:
    dataset = build_dataset(spec, folder, _read_outcomes, shares, seed)
    if (slices := len(dataset.slices()[1])) > MAX_SLICES:
        raise InputError(f"{listing(spec.sensitive)} make {slices:,} slices; the recommender takes {MAX_SLICES}.")
    if (units := len(np.unique(dataset.units[dataset.mask("train")]))) < FEWEST_UNITS:
        raise InputError(f"the training split has {units} people or rows; a recommender needs {FEWEST_UNITS}.")
    action = dataset.outcomes["action"]
    for name, column in dataset.features.items():
        if (strength := cramers_v(levels_of(column), action.cat.codes.to_numpy(dtype=int))) >= GIVES_AWAY:
            dataset.about["notes"].append(
                f"{name!r} gives the action away (Cramér's V is {strength:.2f}). "
                "If it is not known before the recommendation, list it under `drop`."
            )
    actions = list(action.cat.categories)
    return dataset.described(OfferAbout(**dataset.about, kind="log" if spec.reward else "choices", actions=actions))


def logged_actions(dataset: OfferData) -> np.ndarray:
    return pd.Index(dataset.about["actions"]).get_indexer(dataset.outcomes["action"].astype(TEXT))


def true_rewards(dataset: OfferData) -> np.ndarray | None:
    columns = dataset.outcomes.filter(regex=r"^true_\d+$")
    return columns.to_numpy() if columns.shape[1] else None


def _read_outcomes(table: Table, spec: OfferSpec) -> pd.DataFrame:
    action = spec.categories(table, spec.action)
    refuse_absent(table, spec.action, action.isna())
    if not 2 <= len(action.categories) <= MAX_ACTIONS:
        raise InputError(
            f"the action {spec.action!r} needs 2 to {MAX_ACTIONS} values, but has {listing(action.categories)}."
        )
    outcomes = pd.DataFrame({"action": action})
    if spec.reward:
        is_regrouped = table.column(spec.reward) in spec.regrouped_columns(table)
        if spec.positive or is_regrouped or parse_numbers(table, spec.reward).unreadable.all():
            values = read_outcome(table, spec.reward, spec)
            outcomes["reward"] = read_label(table, spec.reward, values, spec.positive) * 1.0
        else:
            outcomes["reward"] = read_numbers(table, spec.reward, required=True)
        if outcomes["reward"].nunique() < 2:
            raise InputError(f"the reward {spec.reward!r} is the same in every row, so there is nothing to learn.")
    if spec.propensity:
        outcomes["propensity"] = propensity = read_numbers(table, spec.propensity)
        if (wrong := (propensity <= 0) | (propensity > 1)).any():
            raise InputError(f"{table.place(int(wrong.argmax()))}: {spec.propensity!r} must be above 0 and at most 1.")
    if truth := {value_key(name): column for name, column in spec.true_rewards.items()}:
        if set(truth) != set(map(value_key, action.categories)):
            raise InputError(f"`true_rewards` needs a column for each of {listing(action.categories)}.")
        for index, name in enumerate(action.categories):
            outcomes[f"true_{index}"] = read_numbers(table, truth[value_key(name)], required=True)
    return outcomes
