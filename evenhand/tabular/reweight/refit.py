"""The general path: candidates are really fitted, and scored on rows that they never saw."""

from typing import Any, NamedTuple

import numpy as np

from evenhand.core.parallel import spread
from evenhand.data.split import fold_rows
from evenhand.tabular.fitting import fit_weighted, log_odds
from evenhand.tabular.rows import Rows
from evenhand.tabular.trade_off import Reward

FOLDS = 2


class _Folds(NamedTuple):
    estimator: Any
    fitted_on: list[Rows]
    held_out: list[Rows]
    seed: int
    own_threshold_at: float | None


class RefitScorer:
    """A flexible model can memorise its training rows, where every slice would then look perfect."""

    def __init__(
        self, estimator: Any, rows: Rows, seed: int, n_jobs: int | None, own_threshold_at: float | None = None
    ) -> None:
        self._n_jobs = n_jobs
        self._fold = fold_rows(rows.unit, FOLDS, seed)
        fitted_on = [rows.take(np.flatnonzero(self._fold != fold)) for fold in range(FOLDS)]
        held_out = [rows.take(np.flatnonzero(self._fold == fold)) for fold in range(FOLDS)]
        self._folds = _Folds(estimator, fitted_on, held_out, seed, own_threshold_at)

    def recentre(self, weights: np.ndarray) -> None:
        """Nothing is approximated here, so there is nothing to move."""

    def logits(self, weights: np.ndarray) -> np.ndarray:
        tasks = [(one, fold) for one in weights for fold in range(FOLDS)]
        logits = np.empty((len(weights), len(self._fold)))
        for index, result in enumerate(spread(_held_out_logits, self._folds, tasks, workers=self._n_jobs)):
            candidate, fold = divmod(index, FOLDS)
            logits[candidate, self._fold == fold] = result
        return logits

    def outcomes(self, weights: np.ndarray, reward: Reward) -> np.ndarray:
        return reward(self.logits(weights))


def _held_out_logits(folds: _Folds, task: tuple[np.ndarray, int]) -> np.ndarray:
    weights, fold = task
    model = fit_weighted(folds.estimator, folds.fitted_on[fold], weights, folds.seed)
    return log_odds(model, folds.held_out[fold], folds.own_threshold_at)
