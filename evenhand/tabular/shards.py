"""A data set in partitions, encoded once into files that each pass of the search reads again.

A sample of the rows settles what must be the same everywhere: the columns' types, the encoder and the slices.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.core.parallel import spread
from evenhand.data.categories import show_missing, value_key
from evenhand.data.conditions import rows_meeting
from evenhand.data.dataset import Dataset
from evenhand.data.dates import read_moments
from evenhand.data.inputs import read_inputs
from evenhand.data.joining import join_tables
from evenhand.data.labels import read_complete, read_label
from evenhand.data.numbers import read_weights
from evenhand.data.pieces import Piece, find_pieces, joint_digest, read_piece
from evenhand.data.source import named_splits
from evenhand.data.spec import SplitSettings, data_files
from evenhand.data.split import SPLITS, split_by_date
from evenhand.data.table import Table
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.rows import Rows

SAMPLE_ROWS = 100_000
SHARD_VALUES = 4_000_000
MAX_KINDS = 10_000
_SPLIT, _DRAW = "(split)", "(draw)"


@dataclass(frozen=True)
class Partitions:
    """`cuts` are the first validation and test dates, `labels` and `slices` the meaning of each spelling."""

    spec: LabelledSpec
    shares: SplitSettings
    seed: int
    pieces: list[Piece]
    cuts: tuple[float, ...] = ()
    labels: Any = None
    slices: Any = None


def _draws(source: Partitions, number: int, table: Table) -> np.ndarray:
    """A number from 0 to 1 for each row, the same for one person in every partition."""
    if not source.spec.person:
        return np.random.default_rng([source.seed, number]).random(len(table))
    people = table.cells[[table.column(name) for name in source.spec.person]].astype("str")
    return pd.util.hash_pandas_object(people, index=False, hash_key=f"{source.seed:016d}").to_numpy() / 2**64


def _splits(source: Partitions, table: Table, draws: np.ndarray) -> np.ndarray:
    spec, shares = source.spec, source.shares
    if spec.split_column:
        return named_splits(table, spec.split_column)
    if spec.split_date:
        return np.array(SPLITS)[np.digitize(read_moments(table, spec.split_date), source.cuts)]
    return np.array(SPLITS)[np.digitize(draws, [1 - shares.validation - shares.test, 1 - shares.test])]


def _spellings(source: Partitions, table: Table) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Each row's kind, and each kind's label and attributes."""
    spec = source.spec
    values = [read_complete(table, spec.label)]
    values += [show_missing(spec.categories(table, name, strict=False)) for name in spec.sensitive]
    grouped = pd.DataFrame(dict(enumerate(values))).groupby(list(range(len(values))), observed=True)
    if grouped.ngroups > MAX_KINDS:
        raise InputError(
            f"{listing([spec.label, *spec.sensitive])} make over {MAX_KINDS:,} combinations. Is one an identifier?"
        )
    return grouped.ngroup().to_numpy(), [tuple(map(value_key, kind)) for kind in grouped.size().index]


def _kept(source: Partitions, number: int) -> tuple[Table, np.ndarray, int]:
    """The rows of a piece that `filter` keeps, with their draws; their places in it; and how many it has."""
    table = read_piece(source.pieces[number], source.spec)
    table.cells[_DRAW] = _draws(source, number, table)
    kept = np.flatnonzero(rows_meeting(table, source.spec.filter, strict=False))
    return table.take(kept), kept, len(table)


def _lowest(source: Partitions, table: Table, lots: np.ndarray) -> np.ndarray:
    """The rows with the lowest lots, where the lowest of every label and slice comes before all others."""
    ranks = lots.copy()
    if len(table):
        ranks[pd.Series(lots).groupby(_spellings(source, table)[0]).idxmin()] -= 1
    return np.sort(np.argsort(ranks)[:SAMPLE_ROWS])


def _sample(source: Partitions, number: int) -> tuple[Table, np.ndarray, int]:
    """A piece's candidates for the sample, their lots, and its number of rows."""
    table, _, rows = _kept(source, number)
    lots = np.random.default_rng([source.seed, number, 1]).random(len(table))
    chosen = _lowest(source, table, lots)
    return table.take(chosen), lots[chosen], rows


