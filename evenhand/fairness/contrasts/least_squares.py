"""A weighted least-squares fit on slices and other columns, in which a column may have hundreds of categories."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Shape

# Directions in which the scaled columns vary less than this are taken for exact dependence.
DEPENDENCE = 1e-10
# The straight pieces of one number's curve, of all curves together, and the wide gaps that get one of their own.
MOST_PIECES, MOST_IN_ALL, MOST_GAPS = 40, 400, 3
ROWS_A_PIECE = 10
_CELLS_AT_ONCE = 2**22


def _indicators(codes: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(len(codes), count))


def banded(column: np.ndarray | pd.Categorical, sizes: np.ndarray, count: int) -> np.ndarray:
    """Codes for a column's categories, or for this many bands of about equal size. A missing value has its own."""
    if isinstance(column, pd.Categorical):
        return pd.factorize(column.codes)[0]
    is_known = ~np.isnan(column)
    edges = _quantiles(column[is_known], sizes[is_known], count)
    # The lowest value has a band of its own only if it fills one, or if there would be no other.
    is_filled = len(edges) == 2 or sizes[column == edges[0]].sum() * count >= sizes[is_known].sum()
    return pd.factorize(np.where(is_known, np.searchsorted(edges[0 if is_filled else 1 :], column), -1))[0]


def _quantiles(values: np.ndarray, sizes: np.ndarray, parts: int) -> np.ndarray:
    """From the lowest value to the highest, without repeats."""
    if not len(values):
        return np.zeros(1)
    return np.unique(np.quantile(values, np.linspace(0, 1, parts + 1), weights=sizes, method="inverted_cdf"))


def _knots(values: np.ndarray, sizes: np.ndarray, pieces: int) -> np.ndarray:
    """Each piece has about as many rows. A wide gap is a piece of its own, so that values beyond it bend no other."""
    distinct = np.unique(values)
    if len(distinct) <= pieces + 1:
        return distinct
    knots = _quantiles(values, sizes, pieces)
    gaps = np.diff(distinct)
    bulk = np.ptp(np.quantile(distinct, [0.25, 0.75], method="closest_observation"))
    wide = [at for at in np.argsort(-gaps)[:MOST_GAPS] if gaps[at] > bulk]
    return np.unique([*knots, *distinct[wide], *distinct[1:][wide]])


def _broken_line(column: np.ndarray, sizes: np.ndarray, pieces: int) -> sparse.csr_array:
    """A linear spline: each value is shared between the two knots around it."""
    is_missing = np.isnan(column)
    knots = _knots(column[~is_missing], sizes[~is_missing], pieces) if not is_missing.all() else np.zeros(1)
    place = np.where(is_missing, len(knots), np.interp(column, knots, np.arange(len(knots))))
    below = place.astype(int)
    shares, positions = np.column_stack([1 - place % 1, place % 1]), np.column_stack([below, below + 1])
    encoded = sparse.csr_array((shares.ravel(), positions.ravel(), 2 * np.arange(len(column) + 1)))
    encoded.eliminate_zeros()
    return encoded[:, : len(knots) + 1]


def _encoded(column: np.ndarray | pd.Categorical, sizes: np.ndarray, pieces: int) -> sparse.csr_array:
    """A missing value is a category of its own, among numbers too."""
    if isinstance(column, pd.Categorical):
        codes, present = pd.factorize(column.codes, sort=True)
        return _indicators(codes, len(present))
    if pieces > 1:
        return _broken_line(column, sizes, pieces)
    is_missing = np.isnan(column)
    known = column[~is_missing]
    centred = np.where(is_missing, 0, column - (np.median(known) if len(known) else 0))
    return sparse.csr_array(np.column_stack([centred, is_missing]))


def _pieces(shape: Shape, rows: float, numbers: int) -> int:
    """More rows bear more pieces, and need them: a bend that is missed must stay small beside the interval."""
    if shape == "line" or not numbers:
        return 1
    return int(np.clip(min(rows**0.4, min(rows / ROWS_A_PIECE, MOST_IN_ALL) / numbers), 2, MOST_PIECES))


class Design:
    """The first columns of `matrix` mark the slices. `blocks` has each named column's positions in it."""

    def __init__(self, sizes: Sequence[int], people: Predictions, weight: np.ndarray, shape: Shape) -> None:
        """The rows are in the order of the slices, which have these `sizes`."""
        columns = people.adjusting
        cases = people.size() if people.person is None else len(pd.unique(people.person))
        pieces = _pieces(shape, cases, sum(isinstance(one, np.ndarray) for one in columns.values()))
        parts = [_indicators(np.repeat(np.arange(len(sizes)), sizes), len(sizes))]
        parts += [_encoded(column, people.sizes, pieces) for column in columns.values()]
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
