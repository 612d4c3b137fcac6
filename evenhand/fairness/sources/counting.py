"""Predictions in chunks, reduced to one entry for each kind of row and band of scores. Entries add up exactly."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.console import progress
from evenhand.core.errors import InputError, listing
from evenhand.data.chunked import refuse_different_readings, witness_rows, witnesses
from evenhand.data.columns.conditions import Condition, note_kept, refuse_absent_values, rows_meeting, values_present
from evenhand.data.columns.numbers import read_numbers, read_quantities, read_weights
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import Chunk, read_chunk
from evenhand.data.io.joining import join_tables, refuse_different_columns
from evenhand.data.table import Table
from evenhand.fairness.inputs.copies import Traces, join_traces, trace
from evenhand.fairness.inputs.counts import with_counts
from evenhand.fairness.metrics.numbers import row_values
from evenhand.fairness.readings.unread import emptied_by_filter, tally
from evenhand.fairness.sources.bands import BandSums, Quantiles, band_of
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.moments import Moments

# A `filter`, applied to one chunk at a time, with the refusals and the note that one table would get.


class Sifted(NamedTuple):
    """What a chunk had before the filter: its `rows`, the named `values` among them, its `witnesses` and `times`."""

    rows: int
    kept: int
    values: dict[str, set[str]]
    witnesses: Table
    times: Table | None = None


def sift(table: Table, conditions: Mapping[str, Condition], numbers: Sequence[str]) -> tuple[Table, Sifted | None]:
    """`numbers` are the columns that are read as numbers before the rows are counted."""
    if not (conditions or numbers):
        return table, None
    kept = np.flatnonzero(rows_meeting(table, conditions, strict=False))
    sifted = Sifted(len(table), len(kept), values_present(table, conditions), witnesses(table, numbers))
    return table.take(kept), sifted


def review(parts: Sequence[Sifted], conditions: Mapping[str, Condition], numbers: Sequence[str], whole: Table) -> None:
    if parts:
        refuse_different_readings([part.witnesses for part in parts], numbers)
        refuse_absent_values(conditions, [part.values for part in parts])
        note_kept(whole, sum(part.kept for part in parts), sum(part.rows for part in parts))


# Predictions in chunks, reduced to one entry for each kind of row and band of scores. Entries add up exactly.

MAX_KINDS = 200_000
# Up to this many possible combinations, counting them in a plain array is quicker than hashing or sorting.
DENSE_CELLS = 2**21


@dataclass(frozen=True)
class Layout:
    """`kinds` are the columns that tell rows apart, each with the cuts that matter in it if it is a number.

    `header` has the first chunk's columns. Of those that are `needed`, every chunk must have the same.
    """

    header: Table
    needed: list[str]
    identifiers: list[str]
    kinds: dict[str, list[float] | None]
    spec: AuditSpec
    edges: np.ndarray
    quantiles: int = 0

    @property
    def score(self) -> str | None:
        """The column that is counted in bands."""
        return None if self.quantities else self.spec.score

    @property
    def quantities(self) -> list[str]:
        """In regression, the columns whose moments are kept."""
        is_numeric = self.spec.task == "regression"
        return [*filter(None, [self.spec.label, self.spec.score])] if is_numeric else []

    @property
    def weight(self) -> str | None:
        return self.spec.weight

    @property
    def numbers(self) -> list[str]:
        """The columns that each chunk reads as numbers by itself."""
        cut = [name for name, cuts in self.kinds.items() if cuts is not None]
        return [*cut, *filter(None, [self.score, self.weight])]

    @property
    def sifting_numbers(self) -> list[str]:
        """Those that say which rows there are."""
        bounded = [name for name, condition in self.spec.filter.items() if condition.has_bounds]
        return [*bounded, *self.spec.counts]

    @property
    def categories(self) -> list[str]:
        """The columns of which only the distinct values matter."""
        numbers = {self.header.column(name) for name in (*self.numbers, *self.sifting_numbers)}
        return [name for name in self.kinds if name not in {*numbers, *self.identifiers}]


@dataclass(frozen=True)
class ChunkCounts:
    """`kinds` has one row for each kind, as the file spells it.

    `sums` has a matrix of kinds by bands for the `count` of rows and, with weights, for their `weight` and `squares`.
    In regression, each metric has its `moments` by kind.
    """

    kinds: Table
    sums: dict[str, sparse.csr_array]
    bands: BandSums
    moments: dict[str, Moments]
    witnesses: Table
    traces: Traces


class CountedChunk(NamedTuple):
    """Where none of its rows is audited, `counts` is its empty table, which still has a name, a hash and notes."""

    counts: ChunkCounts | Table
    sifted: Sifted | None


def _read(layout: Layout, chunk: Chunk, needed: list[str], also: Sequence[str] = ()) -> tuple[Table, Sifted | None]:
    needed = [*needed, *layout.spec.filter, *layout.sifting_numbers]
    table = read_chunk(chunk, layout.spec, [*needed, *also], layout.categories)
    refuse_different_columns(layout.header, table, needed)
    conditions, period = layout.spec.filter, layout.spec.period
    times = tally(table, [conditions], period) if conditions and period and period in needed else None
    table, sifted = sift(table, conditions, layout.sifting_numbers)
    sifted = sifted and sifted._replace(times=times)
    return with_counts(table, layout.spec) if len(table) else table, sifted


def score_quantiles(layout: Layout, chunk: Chunk) -> Quantiles | None:
    assert layout.score
    table, _ = _read(layout, chunk, [layout.score])
    if not len(table):
        return None
    score = np.sort(read_numbers(table, layout.score, required=True))
    return Quantiles(score[np.unique(np.linspace(0, len(score) - 1, layout.quantiles).astype(int))], len(score))


def count_chunk(layout: Layout, chunk: Chunk) -> CountedChunk:
    table, sifted = _read(layout, chunk, layout.needed, layout.identifiers)
    return CountedChunk(_count_rows(layout, table) if len(table) else table, sifted)


def _count_rows(layout: Layout, table: Table) -> ChunkCounts:
    numbers = {name: read_quantities(table, name) for name, cuts in layout.kinds.items() if cuts is not None}
    snapped = {name: _snapped(values, layout.kinds[name] or []) for name, values in numbers.items()}
    kind, first_rows = _number_kinds(
        [snapped[name] if name in snapped else table.cells[table.column(name)] for name in layout.kinds]
    )
    refuse_too_many_kinds(len(first_rows), layout)

    score = read_numbers(table, layout.score, required=True) if layout.score else np.zeros(len(table))
    weight = read_weights(table, layout.weight, all_zero=True) if layout.weight else None
    band = band_of(score, layout.edges)
    shape = (len(first_rows), len(layout.edges) + 1)
    summed = {"count": table.counts}
    if weight is not None:
        summed["weight"] = weight if table.counts is None else weight * table.counts
        summed["squares"] = weight * summed["weight"]
    firsts = table.take(first_rows)
    moments, figures = {}, score if layout.score else None
    if layout.quantities:
        outcome, prediction = (
            np.nan_to_num(read_quantities(table, name)) if name else None
            for name in (layout.spec.label, layout.spec.score)
        )
        figures = outcome if prediction is None else prediction
        moments = _moments(row_values(outcome, prediction), summed, kind)
    return ChunkCounts(
        kinds=_kinds_table(layout, firsts, {name: values[first_rows] for name, values in snapped.items()}),
        sums={name: _sum_by(kind, band, values, shape) for name, values in summed.items()},
        bands=BandSums.of(band, score, summed.get("weight", table.counts), shape[1]),
        moments=moments,
        witnesses=_witnesses(layout, table, firsts, first_rows),
        traces=trace(table, layout.identifiers, figures, kind, band),
    )


def _moments(
    values: dict[str, np.ndarray], summed: dict[str, np.ndarray | None], kind: np.ndarray
) -> dict[str, Moments]:
    weight, squares = (summed.get(name, summed["count"]) for name in ("weight", "squares"))
    if weight is None or squares is None:
        weight = squares = np.ones(len(kind))
    return {name: Moments.of_rows(one, weight, squares).pooled(kind, kind.max() + 1) for name, one in values.items()}


def _number_kinds(columns: Sequence[pd.Series | np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the number of its combination of values, and for each number its first row."""
    kind, possible = _codes(columns[0])
    for column in columns[1:]:
        codes, size = _codes(column)
        possible *= size
        kind = kind.astype(np.min_scalar_type(-possible - 1)) * size + codes
        if possible > DENSE_CELLS:
            kind, present = pd.factorize(kind)
            possible = len(present)
    kind, present = pd.factorize(kind, size_hint=min(possible, len(kind)))
    # Kinds are numbered as they first appear, which is usually near the top.
    top = kind[: np.argmax(kind == len(present) - 1) + 1]
    return kind, np.flatnonzero(np.diff(np.maximum.accumulate(top), prepend=-1))