def sample_partitions(
    spec: LabelledSpec, folder: Path, shares: SplitSettings, seed: int
) -> tuple[Dataset, Partitions, list[int]]:
    """The sample as an ordinary data set, what reading the rest needs, and each piece's number of rows."""
    if spec.person and (spec.split_column or spec.split_date):
        raise InputError("on partitions, `person` can't be combined with split_column or split_date.")
    paths = data_files(spec, folder)
    source = Partitions(spec, shares, seed, find_pieces(paths, spec))
    tables, lots, sizes = list[Table](), np.zeros(0), list[int]()
    for table, more, rows in spread(_sample, source, range(len(source.pieces))):
        joined, lots = join_tables([*tables, table]), np.append(lots, more)
        chosen = _lowest(source, joined, lots)
        tables, lots, sizes = [joined.take(chosen)], lots[chosen], [*sizes, rows]
    if not len(sample := tables[0]):
        raise InputError(f"`filter` keeps no row of {paths[0]}.")
    if spec.split_date:
        days = read_moments(sample, spec.split_date)
        split = split_by_date(days, shares)
        source = replace(
            source, cuts=tuple(days[np.isin(split, SPLITS[place:])].min(initial=np.inf) for place in (1, 2))
        )
    sample.cells[_SPLIT] = _splits(source, sample, sample.cells.pop(_DRAW).to_numpy())
    if spec.split_column and "validation" not in sample.cells[_SPLIT].to_numpy():
        raise InputError(f"on partitions, {spec.split_column!r} must mark validation rows too.")
    drop = [*spec.drop, *filter(None, [spec.split_column, spec.split_date])]
    settled = spec.model_copy(update={"split_column": _SPLIT, "split_date": None, "filter": {}, "drop": drop})
    dataset = prepare(settled, folder, shares, seed, sample)
    dataset.about["files"] = {paths[0].name: joint_digest(sample.hashes)}
    values = read_complete(sample, spec.label)
    label = read_label(sample, spec.label, values, spec.positive)
    labels = {value_key(values[row]): bool(label[row]) for row in np.unique(values.codes, return_index=True)[1]}
    codes, first = np.unique(dataset.slices()[0], return_index=True)
    names = dataset.sensitive.iloc[first].itertuples(index=False)
    slices = {tuple(map(value_key, name)): int(code) for name, code in zip(names, codes, strict=True)}
    return dataset, replace(source, labels=labels, slices=slices), sizes


@dataclass(frozen=True)
class Encoding:
    source: Partitions
    inputs: Any
    encoder: Any
    scratch: Path


@dataclass(frozen=True)
class Shard:
    """Rows of one split in one file. `totals` has each cell's rows, weight and squared weight."""

    path: Path
    split: str
    totals: np.ndarray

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


def encode_piece(encoding: Encoding, task: tuple[int, int]) -> list[Shard]:
    (number, rows_before), source = task, encoding.source
    table, kept, _ = _kept(source, number)
    if not len(table):
        return []
    kind, spellings = _spellings(source, table)
    arrays = {
        "row": rows_before + kept,
        "label": np.array([source.labels[one[0]] for one in spellings])[kind],
        "slice": np.array([source.slices[one[1:]] for one in spellings], dtype=np.int16)[kind],
        "weight": read_weights(table, source.spec.weight, all_zero=True) if source.spec.weight else np.ones(len(table)),
    }
    if source.spec.person:
        people = [table.cells[table.column(name)].astype("str").fillna("") for name in source.spec.person]
        arrays["person"] = (
            people[0].str.cat(people[1:] or None, sep=" ").to_numpy(dtype=str)
            if people[1:]
            else people[0].to_numpy(dtype=str)
        )
    features, split = read_inputs(table, encoding.inputs), _splits(source, table, table.cells[_DRAW].to_numpy())
    return list(_write_shards(encoding, number, features, arrays, split))


def _write_shards(
    encoding: Encoding, number: int, features: pd.DataFrame, arrays: dict[str, np.ndarray], split: np.ndarray
) -> Iterator[Shard]:
    # A pass holds a row's features and every candidate's score for it.
    size, cells = SHARD_VALUES // (len(encoding.encoder.get_feature_names_out()) + 32), 2 * len(encoding.source.slices)
    for name in ("train", "test"):
        members = np.flatnonzero(split == name)
        for start in range(0, len(members), size):
            rows = members[start : start + size]
            own = {key: values[rows] for key, values in arrays.items()}
            path = encoding.scratch / f"{name}-{number}-{start}.npz"
            np.savez(path, allow_pickle=False, features=encoding.encoder.transform(features.iloc[rows]), **own)
            cell, weight = 2 * own["slice"] + own["label"], own["weight"]
            yield Shard(path, name, np.array([np.bincount(cell, one, cells) for one in (None, weight, weight**2)]))
