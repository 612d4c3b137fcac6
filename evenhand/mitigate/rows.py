"""A problem's rows: each one's outcome, and its membership of the slices, which may be a probability.

Everything that a search measures or weighs is a sum over cells. A cell is one slice within one band of the outcome.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from evenhand.core.errors import InputError
from evenhand.data.frames import TEXT
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.slicing import rows_by_code


@dataclass(frozen=True)
class Rows:
    """The rows that a model is fitted or judged on.

    Attributes:
        features: Whatever the estimator takes.
        outcome: What it predicts, in the form that the problem's loss takes.
        membership: The share of each row that belongs to each slice. A row's shares add up to 1.
        unit: Rows with the same one are never split apart.
    """

    features: Any
    outcome: np.ndarray
    membership: sparse.csr_array
    weight: np.ndarray
    unit: np.ndarray
    slice_names: list[str]

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def is_hard(self) -> bool:
        """Whether every row belongs to one slice only."""
        return bool(self.membership.nnz == len(self))

    @property
    def slice(self) -> np.ndarray:
        """Each row's slice by its number."""
        if not self.is_hard:
            raise InputError("this needs each row's group, and the groups are only probabilities.")
        return self.membership.indices

    def take(self, rows: np.ndarray) -> "Rows":
        return replace(
            self,
            features=_safe_indexing(self.features, rows),
            outcome=self.outcome[rows],
            membership=self.membership[rows],
            weight=self.weight[rows],
            unit=self.unit[rows],
        )

    def in_shares(self, membership: sparse.csr_array) -> "Rows":
        """The same rows in other slices, which have only numbers for names."""
        return replace(self, membership=membership, slice_names=list(map(str, range(membership.shape[1]))))

    def in_slices(self, rows: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """A group as a multiple of each slice, so that its sums follow from theirs.

        The group is these `rows`, each of which counts by any `factors`. It should be such a combination of the slices,
        and the nearest one is taken otherwise.
        """
        if self.is_hard and factors is None:
            return 1.0 * (np.bincount(self.slice[rows], minlength=len(self.slice_names)) > 0)
        return self._unmixing @ (np.bincount(rows, factors, len(self)) @ self.membership)

    @cached_property
    def _unmixing(self) -> np.ndarray:
        return np.linalg.pinv((self.membership.T @ self.membership).toarray(), rcond=1e-12, hermitian=True)

    def by_entry(self, values: np.ndarray) -> np.ndarray:
        """Each row's value, once for each slice that the row has a share in."""
        return values if self.is_hard else np.repeat(values, np.diff(self.membership.indptr))

    def entries(self, score: np.ndarray | None, decision: np.ndarray) -> Predictions:
        """For an audit, with the slices as one attribute. A row counts in each of its slices by its share."""
        names = pd.Index(range(len(self.slice_names))).astype(TEXT)
        return Predictions(
            {"slice": pd.Categorical.from_codes(self.membership.indices, names)},
            self.by_entry(self.outcome),
            None if score is None else self.by_entry(score),
            self.by_entry(decision),
            self.by_entry(self.weight) * self.membership.data,
        )


def hard_membership(slices: np.ndarray, count: int) -> sparse.csr_array:
    """From each row's slice by its number."""
    return sparse.csr_array((np.ones(len(slices)), slices, np.arange(len(slices) + 1)), shape=(len(slices), count))


class CellSizes(NamedTuple):
    """By slice and band: the rows, their weight, and the sum of their squared weights."""

    rows: np.ndarray
    weight: np.ndarray
    squares: np.ndarray


class Cells:
    """Sums of rows by slice and band. A flat array has the cells of the first slice first.

    There is an entry for each slice that a row has a share in. `number` is its cell, and `weight` that share of the
    row's weight.
    """

    def __init__(self, rows: Rows, band: np.ndarray, bands: int) -> None:
        self._rows = rows
        self.shape = len(rows.slice_names), bands
        self.size = len(rows.slice_names) * bands
        self.number = np.ravel_multi_index((rows.membership.indices, rows.by_entry(band)), self.shape)
        self.weight = rows.by_entry(rows.weight) * rows.membership.data
        self._is_plain = bool((self.weight == 1).all())

    def sum(self, values: np.ndarray) -> np.ndarray:
        """By slice and band, from a value for each row. The rows' weights play no part."""
        shared = self._rows.by_entry(values) * self._rows.membership.data
        return np.bincount(self.number, shared, self.size).reshape(self.shape)

    def sizes(self) -> CellSizes:
        weight = self._rows.weight
        return CellSizes(self.sum(np.ones(len(weight))), self.sum(weight), self.sum(weight**2))

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """Each row's weight in each cell, so that `values @ matrix` sums a whole batch of candidates."""
        return self._by_row(self.weight)

    def of_rows(self, values: np.ndarray) -> np.ndarray:
        """For each row: the mean of its cells' values, by its shares."""
        # Shares add up to 1 only within rounding, which must not make equal weights unequal.
        means = self._by_row(self._rows.membership.data) @ values
        return means if self._rows.is_hard else means.round(12)

    def histograms(self, bins: np.ndarray, count: int, part: np.ndarray | None = None) -> np.ndarray:
        """The weight by slice, band and bin, from each row's bin. `part` is how much of each row goes there."""
        weight = None if self._is_plain else self.weight
        if part is not None:
            weight = self.weight * self._rows.by_entry(part)
        places = self.number * count + self._rows.by_entry(bins)
        return np.bincount(places, weight, self.size * count).reshape(*self.shape, count)

    def members(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each cell: the numbers of its rows, and their weights in it."""
        row = self._rows.by_entry(np.arange(len(self._rows)))
        return [(row[entries], self.weight[entries]) for entries in rows_by_code(self.number, self.size)]

    def _by_row(self, entries: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((entries, self.number, self._rows.membership.indptr), (len(self._rows), self.size))
