"""What a first look at a user's table can tell: its types, its positive label, and its traps."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from evenhand.core.errors import listing
from evenhand.data.association import levels_of
from evenhand.data.categories import value_key
from evenhand.data.dataset import Dataset
from evenhand.data.dates import holds_dates
from evenhand.data.labels import TRUTH, read_complete, refuse_one_class
from evenhand.data.numbers import numbers_if_numeric
from evenhand.data.table import Table

MOST_NUMERIC_GROUPS = 10
LEAKS_FROM_AUC = 0.97
TINY_TEST_ROWS = 30
_NAMED_LIKE_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|ssn|nr|no|number|ref|index|row)\W*$|^id[\W_])|[a-z](Id|ID)$"
)
_PLAINLY_AN_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|ssn)$)|[a-z](Id|ID)$")


def is_identifier(table: Table, name: str) -> bool:
    """Text that differs in nearly every row, a running number, or many values under a name such as customer_id."""
    values = table.cells[name].astype("str").replace("", None).dropna()
    distinct = values.nunique()
    if distinct < 20 or holds_dates(table, name):
        return False
    if _PLAINLY_AN_ID.search(name) and distinct > len(values) / 20:
        return True
    if distinct < 0.9 * len(values):
        return False
    numbers = numbers_if_numeric(table, name)
    if numbers is None or _NAMED_LIKE_AN_ID.search(name):
        return True
    numbers = np.unique(numbers[~np.isnan(numbers)])
    return bool((numbers % 1 == 0).all() and np.median(np.diff(numbers)) == 1)


def guess_positive(table: Table, name: str) -> tuple[str | None, bool]:
    """The positive one of two values, and whether that is plain from its spelling. Otherwise it is the rarer."""
    values = read_complete(table, name)
    refuse_one_class(name, values)
    keys = [value_key(value) for value in values.categories]
    truths = [TRUTH.get(key, {"positive": True, "negative": False}.get(key)) for key in keys]
    if set(truths) == {True, False}:
        return values.categories[truths.index(True)], True
    return values.categories[np.bincount(values.codes).argmin()] if len(keys) == 2 else None, False


def band_edges(table: Table, name: str) -> list[float] | None:
    """Round numbers that cut a numeric attribute into about three equal bands."""
    numbers = numbers_if_numeric(table, name)
    if numbers is None or len(np.unique(numbers := numbers[~np.isnan(numbers)])) <= MOST_NUMERIC_GROUPS:
        return None
    thirds = np.quantile(
        numbers if np.median(numbers) > numbers.min() else numbers[numbers > numbers.min()], [1 / 3, 2 / 3]
    )
    digits = -int(np.floor(np.log10(np.ptp(thirds) or numbers.std()))) + 1
    digits = min(digits, 0) if (numbers % 1 == 0).all() else digits
    return [int(edge) if edge.is_integer() else edge for edge in np.unique(thirds.round(digits)).tolist()]


def leaks(features: pd.DataFrame, label: np.ndarray) -> dict[str, float]:
    """Features that alone nearly give the label away, with their AUC. One half of the rows predicts the other."""
    half, found = np.random.default_rng(0).random(len(label)) < 0.5, {}
    for name, column in features.items():
        levels, guess = levels_of(column), np.zeros(len(label))
        for known in (half, ~half):
            counts, sums = (np.bincount(levels[known], weights, levels.max() + 1) for weights in (None, label[known]))
            guess[~known] = ((sums + label.mean()) / (counts + 1))[levels[~known]]
        auc = roc_auc_score(label, guess)
        if pd.api.types.is_numeric_dtype(column):
            auc = max(auc, 0.5 + abs(roc_auc_score(label, column.fillna(column.median()).fillna(0)) - 0.5))
        if auc >= LEAKS_FROM_AUC:
            found[str(name)] = auc
    return found


def describe_types(dataset: Dataset) -> Iterator[str]:
    for kind, plural in {"number": "numbers", "date": "dates", "category": "categories"}.items():
        if names := [name for name, about in dataset.about["inputs"].items() if about["type"] == kind]:
            yield f"features read as {plural}: {listing(names, most=30)}."


def tiny_slices(dataset: Dataset) -> list[str]:
    codes, names = dataset.slices()
    sizes = np.bincount(codes[dataset.mask("test")], minlength=len(names))
    return [name for name, size in zip(names, sizes, strict=True) if size < TINY_TEST_ROWS]
