"""Recommending for new rows, from plain weights."""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.model_store import load_estimator
from evenhand.data.io.frames import to_pandas
from evenhand.data.io.reader import read_table
from evenhand.data.new_rows import TrainingRows
from evenhand.data.table import ReadOptions, Table
from evenhand.recommend.network import MANIFEST_FILE, load_network
from evenhand.recommend.world import ENCODER_FILE


class Policy:
    """A stored policy. It needs no sensitive column, and takes columns in any order and unseen categories.

    Args:
        folder: Where it is stored.

    Attributes:
        actions: The names of what it can offer.
    """

    def __init__(self, folder: Path) -> None:
        self._network, self._manifest = load_network(folder)
        self._encoder = load_estimator(folder / ENCODER_FILE)
        self._training_rows = TrainingRows.model_validate(self._manifest)
        if set(self._training_rows.inputs) != set(self._encoder.feature_names_in_):
            raise InputError(f"{folder / MANIFEST_FILE} is damaged: its inputs are not those of {ENCODER_FILE}.")
        self.actions: list[str] = self._manifest["actions"]

    def chances(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each row's chance of each action, as the policy was audited: sampled, or always its favourite.

        Args:
            rows: A pandas, polars or Arrow table with the features that the policy was trained on.
        """
        rows = to_pandas(rows)
        table = self._training_rows.table_of_frame(rows)
        chances = chances_for_table(self, table).set_axis(rows.index)
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=2)
        return chances

    def recommend(self, rows: pd.DataFrame, *, seed: int | None = None) -> pd.Series:
        """One action for each row, drawn by its chances.

        Args:
            rows: As for `chances`.
            seed: Makes the draws repeatable. Without one, each call draws afresh.
        """
        return draw(self.chances(rows), seed)


def read_new_rows(policy: Policy, path: Path, given: ReadOptions) -> Table:
    options, notes = policy._training_rows.options_for(path, given)
    table = read_table(path, options)
    table.notes += notes
    return table


def chances_for_table(policy: Policy, table: Table) -> pd.DataFrame:
    if not len(table):
        return pd.DataFrame(columns=policy.actions, dtype=float)
    contexts = policy._encoder.transform(policy._training_rows.features(table))
    return pd.DataFrame(policy._network.chances(contexts, policy._manifest["serve"]), columns=policy.actions)


def draw(chances: pd.DataFrame, seed: int | None) -> pd.Series:
    passed = chances.to_numpy().cumsum(axis=1)[:, :-1] <= np.random.default_rng(seed).random((len(chances), 1))
    return pd.Series(chances.columns[passed.sum(axis=1)], index=chances.index, name="recommendation")


def load_policy(folder: str | os.PathLike[str]) -> Policy:
    """The recommender that a stage stored. It runs without torch, and loads without pickle.

    Args:
        folder: The policy's folder, such as models/recommend/feedback.
    """
    return Policy(Path(folder))
