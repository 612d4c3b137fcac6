"""Recommending for new rows, from plain weights."""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.model_store import load_estimator
from evenhand.data.features.new_rows import TrainingRows, blanked
from evenhand.data.frames import to_pandas
from evenhand.data.io.reader import read_table
from evenhand.data.table import ReadOptions, Table
from evenhand.recommend.network import MANIFEST_FILE, load_network
from evenhand.recommend.offers import draw
from evenhand.recommend.offline.estimates import ENCODER_FILE

# Rows times items whose chances are worked out at once.
CELLS_AT_ONCE = 5_000_000


class Policy:
    """A stored policy. It needs no sensitive column, and takes columns in any order and unseen categories.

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

    @property
    def list_size(self) -> int:
        """How many offers each row gets."""
        return self._network.list_size

    def chances(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each row's chance of each action, as the policy was audited: sampled, or always its favourites.

        A row's chances add up to `list_size`. Those of a row with no usable feature are NaN.

        Args:
            rows: A pandas, polars or Arrow table with the features that the policy was trained on.
        """
        rows = to_pandas(rows)
        contexts, undecidable = self._contexts_of_frame(rows)
        chances = blanked(self._network.chances(contexts, self._manifest["serve"]), undecidable)
        return pd.DataFrame(chances, index=rows.index, columns=self.actions)

    def recommend(self, rows: pd.DataFrame, *, seed: int | None = None) -> pd.Series:
        """`list_size` actions for each row, drawn by its chances. Each has its row's index.

        A row with no usable feature gets missing values.

        Args:
            rows: As for `chances`.
            seed: Makes the draws repeatable. Without one, each call draws afresh.
        """
        rows = to_pandas(rows)
        offers = self._offers(*self._contexts_of_frame(rows), seed)
        return offers["recommendation"].set_axis(rows.index.repeat(self.list_size))

    def _contexts_of_frame(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        table = self._training_rows.table_of_frame(rows)
        contexts = self._contexts(table)
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=3)
        return contexts

    def _contexts(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The encoded rows, and which of them get no offer."""
        if not len(table):
            first_weight, _ = self._network.layers[0]
            return np.zeros((0, first_weight.shape[1])), np.zeros(0, dtype=bool)
        features = self._training_rows.features(table)
        return self._encoder.transform(features), self._training_rows.undecidable(table, features)

    def _offers(self, contexts: np.ndarray, undecidable: np.ndarray, seed: int | None) -> pd.DataFrame:
        rng, size = np.random.default_rng(seed), self.list_size
        drawn, chances_of_drawn = [], []
        for block in np.array_split(contexts, len(contexts) * len(self.actions) // CELLS_AT_ONCE + 1):
            chances = self._network.chances(block, self._manifest["serve"])
            drawn.append(draw(chances, size, rng))
            chances_of_drawn.append(np.take_along_axis(chances, drawn[-1], axis=1))
        items = np.concatenate(drawn).ravel()

        columns: dict[str, object] = {}
        if names := self._manifest.get("names"):
            columns["recommendation_name"] = pd.Index(names)[items]
        # Of this item in this place. It is to be logged as the propensity, so it must never round to 0.
        chance = (np.concatenate(chances_of_drawn).ravel() / size).round(9).clip(min=1e-9)
        offers = pd.DataFrame(
            columns | {"recommendation": pd.Index(self.actions)[items], "recommendation_chance": chance}
        )
        offers.loc[undecidable.repeat(size)] = np.nan
        if size > 1:
            offers.insert(0, "recommendation_position", np.tile(np.arange(1, size + 1), len(contexts)))
        return offers


def read_new_rows(policy: Policy, path: Path, given: ReadOptions) -> Table:
    options, notes = policy._training_rows.options_for(path, given)
    table = read_table(path, options)
    table.notes += notes
    return table


def offers_for_table(policy: Policy, table: Table, seed: int) -> pd.DataFrame:
    """The columns that `evenhand recommend` adds, with a row for each offer."""
    return policy._offers(*policy._contexts(table), seed)


def load_policy(folder: str | os.PathLike[str]) -> Policy:
    """The recommender that a stage stored. It runs without torch, and loads without pickle.

    Args:
        folder: The policy's folder, such as models/recommend/feedback.
    """
    return Policy(Path(folder))
