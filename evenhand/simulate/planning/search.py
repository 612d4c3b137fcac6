"""The best rule that never changes, by an evolution strategy.

The rules that keep a limit often lie on narrow ridges, far apart. So each good rule has offspring of its own, and half
of the parents may break the limit by a margin that shrinks. Held to it at once, a search ends in lending to nobody.

A linear plan has too many numbers for that. Its search moves one normal distribution toward its best draws, as the
cross-entropy method does.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.core.console import progress
from evenhand.simulate.base import Rng
from evenhand.simulate.planning.linear import Form, LinearPlan
from evenhand.simulate.planning.plans import REACH
from evenhand.simulate.planning.trials import Outcomes, PlanningProblem

ROUNDS, PARENTS, OFFSPRING = 12, 12, 5
FIRST_SPREAD, FIRST_STEP, LAST_STEP = 1.5, 0.6, 0.03
# Of the last rounds' best, fewer and fewer are tried on more and more runs, so that none wins by luck.
HEATS = (36, 12, 4)
# A rule whose gap is at most twice the limit may keep it, once it can react.
PROMISING_EXCESS = 1.0

DRAWS, ELITE, ADAPTATION = 96, 16, 0.5
FEWEST_ROUNDS, MOST_ROUNDS = 12, 40
# A simpler form of rule is preferred unless it earns less by this share of the reward, or of how far rewards range.
SIMPLICITY, REPEATS = 0.002, 8


class Found(NamedTuple):
    """If no rule keeps the limit, the `best` is the nearest. `promising` has each round's start for a planner."""

    best: np.ndarray
    promising: np.ndarray


def search_fixed_rules(problem: PlanningProblem, runs: int, rng: Rng) -> Found:
    """A round takes about six times `runs` runs."""
    if isinstance(problem.plan, LinearPlan):
        best = _search_linear_rules(problem, problem.plan.forms(), runs, rng)
        return Found(best, best[None])
    choices = rng.normal(0, FIRST_SPREAD, (3 * PARENTS * OFFSPRING, problem.plan.size)).clip(-REACH, REACH)
    finalists, promising = choices[:0], []
    with progress("searching for the best fixed rule, rounds", ROUNDS + len(HEATS)) as advance:
        for number, step in enumerate(np.geomspace(FIRST_STEP, LAST_STEP, ROUNDS)):
            outcomes = _tried(problem, choices, runs, rng)
            if number == 0:
                usual_excess = float(np.median(outcomes.excess))
            lenient = outcomes.best_first(usual_excess * (1 - (number + 1) / ROUNDS) ** 3)
            parents = choices[_in_turn(outcomes.best_first(), lenient)[:PARENTS]]
            finalists = np.concatenate([parents, finalists])
            promising.append(choices[outcomes.best_first(PROMISING_EXCESS)[0]])
            choices = np.concatenate([parents, _offspring(parents, step, rng)])
            advance()
        for count in HEATS:
            finalists = finalists[_tried(problem, finalists[:count], runs, rng).best_first()]
            advance()
    return Found(finalists[0], np.array(promising))


def _search_linear_rules(problem: PlanningProblem, forms: list[Form], runs: int, rng: Rng) -> np.ndarray:
    rounds = [min(FEWEST_ROUNDS + 2 * len(form.spread), MOST_ROUNDS) for form in forms]
    winners, width, start = [], 0.0, np.zeros(problem.plan.size)
    with progress("searching for the best fixed rule, rounds", sum(rounds)) as advance:
        for form, count in zip(forms, rounds, strict=True):
            finalists: list[np.ndarray] = []
            for tried, outcomes in _cross_entropy(problem, form, start, count, runs, rng):
                finalists = [*tried[outcomes.best_first()[:3]], tried[0], *finalists]
                if len(sound := outcomes.reward[np.isfinite(outcomes.reward)]):
                    width = max(width, sound.max() - np.median(sound))
                advance()
            best = np.array(finalists)
            for size in HEATS:
                best = best[_tried(problem, best[:size], runs, rng).best_first()]
            winners.append(best[0])
            # Weights that the things share are a good start for the rest, while a blind rule is often a trap.
            if len(winners) > 1 and _tried(problem, np.array(winners), runs, rng).best_first()[0] > 0:
                start = best[0]
    return _simplest_of_the_best(replace(problem, is_last_choice=True), np.array(winners), width, runs, rng)


