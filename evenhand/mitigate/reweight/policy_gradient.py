"""Sample weights learned by policy gradient: what the agent is asked for, its reward, and its runs.

An action is a weight for each slice and band of the outcome (weights.py), and the agent climbs a reward (agent.py). For
one gap, that is the performance of the model that the weights give, less a multiple of its gap. For the requirements,
it is performance less a firm penalty on the largest shortfall from a pass, and each run asks for more margin than the
last. The model comes from one Newton step of a linear one (newton.py), and for other estimators then from real fits.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from evenhand.core.errors import InputError
from evenhand.mitigate.problem import Candidate, Mitigator, Problem, Proposal, Reward
from evenhand.mitigate.requirements import KEPT_SKILL, LADDER, REACHED, Aimed, Limit
from evenhand.mitigate.results import Episode
from evenhand.mitigate.reweight.agent import as_episodes, climb
from evenhand.mitigate.reweight.fitter import Scorer
from evenhand.mitigate.reweight.newton import NewtonScorer

# For a tolerance, the training gap is aimed this many standard errors under it.
AIMS = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
# The fairness weight on the part of a gap that is over its target.
FIRM_WEIGHT = 2.0
# The penalty for each unit of performance under the floor that `max_loss` sets.
UNDER_THE_FLOOR = 10.0
REFIT_CANDIDATES = 6
# The price of each unit of shortfall from a pass, in performance.
SHORTFALL_PRICE = 1.0
# The price of each unit of performance or skill under its floor.
BREACH_PRICE = 30.0
# A model this near a floor was stopped by it.
AT_THE_FLOOR = 0.004
# The first run is repeated from where it ended, with these shares of the noise, since the best model lies on an edge.
FIRST_NOISES, LATER_NOISES = (1.0, 0.5), (0.5,)
# Between two real fits the agent takes this share of its episodes, with this share of the noise.
BETWEEN_FITS, NOISE_BETWEEN_FITS = 0.5, 0.3


def propose(problem: Problem, baseline: Candidate) -> Iterator[Proposal]:
    settings = problem.settings
    if problem.requirements is not None:
        yield from _toward_a_pass(problem)
        return
    if settings.tolerance is None:
        yield at_weight(problem, settings.fairness_weight)
        return
    # The gap is wider on new rows than on those it was closed on, by an unknown amount, so several targets are tried.
    aims = (max(settings.tolerance - aim * (baseline.gap_error or 0.0), 0) for aim in AIMS)
    for target in sorted({float(f"{aim:.3g}") for aim in aims}, reverse=True):
        yield at_target(problem, target)


def _kamiran_calders(problem: Problem, baseline: Candidate) -> Iterator[Proposal]:
    """The weights that make outcome and slice independent (Kamiran and Calders 2012). The agent starts from them."""
    actions = problem.fitter.actions
    yield problem.fitter.propose(actions.weights(actions.kamiran_calders()))


POLICY_GRADIENT = Mitigator("policy gradient", propose)


KAMIRAN_CALDERS = Mitigator("Kamiran-Calders", _kamiran_calders, is_yardstick=True)


def most_episodes(problem: Problem) -> int:
    settings = problem.settings
    if problem.requirements is not None:
        return _first_episodes(problem)
    if settings.tolerance is not None:
        return len(AIMS) * settings.episodes
    return settings.episodes + (0 if problem.fitter.is_linear else settings.refit_episodes)


def at_weight(problem: Problem, fairness_weight: float) -> Proposal:
    if problem.requirements is not None:
        return _part_way_to_a_pass(problem, fairness_weight)
    weights, curve = _learn(problem, _Goal(fairness_weight), problem.settings.refit_episodes)
    return replace(problem.fitter.propose(weights), fairness_weight=fairness_weight, curve=curve)


def at_target(problem: Problem, target: float) -> Proposal:
    """The best performance at a training gap of `target`. It reaches trade-offs that no weight would pick."""
    goal = _Goal(FIRM_WEIGHT * problem.objective.weight_scale, target)
    weights, curve = _learn(problem, goal, refit_episodes=0)
    return replace(problem.fitter.propose(weights), target=target, curve=curve)


class _Goal(NamedTuple):
    """Only the part of the gap above `target` costs reward."""

    fairness_weight: float
    target: float = 0.0


def _learn(problem: Problem, goal: _Goal, refit_episodes: int) -> tuple[np.ndarray, list[Episode]]:
    """Cell weights, and the learning curve."""
    fitter, settings = problem.fitter, problem.settings
    start = fitter.actions.kamiran_calders()
    shape = fitter.actions.noise_shape()

    # Input such as raw text has no linear stand-in, so every candidate is really fitted.
    if fitter.newton is None:
        action, outcomes = _run(problem, fitter.refit, goal, start, shape, settings.episodes, settings.candidates)
        return fitter.actions.weights(action), as_episodes("refitted", outcomes)

    # The matrices are too small for threads to pay.
    with threadpool_limits(1):
        action, outcomes = _run(problem, fitter.newton, goal, start, shape, settings.episodes, settings.candidates)
    curve = as_episodes("linear" if fitter.is_linear else "linear stand-in", outcomes)

    if not fitter.is_linear and refit_episodes:
        # For the real estimator, mostly the same weights are right, but stronger or weaker.
        shape = np.column_stack([0.7 * action, 0.2 * shape])
        action, outcomes = _run(problem, fitter.refit, goal, action, shape, refit_episodes, REFIT_CANDIDATES)
        curve += as_episodes("refitted", outcomes, first=len(curve))
    return fitter.actions.weights(action), curve


def _run(
    problem: Problem, scorer: Scorer, goal: _Goal, start: np.ndarray, shape: np.ndarray, episodes: int, candidates: int
) -> tuple[np.ndarray, np.ndarray]:
    """One run of the agent: its best action, and each episode's reward, performance and gap."""
    fitter = problem.fitter
    floor = _performance_floor(problem, fitter.unweighted_performance(scorer, problem.journal))

    def environment(actions: np.ndarray) -> np.ndarray:
        performance, gap = fitter.outcomes(scorer, fitter.actions.weights(actions), problem.journal).T
        if not np.isfinite(gap).all():
            raise InputError(f"the objective {fitter.objective.name} gave a value that is not a finite number.")
        reward = performance - goal.fairness_weight * (gap - goal.target).clip(min=0)
        reward -= UNDER_THE_FLOOR * (floor - performance).clip(min=0)
        if len(actions) > 1:
            problem.advance()
        return np.column_stack([reward, performance, gap])

    rng = np.random.default_rng(fitter.seed)
    return climb(environment, start, shape, rng, episodes=episodes, candidates=candidates)


