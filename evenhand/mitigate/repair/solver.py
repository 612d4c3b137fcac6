"""Finding the correction with the best expected performance among those that should pass."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from evenhand.fairness.forecast import Compared
from evenhand.mitigate.classification.forecast import SOFTNESS, Forecast, RuleSums, breaches
from evenhand.mitigate.classification.loss import LogLoss
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.classification.rescaling import NEAR_ENOUGH
from evenhand.mitigate.harm import Limits
from evenhand.mitigate.rows import Rows

# A slice's own labels count for half when it has this many rows of its rarer one. With many more, the slices' ROC
# curves are smoothed until they meet only where nearly nobody is selected, and a tight rule is then met there.
HALF_TRUSTED = 10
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


class Merits(NamedTuple):
    """By candidate. `shortfalls` should be at most 0, and `limits` must be."""

    performance: np.ndarray
    shortfalls: np.ndarray
    limits: np.ndarray


class Scoring(Protocol):
    """Expected performance and shortfalls for a batch of corrected scores. The solver needs no more of the task."""

    def __call__(self, logits: np.ndarray, margin: float, *, is_soft: bool) -> Merits:
        """`logits` are by candidate, column and row."""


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

    def _score(self, points: np.ndarray, margin: float, *, is_soft: bool) -> Merits:
        at_once = max(BATCH_VALUES // self._logits.size, 1)
        batches = np.split(points.reshape(-1, *self._shape), range(at_once, len(points), at_once))
        scored = [self._scoring(self._logits + batch @ self._terms, margin, is_soft=is_soft) for batch in batches]
        return Merits(*map(np.concatenate, zip(*scored, strict=True)))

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


def _worst(scored: Merits) -> np.ndarray:
    return scored.shortfalls.max(axis=1, initial=0)


class TwoClasses:
    def __init__(
        self,
        objective: ClassifierObjective,
        rows: Rows,
        compared: Sequence[Compared],
        favoured: int,
        expected: np.ndarray,
        positive: np.ndarray | None,
        limits: Limits | None = None,
    ) -> None:
        self._limits = limits
        self._objective = objective
        self._forecast = Forecast(compared, rows, favoured)
        self._sums = RuleSums(objective, rows, with_scores=self._forecast.needs_scores, positive=positive)
        self._weight = rows.weight
        self._expected = expected * rows.weight[:, None]

    def __call__(self, logits: np.ndarray, margin: float, *, is_soft: bool) -> Merits:
        logits = logits[:, 0]
        scales = self._sums.scales(logits)
        decisions = self._sums.decisions(logits, scales) if is_soft else self._objective.decide(logits, self._weight)
        performance = self._objective.performance(decisions @ self._expected, self._expected.sum(axis=0))
        sums = self._sums.of_decisions(decisions, logits, scales)
        limits = np.zeros((len(logits), 0)) if self._limits is None else breaches(self._limits, sums)
        return Merits(performance, self._forecast.shortfalls(sums, margin), limits)


class SeveralClasses:
    """The likeliest class is the decision. No rescaling would keep that, so the mean probabilities are limits here."""

    def __init__(
        self,
        rows: Rows,
        label: np.ndarray,
        classes: Sequence[str],
        compared: Sequence[Compared],
        favoured: int,
        expected: np.ndarray,
    ) -> None:
        self._label = label
        self._share = rows.weight / rows.weight.sum()
        self._expected = expected.T * self._share
        self._rates = self._expected.sum(axis=1)
        # Last comes accuracy over all classes, for which a right answer stands in as a true positive.
        questions = [label == index for index in range(len(classes))] + [np.ones(len(label), dtype=bool)]
        self._questions = []
        for name, is_positive in zip([*classes, None], questions, strict=True):
            forecast = Forecast([one for one in compared if one.of_class == name], rows, favoured)
            sums = RuleSums(
                ClassifierObjective(), replace(rows, outcome=is_positive), with_scores=forecast.needs_scores
            )
            self._questions.append((forecast, sums))

    def __call__(self, logits: np.ndarray, margin: float, *, is_soft: bool) -> Merits:
        chances = special.softmax(logits, axis=1)
        if is_soft:
            width = SOFTNESS * logits.std(axis=1).mean(axis=1) + 1e-9
            decisions = special.softmax(logits / width[:, None, None], axis=1)
        else:
            decisions = 1.0 * (logits.argmax(axis=1)[:, None] == np.arange(logits.shape[1])[:, None])
        is_right = decisions[:, self._label, np.arange(len(self._label))]

        shortfalls = []
        for index, (forecast, sums) in enumerate(self._questions):
            selected = decisions[:, index] if index < logits.shape[1] else is_right
            scores = special.logit(chances[:, index].clip(1e-9, 1 - 1e-9)) if forecast.needs_scores else selected
            shortfalls.append(forecast.shortfalls(sums.of_decisions(selected, scores, sums.scales(scores)), margin))
        drift = chances @ self._share - self._rates
        limits = np.column_stack([drift, -drift]) - NEAR_ENOUGH
        return Merits(np.einsum("ckr,kr->c", decisions, self._expected), np.column_stack(shortfalls), limits)


def expected_labels(logits: np.ndarray, terms: np.ndarray, label: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each row's chance of each class. Performance is taken from these, as they are far less noisy than the labels."""
    inputs = np.column_stack([logits, terms])
    model = LogisticRegression(max_iter=1000).fit(inputs, label, sample_weight=weight)
    chances = np.zeros((len(label), max(logits.shape[1], 2)))
    chances[:, model.classes_.astype(int)] = model.predict_proba(inputs)
    return chances


def steadied_labels(logits: np.ndarray, terms: np.ndarray, rows: Rows, weight: np.ndarray) -> np.ndarray:
    """A small slice's labels are drawn toward their chances, or its error rates would be fitted to a few rows' luck."""
    of_slice = rows.membership.toarray()
    chance = expected_labels(logits, np.column_stack([terms, of_slice]), rows.outcome, weight)[:, 1]
    rarer = LogLoss().cells(rows).sum(weight > 0).min(axis=1)
    trust = of_slice @ (rarer / (rarer + HALF_TRUSTED))
    return chance + trust * (rows.outcome - chance)
