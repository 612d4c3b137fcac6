"""Tables of choices (who chose what) and logs (who was offered what, and the reward)."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NotRequired, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from evenhand.core.config import Text
from evenhand.core.errors import InputError, counted, listing
from evenhand.data.about import FeatureAbout
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.dates import read_moments
from evenhand.data.columns.labels import read_complete, read_label, read_outcome, refuse_absent, to_binary
from evenhand.data.columns.numbers import parse_numbers, read_numbers
from evenhand.data.dataset import Dataset, make_dataset
from evenhand.data.features.association import cramers_v, levels_of
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import file_hashes
from evenhand.data.source import read_source, read_times
from evenhand.data.spec import DatasetSpec, SplitSettings
from evenhand.data.table import Table
from evenhand.messages import features as said
from evenhand.messages.notice import as_stored
from evenhand.recommend.holdings import (
    Holdings,
    LogColumns,
    Takings,
    are_repeated,
    listed_in,
    lists_items,
    packed,
    unpacked,
)
from evenhand.recommend.items import Items, ItemsSpec, read_items

MAX_ACTIONS = 1_000
# Several tables have a number for each row and item.
MAX_CELLS = 200_000_000
MAX_SLICES = 50
FEWEST_UNITS = 20
GIVES_AWAY = 0.9
ROWS_OF_A_DRAW = 10
# A reward with more values is an amount, of which a later log may well have new ones.
LONGEST_SCALE = 12

# When propensities misfit: in standard errors, and then in the rows that an action stands for, as a share of the log.
SURELY, TOO_MUCH, TOO_LITTLE = 4, 1.1, 0.6


def _path_or_keys(items: object) -> object:
    return {"path": items} if isinstance(items, str) else items


class OfferSpec(DatasetSpec):
    """Without a `reward`, the table is one of choices. `true_rewards` names a simulated log's column per action.

    A log of lists has a row for each item shown, with its `position`. Nobody is offered what the column `has` lists
    or, unless `repeats` allows it, what they took in a row that is earlier by the column `order`.
    """

    action: Text
    reward: Text | None = None
    positive: Text | None = None
    propensity: Text | None = None
    position: Text | None = None
    has: Text | None = None
    repeats: bool | None = None
    order: Text | None = None
    items: Annotated[ItemsSpec | None, BeforeValidator(_path_or_keys)] = None
    true_rewards: dict[Text, Text] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _only_logs_have_these(self) -> Self:
        if not self.reward and (self.propensity or self.positive or self.position):
            raise ValueError("`propensity`, `positive` and `position` belong to a log, which also needs `reward`.")
        return self

    @model_validator(mode="after")
    def _knows_what_people_have(self) -> Self:
        if self.has and (self.repeats or self.order):
            raise ValueError("`has` lists what must not be offered, so `repeats` and `order` have no say. Give one.")
        if not (self.has or self.person) and (self.repeats is False or self.order):
            raise ValueError("to know what people already took, name the `person`, or a column that lists it as `has`.")
        return self

    def log_columns(self, table: Table, folder: Path) -> LogColumns:
        own = {table.column(name) for name in (self.action, self.reward) if name}
        return LogColumns(
            dataset=folder.name,
            person=list(self.person),
            action=self.action,
            reward=self.reward,
            positive=self.positive,
            merge={name: merge for name, merge in self.merge.items() if table.column(name) in own},
            bins={name: edges for name, edges in self.bins.items() if table.column(name) in own},
        )

    def outcome_columns(self) -> list[str]:
        of_log = filter(None, [self.reward, self.propensity, self.position, self.has, self.order])
        of_items = self.items.columns_in_the_log() if self.items else []
        return [self.action, *of_log, *of_items, *self.true_rewards.values()]

    def strata_column(self) -> str:
        return "action"


class OfferAbout(FeatureAbout):
    kind: Literal["log", "choices"]
    actions: list[str]
    items: NotRequired[Items]
    is_drawn_by_date: NotRequired[bool]
    holdings: NotRequired[Holdings]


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
    table = replace(table, notes=[])
    dataset.about["files"] |= {name: digest for name, digest in files.items() if name not in dataset.about["files"]}
    if (slices := len(dataset.slices()[1])) > MAX_SLICES:
        raise InputError(f"{listing(spec.sensitive)} make {slices:,} slices; the recommender takes {MAX_SLICES}.")
    if (units := len(np.unique(dataset.units[dataset.mask("train")]))) < FEWEST_UNITS:
        raise InputError(f"the training split has {units} people or rows; a recommender needs {FEWEST_UNITS}.")
    for name, column in dataset.features.items():
        if (strength := cramers_v(levels_of(column), action.cat.codes.to_numpy(dtype=int))) >= GIVES_AWAY:
            table.note(said.feature_gives_action_away(str(name), strength))
        if not (spec.has or spec.repeats) and lists_items(column, list(action.cat.categories), items.get("names", [])):
            table.note(said.feature_lists_items(str(name)))
    about = OfferAbout(**dataset.about, kind="log" if spec.reward else "choices", actions=list(action.cat.categories))
    if is_drawn_by_date:
        about["is_drawn_by_date"] = True
    if items:
        about["items"] = items
    described = dataset.described(about)
    if spec.has or (spec.person and not spec.repeats):
        order = _add_holdings(described, table, spec, folder)
        if order and _is_feature_by_default(order, described, table, spec):
            return prepare(spec.model_copy(update={"order": order}), folder, shares, seed)
    about["notes"] += table.notes
    about["notices"] += as_stored(table.notes)
    return described


def _is_feature_by_default(name: str, dataset: OfferData, table: Table, spec: OfferSpec) -> bool:
    """The only feature has to stay one."""
    asked = map(table.column, [*(spec.features or []), *spec.keep])
    return name in dataset.features and name not in asked and dataset.features.shape[1] > 1


def _add_holdings(dataset: OfferData, table: Table, spec: OfferSpec, folder: Path) -> str | None:
    """Returns the column that put a person's rows in order, if one did."""
    about, taken, order = dataset.about, takings(dataset), None
    if spec.has:
        has = listed_in(table, spec.has, about["actions"], item_names(about)).toarray()
        taken.refuse_hindsight(has, spec.has, about["actions"])
        table.note(said.items_listed_not_offered(spec.has))
        about["holdings"] = Holdings(column=spec.has)
    elif spec.repeats is None and are_repeated(*(counts := taken.repeats(dataset.mask("train")))):
        table.note(said.items_taken_again(*counts))
        return None
    else:
        order = spec.order or spec.split_date or _only_date(dataset, taken)
        has = taken.before(_moments(dataset, table, order, taken))
        about["holdings"] = Holdings()
    if spec.person:
        about["holdings"]["log"] = spec.log_columns(table, folder)
        if spec.reward and len(scale := reward_values(table, spec.reward).categories) <= LONGEST_SCALE:
            about["holdings"]["log"]["scale"] = list(scale)
    if has.any():
        dataset.outcomes["has"] = packed(has)
    return order


