"""The general path: candidates are really fitted, and scored on rows that they never saw."""

from typing import Any

import numpy as np

from evenhand.core.parallel import spread
from evenhand.data.split import fold_rows
from evenhand.tabular.fitting import fit_weighted, log_odds
from evenhand.tabular.objectives import Judge
from evenhand.tabular.rows import Rows

FOLDS = 2


class RefitScorer:
    """A flexible model can memorise its training rows, where every slice would then look perfect."""

    def __init__(
        self, estimator: Any, rows: Rows, seed: int, n_jobs: int | None, own_threshold_at: float | None = None
    ) -> None:
        self._seed, self._n_jobs = seed, n_jobs
        self._fold = fold_rows(rows.unit, FOLDS, seed)
        parts = [
            (rows.take(np.flatnonzero(self._fold != fold)), rows.take(np.flatnonzero(self._fold == fold)))
            for fold in range(FOLDS)
        ]
        self._shared = (estimator, parts, own_threshold_at)

    def recentre(self, weights: np.ndarray) -> None:
        """Nothing is approximated here, so there is nothing to move."""

    def logits(self, weights: np.ndarray) -> np.ndarray:
        tasks = [(one, fold, self._seed) for one in weights for fold in range(FOLDS)]
        results = spread(_held_out, self._shared, tasks, workers=self._n_jobs)
        logits = np.empty((len(weights), len(self._fold)))
        for index, result in enumerate(results):
            logits[index // FOLDS, self._fold == index % FOLDS] = result
        return logits

    def outcomes(self, weights: np.ndarray, judge: Judge) -> np.ndarray:
        return judge(self.logits(weights))


def _held_out(
    shared: tuple[Any, list[tuple[Rows, Rows]], float | None], task: tuple[np.ndarray, int, int]
) -> np.ndarray:
    (estimator, parts, own_threshold_at), (weights, fold, seed) = shared, task
    fitted_on, held_out = parts[fold]
    return log_odds(fit_weighted(estimator, fitted_on, weights, seed), held_out, own_threshold_at)
