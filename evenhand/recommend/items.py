"""What is known of the items besides their identifiers: names, categories and features."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NotRequired

import numpy as np
import pandas as pd
from typing_extensions import TypedDict

from evenhand.core.config import Text, Texts
from evenhand.core.errors import InputError, counted, listing
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.categories import MISSING, read_categories, show_missing, value_key
from evenhand.data.columns.dates import holds_dates
from evenhand.data.columns.labels import read_complete
from evenhand.data.columns.numbers import is_numeric, parse_numbers
from evenhand.data.columns.sets import read_sets, with_lists_as_text
from evenhand.data.features.encoder import MAX_CATEGORIES, fit_encoder
from evenhand.data.features.inputs import read_features
from evenhand.data.features.new_rows import options_set
from evenhand.data.io.reader import read_table
from evenhand.data.table import ReadOptions, Table
from evenhand.messages import features as said

MOST_TRAITS = 48


class ItemsSpec(ReadOptions):
    """Columns of the table at `path`, which has a row for each item, or else of the log itself.

    In a table of their own, the `id` has the action's name and all other columns are `features`, unless these say
    otherwise. A cell may list several categories, and shows its own `separator` unless that is given.
    """

    path: Text | None = None
    id: Text | None = None
    name: Text | None = None
    category: Text | None = None
    features: Texts | None = None
    categorical: Texts = []
    separator: str | None = None

    def columns_in_the_log(self) -> list[str]:
        return [] if self.path else [*filter(None, [self.name, self.category]), *(self.features or [])]


class Items(TypedDict):
    """Each list follows the data set's actions. No two `names` are alike.

    Where any item is in several `categories`, each has a list. `traits` are the features and the category as a few
    centred numbers, the most telling first.
    """

    names: NotRequired[list[str]]
    categories: NotRequired[list[str] | list[list[str]]]
    traits: NotRequired[list[list[float]]]


class _Source(NamedTuple):
    """A table, and the number of each row's action."""

    table: Table
    action: np.ndarray


def read_items(spec: ItemsSpec, folder: Path, log: Table, column: str, action: pd.Categorical) -> tuple[Items, Table]:
    """With the table that they came from. `column` holds the log's actions."""
    actions = list(action.categories)
    source = _own_table(spec, folder, log, column, actions) if spec.path else _Source(log, action.codes)
    table = source.table
    features = _feature_names(spec, table, column)
    category = spec.category and table.column(spec.category)
    described = list(dict.fromkeys([*features, *filter(None, [category])]))
    sets = {name: found for name in described if (found := _sets_in(table, name, spec.separator, name == category))}
    for name in dict.fromkeys([*filter(None, [spec.name]), *described]):
        codes = pd.factorize(pd.Series(sets[name]))[0] if name in sets else read_categories(table, name).codes
        _refuse_two_answers(source, name, pd.Series(codes), actions)
    first_rows = np.unique(source.action, return_index=True)[1]
    one_each, sets = table.take(first_rows), {name: [rows[row] for row in first_rows] for name, rows in sets.items()}
    for name, of_items in sets.items():
        if max(map(len, of_items)) > 1:
            table.note(said.items_in_several(name, sorted(set().union(*of_items))))

    items = Items()
    if spec.name:
        items["names"] = _distinct_names(read_categories(one_each, spec.name), actions)
    if category in sets:
        items["categories"] = [list(own) or [MISSING] for own in sets[category]]
    elif category:
        items["categories"] = list(show_missing(read_categories(one_each, category)))
    encoded = list(map(_indicators, sets.values()))
    if plain := [name for name in described if name not in sets]:
        coded = [*spec.categorical, *filter(None, [category])]
        frame, _ = read_features(one_each, plain, Regrouping(), coded, are_listed=True)
        encoded.append(fit_encoder(frame).transform(frame))
        if as_words := [name for name in frame.select_dtypes(exclude="number") if name not in map(table.column, coded)]:
            table.note(said.item_features_as_categories(as_words))
    if encoded:
        items["traits"] = _traits(np.hstack(encoded)).round(5).tolist()
    if spec.path:
        log.notes += [said.in_items_file(Path(table.name).name, note) for note in table.notes]
    return items, table


def _own_table(spec: ItemsSpec, folder: Path, log: Table, column: str, actions: list[str]) -> _Source:
    table = read_table(folder / Path(spec.path or "").expanduser(), ReadOptions.model_validate(options_set(spec)))
    if not (spec.id or table.find(column)):
        raise InputError(
            f"{table.name} has no column {column!r}. Set `items.id` to the one that identifies an item: they are "
            f"{listing(table.cells, most=30)}."
        )
    ids = read_complete(table, spec.id or column)
    action = pd.Index(map(value_key, actions)).get_indexer([*map(value_key, ids.categories)])[ids.codes]
    if absent := [actions[index] for index in np.setdiff1d(np.arange(len(actions)), action)]:
        raise InputError(
            f"{table.name} lacks {counted(len(absent), 'item')} of the log: {listing(absent)}. It has "
            f"{listing(ids.categories)}. Add them, or leave their rows out with `filter`."
        )
    if unlogged := len(np.unique(ids.codes[action < 0])):
        log.note(said.items_never_logged(unlogged, Path(table.name).name))
    return _Source(table.take(np.flatnonzero(action >= 0)), action[action >= 0])


def _feature_names(spec: ItemsSpec, table: Table, column: str) -> list[str]:
    if spec.features is not None or not spec.path:
        return [table.column(name) for name in spec.features or []]
    taken = {*table.unnamed, *(table.column(name) for name in (spec.id or column, spec.name) if name)}
    return [name for name in table.cells if name not in taken]


def _sets_in(table: Table, name: str, separator: str | None, is_category: bool) -> list[tuple[str, ...]] | None:
    """A comma or a slash may also be part of a feature's numbers or dates."""
    texts = replace(with_lists_as_text(table, name), notes=[])
    if not is_category and (holds_dates(texts, name) or is_numeric(parse_numbers(texts, name))):
        return None
    return read_sets(table, name, separator)


def _indicators(sets: list[tuple[str, ...]]) -> np.ndarray:
    """A column for each of the commonest values."""
    common = [value for value, _ in Counter(value for own in sets for value in own).most_common(MAX_CATEGORIES)]
    return np.array([[value in own for value in common] for own in sets], dtype=float)


def _refuse_two_answers(source: _Source, name: str, codes: pd.Series, actions: list[str]) -> None:
    if (differs := codes != codes.groupby(source.action).transform("first")).any():
        row = int(differs.to_numpy().argmax())
        raise InputError(
            f"{source.table.place(row)}: the item {actions[source.action[row]]!r} has another {name!r} than in an "
            "earlier row. What describes an item must be the same in all its rows."
        )


def _distinct_names(names: pd.Categorical, actions: list[str]) -> list[str]:
    """A name that could mean another item gets its identifier, and so does an item without a name."""
    given = [action if pd.isna(name) else name for name, action in zip(names, actions, strict=True)]
    uses = Counter(key for pair in zip(given, actions, strict=True) for key in set(map(value_key, pair)))
    return [
        name if uses[value_key(name)] == 1 else f"{name} ({action})"
        for name, action in zip(given, actions, strict=True)
    ]


def _traits(encoded: np.ndarray) -> np.ndarray:
    left, sizes, _ = np.linalg.svd(encoded - encoded.mean(axis=0), full_matrices=False)
    return (left * sizes)[:, sizes > 1e-6][:, :MOST_TRAITS]
