"""The conditions that a search may set on a column, and how each is written in a groups file."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.fairness.results import WrittenCondition

MOST_CATEGORIES = 500
# Numbers are cut at their percentiles. The search tries only the coarse cuts, until it refines a group.
_QUANTILES = np.arange(1, 100) / 100
_COARSE_QUANTILES = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])
_MISSING_BIN = 0


class Span(NamedTuple):
    """The bins from `start` up to `stop`, or all others. `rivals` counts the column's spans of the same form."""

    start: int
    stop: int
    is_negated: bool
    rivals: int


@dataclass(frozen=True)
class Binned:
    """A column as numbered bins, of which the first has the rows with no value.

    Categories have a bin for each of their `values`, and a last one for any that are too rare. Numbers have a bin at
    each of their `edges` and one on either side of it, because both ends of a written range are inclusive.
    `coarse` has the positions of a few of the edges.
    """

    name: str
    bins: np.ndarray
    values: list[str]
    edges: np.ndarray | None = None
    coarse: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return len(self.values) + 2 if self.edges is None else 2 * len(self.edges) + 2

    def spans(self, *, is_fine: bool = False) -> list[Span]:
        missing = [Span(_MISSING_BIN, _MISSING_BIN + 1, is_negated, 2) for is_negated in (False, True)]
        if self.edges is None:
            count = len(self.values)
            negations = (False, True) if count > 2 else (False,)
            return missing + [Span(at, at + 1, negated, count) for negated in negations for at in range(1, count + 1)]
        on_edges = [2 * at + 2 for at in (range(len(self.edges)) if is_fine else self.coarse)]
        count = len(on_edges)
        up_to = [Span(1, at + 1, False, 2 * count) for at in on_edges]
        from_up = [Span(at, self.width, False, 2 * count) for at in on_edges]
        between = [Span(low, high + 1, False, count**2) for low in on_edges for high in on_edges if low <= high]
        return [*missing, *up_to, *from_up, *between]


class Clause(NamedTuple):
    """One condition: the column at this position is in one of these `bins` or, if negated, in none of them."""

    column: int
    bins: tuple[int, ...]
    is_negated: bool = False

    def holds(self, bins: np.ndarray, width: int) -> np.ndarray:
        allowed = np.full(width, self.is_negated)
        allowed[list(self.bins)] = not self.is_negated
        return allowed[bins]

    def written(self, column: Binned) -> WrittenCondition:
        if self.bins == (_MISSING_BIN,):
            return {"missing": not self.is_negated}
        if column.edges is None:
            values = [column.values[at - 1] for at in self.bins]
            return {"none_of": values} if self.is_negated else {"one_of": values}
        condition: WrittenCondition = {}
        if self.bins[0] > 1:
            condition["min"] = _plain(column.edges[self.bins[0] // 2 - 1])
        if self.bins[-1] < column.width - 1:
            condition["max"] = _plain(column.edges[self.bins[-1] // 2 - 1])
        return condition


def _plain(edge: float) -> float:
    return int(edge) if edge.is_integer() and abs(edge) < 2**53 else float(edge)


def bin_column(name: str, column: np.ndarray | pd.Categorical, counts: np.ndarray | None = None) -> Binned:
    """No outcome has a say in the bins, so all rows may. `counts` are those of a table of counts."""
    if isinstance(column, pd.Categorical):
        sizes = np.bincount(column.codes.astype(int) + 1, counts, len(column.categories) + 1)[1:]
        kept = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CATEGORIES])
        kept = kept[sizes[kept] >= FEWEST_PEOPLE]
        # The last entry is for the code -1, a missing value.
        lookup = np.array([len(kept) + 1] * len(sizes) + [_MISSING_BIN], dtype=np.uint16)
        lookup[kept] = np.arange(1, len(kept) + 1)
        return Binned(name, lookup[column.codes], list(column.categories[kept]))
    is_missing = np.isnan(column)
    ordered = np.sort(column[~is_missing])
    edges = _edges(ordered, _QUANTILES)
    coarse = np.unique(np.searchsorted(edges, _edges(ordered, _COARSE_QUANTILES)).clip(max=len(edges) - 1))
    below = np.searchsorted(edges, column)
    bins = 1 + 2 * below + (np.append(edges, np.nan)[below] == column)
    return Binned(name, np.where(is_missing, _MISSING_BIN, bins).astype(np.uint16), [], edges, tuple(coarse.tolist()))


def _edges(ordered: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    if len(distinct) <= len(quantiles):
        return distinct
    edges, repeats = np.unique(ordered[(quantiles * len(ordered)).astype(int)], return_counts=True)
    # A value that many rows share, such as a balance of 0, stays exact, and gets a cut on either side.
    shared = np.searchsorted(distinct, edges[repeats > 1])
    exact = distinct.take([*shared, *(shared - 1), *(shared + 1)], mode="clip")
    room = np.minimum(np.diff(edges, prepend=-np.inf), np.diff(edges, append=np.inf))
    rounded = [
        round(float(edge), -math.floor(math.log10(gap / 2)))
        for edge, gap in zip(edges, room, strict=True)
        if gap < np.inf
    ]
    return np.unique([*exact, *np.array(rounded)[(repeats == 1)[: len(rounded)]]])
