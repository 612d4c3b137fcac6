"""pandas inputs whose indexes put a row in different places, so that pairing them by position is in doubt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from evenhand.core.errors import listing
from evenhand.data.io.frames import Array


@dataclass(frozen=True)
class Disorder:
    """`indexes` has the arrays concerned, by name. They hold the same rows, or else share only some."""

    indexes: dict[str, pd.Index]
    has_same_rows: bool = True

    @property
    def warning(self) -> str:
        (first, order), *others = self.indexes.items()
        differing = [name for name, index in others if not index.equals(order)]
        found = (
            f"{first!r} has the same index as {listing(differing)}, but in another order."
            if self.has_same_rows
            else f"{first!r} shares only part of its index with {listing(differing)}, and in other places."
        )
        return (
            f"{found} Rows are paired by position. "
            "To pair them by index, use .loc or .reindex; if position is meant, pass .to_numpy()."
        )

    def pairings(self, arrays: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
        """The arrays paired by index. Those that have another index, or none, may follow any of the orders."""
        orders: list[pd.Index] = []
        for index in self.indexes.values():
            if self.has_same_rows and index.is_unique and not any(map(index.equals, orders)):
                orders.append(index)
        has_others = any(values is not None and name not in self.indexes for name, values in arrays.items())
        for order in orders if has_others else orders[:1]:
            yield {**arrays, **{name: arrays[name].reindex(order) for name in self.indexes}}


def find_disorder(arrays: Mapping[str, Array]) -> Disorder | None:
    indexes = {name: one.index for name, one in arrays.items() if isinstance(one, pd.Series | pd.DataFrame)}
    for first in indexes.values():
        if any(not index.equals(first) and _has_same_rows(index, first) for index in indexes.values()):
            return Disorder({name: index for name, index in indexes.items() if _has_same_rows(index, first)})
    # An index that merely counts the rows, as a new Series has, does not say who they are.
    named = {name: index for name, index in indexes.items() if not index.equals(pd.RangeIndex(len(index)))}
    for (first, one), (second, other) in combinations(named.items(), 2):
        if _moves_a_row(one, other):
            return Disorder({first: one, second: other}, has_same_rows=False)
    return None


def _moves_a_row(one: pd.Index, other: pd.Index) -> bool:
    """Whether some label is in both, but not at the same place."""
    if len(one) != len(other) or one.nlevels != other.nlevels or one.equals(other):
        return False
    own, theirs = (index.to_flat_index().astype(object) for index in (one, other))
    codes = own.append(theirs).factorize()[0].reshape(2, -1)
    return bool(((codes[0] != codes[1]) & one.isin(other)).any())


def _has_same_rows(one: pd.Index, other: pd.Index) -> bool:
    if len(one) != len(other) or one.nlevels != other.nlevels:
        return False
    return bool(one.equals(other) or (one.isin(other).all() and other.isin(one).all()))
