"""Logistic regression over encoded chunks. Gradients, Hessians and the reward's sums all add up over rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from evenhand.core.parallel import spread
from evenhand.tabular.objectives import Objective
from evenhand.tabular.reweight.fitter import Fitter
from evenhand.tabular.reweight.newton import Expansion, NewtonScorer, Units, cells_of, expand
from evenhand.tabular.rows import CellSizes, Rows
from evenhand.tabular.streaming.encoded import EncodedChunk
from evenhand.tabular.trade_off import Reward, Sums, TradeOff

# The final model is iterated until a step moves the log-odds by less than this.
CONVERGED = 1e-4
CHUNKS_A_TASK = 4


@dataclass(frozen=True)
class _Shared:
    units: Units
    slice_names: list[str]
    weight_unit: float


# From one chunk's rows, and what differs from pass to pass, to arrays that add up over chunks.
_Summand = Callable[[_Shared, Rows, Any], Sequence[np.ndarray]]


def _expansion(shared: _Shared, rows: Rows, anchor: np.ndarray) -> Expansion:
    return expand(cells_of(shared.units.standardise(rows.features), rows), anchor)


class _Candidates(NamedTuple):
    coefficients: np.ndarray
    scales: np.ndarray
    sums_for: Callable[[Rows], Sums]


def _cell_sums(shared: _Shared, rows: Rows, candidates: _Candidates) -> list[np.ndarray]:
    logits = candidates.coefficients @ shared.units.standardise(rows.features).T
    return [candidates.sums_for(rows).of(logits, candidates.scales)]


def _added(parts: Iterator[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """In float64, whatever the parts are in."""
    total = [np.array(one, dtype=float) for one in next(parts)]
    for more in parts:
        for one, other in zip(total, more, strict=True):
            one += other
    return total


def _over_chunks(shared: _Shared, task: tuple[_Summand, Sequence[EncodedChunk], Any]) -> list[np.ndarray]:
    summand, chunks, argument = task
    return _added(summand(shared, chunk.rows(shared.slice_names, shared.weight_unit), argument) for chunk in chunks)


class StreamingScorer(NewtonScorer):
    """The sample sets only units and step sizes. Every sum is over all training rows."""

    def __init__(self, sample: Rows, chunks: Sequence[EncodedChunk], estimator: Any, weight_unit: float) -> None:
        super().__init__(sample.features, sample, estimator.C, estimator.fit_intercept)
        self._chunks = chunks
        self._shared = _Shared(self.units, sample.slice_names, weight_unit)

    def _sum(self, summand: _Summand, argument: Any) -> list[np.ndarray]:
        starts = range(0, len(self._chunks), CHUNKS_A_TASK)
        tasks = [(summand, self._chunks[start : start + CHUNKS_A_TASK], argument) for start in starts]
        return _added(iter(spread(_over_chunks, self._shared, tasks)))

    def _expand(self) -> Expansion:
        return Expansion(*self._sum(_expansion, self.anchor))

    def outcomes(self, weights: np.ndarray, reward: Reward) -> np.ndarray:
        coefficients = self.coefficients(weights)
        scales = reward.sums.scales(coefficients @ self._matrix.T)
        (sums,) = self._sum(_cell_sums, _Candidates(coefficients, scales, reward.sums_for))
        return reward.of_sums(sums)

    def solve(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients and intercept, in the features' own units."""
        self.recentre(weights, CONVERGED)
        return self.units.restore(self.anchor)


class StreamingFitter(Fitter):
    """`rows` is only a sample of the chunks' rows."""

    def __init__(
        self, estimator: Any, sample: Rows, chunks: Sequence[EncodedChunk], objective: Objective, seed: int
    ) -> None:
        super().__init__(estimator, sample, objective, seed)
        rows, weight, squares = np.sum([chunk.cells for chunk in chunks], axis=0)
        mean_weight = weight.sum() / rows.sum()
        self.cells = CellSizes(rows.astype(int), weight / mean_weight, squares / mean_weight**2)
        self.reward = TradeOff(objective, sample, as_reward=True, cells=self.cells)
        self.newton = self._scorer = StreamingScorer(sample, chunks, estimator, mean_weight)

    def fit(self, weights: np.ndarray) -> Any:
        coefficients, intercept = self._scorer.solve(weights)
        model = clone(self.estimator)
        model.coef_ = coefficients[None]
        model.intercept_ = np.array([intercept])
        model.classes_ = np.array([0, 1])
        model.n_features_in_ = len(coefficients)
        return model
