"""A weighted least-squares fit on slices and other columns, in which a column may have hundreds of categories."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

# Directions in which the scaled columns vary less than this are taken for exact dependence.
DEPENDENCE = 1e-10
_CELLS_AT_ONCE = 2**22


def _indicators(codes: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(len(codes), count))


def _encoded(column: np.ndarray | pd.Categorical) -> sparse.csr_array:
    """A missing value is a category of its own, among numbers too."""
    if isinstance(column, pd.Categorical):
        codes, present = pd.factorize(column.codes, sort=True)
        return _indicators(codes, len(present))
    is_missing = np.isnan(column)
    known = column[~is_missing]
    centred = np.where(is_missing, 0, column - (np.median(known) if len(known) else 0))
    return sparse.csr_array(np.column_stack([centred, is_missing]))


class Design:
    """The first columns of `matrix` mark the slices. `blocks` has each named column's positions in it."""

    def __init__(
        self, sizes: Sequence[int], columns: Mapping[str, np.ndarray | pd.Categorical], weight: np.ndarray
    ) -> None:
        """The rows are in the order of the slices, which have these `sizes`."""
        parts = [_indicators(np.repeat(np.arange(len(sizes)), sizes), len(sizes)), *map(_encoded, columns.values())]
        starts = np.cumsum([part.shape[1] for part in parts])
        self.blocks = {name: slice(start, end) for name, start, end in zip(columns, starts, starts[1:], strict=False)}
        self.matrix = sparse.hstack(parts, format="csr")
        self.weight = weight

        gram = (self.matrix.T @ self.matrix.multiply(weight[:, None])).toarray()
        lengths = np.sqrt(np.diag(gram))
        self._lengths = np.where(lengths > 0, lengths, 1)
        spread, directions = np.linalg.eigh(gram / np.outer(self._lengths, self._lengths))
        varies = spread > DEPENDENCE * spread.max()
        self._undetermined = directions[:, ~varies]
        scaled = directions[:, varies] / self._lengths[:, None]
        self._inverse = (scaled / spread[varies]) @ scaled.T

    def coefficients(self, values: np.ndarray) -> np.ndarray:
        return self._inverse @ (self.matrix.T @ (self.weight * values))

    def determines(self, contrast: np.ndarray) -> bool:
        """Whether this sum of coefficients is the same in every fit that is as good."""
        scaled = contrast / self._lengths
        return bool(np.linalg.norm(scaled @ self._undetermined) <= 1e-6 * np.linalg.norm(scaled))

    def factors(self, contrast: np.ndarray) -> np.ndarray:
        """That sum of coefficients is the sum over rows of this factor, times weight, times value."""
        return self.matrix @ (self._inverse @ contrast)

    def quadratic(self, rows: sparse.csr_array) -> np.ndarray:
        """x' (X'WX)⁻¹ x for each of these rows. For a row of the matrix, that times its weight is its leverage."""
        step = max(_CELLS_AT_ONCE // rows.shape[1], 1)
        blocks = (rows[start : start + step] for start in range(0, rows.shape[0], step))
        return np.concatenate([np.ravel(block.multiply(block @ self._inverse).sum(axis=1)) for block in blocks])
