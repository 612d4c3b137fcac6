"""Learning the shift that changes a regressor's predictions least, among those that should pass."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from evenhand.core.errors import InputError
from evenhand.fairness.analyses.estimated.correction import as_audited
from evenhand.fairness.forecast import Compared
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.classification.figures import labelled_weights
from evenhand.mitigate.harm import ERROR_SIZES, Guard
from evenhand.mitigate.regression.forecast import DISTRIBUTION, MEANS, Forecast, breaches, r_squared
from evenhand.mitigate.regression.shift import Shift
from evenhand.mitigate.repair.correction import Guessed, fit_guesser
from evenhand.mitigate.repair.learning import (
    MAX_SLICES,
    MAX_WEIGHTS,
    MOST_ROWS,
    comparisons_as_judged,
    corrected_slices,
)
from evenhand.mitigate.repair.solver import Merits, Solver
from evenhand.mitigate.rows import Rows
from evenhand.mitigate.slices import drawn_slices, summed_slices

# A slice's curve gets a knot for this many of its rows, up to the most that its rules can use.
ROWS_A_KNOT = 15
KNOTS_FOR_DISTRIBUTIONS, KNOTS_FOR_ERROR_SIZES = 16, 3
# Distributions take longer to compare than means, so they are learned from fewer rows.
MOST_ROWS_FOR_DISTRIBUTIONS = 20_000
# In standard errors. Few judging rows pass a shift that is weaker.
WEAK_MARGIN = -0.5
# It gives R² about the curvature, and the worth beside a shortfall, that the solver expects of accuracy.
PERFORMANCE_SCALE = 0.2


def rows_to_learn_from(count: int, spec: AuditSpec, seed: int) -> np.ndarray:
    is_by_means = all(parse_rule(one.rule).metrics[0] in MEANS for one in spec.require)
    most = MOST_ROWS if is_by_means else MOST_ROWS_FOR_DISTRIBUTIONS
    return np.sort(np.random.default_rng(seed).choice(count, min(most, count), replace=False))


def skill(people: Predictions, amounts: np.ndarray) -> float:
    """R² on the labelled rows. Where there are none, the model's own predictions stand for the outcomes."""
    assert people.score is not None
    return float(r_squared(amounts, people.score if people.label is None else people.label, labelled_weights(people)))


class ShiftPath(NamedTuple):
    """Ever weaker shifts: from the `strong` one to the `weak` one, which has this `share` of its size, to none."""

    strong: Shift
    weak: Shift
    share: float

    def at(self, strength: float) -> Shift:
        if strength >= self.share:
            return self.strong.toward(self.weak, (1 - strength) / max(1 - self.share, 1e-9))
        return self.weak.toward(None, 1 - strength / self.share)

    def starting_at(self, strength: float) -> "ShiftPath":
        start = self.at(strength)
        return (
            ShiftPath(start, self.weak, self.share / strength) if strength > self.share else ShiftPath(start, start, 1)
        )


