"""The fast path: logistic regression under any cell weights, without refitting.

Each cell keeps its gradient and Hessian at the policy's current model. A candidate's own are weighted sums of
those, so its model is one Newton step away, whatever the number of rows.
"""

from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

from evenhand.fairness.slicing import rows_by_code
from evenhand.tabular.rows import Rows

MAX_FEATURES = 600
MAX_VALUES = 200_000_000
MAX_STEPS = 30
# Recentring stops once a step moves the log-odds by less than this, as a root mean square.
CLOSE_ENOUGH = 0.15


def is_plain_logistic(estimator: Any) -> bool:
    if type(estimator) is not LogisticRegression:
        return False
    params = estimator.get_params()
    ridge = params.get("penalty", "l2") in ("l2", "deprecated") and not params["l1_ratio"]
    return ridge and params["class_weight"] is None and params["solver"] != "liblinear"


def as_matrix(features: Any, cells: int) -> np.ndarray | None:
    """The features as dense numbers, or None where they are too wide or not all finite numbers."""
    shape = np.shape(features)
    if len(shape) != 2 or shape[1] > MAX_FEATURES or shape[1] * max(shape[0], cells * shape[1]) > MAX_VALUES:
        return None
    try:
        matrix = np.asarray(features.toarray() if sparse.issparse(features) else features, dtype=float)
    except (TypeError, ValueError):
        return None
    return matrix if np.isfinite(matrix).all() else None


class NewtonScorer:
    def __init__(self, matrix: np.ndarray, rows: Rows, strength: float = 1.0, intercept: bool = True) -> None:
        # Standardising is only a change of units, with the penalty following it, and makes float32 safe.
        centre = matrix.mean(axis=0) if intercept else 0.0
        scale = np.sqrt(np.mean((matrix - centre) ** 2, axis=0))
        scale[scale == 0] = 1
        self._matrix = np.ones((len(matrix), matrix.shape[1] + intercept), dtype=np.float32)
        self._matrix[:, : matrix.shape[1]] = (matrix - centre) / scale
        self._penalty = np.append(1 / (strength * scale**2), [0.0] * intercept) + 1e-6 * len(matrix) ** 0.5
        cells = rows_by_code(rows.cell, 2 * len(rows.slice_names))
        self._cells = [(self._matrix[members], rows.weight[members].astype(np.float32)) for members in cells]
        self._anchor = np.zeros(self._matrix.shape[1])
        self._expand()

    def recentre(self, weights: np.ndarray) -> None:
        """Move the expansion to the model that these weights give."""
        for _ in range(MAX_STEPS):
            step = self._steps(weights[None])[0]
            moved = float(np.sqrt(np.mean((self._matrix @ step.astype(np.float32)) ** 2)))
            self._anchor += step / max(moved / 1.5, 1)
            self._expand()
            if moved < CLOSE_ENOUGH:
                return

    def logits(self, weights: np.ndarray) -> np.ndarray:
        """Each candidate's log-odds for every row."""
        return (self._anchor + self._steps(weights)).astype(np.float32) @ self._matrix.T

    def _expand(self) -> None:
        gradients, sums, hessians = [], [], []
        for matrix, weight in self._cells:
            chance = special.expit(matrix @ self._anchor.astype(np.float32))
            gradients.append((weight * chance) @ matrix)
            sums.append(weight @ matrix)
            scaled = matrix * np.sqrt(weight * chance * (1 - chance) + 1e-12)[:, None]
            hessians.append(scaled.T @ scaled)
        self._gradients, self._sums, self._hessians = (np.array(part, float) for part in (gradients, sums, hessians))

    def _steps(self, weights: np.ndarray) -> np.ndarray:
        learned_as_positive = (np.arange(weights.shape[1]) % 2 == 1) != (weights < 0)
        size = abs(weights)
        gradient = size @ self._gradients - (size * learned_as_positive) @ self._sums + self._penalty * self._anchor
        hessian = np.tensordot(size, self._hessians, 1) + np.diag(self._penalty)
        return -np.linalg.solve(hessian, gradient[..., None])[..., 0]
