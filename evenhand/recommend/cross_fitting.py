"""Predictions for the training rows by models that did not see them, with the rows of one person in one fold."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from evenhand.data.split import fold_rows

FOLDS = 5
PENALTIES = (1e4, 1e3, 1e2, 10.0, 1.0, 0.1)

# Given a penalty, the rows to fit on and the rows to predict.
FitAndPredict = Callable[[float, np.ndarray, np.ndarray], np.ndarray]


class CrossFitter:
    def __init__(self, is_train: np.ndarray, units: np.ndarray, seed: int) -> None:
        self.train = np.flatnonzero(is_train)
        self.rest = np.flatnonzero(~is_train)
        fold = fold_rows(units[self.train], FOLDS, seed)
        self.folds = [self.train[fold == one] for one in np.unique(fold)]

    def predict(
        self, learner: FitAndPredict, loss: Callable[[np.ndarray], float], penalties: tuple[float, ...] = PENALTIES
    ) -> tuple[np.ndarray, float]:
        """Predictions for all rows, and their penalty, which is relaxed while the out-of-fold loss falls."""
        best: tuple[float, float, np.ndarray] | None = None
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for penalty in penalties:
                held_out = self.out_of_fold(partial(learner, penalty))
                if best and loss(held_out) >= best[0]:
                    break
                best = loss(held_out), penalty, held_out
            assert best is not None
            _, penalty, held_out = best
            rest = learner(penalty, self.train, self.rest) if len(self.rest) else held_out[:0]
        return _in_order([held_out, rest], [self.train, self.rest]), penalty

    def out_of_fold(self, learner: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """For the training rows. `learner` takes the rows to fit on and the rows to predict."""
        return _in_order([learner(np.setdiff1d(self.train, fold), fold) for fold in self.folds], self.folds)


def _in_order(parts: list[np.ndarray], rows: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts)[np.argsort(np.concatenate(rows))]
