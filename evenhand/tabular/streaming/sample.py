"""A sample of a data set in partitions, which settles what all chunks share: types, encoder, labels and slices."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.core.parallel import spread
from evenhand.data.about import Inputs
from evenhand.data.chunked import ChunkedTable, open_chunks, refuse_different_readings, witnesses
from evenhand.data.columns.categories import show_missing, value_key
from evenhand.data.columns.conditions import refuse_absent_values, rows_meeting, values_present
from evenhand.data.columns.dates import holds_dates, read_moments
from evenhand.data.columns.labels import read_label, read_outcome, refuse_absent, refuse_waiting
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import joint_digest
from evenhand.data.io.joining import join_tables
from evenhand.data.source import named_splits
from evenhand.data.spec import SplitSettings, data_files
from evenhand.data.splits import SPLITS, split_by_date
from evenhand.data.table import Table
from evenhand.tabular.dataset import LabelledData, LabelledSpec, prepare

SAMPLE_ROWS = 100_000
MAX_KINDS = 10_000
_SPLIT, DRAW = "(split)", "(draw)"


@dataclass(frozen=True)
class Partitions:
    """`cuts` are the first validation and test dates, `labels` and `slices` the meaning of each spelling."""

    spec: LabelledSpec
    shares: SplitSettings
    seed: int
    table: ChunkedTable
    cuts: tuple[float, ...] = ()
    labels: Mapping[str, bool] = field(default_factory=dict)
    slices: Mapping[tuple[str, ...], int] = field(default_factory=dict)


def _row_draws(source: Partitions, number: int, purpose: int) -> np.ndarray:
    """A number from 0 to 1 for each row of a chunk. All chunks share one stream, so their cuts change nothing."""
    stream = np.random.PCG64([source.seed, purpose]).advance(source.table.rows_before(number))
    return np.random.Generator(stream).random(source.table.sizes[number])


def _person_draws(source: Partitions, table: Table) -> np.ndarray:
    """The same for one person in every partition."""
    hashes = pd.util.hash_pandas_object(people_of(source.spec, table), index=False, hash_key=f"{source.seed:016d}")
    return hashes.to_numpy() / 2**64


def people_of(spec: LabelledSpec, table: Table) -> pd.DataFrame:
    people = pd.DataFrame(
        {name: table.cells[table.column(name)].astype(TEXT).fillna("").str.strip() for name in spec.person}
    )
    if len(spec.person) == 1:
        blank = (people[spec.person[0]] == "").to_numpy()
        refuse_absent(table, spec.person[0], blank, "The person is unknown.")
    return people


def splits_of(source: Partitions, table: Table, draws: np.ndarray) -> np.ndarray:
    spec, shares = source.spec, source.shares
    if spec.split_column:
        return named_splits(table, spec.split_column)
    if spec.split_date:
        return np.array(SPLITS)[np.digitize(read_moments(table, spec.split_date), source.cuts)]
    return np.array(SPLITS)[np.digitize(draws, [1 - shares.validation - shares.test, 1 - shares.test])]


def kinds_of(source: Partitions, table: Table) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """Each row's kind, and each kind's label and attributes."""
    spec = source.spec
    # One chunk need not have every value that `merge` names. The sample does, and is read strictly.
    values = [spec.categories(table, spec.label, strict=False, outcome=True)]
    refuse_absent(table, spec.label, values[0].isna())
    values += [show_missing(spec.categories(table, name, strict=False)) for name in spec.sensitive]
    grouped = pd.DataFrame(dict(enumerate(values))).groupby(list(range(len(values))), observed=True)
    if grouped.ngroups > MAX_KINDS:
        raise InputError(
            f"{listing([spec.label, *spec.sensitive])} make over {MAX_KINDS:,} combinations. Is one an identifier?"
        )
    return grouped.ngroup().to_numpy(), [tuple(map(value_key, kind)) for kind in grouped.size().index]


def kept_rows(source: Partitions, number: int, table: Table) -> tuple[Table, np.ndarray]:
    """The rows of a chunk that `filter` keeps, with their draws, and their places in it."""
    kept = np.flatnonzero(rows_meeting(table, source.spec.filter, strict=False))
    table = table.take(kept)
    table.cells[DRAW] = _person_draws(source, table) if source.spec.person else _row_draws(source, number, 0)[kept]
    return table, kept


def _lowest(source: Partitions, table: Table, draws: np.ndarray) -> np.ndarray:
    """The rows with the lowest draws. The lowest of every label and slice, and of what `merge` joins, comes first."""
    ranks = draws.copy()
    if len(table):
        unmerged = source.spec.model_copy(update={"merge": {}})
        merged = [unmerged.categories(table, name).codes for name in source.spec.merge]
        for kinds in (kinds_of(source, table)[0], *(codes for codes in merged if codes.max() < MAX_KINDS)):
            first = pd.Series(draws).groupby(kinds).idxmin()
            ranks[first] = draws[first] - 1
    return np.sort(np.argsort(ranks)[:SAMPLE_ROWS])


class _Candidates(NamedTuple):
    """A chunk's rows for the sample with their draws, and what the checks over all chunks need from it."""

    rows: Table
    draws: np.ndarray
    witnesses: Table | None
    filter_values: dict[str, set[str]]