def _performance_floor(problem: Problem, baseline: float) -> float:
    """With rare positives, giving everyone one answer costs little accuracy, so `max_loss` alone won't do."""
    if problem.settings.max_loss is None:
        return 0.0
    trivial = problem.objective.performance_without_a_model(problem.fitter.sizes.weight.sum(axis=0))
    half_the_skill = max(baseline - trivial, 0) / 2
    return baseline - min(problem.settings.max_loss, half_the_skill)


def _toward_a_pass(problem: Problem) -> Iterator[Proposal]:
    """Ever more cautious models. Each run starts where the last one ended."""
    runs = _Runs(problem)
    last_weights = None
    for step in LADDER:
        proposal = runs.learn(problem.settings.margin + step, SHORTFALL_PRICE, problem.settings.refit_episodes)
        assert proposal.aimed is not None
        assert proposal.weights is not None
        # More margin is of no use once the rows leave no room for it, or the last was out of reach.
        if last_weights is not None and np.array_equal(proposal.weights, last_weights):
            return
        yield proposal
        if not proposal.aimed.is_reached:
            return
        last_weights = proposal.weights


# From a batch of cell weights to each one's performance, shortfall and skill.
_Outcomes = Callable[[np.ndarray], np.ndarray]


def _part_way_to_a_pass(problem: Problem, fairness_weight: float) -> Proposal:
    """A point on the way from the baseline to a bare pass."""
    return replace(_Runs(problem).learn(0.0, fairness_weight, 0), fairness_weight=fairness_weight, aimed=None)


def _first_episodes(problem: Problem) -> int:
    """Those of the first run, which is usually the only one."""
    settings = problem.settings
    has_refits = problem.fitter.newton is not None and not problem.fitter.is_linear
    between_fits = settings.refit_episodes * _episodes_between_fits(problem) if has_refits else 0
    return len(FIRST_NOISES) * settings.episodes + between_fits


def _episodes_between_fits(problem: Problem) -> int:
    return max(int(BETWEEN_FITS * problem.settings.episodes), 1)


class _Floors(NamedTuple):
    performance: float
    skill: float

    def breach(self, performance: np.ndarray, skill: np.ndarray) -> np.ndarray:
        return (self.performance - performance).clip(min=0) + (self.skill - skill).clip(min=0)

    def stopping(self, performance: float, skill: float) -> Limit | None:
        if skill < self.skill + 2 * AT_THE_FLOOR:
            return "skill"
        return "max_loss" if performance < self.performance + AT_THE_FLOOR else None