def _codes(column: pd.Series | np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's code, in as few bytes as will do, and how many there may be."""
    if isinstance(column, pd.Series) and isinstance(column.dtype, pd.CategoricalDtype):
        # A missing value has the code -1, and pandas leaves room for one more.
        return column.cat.codes.to_numpy() + 1, len(column.cat.categories) + 1
    codes, values = pd.factorize(column, use_na_sentinel=False, size_hint=256)
    return codes.astype(np.min_scalar_type(-len(values))), len(values)


def _sum_by(kind: np.ndarray, band: np.ndarray, values: np.ndarray | None, shape: tuple[int, int]) -> sparse.csr_array:
    """Without `values`, the rows are counted."""
    if shape[0] * shape[1] > DENSE_CELLS:
        return sparse.csr_array(
            (np.ones(len(kind), dtype=int) if values is None else values, (kind, band)), shape=shape
        )
    dense = np.bincount(kind * shape[1] + band, values, shape[0] * shape[1])
    filled = np.flatnonzero(dense > 0)
    starts = np.searchsorted(filled, np.arange(shape[0] + 1) * shape[1])
    return sparse.csr_array((dense[filled], filled % shape[1], starts), shape=shape)


def _kinds_table(layout: Layout, firsts: Table, snapped: dict[str, np.ndarray]) -> Table:
    columns = {name: snapped[name] if name in snapped else firsts.cells[firsts.column(name)] for name in layout.kinds}
    value_codes = {name: codes for name, codes in firsts.value_codes.items() if layout.kinds.get(name, []) is None}
    return replace(firsts, cells=pd.DataFrame(columns), value_codes=value_codes, counts=None, is_unfolded=False)


def _witnesses(layout: Layout, table: Table, firsts: Table, first_rows: np.ndarray) -> Table:
    """The first row of each kind shows every spelling in the categories, so only the other columns are searched."""
    categories = [table.column(name) for name in layout.categories]
    among_firsts = witness_rows(replace(firsts, cells=firsts.cells[categories]), [])
    among_all = witness_rows(replace(table, cells=table.cells.drop(columns=categories)), layout.numbers)
    return replace(table.take(np.union1d(first_rows[among_firsts], among_all)), counts=None)


def refuse_too_many_kinds(count: int, layout: Layout) -> None:
    if count > MAX_KINDS:
        raise InputError(
            f"{listing(layout.kinds)} make over {MAX_KINDS:,} combinations. Is one an identifier or a score? "
            "Cut a number into bands with `bins`."
        )


def _snapped(values: np.ndarray, cuts: list[float]) -> np.ndarray:
    """One stand-in for all numbers that compare alike with every cut."""
    if not cuts:
        return np.where(np.isnan(values), np.nan, 0.0)
    marks = np.unique(cuts)
    place = np.searchsorted(marks, values)
    between = np.append(np.nextafter(marks, -np.inf), np.nextafter(marks[-1], np.inf))
    return np.where(np.isnan(values) | (marks.take(place, mode="clip") == values), values, between[place])


# The counts of all chunks, added up into one table that the audit can read.

SCORE, WEIGHT = "(score)", "(weight)"


@dataclass(frozen=True)
class Totals:
    """`table` and `entries` have a row for each kind of row in each band, whose score is the band's mean.

    `entries` has the `kind` and `band`, the rows' `count` and `squares`, and the band's `low` and `high` score.
    """

    table: Table
    entries: pd.DataFrame
    traces: Traces
    moments: dict[str, Moments]

    def fullest_band(self) -> float:
        """The largest share of the rows in a band whose scores are not all the same."""
        count = self.entries["count"]
        return float(np.bincount(self.entries["band"], count * self.entries["is_wide"]).max() / count.sum())


class _Kinds:
    """One numbering of the kinds of row, for all chunks."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._numbers: dict[tuple[str, ...], int] = {}
        self._tables: list[Table] = []

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, kinds: Table) -> np.ndarray:
        known = len(self)
        spelled = kinds.cells.astype(TEXT).fillna("").itertuples(index=False, name=None)
        number = np.array([self._numbers.setdefault(kind, len(self)) for kind in spelled])
        refuse_too_many_kinds(len(self), self._layout)
        distinct, first = np.unique(number, return_index=True)
        # Even without a new kind, a chunk brings its name, hash and notes.
        self._tables.append(kinds.take(first[distinct >= known]))
        return number

    def mention(self, empty: Table) -> None:
        """A chunk without a row to audit."""
        self._tables.append(replace(empty, cells=pd.DataFrame(), value_codes={}))

    def table(self) -> Table:
        typed = next((one.cells for one in self._tables if len(one)), pd.DataFrame())
        return join_tables([one if one.cells.shape[1] else replace(one, cells=typed[:0]) for one in self._tables])


def add_up(counts: Iterable[CountedChunk], layout: Layout, chunks: int) -> Totals:
    kinds, witnesses = _Kinds(layout), []
    sums: dict[str, sparse.csr_array] = {}
    bands: list[BandSums] = []
    traces: Traces = {}
    moments: dict[str, Moments] = {}
    all_sifted: list[Sifted] = []
    with progress("counting, chunks", chunks) as advance:
        for one, sifted in counts:
            advance()
            all_sifted += [] if sifted is None else [sifted]
            if isinstance(one, Table):
                kinds.mention(one)
                continue
            number = kinds.number(one.kinds)
            sums = {name: _added(sums.get(name), own, number, len(kinds)) for name, own in one.sums.items()}
            moments = {name: _pooled(moments.get(name), own, number, len(kinds)) for name, own in one.moments.items()}
            bands = [reduce(BandSums.plus, bands, one.bands)]
            traced = {name: rows.assign(kind=number[rows["kind"]]) for name, rows in one.traces.items()}
            traces = join_traces(traces, traced)
            witnesses.append(one.witnesses)
    table = kinds.table()
    review(all_sifted, layout.spec.filter, layout.sifting_numbers, table)
    if (times := [one.times for one in all_sifted if one.times is not None]) and layout.spec.period:
        table.notes = [*table.notes, *emptied_by_filter(times, layout.spec.period, layout.spec.every)]
    if not sums:
        raise InputError(f"every count in {table.name} is 0.")
    refuse_different_readings(witnesses, layout.numbers)
    return _as_totals(table, sums, bands[0], traces, moments)


def _added(total: sparse.csr_array | None, own: sparse.csr_array, number: np.ndarray, kinds: int) -> sparse.csr_array:
    """`number` gives the shared number of each of the chunk's own kinds."""
    order = np.argsort(number, kind="stable")
    moved = own[order]
    row_sizes = np.bincount(number, np.diff(own.indptr), kinds).astype(int)
    shape = kinds, own.shape[1]
    moved = sparse.csr_array((moved.data, moved.indices, np.append(0, np.cumsum(row_sizes))), shape=shape)
    # Two of the chunk's kinds may be one, as an empty text and a missing one are.
    moved.sum_duplicates()
    if total is None:
        return moved
    total.resize(shape)
    return total + moved


def _pooled(total: Moments | None, own: Moments, number: np.ndarray, kinds: int) -> Moments:
    if total is None:
        return own.pooled(number, kinds)
    return Moments.joined([total, own]).pooled(np.append(np.arange(len(total.mean)), number), kinds)


def _as_totals(
    kinds: Table, sums: dict[str, sparse.csr_array], bands: BandSums, traces: Traces, moments: dict[str, Moments]
) -> Totals:
    counted = sums["count"].tocoo()
    kind, band, count = counted.row, counted.col, counted.data.astype(np.int64)
    weight, squares = (
        sums[name][kind, band] if name in sums else count.astype(float) for name in ("weight", "squares")
    )
    low, high = bands.low[band], bands.high[band]
    band_weight = np.bincount(band, weight)[band]
    mean_score = np.divide(bands.mass[band], band_weight, out=low.copy(), where=band_weight > 0)

    table = kinds.take(kind)
    table.counts = count
    table.cells[SCORE] = mean_score.clip(low, high)
    table.cells[WEIGHT] = weight / count
    columns = {"kind": kind, "band": band, "count": count, "squares": squares, "low": low, "high": high}
    by_entry = {name: by_kind[kind] for name, by_kind in moments.items()}
    return Totals(table, pd.DataFrame(columns).assign(is_wide=low < high), traces, by_entry)
