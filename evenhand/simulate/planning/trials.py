"""A planning problem, and trials of rules for it on random numbers that no reported run uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from evenhand.simulate.base import Batch, Environment, Metric, Policy, Rng
from evenhand.simulate.planning.plans import Chooser, Plan, plan_for, steered

# A mean gap must leave this much room, in standard deviations of one run's: two standard errors of 200 runs.
ROOM = 0.14
# In scores: how far above a floor to aim, and the shortfall that costs as much as twice the limit on the gap.
FLOOR_MARGIN, FLOOR_UNIT = 0.05, 0.25
# Runs of fewer steps are cheap, so trials take more of them.
LONG_RUN, MOST_EXTRA_RUNS = 5_000, 16


class Limit(NamedTuple):
    """On the mean over runs of a gap at their end."""

    gap: str
    max_gap: float


class Outcomes(NamedTuple):
    """For each rule that was tried, its mean reward, and how far it is beyond its limits, or else 0."""

    reward: np.ndarray
    excess: np.ndarray

    def best_first(self, forgiven: float = 0.0) -> np.ndarray:
        """Those whose excess is `forgiven` by their reward, and then the others by how near they come."""
        return np.lexsort((-self.reward, self.excess.clip(min=forgiven)))


def with_room(costs: np.ndarray, room: float = ROOM) -> np.ndarray:
    """The mean over runs, which are on the last axis but one, and the room that it must leave."""
    return costs.mean(axis=-2) + room * costs.std(axis=-2)


@dataclass(frozen=True)
class PlanningProblem:
    """Maximise a run's reward, while the mean of each of the `costs` ends below 0."""

    environment: Environment
    plan: Plan
    steps: int
    gap: str
    costs: list[Metric]

    @classmethod
    def of(cls, environment: Environment, steps: int, limit: Limit, rng: Rng) -> Self:
        plan, gap = plan_for(environment), environment.metrics()[limit.gap]
        costs: list[Metric] = [lambda totals, state: gap(totals, state) / limit.max_gap - 1]
        if floor := plan.floor(limit.gap, steps, rng):
            metric, aim = environment.metrics()[floor.metric], floor.level + FLOOR_MARGIN
            costs.append(lambda totals, state: (aim - metric(totals, state)[:, floor.group]) / FLOOR_UNIT)
        return cls(environment, plan, steps, limit.gap, costs)

    def costs_of(self, batch: Batch) -> np.ndarray:
        """By run and cost. A gap that has no value yet costs nothing."""
        return np.nan_to_num(np.column_stack([cost(batch.totals, batch.state) for cost in self.costs]))

    def affordable(self, runs: int) -> int:
        """More than `runs` where they are short, and fewer where the environment is large."""
        cheapness = np.clip(LONG_RUN / self.steps, 1, MOST_EXTRA_RUNS) * min(self.environment.batch_size() / 1_000, 1)
        return max(round(runs * cheapness), 2)

    def try_fixed(self, choices: np.ndarray, runs: int, rng: Rng) -> Outcomes:
        """Each of the choices for the whole of its `runs`."""

        def policy(which: np.ndarray, distinct: int, own: Rng) -> Policy:
            of_run = np.repeat(choices[which], distinct, axis=0)
            return lambda state: self.plan.act(of_run, state, own)

        return self._try(len(choices), policy, runs, rng)

    def try_choosers(self, choosers: Sequence[Chooser], runs: int, rng: Rng) -> Outcomes:
        def policy(which: np.ndarray, distinct: int, own: Rng) -> Policy:
            def choose(features: np.ndarray) -> np.ndarray:
                blocks = zip(which, np.split(features, len(which)), strict=True)
                return np.concatenate([choosers[index](block) for index, block in blocks])

            return steered(self.plan, self.steps, choose, own)

        return self._try(len(choosers), policy, runs, rng)

    def _try(self, rules: int, policy_for: Callable[[np.ndarray, int, Rng], Policy], runs: int, rng: Rng) -> Outcomes:
        """All rules meet the same random numbers, and as many as fit are stepped together."""
        room = 2 * self.environment.batch_size()
        results = []
        for distinct in map(len, _blocks(runs, max(room // rules, 1))):
            seed, of_rules = int(rng.integers(2**63)), []
            for which in _blocks(rules, room):
                own = CommonRandomNumbers(seed, distinct, len(which))
                of_runs = self._play(policy_for(which, distinct, own), distinct * len(which), own)
                of_rules.append(of_runs.reshape(len(which), distinct, -1))
            results.append(np.concatenate(of_rules))
        return _outcomes(np.concatenate(results, axis=1))

    def _play(self, policy: Policy, runs: int, rng: Rng) -> np.ndarray:
        """Each run's reward, and then its costs."""
        batch = Batch(self.environment, runs, rng)
        for _ in range(self.steps):
            batch.accumulate(batch.step(policy(batch.state)))
        return np.column_stack([batch.totals["reward"], self.costs_of(batch)])


def _blocks(count: int, most: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // most))


def _outcomes(results: np.ndarray) -> Outcomes:
    return Outcomes(results[..., 0].mean(axis=1), with_room(results[..., 1:]).clip(min=0).sum(axis=1))


class CommonRandomNumbers(np.random.Generator):
    """Gives runs within one batch the same luck, so that only their rules set them apart.

    The batch has `copies` blocks of `distinct` runs, and each block gets the same uniform and normal numbers. Any other
    draw is independent, which costs precision and nothing else.
    """

    def __new__(cls, seed: int, distinct: int, copies: int) -> "CommonRandomNumbers":
        return super().__new__(cls)

    def __init__(self, seed: int, distinct: int, copies: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self._distinct, self._copies = distinct, copies

    def random(self, size: Any = None, *arguments: Any, **options: Any) -> Any:
        return self._repeated(super().random, size, *arguments, **options)

    def standard_normal(self, size: Any = None, *arguments: Any, **options: Any) -> Any:
        return self._repeated(super().standard_normal, size, *arguments, **options)

    def _repeated(self, draw: Callable[..., Any], size: Any, *arguments: Any, **options: Any) -> Any:
        """The runs' axis is known by its length."""
        shape = list(size) if isinstance(size, tuple) else [size]
        if shape.count(self._distinct * self._copies) != 1:
            return draw(size, *arguments, **options)
        axis = shape.index(self._distinct * self._copies)
        shape[axis] = self._distinct
        return np.concatenate([draw(shape, *arguments, **options)] * self._copies, axis=axis)
