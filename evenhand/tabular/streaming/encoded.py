"""A data set in partitions, encoded once into files that each pass of the search reads again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.about import Inputs
from evenhand.data.columns.numbers import read_weights
from evenhand.data.inputs import read_inputs
from evenhand.tabular.rows import CellSizes, Rows
from evenhand.tabular.streaming.sample import DRAW, Partitions, kept_rows, kinds_of, people_of, splits_of

FILE_VALUES = 4_000_000


@dataclass(frozen=True)
class Encoder:
    source: Partitions
    inputs: Inputs
    transformer: Any
    scratch: Path


@dataclass(frozen=True)
class EncodedChunk:
    """Some of a chunk's rows of one split, in one file."""

    path: Path
    split: str
    cells: CellSizes

    def arrays(self) -> dict[str, np.ndarray]:
        with np.load(self.path) as stored:
            return dict(stored)

    def rows(self, slice_names: list[str], weight_unit: float) -> Rows:
        stored = self.arrays()
        return Rows(
            stored["features"],
            stored["label"],
            stored["slice"],
            stored["weight"] / weight_unit,
            stored["row"],
            slice_names,
        )


def encode_chunk(encoder: Encoder, task: tuple[int, int]) -> list[EncodedChunk]:
    number, rows_before = task
    source = encoder.source
    table, kept = kept_rows(source, number, source.table.read(number))
    if not len(table):
        return []
    kind, spellings = kinds_of(source, table)
    if unknown := [one for one in spellings if one[0] not in source.labels or one[1:] not in source.slices]:
        raise InputError(f"{table.name} writes {listing(unknown[0])} unlike the other files. Save the files alike.")
    arrays = {
        "row": rows_before + kept,
        "label": np.array([source.labels[one[0]] for one in spellings])[kind],
        "slice": np.array([source.slices[one[1:]] for one in spellings])[kind],
        "weight": read_weights(table, source.spec.weight, all_zero=True) if source.spec.weight else np.ones(len(table)),
    }
    if source.spec.person:
        people = [column for _, column in people_of(source.spec, table).items()]
        arrays["person"] = reduce(lambda one, other: one + " " + other, people).to_numpy(dtype=str)
    features = read_inputs(table, encoder.inputs)
    split = splits_of(source, table, table.cells[DRAW].to_numpy())
    return list(_write_files(encoder, number, features, arrays, split))


def _write_files(
    encoder: Encoder, number: int, features: pd.DataFrame, arrays: dict[str, np.ndarray], split: np.ndarray
) -> Iterator[EncodedChunk]:
    # A pass holds a row's features and every candidate's score for it.
    size = FILE_VALUES // (len(encoder.transformer.get_feature_names_out()) + 32)
    cells = 2 * len(encoder.source.slices)
    for name in ("train", "test"):
        members = np.flatnonzero(split == name)
        for start in range(0, len(members), size):
            rows = members[start : start + size]
            own = {key: values[rows] for key, values in arrays.items()}
            path = encoder.scratch / f"{name}-{number}-{start}.npz"
            np.savez(path, allow_pickle=False, features=encoder.transformer.transform(features.iloc[rows]), **own)
            yield EncodedChunk(path, name, CellSizes.of(2 * own["slice"] + own["label"], own["weight"], cells))
