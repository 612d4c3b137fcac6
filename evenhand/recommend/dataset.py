"""Tables of choices (who chose what) and logs (who was offered what, and the reward)."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NotRequired, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from evenhand.core.config import Text
from evenhand.core.errors import InputError, counted, listing
from evenhand.data.about import FeatureAbout
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.dates import read_moments
from evenhand.data.columns.labels import read_complete, read_label, read_outcome, refuse_absent
from evenhand.data.columns.numbers import parse_numbers, read_numbers
from evenhand.data.dataset import Dataset, make_dataset
from evenhand.data.features.association import cramers_v, levels_of
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import file_hashes
from evenhand.data.source import read_source
from evenhand.data.spec import DatasetSpec, SplitSettings
from evenhand.data.table import Table
from evenhand.messages import features as said
from evenhand.messages.notice import as_stored
from evenhand.recommend.items import Items, ItemsSpec, read_items

MAX_ACTIONS = 1_000
# Several tables have a number for each row and item.
MAX_CELLS = 200_000_000
MAX_SLICES = 50
FEWEST_UNITS = 20
GIVES_AWAY = 0.9
ROWS_OF_A_DRAW = 10

# When propensities misfit: in standard errors, and then in the rows that an action stands for, as a share of the log.
SURELY, TOO_MUCH, TOO_LITTLE = 4, 1.1, 0.6


def _path_or_keys(items: object) -> object:
    return {"path": items} if isinstance(items, str) else items


class OfferSpec(DatasetSpec):
    """Without a `reward`, the table is one of choices. `true_rewards` names a simulated log's column per action.

    A log of lists has a row for each item shown, with its `position`.
    """

    action: Text
    reward: Text | None = None
    positive: Text | None = None
    propensity: Text | None = None
    position: Text | None = None
    items: Annotated[ItemsSpec | None, BeforeValidator(_path_or_keys)] = None
    true_rewards: dict[Text, Text] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _only_logs_have_these(self) -> Self:
        if not self.reward and (self.propensity or self.positive or self.position):
            raise ValueError("`propensity`, `positive` and `position` belong to a log, which also needs `reward`.")
        return self

    def outcome_columns(self) -> list[str]:
        of_log = filter(None, [self.reward, self.propensity, self.position])
        of_items = self.items.columns_in_the_log() if self.items else []
        return [self.action, *of_log, *of_items, *self.true_rewards.values()]

    def strata_column(self) -> str:
        return "action"


class OfferAbout(FeatureAbout):
    kind: Literal["log", "choices"]
    actions: list[str]
    items: NotRequired[Items]
    is_drawn_by_date: NotRequired[bool]


OfferData = Dataset[OfferAbout]


def prepare(spec: OfferSpec, folder: Path, shares: SplitSettings, seed: int) -> OfferData:
    """Read and split the table, with whatever describes its items."""
    table, kept = read_source(spec, folder)
    outcomes = _read_outcomes(table, spec)
    action = outcomes["action"]
    if is_drawn_by_date := _is_drawn_by_date(table, spec, action):
        table.note(said.item_shared_by_date(str(spec.split_date)))
    items, files = Items(), {}
    if spec.items:
        items, source = read_items(spec.items, folder, table, spec.action, action.array)
        files = {Path(name).name: digest for name, digest in file_hashes(source).items()}

    dataset = make_dataset(table, kept, outcomes, spec, folder, shares, seed)
    dataset.about["files"] |= {name: digest for name, digest in files.items() if name not in dataset.about["files"]}
    if (slices := len(dataset.slices()[1])) > MAX_SLICES:
        raise InputError(f"{listing(spec.sensitive)} make {slices:,} slices; the recommender takes {MAX_SLICES}.")
    if (units := len(np.unique(dataset.units[dataset.mask("train")]))) < FEWEST_UNITS:
        raise InputError(f"the training split has {units} people or rows; a recommender needs {FEWEST_UNITS}.")
    for name, column in dataset.features.items():
        if (strength := cramers_v(levels_of(column), action.cat.codes.to_numpy(dtype=int))) >= GIVES_AWAY:
            note = said.feature_gives_action_away(str(name), strength)
            dataset.about["notes"].append(note)
            dataset.about["notices"] += as_stored([note])
    about = OfferAbout(**dataset.about, kind="log" if spec.reward else "choices", actions=list(action.cat.categories))
    if is_drawn_by_date:
        about["is_drawn_by_date"] = True
    if items:
        about["items"] = items
    return dataset.described(about)


def _read_outcomes(table: Table, spec: OfferSpec) -> pd.DataFrame:
    action = spec.categories(table, spec.action)
    refuse_absent(table, spec.action, action.isna())
    if not 2 <= len(action.categories) <= MAX_ACTIONS:
        raise InputError(
            f"the action {spec.action!r} needs 2 to {MAX_ACTIONS:,} values, but has "
            f"{len(action.categories):,}: {listing(action.categories)}."
        )
    if len(table) * len(action.categories) > MAX_CELLS:
        raise InputError(
            f"with {counted(len(action.categories), 'item')} the recommender takes "
            f"{MAX_CELLS // len(action.categories):,} rows, not {len(table):,}. Keep the latest with `filter`."
        )
    outcomes = pd.DataFrame({"action": action})
    if spec.position:
        outcomes["position"] = read_complete(table, spec.position).codes
        if not spec.person:
            table.note(said.list_rows_as_people())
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


def _is_drawn_by_date(table: Table, spec: OfferSpec, action: pd.Series) -> bool:
    """As with an offer of the day. A good day for sales then looks like a good item."""
    if not (spec.reward and spec.split_date) or table.column(spec.split_date) in map(table.column, spec.person):
        return False
    by_date = action.cat.codes.groupby(read_moments(table, spec.split_date))
    is_shared = (by_date.transform("nunique") == 1) & (by_date.transform("size") >= ROWS_OF_A_DRAW)
    return bool(is_shared.mean() > 0.5)


def item_names(about: OfferAbout) -> list[str]:
    return about.get("items", {}).get("names", about["actions"])


def item_traits(about: OfferAbout) -> np.ndarray:
    """A row for each item, which may have no column."""
    return np.array(about.get("items", {}).get("traits", [[]] * len(about["actions"])), dtype=float)


def logged_list_size(dataset: OfferData) -> int:
    return int(dataset.outcomes["position"].max()) + 1 if "position" in dataset.outcomes else 1


def person_weights(dataset: OfferData) -> np.ndarray | None:
    """They make each person count once, and average 1. None where all have equally many rows."""
    _, person, rows = np.unique(dataset.units, return_inverse=True, return_counts=True)
    return None if np.ptp(rows) == 0 else rows.mean() / rows[person]


def reward_range(dataset: OfferData) -> tuple[float, float]:
    """In a table of choices, a hit counts 1."""
    reward = dataset.outcomes.get("reward")
    return (0.0, 1.0) if reward is None else (float(reward.min()), float(reward.max()))


def logged_actions(dataset: OfferData) -> np.ndarray:
    return pd.Index(dataset.about["actions"]).get_indexer(dataset.outcomes["action"].astype(TEXT))


def true_rewards(dataset: OfferData) -> np.ndarray | None:
    columns = dataset.outcomes.filter(regex=r"^true_\d+$")
    return columns.to_numpy() if columns.shape[1] else None


class Misfit(NamedTuple):
    are_too_small: bool
    are_too_large: bool


def misfit(outcomes: pd.DataFrame) -> Misfit:
    """Whether a log's own propensities can be right.

    Weighted by one over true propensities, an action's rows stand for at most the whole log. That fails for a column
    that holds one fixed action's chance, as a propensity score in a study of treatments does. An action that some rows
    could never get stands for less, so only a large shortfall counts.
    """
    known = outcomes.dropna(subset="propensity")
    rows, weights = max(len(known), 1), 1 / known["propensity"].to_numpy()
    logs, squares = (np.bincount(known["action"].cat.codes, weights**power) / rows for power in (1, 2))
    reach = SURELY * np.sqrt((squares - logs**2).clip(min=0) / rows)
    # Among many items, some were by chance hardly ever drawn.
    is_common = np.bincount(known["action"].cat.codes) >= SURELY**2
    return Misfit(bool((logs - reach > TOO_MUCH).any()), bool((logs + reach < TOO_LITTLE)[is_common].any()))
