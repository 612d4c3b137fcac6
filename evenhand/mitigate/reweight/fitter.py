"""One estimator on its training rows: fitting it under cell weights, and foreseeing what such a fit would give."""

from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.journal import Journal
from evenhand.core.parallel import spread
from evenhand.data.splits import fold_rows
from evenhand.mitigate.encoding import fit_table_encoder, is_table
from evenhand.mitigate.estimators import fit_weighted
from evenhand.mitigate.problem import Objective, Proposal, Reward, Ridge
from evenhand.mitigate.reweight.newton import NewtonScorer, as_matrix
from evenhand.mitigate.reweight.weights import Actions, weight_table
from evenhand.mitigate.rows import CellSizes, Rows

FOLDS = 2
MAX_SLICES = 200


class Scorer(Protocol):
    """A way to find the performance and gap that a batch of cell weights would give."""

    def recentre(self, weights: np.ndarray) -> None: ...

    def outcomes(self, weights: np.ndarray, reward: Reward) -> np.ndarray: ...


class Unweighted(NamedTuple):
    """Where every run of the agent starts: the linear model's coefficients, if there is one, and the performance."""

    anchor: np.ndarray | None
    performance: float


class _Folds(NamedTuple):
    estimator: Any
    fitted_on: list[Rows]
    held_out: list[Rows]
    objective: Objective
    seed: int


class RefitScorer:
    """The general path: candidates are really fitted, and scored on rows that they never saw.

    A flexible model can memorise its training rows, where every slice would then look perfect.
    """

    def __init__(self, estimator: Any, rows: Rows, objective: Objective, seed: int, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._fold = fold_rows(rows.unit, FOLDS, seed)
        fitted_on = [rows.take(np.flatnonzero(self._fold != fold)) for fold in range(FOLDS)]
        held_out = [rows.take(np.flatnonzero(self._fold == fold)) for fold in range(FOLDS)]
        self._folds = _Folds(estimator, fitted_on, held_out, objective, seed)

    def recentre(self, weights: np.ndarray) -> None:
        """Nothing is approximated here, so there is nothing to move."""

    def scores(self, weights: np.ndarray) -> np.ndarray:
        tasks = [(one, fold) for one in weights for fold in range(FOLDS)]
        scores = np.empty((len(weights), len(self._fold)))
        for index, result in enumerate(spread(_held_out_scores, self._folds, tasks, workers=self._n_jobs)):
            candidate, fold = divmod(index, FOLDS)
            scores[candidate, self._fold == fold] = result
        return scores

    def outcomes(self, weights: np.ndarray, reward: Reward) -> np.ndarray:
        return reward(self.scores(weights))


class Fitter:
    """One estimator on its training rows.

    `unweighted` spares the first run finding that again, where another fitter of the same rows already has.
    """

    def __init__(
        self,
        estimator: Any,
        rows: Rows,
        objective: Objective,
        seed: int,
        *,
        n_jobs: int | None = None,
        unweighted: Unweighted | None = None,
    ) -> None:
        if len(rows.slice_names) > MAX_SLICES:
            raise InputError(
                f"the sensitive attributes make {len(rows.slice_names):,} slices; reweighting takes {MAX_SLICES}. "
                "Use fewer attributes, or join values with `merge` or `bins`."
            )
        self.estimator = estimator
        self.rows = rows
        self.objective = objective
        self.seed = seed
        self.uniform = np.ones(len(rows.slice_names) * len(objective.loss.bands))
        self._n_jobs = n_jobs
        self._unweighted = unweighted

    def fit(self, weights: np.ndarray) -> Any:
        return fit_weighted(self.estimator, self.objective.loss, self.rows, weights, self.seed)

    def propose(self, weights: np.ndarray) -> Proposal:
        model = self.fit(weights)
        return Proposal(model, self.objective.rule_for(model, self.rows), weights)

    def weight_table(self, weights: np.ndarray) -> pd.DataFrame:
        return weight_table(self.rows.slice_names, self.objective.loss.bands, self.sizes, weights)

    @cached_property
    def unweighted_scores(self) -> np.ndarray:
        """The baseline's scores for these rows, about as they would be for new ones."""
        if self.is_linear:
            return self.objective.scores(self.fit(self.uniform), self.rows)
        return self.refit.scores(self.uniform[None])[0]

    @cached_property
    def sizes(self) -> CellSizes:
        return self.objective.loss.cells(self.rows).sizes()

    @cached_property
    def actions(self) -> Actions:
        return Actions(self.sizes.weight, signed=self.objective.is_signed)

    @cached_property
    def reward(self) -> Reward:
        return self.objective.trade_off(self.rows, as_reward=True)

    def outcomes(self, scorer: Scorer, weights: np.ndarray, journal: Journal) -> np.ndarray:
        """Each candidate's performance and gap on the training rows. The first is the one that the rest lie around."""
        scorer.recentre(weights[0])
        return journal.step(lambda: scorer.outcomes(weights, self.reward))

    def unweighted_performance(self, scorer: Scorer, journal: Journal) -> float:
        known, self._unweighted = self._unweighted, None
        if known is None:
            return float(self.outcomes(scorer, self.uniform[None], journal)[0, 0])
        if self.newton is not None and known.anchor is not None:
            self.newton.move_to(known.anchor)
        return known.performance

    def find_unweighted(self) -> Unweighted:
        performance = self.unweighted_performance(self.newton or self.refit, Journal())
        return Unweighted(None if self.newton is None else self.newton.anchor, performance)

    @cached_property
    def is_linear(self) -> bool:
        """Whether the Newton steps are of the estimator itself, and not of a stand-in for it."""
        return self.objective.loss.ridge_of(self.estimator) is not None and self._matrix is not None

    @cached_property
    def refit(self) -> RefitScorer:
        return RefitScorer(self.estimator, self.rows, self.objective, self.seed, self._n_jobs)

    @cached_property
    def newton(self) -> NewtonScorer | None:
        matrix = self._matrix
        if matrix is None:
            if not is_table(self.rows.features):
                return None
            matrix = fit_table_encoder(self.rows.features, self.seed).transform(self.rows.features)
        loss = self.objective.loss
        own_ridge = loss.ridge_of(self.estimator) if self.is_linear else None
        return NewtonScorer(matrix, loss, self.rows, own_ridge or Ridge())

    @cached_property
    def _matrix(self) -> np.ndarray | None:
        return as_matrix(self.rows.features, len(self.uniform))


def _held_out_scores(folds: _Folds, task: tuple[np.ndarray, int]) -> np.ndarray:
    weights, fold = task
    model = fit_weighted(folds.estimator, folds.objective.loss, folds.fitted_on[fold], weights, folds.seed)
    return folds.objective.scores(model, folds.held_out[fold])
