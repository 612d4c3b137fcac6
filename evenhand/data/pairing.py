"""pandas inputs whose indexes hold the same rows in different orders, and which can so be paired in two ways."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evenhand.core.errors import listing


@dataclass(frozen=True)
class Disorder:
    """`indexes` has the arrays concerned, by name."""

    indexes: dict[str, pd.Index]

    @property
    def warning(self) -> str:
        (first, order), *others = self.indexes.items()
        differing = [name for name, index in others if not index.equals(order)]
        return (
            f"{first!r} has the same index as {listing(differing)}, but in another order. Rows are paired by position. "
            "To pair them by index, use .loc or .reindex; if position is meant, pass .to_numpy()."
        )

    def pairings(self, arrays: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The arrays paired by index. Those that have another index, or none, may follow any of the orders."""
        orders: list[pd.Index] = []
        for index in self.indexes.values():
            if index.is_unique and not any(map(index.equals, orders)):
                orders.append(index)
        has_others = any(values is not None and name not in self.indexes for name, values in arrays.items())
        for order in orders if has_others else orders[:1]:
            yield {**arrays, **{name: arrays[name].reindex(order) for name in self.indexes}}


def find_disorder(arrays: Mapping[str, Any]) -> Disorder | None:
    indexes = {name: one.index for name, one in arrays.items() if isinstance(one, pd.Series | pd.DataFrame)}
    for first in indexes.values():
        if any(not index.equals(first) and _has_same_rows(index, first) for index in indexes.values()):
            return Disorder({name: index for name, index in indexes.items() if _has_same_rows(index, first)})
    return None


def _has_same_rows(one: pd.Index, other: pd.Index) -> bool:
    if len(one) != len(other) or one.nlevels != other.nlevels:
        return False
    return bool(one.equals(other) or (one.isin(other).all() and other.isin(one).all()))
