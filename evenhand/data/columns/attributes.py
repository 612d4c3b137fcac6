"""Sensitive attributes: columns as the groups that people fall into."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from evenhand.core.config import OneOrMore, Settings, Text, Texts
from evenhand.core.errors import InputError
from evenhand.core.options import ROWS_AND_GROUPS, Option, parse_bins, parse_merges, refusing
from evenhand.data.columns.categories import bin_numbers, merge_categories, read_categories, show_missing
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.frames import TEXT
from evenhand.data.table import IN_DATASET_YAML, Table, first_repeat

MAX_ATTRIBUTES = 6
MAX_GROUPS = 500
# With more values than this, a quantity is cut into bands.
MOST_UNBANDED = 10
NOT_FOR_ARRAYS = refusing("`fit` takes the arrays themselves", "estimator")
OF_THE_DATA_SET = IN_DATASET_YAML | NOT_FOR_ARRAYS


def _increasing(edges: list[float]) -> list[float]:
    if not edges or any(low >= high for low, high in pairwise(edges)):
        raise ValueError("give the edges between the bands, in increasing order, such as [25, 45].")
    return edges


class Regrouping(Settings):
    """How raw columns become groups: `merge` joins categories, `bins` cuts numbers into bands."""

    merge: Annotated[
        dict[Text, dict[Text, Texts]],
        Option(
            "COL:NEW=OLD,...",
            "Join values into one; * is all the rest.",
            ROWS_AND_GROUPS,
            more="It is for attributes, strata, labels and decisions. In a file: `{race: {Other: [Asian, Mixed]}}`.",
            parse=parse_merges,
            refused=NOT_FOR_ARRAYS,
        ),
    ] = {}
    bins: Annotated[
        dict[Text, Annotated[list[float], OneOrMore, AfterValidator(_increasing)]],
        Option(
            "COL=EDGE,...",
            "Cut a number into bands, as in age=25,45.",
            ROWS_AND_GROUPS,
            more="In a file: `{age: [25, 45]}`.",
            parse=parse_bins,
            refused=NOT_FOR_ARRAYS,
        ),
    ] = {}

    def regrouped_columns(self, table: Table) -> set[str]:
        return {table.column(name) for name in (*self.merge, *self.bins)}

    def categories(self, table: Table, name: str, *, strict: bool = True, outcome: bool = False) -> pd.Categorical:
        """`strict` refuses a `merge` that names an absent value, which is usually a slip. `outcome` is for labels."""
        column = table.column(name)
        edges = next((edges for key, edges in self.bins.items() if table.column(key) == column), None)
        merge = next((merge for key, merge in self.merge.items() if table.column(key) == column), None)
        if edges:
            values = bin_numbers(read_numbers(table, name), edges)
        else:
            values = read_categories(table, name, outcome=outcome)
        return merge_categories(values, merge, name, strict=strict) if merge else values


def read_attributes(table: Table, names: Sequence[str], regrouping: Regrouping) -> dict[str, pd.Categorical]:
    if len(names) > MAX_ATTRIBUTES:
        raise InputError(f"{len(names)} sensitive attributes are named; the limit is {MAX_ATTRIBUTES}.")
    if repeat := first_repeat(map(table.column, names)):
        raise InputError(f"the column {repeat!r} is named twice as a sensitive attribute.")
    attributes = {}
    for name in names:
        attributes[name] = show_missing(regrouping.categories(table, name))
        if (count := len(attributes[name].categories)) > MAX_GROUPS:
            raise InputError(
                f"{name!r} has {count:,} different values; the limit for an attribute is {MAX_GROUPS}. "
                "Is it an identifier? Cut a number into bands with `bins`, or join categories with `merge`."
            )
    return attributes


def band_edges(table: Table, name: str) -> list[float]:
    """Round numbers that cut a quantity into about three equal bands."""
    numbers = read_numbers(table, name)
    numbers = numbers[~np.isnan(numbers)]
    if len(np.unique(numbers)) < 2:
        raise InputError(f"{name!r} does not hold different numbers, so it can't be cut into bands.")
    # Where half the rows are at the least value, such as no income, the others are cut.
    spread = numbers if np.median(numbers) > numbers.min() else numbers[numbers > numbers.min()]
    thirds = np.quantile(spread, [1 / 3, 2 / 3])
    digits = -int(np.floor(np.log10(np.ptp(thirds) or numbers.std()))) + 1
    digits = min(digits, 0) if (numbers % 1 == 0).all() else digits
    return [int(edge) if edge.is_integer() else edge for edge in np.unique(thirds.round(digits)).tolist()]


def intersect(sensitive: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Each row's slice in the intersection of all attributes, and the slices' names."""
    if sensitive.columns.empty:
        return np.zeros(len(sensitive), dtype=int), ["everyone"]
    grouped = sensitive.groupby(list(sensitive), observed=True)
    names = grouped.size().index.to_frame().astype(TEXT).agg(" × ".join, axis=1)
    return grouped.ngroup().to_numpy(), names.tolist()


def crossed(*columns: pd.Categorical | np.ndarray | None) -> pd.Categorical:
    """A category for each combination. An array holds codes."""
    codes = np.zeros(1, dtype=np.int64)
    for column in columns:
        if column is not None:
            own = pd.factorize(column)[0]
            codes = pd.factorize(codes * (own.max() + 1) + own)[0]
    return pd.Categorical.from_codes(codes, pd.RangeIndex(codes.max() + 1))
