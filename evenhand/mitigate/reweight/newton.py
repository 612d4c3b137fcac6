"""The fast path: a linear model under any cell weights, without refitting.

Each cell keeps its gradient and Hessian at the policy's current model. A candidate's own are weighted sums of
those, so its model is one Newton step away, whatever the number of rows.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from evenhand.mitigate.problem import Loss, Reward, Ridge
from evenhand.mitigate.rows import Rows

MAX_FEATURES = 600
MAX_VALUES = 200_000_000
MAX_STEPS = 30
# How many of the cells' Hessian entries are widened to float64 at a time.
BLOCK_VALUES = 2**18
# Recentring stops once a step moves the scores by less than this many of the loss's units, as a root mean square.
CLOSE_ENOUGH = 0.15
# A step that would move them further than this is shortened.
LONGEST_STEP = 1.5


def as_matrix(features: Any, cells: int) -> np.ndarray | None:
    """The features as dense numbers, or None where they are too wide or not all finite numbers."""
    shape = np.shape(features)
    if len(shape) != 2:
        return None
    rows, width = shape
    if width > MAX_FEATURES or max(rows * width, cells * width**2) > MAX_VALUES:
        return None
    try:
        matrix = np.asarray(features.toarray() if sparse.issparse(features) else features, dtype=float)
    except (TypeError, ValueError):
        return None
    return matrix if np.isfinite(matrix).all() else None


class Units(NamedTuple):
    """Standardising is only a change of units, with the penalty following it, and makes float32 safe."""

    centre: np.ndarray
    scale: np.ndarray
    intercept: bool

    @classmethod
    def of(cls, matrix: np.ndarray, *, intercept: bool) -> "Units":
        centre = matrix.mean(axis=0) * intercept
        scale = np.sqrt(np.mean((matrix - centre) ** 2, axis=0))
        return cls(centre, np.where(scale == 0, 1, scale), intercept)

    def standardise(self, matrix: np.ndarray) -> np.ndarray:
        standard = np.ones((len(matrix), matrix.shape[1] + self.intercept), dtype=np.float32)
        standard[:, : matrix.shape[1]] = (matrix - self.centre) / self.scale
        return standard

    def restore(self, coefficients: np.ndarray) -> tuple[np.ndarray, float]:
        slopes = coefficients[: len(self.scale)] / self.scale
        return slopes, float(coefficients[len(self.scale) :].sum() - slopes @ self.centre)


class Expansion(NamedTuple):
    """For each cell: the gradient's term from the model, its terms from the outcomes, and the Hessian.

    Of a Hessian only the upper triangle is kept, in the float32 that it is computed in: 200 slices of 600 features
    take 290 MB that way, and not 1.2 GB.
    """

    predicted: np.ndarray
    observed: np.ndarray
    opposite: np.ndarray
    triangles: np.ndarray

    def weighted_hessians(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """One whole Hessian for each row of cell weights."""
        cells, entries = self.triangles.shape
        summed = np.empty((len(weights), entries))
        step = BLOCK_VALUES // cells
        for start in range(0, entries, step):
            block = slice(start, start + step)
            summed[:, block] = weights @ self.triangles[:, block].astype(float)
        unpack = _triangle(self.predicted.shape[1]).unpack
        return (triangle.take(unpack) for triangle in summed)


class _Triangle(NamedTuple):
    """Indices that take a flattened symmetric matrix to its upper triangle, and the triangle back to the matrix."""

    pack: np.ndarray
    unpack: np.ndarray


@cache
def _triangle(size: int) -> _Triangle:
    row, column = np.triu_indices(size)
    unpack = np.empty((size, size), dtype=np.intp)
    unpack[row, column] = unpack[column, row] = np.arange(len(row))
    return _Triangle(row * size + column, unpack)


class Cell(NamedTuple):
    """Its rows and their weights, and the weighted sums of those rows times the outcome, and times its opposite."""

    matrix: np.ndarray
    weight: np.ndarray
    observed: np.ndarray
    opposite: np.ndarray


def cells_of(matrix: np.ndarray, loss: Loss, rows: Rows) -> list[Cell]:
    cells = []
    for members, weight in loss.cells(rows).members():
        own, outcome = matrix[members], rows.outcome[members]
        sums = ((weight * one).astype(np.float32) @ own for one in (outcome, loss.opposite(outcome)))
        cells.append(Cell(own, weight.astype(np.float32), *sums))
    return cells


def expand(cells: list[Cell], loss: Loss, anchor: np.ndarray) -> Expansion:
    pack = _triangle(len(anchor)).pack
    predicted, observed, opposite = np.empty((3, len(cells), len(anchor)))
    triangles = np.empty((len(cells), len(pack)), dtype=np.float32)
    for number, cell in enumerate(cells):
        mean = loss.mean(cell.matrix @ anchor.astype(np.float32))
        predicted[number] = (cell.weight * mean) @ cell.matrix
        observed[number], opposite[number] = cell.observed, cell.opposite
        scaled = cell.matrix * np.sqrt(loss.curvature(mean, cell.weight) + 1e-12)[:, None]
        triangles[number] = (scaled.T @ scaled).take(pack)
    return Expansion(predicted, observed, opposite, triangles)


class NewtonScorer:
    """`anchor` holds the coefficients of the model at which the cells are expanded, in standard `units`."""

    def __init__(self, matrix: np.ndarray, loss: Loss, rows: Rows, ridge: Ridge) -> None:
        self.units = Units.of(matrix, intercept=ridge.has_intercept)
        self._matrix = self.units.standardise(matrix)
        self._loss = loss
        self._rows = rows
        penalty = np.append(1 / (ridge.strength * self.units.scale**2), [0.0] * ridge.has_intercept)
        # A little more on every coefficient, so that no Hessian is singular.
        self._penalty = penalty + 1e-6 * len(matrix) ** 0.5
        self.move_to(np.zeros(self._matrix.shape[1]))

    def move_to(self, anchor: np.ndarray) -> None:
        self.anchor = anchor
        # The next is made when it is needed, so that two are never in memory together.
        self._expansion: Expansion | None = None

    def recentre(self, weights: np.ndarray, close_enough: float = CLOSE_ENOUGH) -> None:
        """Move the expansion to the model that these weights give."""
        for _ in range(MAX_STEPS):
            step = self._steps(weights[None])[0]
            moved = float(np.sqrt(np.mean((self._matrix @ step.astype(np.float32)) ** 2))) / self._loss.unit
            self.move_to(self.anchor + step / max(moved / LONGEST_STEP, 1))
            if moved < close_enough:
                return

    def coefficients(self, weights: np.ndarray) -> np.ndarray:
        return (self.anchor + self._steps(weights)).astype(np.float32)

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """Each candidate's scores for every row."""
        return self.coefficients(weights) @ self._matrix.T

    def outcomes(self, weights: np.ndarray, reward: Reward) -> np.ndarray:
        return reward(self.scores(weights))

    @cached_property
    def _cells(self) -> list[Cell]:
        return cells_of(self._matrix, self._loss, self._rows)

    def _expand(self) -> Expansion:
        return expand(self._cells, self._loss, self.anchor)

    def _steps(self, weights: np.ndarray) -> np.ndarray:
        if self._expansion is None:
            self._expansion = self._expand()
        size = abs(weights)
        predicted = size @ self._expansion.predicted
        observed = weights.clip(min=0) @ self._expansion.observed - weights.clip(max=0) @ self._expansion.opposite
        gradients = predicted - observed + self._penalty * self.anchor
        penalty = np.diag(self._penalty)
        systems = zip(self._expansion.weighted_hessians(size), gradients, strict=True)
        return -np.array([np.linalg.solve(hessian + penalty, gradient) for hessian, gradient in systems])
