"""The Bradley-Terry model: the chance that one item is preferred is the logistic of a difference in rewards."""

from typing import TypeAlias

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, cg

from evenhand.raters.feedback import Comparisons

# A row for each item. An item's reward is its row times the coefficients.
Design: TypeAlias = np.ndarray | sparse.csr_array
MOST_STEPS = 30
MOST_INNER_STEPS = 50
# Of the loss, for each unit of weight.
TOLERANCE = 2e-5


class BradleyTerry:
    """Fits to some of the comparisons, by Newton's method. Its cost goes by the distinct pairs, not by the answers."""

    def __init__(self, comparisons: Comparisons, design: Design, rows: np.ndarray | None = None) -> None:
        questions = comparisons.questions
        rows = np.arange(len(comparisons)) if rows is None else rows
        asked = np.bincount(questions.of_comparison[rows], minlength=len(questions.first)) > 0
        self.design = design
        self._rater, self._outcome = comparisons.rater[rows], questions.outcome[rows]
        self._question = (np.cumsum(asked) - 1)[questions.of_comparison[rows]]
        sides = np.column_stack([questions.first[asked], questions.second[asked]]).astype(np.int32)
        starts = np.arange(0, sides.size + 1, 2, dtype=np.int32)
        shape = (len(sides), design.shape[0])
        self._pairs = sparse.csr_array((np.tile([1.0, -1.0], len(sides)), sides.ravel(), starts), shape=shape)

    def __len__(self) -> int:
        return len(self._rater)

    def _margins(self, coefficients: np.ndarray) -> np.ndarray:
        return self._pairs @ (self.design @ coefficients)

    def _pulled_back(self, by_question: np.ndarray) -> np.ndarray:
        return (by_question @ self._pairs) @ self.design

    def fit(
        self,
        penalty: float,
        weights: np.ndarray | None = None,
        *,
        start: np.ndarray | None = None,
        prior: np.ndarray | None = None,
    ) -> np.ndarray:
        """The coefficients, with a ridge `penalty` on their distance from the `prior`. A tie is half a win each way.

        `weights` are by rater, and only their proportions matter.
        """
        centre = np.zeros(self.design.shape[1]) if prior is None else prior
        weight = np.ones(len(self)) if weights is None else weights[self._rater]
        if not weight.any():
            return centre
        # Unequal weights leave fewer answers in effect, against which the penalty counts for more.
        weight = weight * (weight.sum() / (weight @ weight))
        counts = np.bincount(self._question, weight)
        wins = np.bincount(self._question, weight * self._outcome)
        coefficients = centre if start is None else start

        def loss(margins: np.ndarray, at: np.ndarray) -> float:
            softplus = np.maximum(margins, 0) + np.log1p(np.exp(-abs(margins)))
            return counts @ softplus - wins @ margins + penalty / 2 * ((at - centre) ** 2).sum()

        margins = self._margins(coefficients)
        current = loss(margins, coefficients)
        for _ in range(MOST_STEPS):
            chance = special.expit(margins)
            gradient = self._pulled_back(counts * chance - wins) + penalty * (coefficients - centre)
            step = self._newton_step(gradient, counts * chance * (1 - chance), penalty)
            change, promised = self._margins(step), -gradient @ step
            for size in 0.5 ** np.arange(20):
                if (reached := loss(margins + size * change, coefficients + size * step)) <= current:
                    coefficients, margins, current = coefficients + size * step, margins + size * change, reached
                    break
            if promised < 10 * TOLERANCE * counts.sum():
                break
        return coefficients

    def _newton_step(self, gradient: np.ndarray, curvature: np.ndarray, penalty: float) -> np.ndarray:
        def curved(direction: np.ndarray) -> np.ndarray:
            return self._pulled_back(curvature * self._margins(direction)) + penalty * direction

        design = self.design
        by_item = np.bincount(self._pairs.indices, np.repeat(curvature, 2), design.shape[0])
        is_dense = isinstance(design, np.ndarray)
        diagonal = penalty + (np.einsum("i,ij,ij->j", by_item, design, design) if is_dense else by_item @ design**2)
        shape = (len(gradient),) * 2
        scaling = LinearOperator(shape, lambda direction: direction / diagonal, dtype=float)
        return cg(
            LinearOperator(shape, curved, dtype=float), -gradient, rtol=0.05, maxiter=MOST_INNER_STEPS, M=scaling
        )[0]


def log_losses(comparisons: Comparisons, margins: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, margins) - comparisons.outcome * margins


def item_scores(comparisons: Comparisons, items: int) -> np.ndarray:
    """One for each item, from all raters pooled. The penalty is a standard normal prior."""
    return BradleyTerry(comparisons, sparse.eye_array(items, format="csr")).fit(1.0)
