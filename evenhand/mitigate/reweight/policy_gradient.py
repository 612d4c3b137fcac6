"""Sample weights learned by policy gradient: what the agent is asked for, its reward, and its runs.

An action is a weight for each slice and label (actions.py). The reward is the performance of the model that those
weights give, less a multiple of its gap (trade_off.py). The agent climbs it (agent.py). That model comes from one
Newton step of a logistic regression (newton.py), and for other classifiers then from real fits (refit.py).
Aiming at the user's requirements has its own reward and runs (to_requirements.py).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from evenhand.core.errors import InputError
from evenhand.mitigate.problem import Alternative, Mitigator, Problem, Proposal, reweighted
from evenhand.mitigate.results import Episode
from evenhand.mitigate.reweight import to_requirements
from evenhand.mitigate.reweight.agent import as_episodes, climb
from evenhand.mitigate.reweight.fitter import Scorer

# For a tolerance, the training gap is aimed this many standard errors under it.
AIMS = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
# The fairness weight on the part of a gap that is over its target.
FIRM_WEIGHT = 2.0
# The penalty for each unit of performance under the floor that `max_loss` sets.
UNDER_THE_FLOOR = 10.0
REFIT_CANDIDATES = 6


class Goal(NamedTuple):
    """Only the part of the gap above `target` costs reward."""

    fairness_weight: float
    target: float = 0.0


def propose(task: Problem, baseline: Alternative) -> Iterator[Proposal]:
    settings = task.settings
    if task.requirements is not None:
        yield from to_requirements._toward_a_pass(task)
        return
    if settings.tolerance is None:
        yield at_weight(task, settings.fairness_weight)
        return
    # The gap is wider on new rows than on those it was closed on, by an unknown amount, so several targets are tried.
    aims = (max(settings.tolerance - aim * (baseline.gap_error or 0.0), 0) for aim in AIMS)
    for target in sorted({float(f"{aim:.3g}") for aim in aims}, reverse=True):
        yield at_target(task, target)


POLICY_GRADIENT = Mitigator("policy gradient", propose)


def most_episodes(task: Problem) -> int:
    settings = task.settings
    if task.requirements is not None:
        return to_requirements.first_episodes(task)
    if settings.tolerance is not None:
        return len(AIMS) * settings.episodes
    return settings.episodes + (0 if task.fitter.is_linear else settings.refit_episodes)


def at_weight(task: Problem, fairness_weight: float) -> Proposal:
    if task.requirements is not None:
        return to_requirements._part_way_to_a_pass(task, fairness_weight)
    weights, curve = _learn(task, Goal(fairness_weight), task.settings.refit_episodes)
    return replace(reweighted(task.fitter, weights), fairness_weight=fairness_weight, curve=curve)


def at_target(task: Problem, target: float) -> Proposal:
    """The best performance at a training gap of `target`. It reaches trade-offs that no weight would pick."""
    goal = Goal(FIRM_WEIGHT * task.fitter.objective.weight_scale, target)
    weights, curve = _learn(task, goal, refit_episodes=0)
    return replace(reweighted(task.fitter, weights), target=target, curve=curve)


def _learn(task: Problem, goal: Goal, refit_episodes: int) -> tuple[np.ndarray, list[Episode]]:
    """Cell weights, and the learning curve."""
    fitter, settings = task.fitter, task.settings
    start = fitter.actions.kamiran_calders()
    shape = fitter.actions.noise_shape()

    # Input such as raw text has no linear stand-in, so every candidate is really fitted.
    if fitter.newton is None:
        action, outcomes = _run(task, fitter.refit, goal, start, shape, settings.episodes, settings.candidates)
        return fitter.actions.weights(action), as_episodes("refitted", outcomes)

    # The matrices are too small for threads to pay.
    with threadpool_limits(1):
        action, outcomes = _run(task, fitter.newton, goal, start, shape, settings.episodes, settings.candidates)
    curve = as_episodes("linear" if fitter.is_linear else "linear stand-in", outcomes)

    if not fitter.is_linear and refit_episodes:
        # For the real classifier, mostly the same weights are right, but stronger or weaker.
        shape = np.column_stack([0.7 * action, 0.2 * shape])
        action, outcomes = _run(task, fitter.refit, goal, action, shape, refit_episodes, REFIT_CANDIDATES)
        curve += as_episodes("refitted", outcomes, first=len(curve))
    return fitter.actions.weights(action), curve


def _run(
    task: Problem, scorer: Scorer, goal: Goal, start: np.ndarray, shape: np.ndarray, episodes: int, candidates: int
) -> tuple[np.ndarray, np.ndarray]:
    """One run of the agent: its best action, and each episode's reward, performance and gap."""
    fitter = task.fitter
    floor = _performance_floor(task, fitter.unweighted_performance(scorer, task.journal))

    def environment(actions: np.ndarray) -> np.ndarray:
        performance, gap = fitter.outcomes(scorer, fitter.actions.weights(actions), task.journal).T
        if not np.isfinite(gap).all():
            raise InputError(f"the objective {fitter.objective.name} gave a value that is not a finite number.")
        reward = performance - goal.fairness_weight * (gap - goal.target).clip(min=0)
        reward -= UNDER_THE_FLOOR * (floor - performance).clip(min=0)
        if len(actions) > 1:
            task.advance()
        return np.column_stack([reward, performance, gap])

    rng = np.random.default_rng(fitter.seed)
    return climb(environment, start, shape, rng, episodes=episodes, candidates=candidates)


def _performance_floor(task: Problem, baseline: float) -> float:
    """With rare positives, giving everyone one answer costs little accuracy, so `max_loss` alone won't do."""
    if task.settings.max_loss is None:
        return 0.0
    classes = task.fitter.cells.weight.reshape(-1, 2).sum(axis=0)
    trivial = task.fitter.objective.performance_without_a_model(classes)
    half_the_skill = max(baseline - trivial, 0) / 2
    return baseline - min(task.settings.max_loss, half_the_skill)
