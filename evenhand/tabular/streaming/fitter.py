"""The linear path over shards. Gradients, Hessians and the reward's tallies all add up over rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from evenhand.core.parallel import spread
from evenhand.tabular.objectives import Judge, Objective
from evenhand.tabular.reweight.actions import Actions
from evenhand.tabular.reweight.fitter import Trainer
from evenhand.tabular.reweight.newton import Expansion, NewtonScorer, Units, cells_of, expand
from evenhand.tabular.rows import Rows
from evenhand.tabular.streaming.encoded import Shard

# The final model is iterated until a step moves the log-odds by less than this.
CONVERGED = 1e-4
SHARDS_A_TASK = 4


@dataclass(frozen=True)
class _Shared:
    units: Units
    objective: Objective
    slice_names: list[str]
    weight_unit: float


def _expansion(shared: _Shared, rows: Rows, anchor: np.ndarray) -> Expansion:
    return expand(cells_of(shared.units.standardise(rows.features), rows), anchor)


def _tallies(shared: _Shared, rows: Rows, candidates: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray]:
    coefficients, scales = candidates
    logits = coefficients @ shared.units.standardise(rows.features).T
    return (Judge(shared.objective, rows, as_reward=True).tally(logits, scales),)


def _summed(parts: Any) -> list[np.ndarray]:
    """In float64, whatever the parts are in."""
    total = [np.array(one, dtype=float) for one in next(parts)]
    for more in parts:
        for one, other in zip(total, more, strict=True):
            one += other
    return total


def _over_shards(shared: _Shared, task: tuple[Callable[..., Any], Sequence[Shard], Any]) -> list[np.ndarray]:
    function, shards, argument = task
    return _summed(function(shared, shard.rows(shared.slice_names, shared.weight_unit), argument) for shard in shards)


class ShardedScorer(NewtonScorer):
    """The sample sets only units and step sizes. Every sum is over all training rows."""

    def __init__(
        self, sample: Rows, shards: Sequence[Shard], objective: Objective, estimator: Any, weight_unit: float
    ) -> None:
        units = Units.of(sample.features, intercept=estimator.fit_intercept)
        self._shards, self._shared = shards, _Shared(units, objective, sample.slice_names, weight_unit)
        super().__init__(sample.features, sample, estimator.C, estimator.fit_intercept)

    def _sum(self, function: Callable[..., Any], argument: Any) -> list[np.ndarray]:
        starts = range(0, len(self._shards), SHARDS_A_TASK)
        tasks = [(function, self._shards[start : start + SHARDS_A_TASK], argument) for start in starts]
        return _summed(iter(spread(_over_shards, self._shared, tasks)))

    def _expansion(self) -> Expansion:
        return Expansion(*self._sum(_expansion, self._anchor))

    def outcomes(self, weights: np.ndarray, judge: Judge) -> np.ndarray:
        coefficients = self.coefficients(weights)
        return judge.of_tallies(self._sum(_tallies, (coefficients, judge.scales(coefficients @ self._matrix.T)))[0])

    def solve(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients and intercept, in the features' own units."""
        self.recentre(weights, CONVERGED)
        return self._shared.units.restore(self._anchor)


class ShardedTrainer(Trainer):
    def __init__(self, estimator: Any, sample: Rows, shards: Sequence[Shard], *arguments: Any, **options: Any) -> None:
        super().__init__(estimator, sample, *arguments, **options)
        self.counts, totals, self.squares = np.sum([shard.totals for shard in shards], axis=0)
        unit = totals.sum() / self.counts.sum()
        self.totals, self.squares = totals / unit, self.squares / unit**2
        self.actions = Actions(self.totals.reshape(-1, 2), signed=self.objective.is_about_decisions)
        self.judge = Judge(self.objective, sample, as_reward=True, totals=(self.totals, self.counts))
        self.newton = self._scorer = ShardedScorer(sample, shards, self.objective, estimator, unit)

    def fit(self, weights: np.ndarray) -> Any:
        coefficients, intercept = self._scorer.solve(weights)
        model = clone(self.estimator)
        model.coef_, model.intercept_, model.classes_ = coefficients[None], np.array([intercept]), np.array([0, 1])
        model.n_features_in_ = len(coefficients)
        return model

    def cell_sizes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.counts.astype(int), self.totals, self.squares
