"""Who is compared with whom: each attribute's values, their intersections, and named groups."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Slice

NAMED = "named group"
EVERYONE_ELSE = "(everyone else)"
MAX_SLICES = 2_000
MAX_SLICES_IN_ALL = 20_000


@dataclass(frozen=True)
class Grouping:
    """Slices that are compared with each other, and the rising row numbers of each."""

    by: list[str]
    slices: list[Slice]
    rows: list[np.ndarray]


def everyone(rows: int) -> Grouping:
    """All rows as one slice."""
    return Grouping([], [{}], [np.arange(rows)])


def slice_name(values: Slice) -> str:
    return " × ".join(values.values())


def rows_by_code(codes: np.ndarray, count: int) -> list[np.ndarray]:
    # A stable sort of narrow integers is a radix sort.
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def rows_by_stratum(predictions: Predictions) -> dict[str | None, np.ndarray]:
    """Each stratum's row numbers. Without strata, all rows stand under None."""
    if (stratum := predictions.stratum) is None:
        return {None: np.arange(len(predictions))}
    return dict(zip(stratum.categories, rows_by_code(stratum.codes, len(stratum.categories)), strict=True))


def strata(predictions: Predictions) -> Iterator[tuple[str, Predictions]]:
    """Each stratum's name and rows, if there are strata."""
    if predictions.stratum is not None:
        for name, rows in rows_by_stratum(predictions).items():
            yield str(name), predictions.take(rows)


def _cells(attributes: dict[str, pd.Categorical]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell in the intersection of all attributes, and each cell's category codes."""
    if not attributes:
        return np.zeros(0, dtype=int), np.zeros((1, 0), dtype=int)
    shape = [len(values.categories) for values in attributes.values()]
    cell, present = pd.factorize(np.ravel_multi_index([v.codes for v in attributes.values()], shape), sort=True)
    if len(present) > MAX_SLICES:
        raise InputError(
            f"{listing(attributes)} together make {len(present):,} slices; the limit is {MAX_SLICES:,}. "
            "Audit fewer attributes at once, or join values with `merge` or `bins`."
        )
    return cell, np.column_stack(np.unravel_index(present, shape))


def subsets(count: int) -> list[Sequence[int]]:
    return [subset for size in range(count) for subset in combinations(range(count), size + 1)]


def count_slices(predictions: Predictions) -> int:
    """In all groupings, strata, classes and stages."""
    codes = _cells(predictions.attributes)[1]
    if (finest := len(codes) * math.prod(len(one.groups) for one in predictions.estimated.values())) > MAX_SLICES:
        raise InputError(f"{listing(predictions.groups)} together make {finest:,} slices; the limit is {MAX_SLICES:,}.")
    slices = sum(len(np.unique(codes[:, subset], axis=0)) for subset in subsets(codes.shape[1]))
    # An estimated attribute is also taken alone, and crossed with every known slice.
    slices = (1 + slices) * math.prod(1 + len(one.groups) for one in predictions.estimated.values()) - 1
    stratum_count = 0 if predictions.stratum is None else len(predictions.stratum.categories)
    return (
        (slices + len(predictions.named))
        * (1 + stratum_count)
        * (1 + len(predictions.classes) + len(predictions.stages))
    )


def refuse_too_many_slices(predictions: Predictions) -> None:
    if (total := count_slices(predictions)) > MAX_SLICES_IN_ALL:
        raise InputError(
            f"the attributes, strata, classes and stages make {total:,} slices; the limit is {MAX_SLICES_IN_ALL:,}."
        )


def groupings(predictions: Predictions) -> Iterator[Grouping]:
    names = list(predictions.attributes)
    categories = [list(values.categories) for values in predictions.attributes.values()]
    cell_of_row, codes_of_cell = _cells(predictions.attributes)
    for subset in subsets(len(names)):
        by = [names[index] for index in subset]
        codes_of_slice, slice_of_cell = np.unique(codes_of_cell[:, subset], axis=0, return_inverse=True)
        slices = [
            {names[index]: categories[index][code] for index, code in zip(subset, codes, strict=True)}
            for codes in codes_of_slice
        ]
        yield Grouping(by, slices, rows_by_code(slice_of_cell[cell_of_row], len(slices)))
    # A lone named group has nobody else to be compared with.
    masks = with_everyone_else(predictions.named) if len(predictions.named) == 1 else predictions.named
    if named := {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}:
        yield Grouping([NAMED], [{NAMED: name} for name in named], list(named.values()))


def with_everyone_else(named: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The named groups, and one more of the rows that are in none of them."""
    return {**named, EVERYONE_ELSE: ~np.any(list(named.values()), axis=0)}