def _candidates(source: Partitions, number: int) -> _Candidates:
    whole = source.table.read(number)
    table, kept = kept_rows(source, number, whole)
    draws = _row_draws(source, number, 1)[kept]
    chosen = _lowest(source, table, draws)
    shown = witnesses(table, list(table.cells)) if len(table) else None
    return _Candidates(table.take(chosen), draws[chosen], shown, values_present(whole, source.spec.filter))


def _draw_sample(source: Partitions) -> tuple[Table, list[Table]]:
    """The sample, and the witnesses of each chunk that `filter` keeps a row of."""
    tables = list[Table]()
    draws = np.zeros(0)
    shown = list[Table]()
    filter_values = []
    for found in spread(_candidates, source, range(len(source.table.chunks))):
        joined = join_tables([*tables, found.rows])
        draws = np.append(draws, found.draws)
        chosen = _lowest(source, joined, draws)
        tables = [joined.take(chosen)]
        draws = draws[chosen]
        shown += [] if found.witnesses is None else [found.witnesses]
        filter_values.append(found.filter_values)
    refuse_absent_values(source.spec.filter, filter_values)
    if not shown:
        raise InputError(f"`filter` keeps no row of {tables[0].name}.")
    return tables[0], shown


def _refuse_different_readings(spec: LabelledSpec, shown: list[Table], sample: Table, inputs: Inputs) -> None:
    names = {kind: [name for name, about in inputs.items() if about["type"] == kind] for kind in ("number", "date")}
    if spec.split_date:
        names["date" if holds_dates(sample, spec.split_date) else "number"].append(spec.split_date)
    refuse_different_readings(shown, [*names["number"], *spec.bins, *filter(None, [spec.weight])], names["date"])


def sample_partitions(
    spec: LabelledSpec, folder: Path, shares: SplitSettings, seed: int
) -> tuple[LabelledData, Partitions, list[int]]:
    """The sample as an ordinary data set, what reading the rest needs, and each chunk's number of rows."""
    if spec.person and (spec.split_column or spec.split_date):
        raise InputError("on partitions, `person` can't be combined with split_column or split_date.")
    source = Partitions(spec, shares, seed, open_chunks(spec, folder))
    sample, shown = _draw_sample(source)
    if spec.split_date:
        days = read_moments(sample, spec.split_date)
        split = split_by_date(days, shares)
        source = replace(
            source, cuts=tuple(days[np.isin(split, SPLITS[place:])].min(initial=np.inf) for place in (1, 2))
        )
    sample.cells[_SPLIT] = splits_of(source, sample, sample.cells.pop(DRAW).to_numpy())
    if spec.split_column and "validation" not in sample.cells[_SPLIT].to_numpy():
        raise InputError(f"on partitions, {spec.split_column!r} must mark validation rows too.")
    drop = [*spec.drop, *filter(None, [spec.split_column, spec.split_date])]
    settled = spec.model_copy(update={"split_column": _SPLIT, "split_date": None, "filter": {}, "drop": drop})
    dataset = prepare(settled, folder, shares, seed, sample)
    _refuse_different_readings(spec, shown, sample, dataset.about["inputs"])
    dataset.about["files"] = {data_files(spec, folder)[0].name: joint_digest(sample.hashes)} | dataset.about["files"]
    values = read_outcome(sample, spec.label, spec)
    refuse_waiting(spec.label, values, spec.positive)
    label = read_label(sample, spec.label, values, spec.positive)
    labels = {value_key(values[row]): bool(label[row]) for row in np.unique(values.codes, return_index=True)[1]}
    codes, first = np.unique(dataset.slices()[0], return_index=True)
    names = dataset.sensitive.iloc[first].itertuples(index=False)
    slices = {tuple(map(value_key, name)): int(code) for name, code in zip(names, codes, strict=True)}
    return dataset, replace(source, labels=labels, slices=slices), source.table.sizes
