"""Arrays and data frames from Python callers, as the tables that files give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import MAX_ATTRIBUTES
from evenhand.data.frames import Array, to_pandas
from evenhand.data.table import ReadOptions, Table, first_repeat, table_of

INDEX_COLUMN = "the index"


def attribute_columns(
    features: Any, argument: str = "sensitive_features", stem: str = "sensitive_feature_"
) -> dict[str, Array]:
    """`sensitive_features` in any of the shapes that fairlearn takes, and under the names that it gives."""
    features = to_pandas(features)
    if isinstance(features, pd.DataFrame | Mapping):
        if repeat := first_repeat(map(str, features)):
            raise InputError(f"{argument} has two columns named {repeat!r}.")
        return {str(name): features[name] for name in features}
    if isinstance(features, pd.Series):
        return {f"{stem}0" if features.name is None else str(features.name): features}
    if isinstance(features, list | tuple) and _are_columns(features):
        named = [one for column in features for one in attribute_columns(column, argument, stem).items()]
        names = [f"{stem}{at}" if name == f"{stem}0" else name for at, (name, _) in enumerate(named)]
        if repeat := first_repeat(names):
            raise InputError(f"{argument} has two columns named {repeat!r}.")
        return {name: values for name, (_, values) in zip(names, named, strict=True)}
    if _dimensions(features) not in (1, 2):
        raise InputError(f"{argument} needs the values themselves, one for each row.")
    frame = pd.DataFrame(features)
    return {f"{stem}{index}": frame.iloc[:, index] for index in range(frame.shape[1])}


def _are_columns(values: Sequence[Any]) -> bool:
    """As in [sex, race]. Lists that are short, or more than they are long, are rows, as they are to fairlearn."""
    shortest = max(len(values), MAX_ATTRIBUTES)
    return bool(values) and all(
        isinstance(one, pd.Series) or (np.ndim(one) == 1 and len(one) > shortest) for one in map(to_pandas, values)
    )


def _dimensions(values: Any) -> int | None:
    """None for lists of different lengths."""
    try:
        return int(np.ndim(values))
    except ValueError:
        return None


class NamedArrays:
    """A call's arrays, each under the name of the column that it becomes."""

    def __init__(self, attributes: Mapping[str, Array]) -> None:
        self.arrays = dict(attributes)

    def add(self, role: str, values: Array) -> str | None:
        if values is None:
            return None
        name = f"({role})"
        if name in self.arrays:
            raise InputError(f"a sensitive feature can't be named {name!r}.")
        self.arrays[name] = values
        return name

    def add_several(self, role: str, values: Any) -> list[str]:
        """One array, or several as a data frame or a dict. They keep their names, unless those are taken."""
        values = to_pandas(values)
        if not isinstance(values, pd.DataFrame | Mapping) and _dimensions(values) in (0, 1):
            return [*filter(None, [self.add(role, values)])]
        columns = attribute_columns(values, role, f"{role}_")
        names = [f"{name} ({role})" if name in self.arrays else name for name in columns]
        self.arrays |= dict(zip(names, columns.values(), strict=True))
        return names

    def add_or_share(self, role: str, values: Any) -> list[str]:
        """Columns that must keep their names. One that is already there under its name is not added again."""
        columns = {} if values is None else attribute_columns(values, role, f"{role}_")
        for name, column in columns.items():
            held = self.arrays.setdefault(name, column)
            if held is not column and not _as_texts(held).equals(_as_texts(column)):
                raise InputError(f"{role} has a column {name!r} that differs from the other of that name. Rename one.")
        return list(columns)


def _as_texts(values: Array) -> pd.Series:
    return pd.Series(to_pandas(values)).astype(str).reset_index(drop=True)


def table_of_arrays(arrays: Mapping[str, Array], source: str, options: ReadOptions | None = None) -> Table:
    """Arrays are matched by position, never by index. Any that is None is left out."""
    columns, repeating = {}, None
    for name, values in arrays.items():
        if values is None:
            continue
        values = to_pandas(values)
        if isinstance(values, pd.Series | pd.DataFrame) and not values.index.is_unique:
            repeating = values.index
        if _dimensions(values) is None:
            raise InputError(f"{name} needs one value a row, but holds lists of different lengths.")
        if np.ndim(values) == 2 and np.shape(values)[1] == 1:
            values = np.asarray(values)[:, 0]
        if np.ndim(values) != 1:
            raise InputError(f"{name} needs one value a row, but its shape is {np.shape(values)}.")
        columns[name] = pd.Series(values).reset_index(drop=True)
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) != 1 or not all(lengths.values()):
        by_length = {length: [name for name in lengths if lengths[name] == length] for length in lengths.values()}
        found = " and ".join(f"{length:,} in {listing(names, most=4)}" for length, names in by_length.items())
        raise InputError(f"the arrays need the same length, above 0, but it is {found}.")
    table = table_of(pd.DataFrame(columns), source)
    table.options = options or table.options
    if repeating is not None and INDEX_COLUMN not in columns:
        # It is kept as an identifier, which may show that rows are copies.
        table.cells[INDEX_COLUMN] = repeating.factorize()[0]
        table.unnamed.append(INDEX_COLUMN)
    return table


@dataclass(frozen=True)
class IndexMismatch:
    """pandas inputs whose indexes put a row in different places, so that pairing them by position is in doubt.

    `indexes` has the arrays concerned, by name. They hold the same rows, or else share only some.
    """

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


def find_index_mismatch(arrays: Mapping[str, Array]) -> IndexMismatch | None:
    indexes = {name: one.index for name, one in arrays.items() if isinstance(one, pd.Series | pd.DataFrame)}
    for first in indexes.values():
        if any(not index.equals(first) and _has_same_rows(index, first) for index in indexes.values()):
            return IndexMismatch({name: index for name, index in indexes.items() if _has_same_rows(index, first)})
    # An index that merely counts the rows, as a new Series has, does not say who they are.
    named = {name: index for name, index in indexes.items() if not index.equals(pd.RangeIndex(len(index)))}
    for (first, one), (second, other) in combinations(named.items(), 2):
        if _moves_a_row(one, other):
            return IndexMismatch({first: one, second: other}, has_same_rows=False)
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
