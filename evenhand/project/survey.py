"""What a first look at a user's table can tell: its types and its traps."""

import re
from collections.abc import Iterator

import numpy as np

from evenhand.core.errors import listing
from evenhand.data.about import FeatureAbout
from evenhand.data.columns.dates import holds_dates
from evenhand.data.columns.numbers import numbers_if_numeric
from evenhand.data.columns.texts import TEXT
from evenhand.data.dataset import Dataset
from evenhand.data.table import Table, column_key

TINY_TEST_ROWS = 30
_NAMED_LIKE_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|ssn|nr|no|number|ref|index|row)\W*$|^id[\W_])|[a-z](Id|ID)$"
)
_PLAINLY_AN_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|ssn)$)|[a-z](Id|ID)$")
_NAMED_LIKE_A_WEIGHT = re.compile(r"(sample|sampling|survey|person|case|final|fnl|per)?(weights?|wgt|wt)")


def is_identifier(table: Table, name: str) -> bool:
    """Text that differs in nearly every row, a running number, or many values under a name such as customer_id."""
    values = table.cells[name].astype(TEXT).replace("", None).dropna()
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


def is_named_like_a_weight(name: str) -> bool:
    return bool(_NAMED_LIKE_A_WEIGHT.fullmatch(column_key(name)))


def describe_types(dataset: Dataset[FeatureAbout]) -> Iterator[str]:
    for kind, plural in {"number": "numbers", "date": "dates", "category": "categories"}.items():
        if names := [name for name, about in dataset.about["inputs"].items() if about["type"] == kind]:
            yield f"features read as {plural}: {listing(names, most=30)}."


def tiny_slices(dataset: Dataset[FeatureAbout]) -> list[str]:
    codes, names = dataset.slices()
    sizes = np.bincount(codes[dataset.mask("test")], minlength=len(names))
    return [name for name, size in zip(names, sizes, strict=True) if size < TINY_TEST_ROWS]