class ShiftLearner:
    """`people` have the model's predictions as their scores. Without `features`, the shift is told their slices."""

    def __init__(
        self, people: Predictions, features: np.ndarray | None, spec: AuditSpec, audit_rows: int, seed: int
    ) -> None:
        assert people.score is not None
        self.own, self.people = people.score, as_audited(people, spec.alpha)
        self._shares, self.slice_names = corrected_slices(self.people, is_told=features is None)
        self.slice = drawn_slices(self._shares, seed)
        self._features = features
        self._spec = spec
        self._audit_rows = audit_rows
        self._seed = seed
        self._centre, self._spread = float(self.own.mean()), float(self.own.std()) or 1.0
        self._standard = ((self.own - self._centre) / self._spread)[:, None]
        self._solvers: dict[bool, Solver] = {}
        self.compared = self.compare(self.own)

    def compare(self, amounts: np.ndarray) -> list[Compared]:
        return comparisons_as_judged(replace(self.people, score=amounts), self._spec, self._audit_rows)

    @property
    def why_too_large(self) -> str | None:
        if (slices := len(self.slice_names)) > MAX_SLICES:
            return f"the sensitive attributes make {slices:,} slices, and a correction takes {MAX_SLICES}"
        return None

    @cached_property
    def guard(self) -> Guard:
        return Guard(self.people, self._spec)

    @cached_property
    def _guessed(self) -> Guessed | None:
        if self._features is None:
            return None
        return fit_guesser(self._rows(self._shares), self._standard, self._seed)

    @cached_property
    def _membership(self) -> np.ndarray:
        return np.eye(len(self.slice_names))[self.slice] if self._guessed is None else self._guessed.membership

    @property
    def guessing_auc(self) -> float | None:
        return None if self._guessed is None else self._guessed.auc

    @cached_property
    def _knots(self) -> list[np.ndarray]:
        """At each slice's own quantiles. They are rounded, since a quantile is one person's prediction."""
        metrics = {one.metric for one in self.compared}
        most = KNOTS_FOR_DISTRIBUTIONS if DISTRIBUTION in metrics else KNOTS_FOR_ERROR_SIZES
        most = min(most, MAX_WEIGHTS // len(self.slice_names)) if metrics & {DISTRIBUTION, *ERROR_SIZES} else 1
        digits, knots = 2 - int(np.floor(np.log10(self._spread))), []
        for number in range(len(self.slice_names)):
            own = self.own[self.slice == number]
            count = min(most, len(own) // ROWS_A_KNOT)
            levels = (np.arange(count) + 0.5) / max(count, 1)
            knots.append(np.unique(np.quantile(own, levels).round(digits)) if count > 1 else np.zeros(1))
        return knots

    def learn(self, margin: float, max_loss: float | None, *, is_guarded: bool = False) -> Shift:
        """`max_loss` is in R². A guarded one keeps to the guard's limits."""
        if reason := self.why_too_large:
            raise InputError(f"{reason}. Use fewer attributes, or join values with `merge` or `bins`.")
        # The matrices are too small for threads to pay.
        with threadpool_limits(1):
            if is_guarded not in self._solvers:
                self._solvers[is_guarded] = self._solver(is_guarded=is_guarded)
            weights = self._solvers[is_guarded].solve(margin, max_loss and PERFORMANCE_SCALE * max_loss)
        amounts = np.split(self._spread * weights[:, 0], np.cumsum(list(map(len, self._knots)))[:-1])
        if self._guessed is None:
            # Within a group, nobody overtakes anybody.
            amounts = [np.maximum.accumulate(at + by) - at for at, by in zip(self._knots, amounts, strict=True)]
        return self._shift(amounts)

    def path(self, margin: float, max_loss: float | None, *, is_guarded: bool = False) -> ShiftPath:
        """It leads through the best shift with no room to spare, which costs less than a strong one scaled down."""
        strong, weak = (self.learn(one, max_loss, is_guarded=is_guarded) for one in (margin, WEAK_MARGIN))
        size, weak_size = (float(np.linalg.norm(self.shifted(one) - self.own)) for one in (strong, weak))
        return ShiftPath(strong, weak, weak_size / size) if 0 < weak_size < size else ShiftPath(strong, strong, 1)

    def no_shift(self) -> Shift:
        return self._shift([np.zeros(len(knots)) for knots in self._knots])

    def _shift(self, amounts: list[np.ndarray]) -> Shift:
        guesser = None if self._guessed is None else self._guessed.guesser
        return Shift(self._knots, amounts, guesser, self._centre, self._spread, self._is_floored)

    @cached_property
    def _is_floored(self) -> bool:
        return bool((self.own if self.people.label is None else self.people.label).min() >= 0)

    def shifted(self, shift: Shift) -> np.ndarray:
        """What it gives these rows, as if they were new to it."""
        return shift.with_membership(self.own, self._membership)

    @cached_property
    def _target(self) -> np.ndarray:
        """The outcomes to be expected, which are far less noisy than the labels.

        They go by the group only for a rule on errors. Otherwise a group that no rule touches would be moved as well.
        """
        if self.people.label is None:
            return self.own
        inputs = self._standard
        if any(one.metric not in ("mean_prediction", "median_prediction", DISTRIBUTION) for one in self.compared):
            inputs = np.column_stack([inputs, self._membership, self._membership * inputs])
        elif max(map(len, self._knots)) == 1:
            return self.own
        weight = labelled_weights(self.people) / self.people.weights.mean()
        return self.own + Ridge().fit(inputs, self.people.label - self.own, weight).predict(inputs)

    def _solver(self, *, is_guarded: bool) -> Solver:
        rows, people = self._rows(summed_slices(self.people)), self.people
        forecast, limits = Forecast(self.compared, rows), self.guard.limits(rows) if is_guarded else None
        floor = np.minimum(self.own, 0) if self._is_floored else -np.inf
        labels = self.own if people.label is None else people.label[labelled_weights(people) > 0]
        worth = PERFORMANCE_SCALE * rows.weight / rows.weight.sum() / labels.var()

        def scoring(logits: np.ndarray, margin: float, *, is_soft: bool) -> Merits:
            amounts = np.maximum(self._centre + self._spread * logits[:, 0], floor)
            # The solver takes performance to be above 0.
            performance = 1 - (amounts - self._target) ** 2 @ worth
            return Merits(performance, forecast.shortfalls(amounts, margin), breaches(limits, amounts, rows))

        terms = [
            share * np.interp(self.own, knots, only_one)
            for share, knots in zip(self._membership.T, self._knots, strict=True)
            for only_one in np.eye(len(knots))
        ]
        cell = np.column_stack([self.slice, np.zeros_like(self.slice)])
        return Solver(scoring, self._standard, np.column_stack(terms), cell, self._seed)

    def _rows(self, membership: sparse.csr_array) -> Rows:
        people = self.people
        units = np.arange(len(self.own)) if people.person is None else people.person
        outcome, weight = self.own if people.label is None else people.label, people.weights / people.weights.mean()
        return Rows(self._features, outcome, membership, weight, units, list(map(str, range(membership.shape[1]))))
