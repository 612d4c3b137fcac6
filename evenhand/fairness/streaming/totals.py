"""The counts of all chunks, added up into one table that the audit can read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError
from evenhand.core.progress import progress
from evenhand.data.columns.texts import TEXT
from evenhand.data.io.joining import join_tables
from evenhand.data.io.witnesses import refuse_different_readings
from evenhand.data.table import Table
from evenhand.fairness.stats.moments import Moments
from evenhand.fairness.streaming.bands import BandSums
from evenhand.fairness.streaming.counts import CountedChunk, Layout, refuse_too_many_kinds
from evenhand.fairness.streaming.sifting import Sifted, review
from evenhand.fairness.streaming.traces import Traces, join_traces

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
