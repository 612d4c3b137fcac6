"""Predictions in pieces, reduced to one entry for each kind of row and band of scores. Entries add up exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.joining import refuse_different_columns
from evenhand.data.numbers import read_numbers, read_weights
from evenhand.data.pieces import Piece, read_piece
from evenhand.data.table import ReadOptions, Table
from evenhand.data.witnesses import witnesses
from evenhand.fairness.traces import Traces, trace

MAX_KINDS = 200_000
SUMS = {"count": "sum", "weight": "sum", "squares": "sum", "mass": "sum", "low": "min", "high": "max"}
BAND_BITS = 24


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


@dataclass(frozen=True)
class Tally:
    """`kinds` has one row for each kind, as the file spells it. An entry's key is its kind and its band."""

    kinds: Table
    entries: pd.DataFrame
    witnesses: Table
    traces: Traces


def _read(layout: Layout, piece: Piece, needed: list[str], also: Sequence[str] = ()) -> Table:
    table = read_piece(piece, layout.options, [*needed, *also])
    refuse_different_columns(layout.header, table, needed)
    return table


def score_quantiles(layout: Layout, piece: Piece) -> tuple[np.ndarray, int]:
    assert layout.score
    score = np.sort(read_numbers(_read(layout, piece, [layout.score]), layout.score, required=True))
    return score[np.unique(np.linspace(0, len(score) - 1, layout.quantiles).astype(int))], len(score)


def tally(layout: Layout, piece: Piece) -> Tally:
    table = _read(layout, piece, layout.needed, layout.identifiers)
    columns = {
        name: table.cells[table.column(name)] if cuts is None else _snapped(read_numbers(table, name), cuts)
        for name, cuts in layout.kinds.items()
    }
    kind = np.zeros(len(table), dtype=np.int64)
    for column in columns.values():
        codes, values = pd.factorize(column, use_na_sentinel=False)
        kind = pd.factorize(kind * len(values) + codes)[0]
    refuse_too_many_kinds(int(kind.max()) + 1, layout)
    score = read_numbers(table, layout.score, required=True) if layout.score else np.zeros(len(table))
    weight = read_weights(table, layout.weight, all_zero=True) if layout.weight else np.ones(len(table))
    parts = {"count": np.ones(len(table), int), "weight": weight, "squares": weight**2, "mass": weight * score}
    key = (kind << BAND_BITS) + np.searchsorted(layout.edges, score, side="right")
    entries = pd.DataFrame(parts | {"low": score, "high": score}, copy=False).groupby(key, sort=False).agg(SUMS)
    # Kinds are numbered as they first appear.
    first = np.flatnonzero(np.diff(np.maximum.accumulate(kind), prepend=-1))
    kinds = table.take(first)
    kinds.cells = pd.DataFrame({name: pd.Series(one).iloc[first] for name, one in columns.items()}).reset_index(
        drop=True
    )
    kinds.value_codes = {name: codes for name, codes in table.value_codes.items() if layout.kinds.get(name, []) is None}
    traces = trace(table, layout.identifiers, score if layout.score else None, key)
    return Tally(kinds, entries, witnesses(table, layout.numbers), traces)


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
