"""What the search needs to know of a regressor: the squared loss, and R² under the requirements."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from evenhand.core.console import show_notes
from evenhand.fairness.decisions import DecisionRule
from evenhand.fairness.forecast import outlook
from evenhand.messages import models as notices
from evenhand.mitigate.problem import Candidate, Loss, Mitigator, Objective, Problem, Proposal, Reward, Ridge
from evenhand.mitigate.regression.forecast import STEERABLE, Shortfall, r_squared
from evenhand.mitigate.regression.learning import ShiftLearner, rows_to_learn_from, skill
from evenhand.mitigate.regression.shift import RepairedAmounts
from evenhand.mitigate.repair.correction import TableGuesser
from evenhand.mitigate.repair.mitigator import HARD_DECISIONS, ladder
from evenhand.mitigate.requirements import REACHED, Aimed, proxy_statement
from evenhand.mitigate.reweight.policy_gradient import KAMIRAN_CALDERS, POLICY_GRADIENT
from evenhand.mitigate.rows import CellSizes, Rows
from evenhand.mitigate.settings import REQUIREMENTS


@dataclass(frozen=True)
class SquaredLoss(Loss):
    """The bands are the outcome's quarters. Under a negative weight, an outcome is mirrored in the `centre`."""

    edges: tuple[float, ...]
    centre: float
    spread: float

    @classmethod
    def of(cls, outcome: np.ndarray) -> Self:
        edges = tuple(np.quantile(outcome, [0.25, 0.5, 0.75]).tolist())
        return cls(edges, float(outcome.mean()), float(outcome.std()) or 1.0)

    @property
    def bands(self) -> tuple[int, ...]:
        return 1, 2, 3, 4

    @property
    def unit(self) -> float:
        return self.spread

    def band_of(self, outcome: np.ndarray) -> np.ndarray:
        return np.digitize(outcome, self.edges)

    def scores(self, model: Any, features: Any) -> np.ndarray:
        return np.ravel(model.predict(features)).astype(float)

    def mean(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def curvature(self, mean: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight

    def opposite(self, outcome: np.ndarray) -> np.ndarray:
        return 2 * self.centre - outcome

    def ridge_of(self, estimator: Any) -> Ridge | None:
        if type(estimator) not in (linear_model.LinearRegression, linear_model.Ridge) or estimator.positive:
            return None
        return Ridge(1 / max(float(getattr(estimator, "alpha", 0)), 1e-6), estimator.fit_intercept)


@dataclass(frozen=True)
class RegressionObjective(Objective):
    """The best R² that meets the requirements. Everyone gets the amount that is predicted for them."""

    squared: SquaredLoss
    name = REQUIREMENTS
    performance_name = "r2"
    performance_title = "R²"
    weight_scale = 0.2
    # Positive weights alone stall short of most limits.
    is_signed = True
    steerable = frozenset(STEERABLE)

    @property
    def loss(self) -> SquaredLoss:
        return self.squared

    def decide(self, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return scores

    def trade_off(
        self, rows: Rows, *, as_reward: bool, counted: np.ndarray | None = None, sizes: CellSizes | None = None
    ) -> Reward:
        """The gap is the shortfall from a pass, which is measured apart."""
        return lambda scores: np.column_stack(
            [r_squared(scores, rows.outcome, rows.weight), np.full(len(scores), np.nan)]
        )

    def performance_without_a_model(self, totals: np.ndarray) -> float:
        return 0.0

    def shortfall(self, problem: Problem, margin: float) -> Reward:
        return Shortfall(problem.summed, problem.compared, margin, problem.limits)


def _shifts(problem: Problem, baseline: Candidate) -> Iterator[Proposal]:
    """Ever more cautious ones, on top of the baseline."""
    settings, rules, fitter = problem.settings, problem.requirements, problem.fitter
    if rules is None or not settings.repair:
        return
    rows = rows_to_learn_from(len(problem.rows), rules.settings, fitter.seed)
    features = problem.rows.take(rows).features
    features = features if problem.guess_from is None else problem.guess_from.transform(features)
    people = rules.train.with_outcomes({"label": problem.rows.outcome, "score": fitter.unweighted_scores}).take(rows)
    learner = ShiftLearner(people, features, rules.settings, rules.audit_rows, fitter.seed)
    if reason := learner.why_too_large:
        show_notes([notices.no_repair_tried(reason)])
        return

    def propose(margin: float, max_loss: float | None) -> Proposal:
        shift = learner.learn(margin, max_loss, is_guarded=problem.is_guarded)
        amounts = learner.shifted(shift)
        is_reached = outlook(learner.compare(amounts), margin).shortfall <= REACHED + HARD_DECISIONS
        loss, allowed = skill(people, learner.own) - skill(people, amounts), settings.max_loss
        aimed = Aimed(margin, is_reached, is_too_costly=max_loss is None and allowed is not None and loss > allowed)
        if max_loss is not None and not is_reached:
            aimed = aimed._replace(stopped_by="max_loss")
        if problem.guess_from is not None and (guesser := shift.guesser):
            shift = replace(shift, guesser=TableGuesser(guesser.models, guesser.slices, problem.guess_from))
        model, proxy = RepairedAmounts(baseline.proposal.model, shift), proxy_statement(learner.guessing_auc or 1.0)
        return Proposal(model, DecisionRule(), kind="repaired", proxy=proxy, aimed=aimed)

    yield from ladder(problem, propose)


MITIGATORS = [KAMIRAN_CALDERS, POLICY_GRADIENT, Mitigator("repair", _shifts)]