class _Anchor(NamedTuple):
    """An action, and the scores that the real estimator gives under its weights."""

    action: np.ndarray
    scores: np.ndarray


class _Runs:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._fitter = fitter = problem.fitter
        self._rng = np.random.default_rng(fitter.seed)
        self._action = fitter.actions.kamiran_calders()
        self._anchors = [_Anchor(np.zeros_like(self._action), fitter.unweighted_scores)]
        self._curve: list[Episode] = []

        performance, _, skill = problem.objective.shortfall(problem, 0.0)(fitter.unweighted_scores[None])[0]
        max_loss = problem.settings.max_loss
        self._floors = _Floors(-np.inf if max_loss is None else performance - max_loss, KEPT_SKILL * skill)

    def learn(self, margin: float, weight: float, refits: int) -> Proposal:
        fitter, reward = self._fitter, self._problem.objective.shortfall(self._problem, margin)
        for noise in LATER_NOISES if self._curve else FIRST_NOISES:
            outcome = self._climb(reward, weight, noise, self._problem.settings.episodes)
        if refits and fitter.newton is not None and not fitter.is_linear:
            outcome = self._check_by_real_fits(reward, weight, refits)

        performance, shortfall, skill = outcome.tolist()
        is_reached = shortfall <= REACHED
        aimed = Aimed(margin, is_reached, None if is_reached else self._floors.stopping(performance, skill))
        return replace(fitter.propose(fitter.actions.weights(self._action)), aimed=aimed, curve=list(self._curve))

    def _check_by_real_fits(self, reward: Reward, weight: float, refits: int) -> np.ndarray:
        """The stand-in only says how scores change near a real fit. The best of the real fits is kept."""
        fitter = self._fitter
        for round_number in range(refits + 1):
            if round_number:
                self._climb(reward, weight, NOISE_BETWEEN_FITS, _episodes_between_fits(self._problem))
            self._anchors.append(
                _Anchor(self._action, fitter.refit.scores(fitter.actions.weights(self._action)[None])[0])
            )
        outcomes = reward(np.array([anchor.scores for anchor in self._anchors]))
        best = int(self._merit(outcomes, weight).argmax())
        self._anchors.append(self._anchors.pop(best))
        self._action = self._anchors[-1].action
        return outcomes[best]

    def _merit(self, outcomes: np.ndarray, weight: float) -> np.ndarray:
        performance, shortfall, skill = outcomes.T
        return performance - weight * shortfall.clip(min=0) - BREACH_PRICE * self._floors.breach(performance, skill)

    def _climb(self, reward: Reward, weight: float, noise: float, episodes: int) -> np.ndarray:
        """Move to the best action that is visited, and return its outcome."""
        problem, actions = self._problem, self._fitter.actions
        phase, outcomes_of = self._foresight(reward)

        def environment(batch: np.ndarray) -> np.ndarray:
            outcomes = outcomes_of(actions.weights(batch))
            if len(batch) > 1:
                problem.advance()
            return np.column_stack([self._merit(outcomes, weight), outcomes])

        shape = noise * actions.noise_shape()
        # The matrices are too small for threads to pay.
        with threadpool_limits(1):
            self._action, curve = climb(
                environment, self._action, shape, self._rng, episodes=episodes, candidates=problem.settings.candidates
            )
        self._curve += as_episodes(phase, curve, first=len(self._curve))
        return curve[curve[:, 0].argmax(), 1:]

    def _foresight(self, reward: Reward) -> tuple[str, _Outcomes]:
        fitter, journal = self._fitter, self._problem.journal
        newton = fitter.newton
        if newton is None:
            return "refitted", lambda weights: journal.step(lambda: fitter.refit.outcomes(weights, reward))
        error = None if fitter.is_linear else self._error_of_stand_in(newton)

        def outcomes(weights: np.ndarray) -> np.ndarray:
            newton.recentre(weights[0])
            if error is None:
                return journal.step(lambda: newton.outcomes(weights, reward))
            return journal.step(lambda: reward(newton.scores(weights) + error))

        return "linear" if error is None else "linear stand-in", outcomes

    def _error_of_stand_in(self, newton: NewtonScorer) -> np.ndarray:
        """For each row: the real scores less the stand-in's, at the latest real fit."""
        anchor = self._anchors[-1]
        weights = self._fitter.actions.weights(anchor.action)
        newton.recentre(weights)
        return (anchor.scores - newton.scores(weights[None])[0]).astype(np.float32)
