"""The general path: candidates are really fitted, and scored on rows that they never saw."""

from typing import Any

import numpy as np
from joblib import Parallel, delayed

from evenhand.data.split import fold_rows
from evenhand.tabular.learners import fit_weighted, log_odds
from evenhand.tabular.rows import Rows

FOLDS = 2


class RefitScorer:
    """A flexible model can memorise its training rows, where every slice would then look perfect."""

    def __init__(self, estimator: Any, rows: Rows, seed: int, n_jobs: int | None) -> None:
        self._estimator, self._seed, self._n_jobs = estimator, seed, n_jobs
        self._fold = fold_rows(rows.unit, FOLDS, seed)
        self._parts = [
            (rows.take(np.flatnonzero(self._fold != fold)), rows.take(np.flatnonzero(self._fold == fold)))
            for fold in range(FOLDS)
        ]

    def recentre(self, weights: np.ndarray) -> None:
        """Nothing is approximated here, so there is nothing to move."""

    def logits(self, weights: np.ndarray) -> np.ndarray:
        results = Parallel(self._n_jobs)(
            delayed(_held_out)(self._estimator, *part, one, self._seed) for one in weights for part in self._parts
        )
        logits = np.empty((len(weights), len(self._fold)))
        for index, result in enumerate(results):
            logits[index // FOLDS, self._fold == index % FOLDS] = result
        return logits


def _held_out(estimator: Any, fitted_on: Rows, held_out: Rows, weights: np.ndarray, seed: int) -> np.ndarray:
    return log_odds(fit_weighted(estimator, fitted_on, weights, seed), held_out)
