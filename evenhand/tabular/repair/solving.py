"""Finding the correction with the best expected performance among those that should pass."""

import warnings
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import optimize

from evenhand.tabular.repair.scoring import Scored, Scoring

# The price of each unit of the worst shortfall, in performance. It matters only where none can be avoided.
FIRM_WEIGHT = 3.0
# Of two corrections that do as well, the smaller is taken.
RIDGE = 1e-5
# The optimiser takes its first steps as if the loss had unit curvature, which this factor makes about true.
LOSS_SCALE = 30.0
DIFFERENCE_STEP = 1e-4
MOST_ITERATIONS = 60
# A climb stays within this distance of its start, since far away a shortfall can shrink for the wrong reason. Where
# it ends at that limit, another follows.
STRIDE, MOST_STRIDES = 0.5, 12
# Candidates are scored a few at a time, so that they hold about this many values.
BATCH_VALUES = 2**21
# Where real decisions fall short of the soft ones by more than this, as with few distinct scores, they are searched.
SOFT_ERROR = 0.02
POLISH_STEPS = np.geomspace(1.0, 0.03, 12)
POLISH_CANDIDATES = 40


class Solver:
    """Weights are sought for whitened terms, so that a unit step moves the log-odds by their own spread."""

    def __init__(self, scoring: Scoring, logits: np.ndarray, terms: np.ndarray, cell: np.ndarray, seed: int) -> None:
        self._scoring = scoring
        self._logits = logits.T
        self._seed = seed
        variances, axes = np.linalg.eigh(terms.T @ terms / len(terms))
        is_kept = variances > 1e-6 * variances.max()
        self._to_weights = axes[:, is_kept] / np.sqrt(variances[is_kept]) * max(logits.std(), 0.1) / 2
        self._terms = (terms @ self._to_weights).T
        self._shape = (logits.shape[1], int(is_kept.sum()))
        self._starts = [np.zeros(np.prod(self._shape)), self._levelling(cell)]

    def _levelling(self, cell: np.ndarray) -> np.ndarray:
        """A second start, beyond any local optimum on the way: it gives the slices about the same mean log-odds.

        `cell` has each row's slice and, beside it, the label within which slices are compared.
        """
        columns = pd.DataFrame(np.vstack([self._terms, self._logits]).T)
        slice_means, means = (columns.groupby(keys).transform("mean") for keys in ([*cell.T], cell[:, 1]))
        of_terms, of_logits = np.split((slice_means - means).to_numpy(), [len(self._terms)], axis=1)
        damping = 1e-5 * len(cell) * np.eye(len(self._terms))
        return -np.linalg.solve(of_terms.T @ of_terms + damping, of_terms.T @ of_logits).T.ravel()

    def solve(self, margin: float, max_loss: float | None = None) -> np.ndarray:
        """A Correction's weights. Each call starts where the last one ended."""
        unchanged = self._score(np.zeros((1, np.prod(self._shape))), margin, is_soft=True).performance[0]
        floor = 0.0 if max_loss is None else unchanged - max_loss
        ends = np.array([self._walk(start, margin, floor) for start in self._starts])
        point = self._best(ends, margin, floor, is_soft=True)
        self._starts = [point]
        soft, real = (_worst(self._score(point[None], margin, is_soft=is_soft))[0] for is_soft in (True, False))
        if real > soft + SOFT_ERROR:
            point = self._polish(point, margin, floor)
        return self._to_weights @ point.reshape(self._shape).T

    def _score(self, points: np.ndarray, margin: float, *, is_soft: bool) -> Scored:
        at_once = max(BATCH_VALUES // self._logits.size, 1)
        batches = np.split(points.reshape(-1, *self._shape), range(at_once, len(points), at_once))
        scored = [self._scoring(self._logits + batch @ self._terms, margin, is_soft=is_soft) for batch in batches]
        return Scored(*map(np.concatenate, zip(*scored, strict=True)))

    def _walk(self, start: np.ndarray, margin: float, floor: float) -> np.ndarray:
        for _ in range(MOST_STRIDES):
            start, last = self._climb(start, margin, floor), start
            if abs(start - last).max() < 0.99 * STRIDE:
                break
        return start

    def _climb(self, start: np.ndarray, margin: float, floor: float) -> np.ndarray:
        """SLSQP on soft decisions. A last variable takes up the shortfall, so that there is always a solution."""

        def figures(variables: np.ndarray) -> np.ndarray:
            """By candidate: the loss, and then all that must not be negative."""
            points, allowance = variables[:, :-1], variables[:, -1]
            scored = self._score(points, margin, is_soft=True)
            loss = FIRM_WEIGHT * allowance - scored.performance + RIDGE * (points**2).sum(axis=1)
            constraints = [allowance[:, None] - scored.shortfalls, -scored.limits, scored.performance - floor]
            return np.column_stack([LOSS_SCALE * loss, *constraints])

        # The optimiser asks for the loss and for the constraints at each point, which are found together.
        @lru_cache(1)
        def values(*at: float) -> np.ndarray:
            return figures(np.array([at]))[0]

        @lru_cache(1)
        def slopes(*at: float) -> np.ndarray:
            return (figures(np.array(at) + DIFFERENCE_STEP * np.eye(len(at))) - values(*at)).T / DIFFERENCE_STEP

        visited = [np.append(start, _worst(self._score(start[None], margin, is_soft=True)))]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Values in x were outside bounds")
            optimize.minimize(
                lambda at: values(*at)[0],
                visited[0],
                jac=lambda at: slopes(*at)[0].copy(),
                method="SLSQP",
                bounds=[*zip(start - STRIDE, start + STRIDE, strict=True), (0, None)],
                constraints={"type": "ineq", "fun": lambda at: values(*at)[1:], "jac": lambda at: slopes(*at)[1:]},
                callback=lambda at: visited.append(at.copy()),
                options={"maxiter": MOST_ITERATIONS, "ftol": 1e-4},
            )
        # It may stop at a point that is worse than an earlier one.
        return self._best(np.array(visited)[:, :-1], margin, floor, is_soft=True)

    def _polish(self, point: np.ndarray, margin: float, floor: float) -> np.ndarray:
        """A seeded random search on the real decisions, in ever smaller steps."""
        rng = np.random.default_rng(self._seed)
        for step in POLISH_STEPS:
            others = point + step * rng.standard_normal((POLISH_CANDIDATES, len(point))) / len(point) ** 0.5
            point = self._best(np.vstack([point, others]), margin, floor, is_soft=False)
        return point

    def _best(self, points: np.ndarray, margin: float, floor: float, *, is_soft: bool) -> np.ndarray:
        scored = self._score(points, margin, is_soft=is_soft)
        breach = np.column_stack([scored.limits, floor - scored.performance]).max(axis=1).clip(min=0)
        merit = scored.performance - FIRM_WEIGHT * _worst(scored) - 100 * FIRM_WEIGHT * breach
        return points[merit.round(9).argmax()]


def _worst(scored: Scored) -> np.ndarray:
    return scored.shortfalls.max(axis=1, initial=0)
