"""Recommending for new rows, from plain weights."""

import os
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError
from evenhand.core.model_store import load_estimator
from evenhand.data.features.new_rows import TrainingRows, blanked
from evenhand.data.frames import to_pandas
from evenhand.data.io.chunks import read_whole
from evenhand.data.io.reader import read_table
from evenhand.data.table import ReadOptions, Table
from evenhand.messages import features as said
from evenhand.messages.notice import option, worded_for
from evenhand.recommend.choice import unless_judged
from evenhand.recommend.history import History, projects_history
from evenhand.recommend.holdings import listed_in
from evenhand.recommend.network import MANIFEST_FILE, load_network
from evenhand.recommend.offers import NO_OFFER, draw, list_lengths
from evenhand.recommend.offline.estimates import ENCODER_FILE

# Rows times items whose chances are worked out at once.
CELLS_AT_ONCE = 5_000_000


class _People(NamedTuple):
    """The encoded rows, which of them get no offer, and the items that each has."""

    contexts: np.ndarray
    undecidable: np.ndarray
    has: sparse.csr_array | None


class Policy:
    """A stored policy. It needs no sensitive column, and takes columns in any order and unseen categories.

    It holds nobody's history. If it was trained not to offer what people have, it reads that from the rows' column, or
    looks each person up in the log of the project in which it lies, unless `has` or `history` is given.

    Args:
        folder: Where it is stored.

    Attributes:
        actions: What it can offer, as the log has it.
    """

    def __init__(self, folder: Path) -> None:
        self._network, self._manifest = load_network(folder)
        self._encoder = load_estimator(folder / ENCODER_FILE)
        self._training_rows = TrainingRows.model_validate(self._manifest)
        if set(self._training_rows.inputs) != set(self._encoder.feature_names_in_):
            raise InputError(f"{folder / MANIFEST_FILE} is damaged: its inputs are not those of {ENCODER_FILE}.")
        self.actions: list[str] = self._manifest["actions"]
        self._folder = folder.absolute()

    @property
    def list_size(self) -> int:
        """How many offers each row gets."""
        return self._network.list_size

    def chances(
        self, rows: pd.DataFrame, *, has: str | None = None, history: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Each row's chance of each action, as the policy was audited: sampled, or always its favourites.

        A row's chances add up to `list_size`, or to the number of items that the person lacks if that is less.
        Those of a row with no usable feature are NaN.

        Args:
            rows: A pandas, polars or Arrow table with the features that the policy was trained on.
            has: The column that lists the items which each person has, and must not be offered.
            history: A table with the log's columns for the person and the item. What it shows them to have taken is not
                offered. Without the log's column of rewards, all its rows count.
        """
        rows = to_pandas(rows)
        people = self._people_of_frame(rows, has, history)
        chances = blanked(self._chances(people, slice(None)), people.undecidable)
        return pd.DataFrame(chances, index=rows.index, columns=self.actions)

    def recommend(
        self,
        rows: pd.DataFrame,
        *,
        seed: int | None = None,
        has: str | None = None,
        history: pd.DataFrame | None = None,
    ) -> pd.Series:
        """`list_size` actions for each row, drawn by its chances. Each has its row's index.

        A row with no usable feature gets missing values, and so does a place for which no item is left.

        Args:
            rows: As for `chances`.
            seed: Makes the draws repeatable. Without one, each call draws afresh.
            has: As for `chances`.
            history: As for `chances`.
        """
        rows = to_pandas(rows)
        offers = self._offers(self._people_of_frame(rows, has, history), seed)
        return offers["recommendation"].set_axis(rows.index.repeat(self.list_size))

    @worded_for("python")
    def _people_of_frame(self, rows: pd.DataFrame, has: str | None, history: pd.DataFrame | None) -> _People:
        table = self._training_rows.table_of_frame(rows)
        log = None if history is None else self._training_rows.table_of_frame(to_pandas(history))
        people = self._people(table, has, None if log is None else replace(log, sources=["the history"]))
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=4)
        return people

    def _people(self, table: Table, has: str | None, history: Table | None) -> _People:
        if not len(table):
            first_weight, _ = self._network.layers[0]
            return _People(np.zeros((0, first_weight.shape[1])), np.zeros(0, dtype=bool), None)
        features = self._training_rows.features(table)
        undecidable = self._training_rows.undecidable(table, features)
        return _People(self._encoder.transform(features), undecidable, self._held(table, has, history))

    def _held(self, table: Table, has: str | None, history: Table | None) -> sparse.csr_array | None:
        """What the column lists and what the history shows, or without either what training went by."""
        holdings, items = self._manifest.get("holdings", {}), (self.actions, self._manifest.get("names", []))
        log = holdings.get("log")
        column = has or holdings.get("column")
        if column and not (has or table.find(column)):
            if history is None:
                raise InputError(
                    f"{table.name} has no column {column!r}, which lists the items that must not be offered to each "
                    f"person. Add it, with blanks for those who have none, or name another as {option('has')}."
                )
            column = None
        if has and not holdings:
            table.note(said.audited_without_holdings())
        listed = listed_in(table, column, *items) if column else None
        if history is not None:
            if not log:
                raise InputError(
                    f"this policy was not trained to look people up, so {option('history')} is of no use. Give a "
                    f"column that lists each person's items as {option('has')}."
                )
            known = History.of(history, log, *items)
            if len(history) and not known.taken.nnz:
                table.note(said.nothing_taken_in(history.name))
            taken = known.of_rows(table, log["person"])
            return taken if listed is None else taken + listed
        if column or not log:
            return listed
        if absent := [name for name in log["person"] if not table.find(name)]:
            table.note(said.people_unknown(absent))
            return None
        return projects_history(self._folder, log, self.actions).of_rows(table, log["person"])

    def _chances(self, people: _People, rows: slice | np.ndarray) -> np.ndarray:
        has = None if people.has is None else people.has[rows].toarray()
        return self._network.chances(people.contexts[rows], self._manifest["serve"], has)

    def _offers(self, people: _People, seed: int | None) -> pd.DataFrame:
        rng, size, count = np.random.default_rng(seed), self.list_size, len(people.contexts)
        drawn, chances_of_drawn = [], []
        for block in np.array_split(np.arange(count), count * len(self.actions) // CELLS_AT_ONCE + 1):
            chances = self._chances(people, block)
            drawn.append(draw(chances, size, rng))
            chances_of_drawn.append(
                np.take_along_axis(chances, drawn[-1], axis=1) / list_lengths(chances).clip(min=1)[:, None]
            )
        items = np.concatenate(drawn).ravel()

        columns: dict[str, object] = {}
        if names := self._manifest.get("names"):
            columns["recommendation_name"] = pd.Index(names)[items]
        # Of this item in this place. It is to be logged as the propensity, so it must never round to 0.
        chance = np.concatenate(chances_of_drawn).ravel().round(9).clip(min=1e-9)
        offers = pd.DataFrame(
            columns | {"recommendation": pd.Index(self.actions)[items], "recommendation_chance": chance}
        )
        offers.loc[people.undecidable.repeat(size) | (items == NO_OFFER)] = np.nan
        if size > 1:
            offers.insert(0, "recommendation_position", np.tile(np.arange(1, size + 1), count))
        return offers


def read_new_rows(policy: Policy, path: Path, given: ReadOptions) -> Table:
    options, notes = policy._training_rows.options_for(path, given)
    table = read_table(path, options)
    table.notes += notes
    return table


def offers_for_table(
    policy: Policy, table: Table, seed: int, has: str | None = None, history: Path | None = None
) -> pd.DataFrame:
    """The columns that `evenhand recommend` adds, with a row for each offer."""
    people = policy._people(table, has, None if history is None else _read_history(policy, history))
    if people.has is not None:
        counts = people.has.sum(axis=1)
        table.note(said.held_items_left_out(int((counts > 0).sum()), len(table)))
        if short := int((len(policy.actions) - counts < policy.list_size).sum()):
            table.note(said.lists_cut_short(short))
    return policy._offers(people, seed)


def _read_history(policy: Policy, path: Path) -> Table:
    """As the log was read in training, unless it shows its people only when read as any file."""
    person = policy._manifest.get("holdings", {}).get("log", {}).get("person", [])
    with suppress(InputError):
        table = read_whole([path], policy._training_rows.reading)
        if all(map(table.find, person)):
            return table
    return read_whole([path], ReadOptions())


def load_policy(folder: str | os.PathLike[str]) -> Policy:
    """The recommender that a stage stored. It runs without torch, and loads without pickle.

    It warns if the policy lies in a project whose verdict is on another one.

    Args:
        folder: The policy's folder, such as models/recommend/feedback.
    """
    policy = Policy(Path(folder))
    for note in unless_judged(Path(folder)):
        warnings.warn(note, UserWarning, stacklevel=2)
    return policy