def _only_date(dataset: OfferData, taken: Takings) -> str | None:
    dates = dataset.features[[name for name, one in dataset.about["inputs"].items() if one["type"] == "date"]]
    varying = [name for name, days in dates.items() if days.groupby(taken.person).nunique().max() > 1]
    return str(varying[0]) if len(varying) == 1 and not dates[varying[0]].hasnans else None


def _moments(dataset: OfferData, table: Table, order: str | None, taken: Takings) -> np.ndarray:
    """What puts a person's rows in order: a column of times, or else the file."""
    moments = read_times(table, order) if order else taken.visits(dataset.outcomes.get("position"))
    if not order and taken.are_sorted(moments):
        table.note(said.order_of_rows_unknown())
        return np.zeros(len(table))
    table.note(said.items_not_offered_again(order))
    return moments


def reward_values(table: Table, name: str) -> pd.Categorical:
    """As written, before any `merge` or `bins`."""
    return Regrouping().categories(replace(table, notes=[]), name, strict=False, outcome=True)


def read_reward(
    table: Table, name: str, positive: str | None, regrouping: Regrouping, *, is_whole_log: bool = True
) -> np.ndarray:
    """A part of a log may have one outcome only, and rows that still wait for theirs, which get 0 or NaN."""
    is_regrouped = table.column(name) in regrouping.regrouped_columns(table)
    numbers = parse_numbers(table, name)
    are_words = numbers.unreadable.any() and np.isnan(numbers.values).all()
    if not (positive or is_regrouped or are_words):
        return read_numbers(table, name, required=is_whole_log)
    if is_whole_log:
        return read_label(table, name, read_outcome(table, name, regrouping), positive) * 1.0
    values = regrouping.categories(table, name, strict=False, outcome=True)
    is_known = ~values.isna()
    return 1.0 * (is_known & to_binary(table, name, values, positive) if is_known.any() else is_known)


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
        outcomes["reward"] = read_reward(table, spec.reward, spec.positive, spec)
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


def item_categories(about: OfferAbout) -> list[list[str]]:
    return [[own] if isinstance(own, str) else own for own in about.get("items", {}).get("categories", [])]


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


def takings(dataset: OfferData) -> Takings:
    """An item was taken if it was chosen, or if its reward is above 0."""
    took = dataset.outcomes["reward"].to_numpy() > 0 if "reward" in dataset.outcomes else np.ones(len(dataset), bool)
    return Takings(dataset.units, logged_actions(dataset), took, len(dataset.about["actions"]))


def already_had(dataset: OfferData) -> np.ndarray | None:
    """By row and item, what must not be offered. None if there is nothing of the kind."""
    return unpacked(dataset.outcomes["has"], len(dataset.about["actions"])) if "has" in dataset.outcomes else None


def had_in_the_end(dataset: OfferData) -> np.ndarray | None:
    """What a policy would not offer each row's person today. Without a `person`, each row is one."""
    return takings(dataset).in_the_end(already_had(dataset)) if dataset.about.get("holdings") else None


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
