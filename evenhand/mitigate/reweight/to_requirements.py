"""The agent's runs when it aims at the requirements: the best performance among the models that should pass.

The reward is performance, less a firm penalty on the largest shortfall from a pass (passing/reward.py). Each run asks
for more margin than the last, and starts where that one ended.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from evenhand.mitigate.classification.reward import Shortfall
from evenhand.mitigate.problem import Problem, Proposal, reweighted
from evenhand.mitigate.requirements import KEPT_SKILL, LADDER, REACHED, Aimed, Limit
from evenhand.mitigate.results import Episode
from evenhand.mitigate.reweight.agent import as_episodes, climb
from evenhand.mitigate.reweight.newton import NewtonScorer

# The price of each unit of shortfall, in performance.
SHORTFALL_PRICE = 1.0
# The price of each unit of performance or skill under its floor.
BREACH_PRICE = 30.0
# A model this near a floor was stopped by it.
AT_THE_FLOOR = 0.004
# The first run is repeated from where it ended, with these shares of the noise, since the best model lies on an edge.
FIRST_NOISES, LATER_NOISES = (1.0, 0.5), (0.5,)
# Between two real fits the agent takes this share of its episodes, with this share of the noise.
BETWEEN_FITS, NOISE_BETWEEN_FITS = 0.5, 0.3

# From a batch of cell weights to each one's performance, shortfall and skill.
_Outcomes = Callable[[np.ndarray], np.ndarray]


def _toward_a_pass(task: Problem) -> Iterator[Proposal]:
    runs = _Runs(task)
    last_weights = None
    for step in LADDER:
        proposal = runs.learn(task.settings.margin + step, SHORTFALL_PRICE, task.settings.refit_episodes)
        assert proposal.aimed is not None
        assert proposal.weights is not None
        # More margin is of no use once the rows leave no room for it, or the last was out of reach.
        if last_weights is not None and np.array_equal(proposal.weights, last_weights):
            return
        yield proposal
        if not proposal.aimed.is_reached:
            return
        last_weights = proposal.weights


def _part_way_to_a_pass(task: Problem, fairness_weight: float) -> Proposal:
    """A point on the way from the baseline to a bare pass."""
    return replace(_Runs(task).learn(0.0, fairness_weight, 0), fairness_weight=fairness_weight, aimed=None)


def first_episodes(task: Problem) -> int:
    """Those of the first run, which is usually the only one."""
    settings = task.settings
    has_refits = task.fitter.newton is not None and not task.fitter.is_linear
    between_fits = settings.refit_episodes * _episodes_between_fits(task) if has_refits else 0
    return len(FIRST_NOISES) * settings.episodes + between_fits


def _episodes_between_fits(task: Problem) -> int:
    return max(int(BETWEEN_FITS * task.settings.episodes), 1)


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
    """An action, and the log-odds that the real classifier gives under its weights."""

    action: np.ndarray
    logits: np.ndarray


class _Runs:
    def __init__(self, task: Problem) -> None:
        self._task = task
        self._fitter = fitter = task.fitter
        self._rng = np.random.default_rng(fitter.seed)
        self._action = fitter.actions.kamiran_calders()
        self._anchors = [_Anchor(np.zeros_like(self._action), fitter.unweighted_logits)]
        self._curve: list[Episode] = []

        performance, _, skill = self._reward(0.0)(fitter.unweighted_logits[None])[0]
        max_loss = task.settings.max_loss
        self._floors = _Floors(-np.inf if max_loss is None else performance - max_loss, KEPT_SKILL * skill)

    def _reward(self, margin: float) -> Shortfall:
        task = self._task
        assert task.requirements is not None
        return Shortfall(
            task.fitter.objective,
            task.fitter.rows,
            task.compared,
            task.requirements.settings.favoured,
            margin,
            task.limits,
        )

    def learn(self, margin: float, weight: float, refits: int) -> Proposal:
        fitter, reward = self._fitter, self._reward(margin)
        for noise in LATER_NOISES if self._curve else FIRST_NOISES:
            outcome = self._climb(reward, weight, noise, self._task.settings.episodes)
        if refits and fitter.newton is not None and not fitter.is_linear:
            outcome = self._check_by_real_fits(reward, weight, refits)

        performance, shortfall, skill = outcome.tolist()
        is_reached = shortfall <= REACHED
        aimed = Aimed(margin, is_reached, None if is_reached else self._floors.stopping(performance, skill))
        return replace(reweighted(fitter, fitter.actions.weights(self._action)), aimed=aimed, curve=list(self._curve))

    def _check_by_real_fits(self, reward: Shortfall, weight: float, refits: int) -> np.ndarray:
        """The stand-in only says how scores change near a real fit. The best of the real fits is kept."""
        fitter = self._fitter
        for round_number in range(refits + 1):
            if round_number:
                self._climb(reward, weight, NOISE_BETWEEN_FITS, _episodes_between_fits(self._task))
            self._anchors.append(
                _Anchor(self._action, fitter.refit.logits(fitter.actions.weights(self._action)[None])[0])
            )
        outcomes = reward(np.array([anchor.logits for anchor in self._anchors]))
        best = int(self._merit(outcomes, weight).argmax())
        self._anchors.append(self._anchors.pop(best))
        self._action = self._anchors[-1].action
        return outcomes[best]

    def _merit(self, outcomes: np.ndarray, weight: float) -> np.ndarray:
        performance, shortfall, skill = outcomes.T
        return performance - weight * shortfall.clip(min=0) - BREACH_PRICE * self._floors.breach(performance, skill)

    def _climb(self, reward: Shortfall, weight: float, noise: float, episodes: int) -> np.ndarray:
        """Move to the best action that is visited, and return its outcome."""
        task, actions = self._task, self._fitter.actions
        phase, outcomes_of = self._foresight(reward)

        def environment(batch: np.ndarray) -> np.ndarray:
            outcomes = outcomes_of(actions.weights(batch))
            if len(batch) > 1:
                task.advance()
            return np.column_stack([self._merit(outcomes, weight), outcomes])

        shape = noise * actions.noise_shape()
        # The matrices are too small for threads to pay.
        with threadpool_limits(1):
            self._action, curve = climb(
                environment, self._action, shape, self._rng, episodes=episodes, candidates=task.settings.candidates
            )
        self._curve += as_episodes(phase, curve, first=len(self._curve))
        return curve[curve[:, 0].argmax(), 1:]

    def _foresight(self, reward: Shortfall) -> tuple[str, _Outcomes]:
        fitter, journal = self._fitter, self._task.journal
        newton = fitter.newton
        if newton is None:
            return "refitted", lambda weights: journal.step(lambda: fitter.refit.outcomes(weights, reward))
        error = None if fitter.is_linear else self._error_of_stand_in(newton)

        def outcomes(weights: np.ndarray) -> np.ndarray:
            newton.recentre(weights[0])
            if error is None:
                return journal.step(lambda: newton.outcomes(weights, reward))
            return journal.step(lambda: reward(newton.logits(weights) + error))

        return "linear" if error is None else "linear stand-in", outcomes

    def _error_of_stand_in(self, newton: NewtonScorer) -> np.ndarray:
        """For each row: the real log-odds less the stand-in's, at the latest real fit."""
        anchor = self._anchors[-1]
        weights = self._fitter.actions.weights(anchor.action)
        newton.recentre(weights)
        return (anchor.logits - newton.logits(weights[None])[0]).astype(np.float32)
