"""Predictions in pieces, reduced to one entry for each kind of row and band of scores. Entries add up exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.core.errors import InputError, listing
from evenhand.data.joining import refuse_different_columns
from evenhand.data.numbers import read_numbers, read_weights
from evenhand.data.pieces import Piece, read_piece
from evenhand.data.table import ReadOptions, Table
from evenhand.data.witnesses import witness_rows
from evenhand.fairness.bands import BandSums, Quantiles, band_of
from evenhand.fairness.traces import Traces, trace

MAX_KINDS = 200_000
BAND_BITS = 24
# Up to this many possible combinations, counting them in a plain array is quicker than hashing or sorting.
DENSE_CELLS = 2**21


@dataclass(frozen=True)
class Layout:
    """`kinds` are the columns that tell rows apart, each with the cuts that matter in it if it is a number.

    `header` has the first piece's columns. Of those that are `needed`, every piece must have the same.
    """

    header: Table
    needed: list[str]
    identifiers: list[str]
    kinds: dict[str, list[float] | None]
    score: str | None
    weight: str | None
    options: ReadOptions
    edges: np.ndarray
    quantiles: int = 0

    @property
    def numbers(self) -> list[str]:
        """The columns that each piece reads as numbers by itself."""
        cut = [name for name, cuts in self.kinds.items() if cuts is not None]
        return [*cut, *filter(None, [self.score, self.weight])]

    @property
    def categories(self) -> list[str]:
        """The columns of which only the distinct values matter."""
        numbers = {self.header.column(name) for name in self.numbers}
        return [name for name in self.kinds if name not in {*numbers, *self.identifiers}]


@dataclass(frozen=True)
class Tally:
    """`kinds` has one row for each kind, as the file spells it.

    `sums` has a matrix of kinds by bands for the `count` of rows and, with weights, for their `weight` and `squares`.
    """

    kinds: Table
    sums: dict[str, sparse.csr_array]
    bands: BandSums
    witnesses: Table
    traces: Traces


def entry_keys(kind: np.ndarray, band: np.ndarray) -> np.ndarray:
    return (kind.astype(np.int64) << BAND_BITS) + band


def _read(layout: Layout, piece: Piece, needed: list[str], also: Sequence[str] = ()) -> Table:
    table = read_piece(piece, layout.options, [*needed, *also], layout.categories)
    refuse_different_columns(layout.header, table, needed)
    return table


def score_quantiles(layout: Layout, piece: Piece) -> Quantiles:
    assert layout.score
    score = np.sort(read_numbers(_read(layout, piece, [layout.score]), layout.score, required=True))
    return Quantiles(score[np.unique(np.linspace(0, len(score) - 1, layout.quantiles).astype(int))], len(score))


def tally(layout: Layout, piece: Piece) -> Tally:
    table = _read(layout, piece, layout.needed, layout.identifiers)
    snapped = {
        name: _snapped(read_numbers(table, name), cuts) for name, cuts in layout.kinds.items() if cuts is not None
    }
    kind = _number_kinds(
        [snapped[name] if name in snapped else table.cells[table.column(name)] for name in layout.kinds]
    )
    # Kinds are numbered as they first appear.
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(kind), prepend=-1))
    refuse_too_many_kinds(len(first_rows), layout)

    score = read_numbers(table, layout.score, required=True) if layout.score else np.zeros(len(table))
    weight = read_weights(table, layout.weight, all_zero=True) if layout.weight else None
    band, shape = band_of(score, layout.edges), (len(first_rows), len(layout.edges) + 1)
    summed = {"count": None} | ({} if weight is None else {"weight": weight, "squares": weight**2})
    return Tally(
        kinds=_kinds_table(layout, table, first_rows, snapped),
        sums={name: _sum_by(kind, band, values, shape) for name, values in summed.items()},
        bands=BandSums.of(band, score, weight, shape[1]),
        witnesses=_witnesses(layout, table, first_rows),
        traces=trace(table, layout.identifiers, score if layout.score else None, entry_keys(kind, band)),
    )


def _number_kinds(columns: Sequence[pd.Series | np.ndarray]) -> np.ndarray:
    """For each row, the number of its combination of values."""
    kind, possible = np.zeros(len(columns[0]), dtype=np.int64), 1
    for column in columns:
        if isinstance(column, pd.Series) and isinstance(column.dtype, pd.CategoricalDtype):
            # A missing value has the code -1.
            codes, size = column.cat.codes.to_numpy(dtype=np.int64) + 1, len(column.cat.categories) + 1
        else:
            codes, values = pd.factorize(column, use_na_sentinel=False)
            size = len(values)
        kind, possible = kind * size + codes, possible * size
        if possible > DENSE_CELLS:
            kind, present = pd.factorize(kind)
            possible = len(present)
    return pd.factorize(kind, size_hint=min(possible, len(kind)))[0]


def _sum_by(kind: np.ndarray, band: np.ndarray, values: np.ndarray | None, shape: tuple[int, int]) -> sparse.csr_array:
    """Without `values`, the rows are counted."""
    if shape[0] * shape[1] > DENSE_CELLS:
        return sparse.csr_array(
            (np.ones(len(kind), dtype=int) if values is None else values, (kind, band)), shape=shape
        )
    dense = np.bincount(kind * shape[1] + band, values, shape[0] * shape[1])
    filled = np.flatnonzero(dense)
    starts = np.searchsorted(filled, np.arange(shape[0] + 1) * shape[1])
    return sparse.csr_array((dense[filled], filled % shape[1], starts), shape=shape)


def _kinds_table(layout: Layout, table: Table, first_rows: np.ndarray, snapped: dict[str, np.ndarray]) -> Table:
    kinds = table.take(first_rows)
    columns = {
        name: snapped[name][first_rows] if name in snapped else kinds.cells[table.column(name)] for name in layout.kinds
    }
    value_codes = {name: codes for name, codes in table.value_codes.items() if layout.kinds.get(name, []) is None}
    return replace(kinds, cells=pd.DataFrame(columns), value_codes=value_codes)


def _witnesses(layout: Layout, table: Table, first_rows: np.ndarray) -> Table:
    """The first row of each kind shows every spelling in the categories, so only the other columns are searched."""
    categories = [table.column(name) for name in layout.categories]
    firsts = table.take(first_rows)
    among_firsts = witness_rows(replace(firsts, cells=firsts.cells[categories]), [])
    among_all = witness_rows(replace(table, cells=table.cells.drop(columns=categories)), layout.numbers)
    return table.take(np.union1d(first_rows[among_firsts], among_all))


def refuse_too_many_kinds(count: int, layout: Layout) -> None:
    if count > MAX_KINDS:
        raise InputError(
            f"{listing(layout.kinds)} make over {MAX_KINDS:,} combinations. Is one an identifier or a score? "
            "Cut a number into bands with `bins`."
        )


def _snapped(values: np.ndarray, cuts: list[float]) -> np.ndarray:
    """One stand-in for all numbers that compare alike with every cut."""
    marks = np.unique(cuts)
    place = np.searchsorted(marks, values)
    between = np.append(np.nextafter(marks, -np.inf), np.nextafter(marks[-1], np.inf))
    return np.where(np.isnan(values) | (marks.take(place, mode="clip") == values), values, between[place])
