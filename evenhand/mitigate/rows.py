"""Training rows as a search sees them. A cell is the rows of one slice with one label."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from evenhand.data.frames import TEXT
from evenhand.fairness.predictions import Predictions


class CellSizes(NamedTuple):
    """For each cell: its rows, their weight, and the sum of their squared weights."""

    rows: np.ndarray
    weight: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, cell: np.ndarray, weight: np.ndarray, cells: int) -> Self:
        return cls(
            np.bincount(cell, None, cells), np.bincount(cell, weight, cells), np.bincount(cell, weight**2, cells)
        )


@dataclass(frozen=True)
class Rows:
    """`features` is whatever the estimator takes. Rows with the same `unit` are never split apart."""

    features: Any
    label: np.ndarray
    slice: np.ndarray
    weight: np.ndarray
    unit: np.ndarray
    slice_names: list[str]
    # The negative and the positive label, as the estimator should see them.
    classes: tuple[Any, Any] = (0, 1)

    def __len__(self) -> int:
        return len(self.label)

    @property
    def cell(self) -> np.ndarray:
        """Each row's slice and label as one number: twice the slice, plus the label."""
        return 2 * self.slice + self.label

    def cell_totals(self) -> np.ndarray:
        """The weight of each slice's negatives and positives."""
        return np.bincount(self.cell, self.weight, 2 * len(self.slice_names)).reshape(-1, 2)

    def cell_sizes(self) -> CellSizes:
        cells = 2 * len(self.slice_names)
        return CellSizes.of(self.cell, self.weight, cells)

    def take(self, rows: np.ndarray) -> "Rows":
        return replace(
            self,
            features=_safe_indexing(self.features, rows),
            label=self.label[rows],
            slice=self.slice[rows],
            weight=self.weight[rows],
            unit=self.unit[rows],
        )

    def predictions(self, score: np.ndarray | None, decision: np.ndarray) -> Predictions:
        """As an audit takes them, with the slices as one attribute."""
        slices = pd.Categorical.from_codes(self.slice, pd.Index(range(len(self.slice_names))).astype(TEXT))
        return Predictions({"slice": slices}, self.label, score, decision, self.weight)
