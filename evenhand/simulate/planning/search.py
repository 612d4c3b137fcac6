"""The best rule that never changes, by an evolution strategy.

The rules that keep a limit often lie on narrow ridges, far apart. So each good rule has offspring of its own, and half
of the parents may break the limit by a margin that shrinks. Held to it at once, a search ends in lending to nobody.
"""

from typing import NamedTuple

import numpy as np

from evenhand.core.console import progress
from evenhand.simulate.base import Rng
from evenhand.simulate.planning.plans import REACH
from evenhand.simulate.planning.trials import Outcomes, PlanningProblem

ROUNDS, PARENTS, OFFSPRING = 12, 12, 5
FIRST_SPREAD, FIRST_STEP, LAST_STEP = 1.5, 0.6, 0.03
# Of the last rounds' best, fewer and fewer are tried on more and more runs, so that none wins by luck.
HEATS = (36, 12, 4)
# A rule whose gap is at most twice the limit may keep it, once it can react.
PROMISING_EXCESS = 1.0


class Found(NamedTuple):
    """If no rule keeps the limit, the `best` is the nearest. `promising` has each round's start for a planner."""

    best: np.ndarray
    promising: np.ndarray


def search_fixed_rules(problem: PlanningProblem, runs: int, rng: Rng) -> Found:
    """A round takes about six times `runs` runs."""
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
