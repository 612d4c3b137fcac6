"""A reward model's folder: writing it, and scoring new items with it."""

import io
import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NotRequired

import numpy as np
import pandas as pd

from evenhand.core import storage
from evenhand.core.errors import InputError, counted, needing
from evenhand.core.model_store import dump_estimator, load_estimator
from evenhand.data.about import Inputs
from evenhand.data.features.inputs import read_inputs
from evenhand.data.frames import to_pandas
from evenhand.data.io.export import write_csv
from evenhand.data.table import Table, table_of
from evenhand.raters.answers import read_names
from evenhand.raters.reward.linear import Layout, keys_of
from evenhand.raters.settings import EncoderSettings, Method

if TYPE_CHECKING:
    from evenhand.raters.reward.encoder import Encoder

REWARD_FORMAT = 1
MANIFEST_FILE, WEIGHTS_FILE, ENCODER_FILE, REWARDS_FILE = "reward.json", "reward.npz", "encoder.skops", "rewards.csv"


class Manifest(storage.Versioned):
    """It scores from the `columns`, and from the features in `inputs`. `files` has the hash of each of its own."""

    kind: Literal["linear", "encoder"]
    method: Method
    columns: list[str]
    inputs: Inputs
    data: dict[str, str]
    files: NotRequired[dict[str, str]]


class Linear(NamedTuple):
    """`rewards` are those of the items that it knows by name alone, under their names."""

    layout: Layout
    coefficients: np.ndarray
    rewards: pd.Series


def save_reward_model(folder: Path, manifest: Manifest, raters: pd.Index, linear: Linear | None = None) -> None:
    """An encoder has already written its own files there. `raters` are those whose answers it has seen."""
    arrays = {"raters": np.sort(keys_of(raters))}
    if linear is not None:
        layout, coefficients, rewards = linear
        arrays |= {"names": layout.names, "coefficients": coefficients}
        if len(coefficients) > len(layout.names):
            arrays |= {"known": keys_of(rewards.index), "rewards": rewards.to_numpy(float)}
        if len(rewards):
            listed = rewards.round(6).sort_values(ascending=False, kind="stable")
            write_csv(folder / REWARDS_FILE, pd.DataFrame({"item": listed.index, "reward": listed.to_numpy()}))
        arrays |= {} if layout.words is None else {"words": layout.words}
        if layout.encoder is not None:
            storage.write_bytes(folder / ENCODER_FILE, dump_estimator(layout.encoder))
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    storage.write_bytes(folder / WEIGHTS_FILE, buffer.getvalue())
    files = {
        name: storage.file_digest(folder / name) for name in (WEIGHTS_FILE, ENCODER_FILE) if (folder / name).exists()
    }
    storage.write_json(folder / MANIFEST_FILE, {**manifest, "files": files})


class RewardModel:
    """A stored reward model. It needs nothing about the raters.

    Args:
        folder: Where it is stored.

    Attributes:
        columns: What it scores from: `item`, any `prompt` and `text`, and the features.
    """

    def __init__(self, folder: Path) -> None:
        if not (folder / MANIFEST_FILE).is_file():
            raise InputError(f"{folder} has no {MANIFEST_FILE}, so it is not a folder that `reward-train` wrote.")
        self._folder, self._manifest = folder, storage.read_versioned(folder / MANIFEST_FILE, REWARD_FORMAT, Manifest)
        files = self._manifest.get("files", {})
        for name in {WEIGHTS_FILE, *files} & {WEIGHTS_FILE, ENCODER_FILE}:
            storage.refuse_altered(folder / name, files.get(name), MANIFEST_FILE)
        with np.load(folder / WEIGHTS_FILE, allow_pickle=False) as stored:
            self._arrays = dict(stored)
        self.columns: list[str] = [*self._manifest["columns"], *self._manifest["inputs"]]

    def score(self, rows: Any) -> np.ndarray:
        """Each row's reward. The chance that a rater prefers one to another is the logistic of the difference.

        An item that the model knows nothing of gets NaN.

        Args:
            rows: A pandas, polars or Arrow table with the `columns`, of which `prompt` may be left out. A list of
                texts, or of items that it was trained on, will do too.
        """
        rows = to_pandas(rows)
        frame = (
            rows.rename(columns=str)
            if isinstance(rows, pd.DataFrame)
            else pd.DataFrame({self.columns[0]: pd.Series(rows)})
        )
        if not len(frame):
            return np.zeros(0)
        table = table_of(frame, "the table")
        rewards = self._rewards(table)
        unknown = int(np.isnan(rewards).sum())
        for note in [
            *table.notes,
            *[f"the model knows nothing of {counted(unknown, 'row')}, whose reward is NaN."] * bool(unknown),
        ]:
            warnings.warn(note, UserWarning, stacklevel=2)
        return rewards

    def _rewards(self, table: Table) -> np.ndarray:
        def texts(column: str) -> pd.Series:
            (codes,), names = read_names(table, column)
            return pd.Series(names[codes], dtype=object)

        if len(self._arrays.get("known", ())) and not any(map(table.find, self.columns[1:])):
            known = pd.Series(self._arrays["rewards"], self._arrays["known"])
            return known.reindex(keys_of(texts("item"))).to_numpy()
        columns = [one for one in self._manifest["columns"] if one != "prompt" or table.find(one)]
        items = pd.DataFrame({"name" if one == "item" else one: texts(one) for one in columns})
        if self._manifest["kind"] == "encoder":
            from evenhand.raters.reward.encoder import inputs_of

            return self._encoder.outputs(inputs_of(items))[:, 0]
        design = self._layout.design(items, read_inputs(table, self._manifest["inputs"]))
        is_unknown = (np.diff(design.indptr) == 0) & (self._layout.encoder is None) & (self._layout.words is None)
        return np.where(is_unknown, np.nan, design @ self._arrays["coefficients"])

    def has_seen(self, raters: Any) -> np.ndarray:
        """Whether it was made from each one's answers, which then can't judge it.

        Args:
            raters: Their names.
        """
        return np.isin(keys_of(map(str, raters)), self._arrays["raters"])

    @cached_property
    def _layout(self) -> Layout:
        encoder = load_estimator(self._folder / ENCODER_FILE) if self._manifest["inputs"] else None
        return Layout(self._arrays["names"], self._arrays.get("words"), encoder)

    @cached_property
    def _encoder(self) -> "Encoder":
        with needing("text"):
            from evenhand.raters.reward.encoder import Encoder

        # The tokenizer was stored with the length at which texts were cut.
        return Encoder(EncoderSettings.model_construct(name=str(self._folder), max_length=0))


def load_reward_model(folder: str | os.PathLike[str]) -> RewardModel:
    """The model that `reward-train` or its stage stored. It loads without pickle.

    Args:
        folder: The model's folder.
    """
    return RewardModel(Path(folder))