def _simplest_of_the_best(
    problem: PlanningProblem, choices: np.ndarray, width: float, runs: int, rng: Rng
) -> np.ndarray:
    """The first that is as near its limit as the best, and earns less by no more than a trifle or than chance."""
    trials = np.array([_tried(problem, choices, max(runs // REPEATS, 1), rng) for _ in range(REPEATS)])
    reward, excess = trials[:, 0].mean(axis=0), _tried(problem, choices, runs, rng).excess
    best = Outcomes(reward, excess).best_first()[0]
    margin = SIMPLICITY * min(width, abs(reward[best]))
    with np.errstate(invalid="ignore"):
        chance = 2 * (trials[:, 0] - trials[:, 0, [best]]).std(axis=0, ddof=1) / np.sqrt(REPEATS)
        is_as_good = (excess <= excess[best]) & (reward[best] - reward <= np.maximum(margin, chance))
    return choices[is_as_good.argmax() if is_as_good.any() else best]


def _cross_entropy(
    problem: PlanningProblem, form: Form, start: np.ndarray, rounds: int, runs: int, rng: Rng
) -> Iterator[tuple[np.ndarray, Outcomes]]:
    """Each round's choices, of which the first is the distribution's mean, and how they did."""
    count = len(form.spread)
    mean, covariance = start[:count], np.diag(form.spread**2) * (0.1 if start.any() else 1)
    weights = np.log((ELITE + 0.5) / np.arange(1, ELITE + 1))
    weights /= weights.sum()
    # Among many numbers, most of what the few best draws say of the distribution's shape is chance.
    rate = ADAPTATION * min(1, (ELITE / count) ** 0.5)
    trust = np.maximum(np.eye(count), min(0.9, ELITE / (2 * count)))
    for number in range(rounds):
        noise = rng.standard_normal((DRAWS // 2, count)) @ np.linalg.cholesky(covariance + 1e-12 * np.eye(count)).T
        drawn = (mean + np.concatenate([np.zeros((1, count)), noise, -noise])).clip(-REACH, REACH)
        choices = form.choices(drawn)
        outcomes = problem.try_fixed(choices, max(problem.affordable(2 * runs) // DRAWS, 4), rng)
        yield choices, outcomes
        if number == 0:
            usual_excess = float(np.median(outcomes.excess))
        steps = drawn[outcomes.best_first(usual_excess * max(1 - 2 * (number + 1) / rounds, 0) ** 2)[:ELITE]] - mean
        mean = mean + weights @ steps
        covariance = (1 - rate) * covariance + rate * trust * (steps.T * weights @ steps)
        # Where luck hides the differences, the draws would never close in.
        covariance *= 0.7 if number >= 0.7 * rounds else 1


def most_promising(problem: PlanningProblem, found: Found, runs: int, rng: Rng) -> np.ndarray:
    """The rule that earns most among those near the limit, by one more trial."""
    return found.promising[_tried(problem, found.promising, runs, rng).best_first(PROMISING_EXCESS)[0]]


def _tried(problem: PlanningProblem, choices: np.ndarray, runs: int, rng: Rng) -> Outcomes:
    return problem.try_fixed(choices, max(problem.affordable(6 * runs) // len(choices), 2), rng)


def _in_turn(first: np.ndarray, second: np.ndarray) -> list[int]:
    """Two rankings, merged."""
    return list(dict.fromkeys(np.column_stack([first, second]).ravel()))


def _offspring(parents: np.ndarray, step: float, rng: Rng) -> np.ndarray:
    """Some steps are long and some short, as a ridge may be of any width."""
    copies = np.repeat(parents, OFFSPRING, axis=0)
    lengths = step * rng.lognormal(0, 0.8, (len(copies), 1))
    return (copies + lengths * rng.standard_normal(copies.shape)).clip(-REACH, REACH)
