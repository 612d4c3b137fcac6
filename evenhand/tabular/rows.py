"""Training rows as a search sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing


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

    def cell_sizes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's rows, weight and squared weight."""
        cells = 2 * len(self.slice_names)
        return (
            np.bincount(self.cell, None, cells),
            self.cell_totals().ravel(),
            np.bincount(self.cell, self.weight**2, cells),
        )

    def take(self, rows: np.ndarray) -> "Rows":
        arrays = (self.label[rows], self.slice[rows], self.weight[rows], self.unit[rows])
        return Rows(_safe_indexing(self.features, rows), *arrays, self.slice_names, self.classes)
