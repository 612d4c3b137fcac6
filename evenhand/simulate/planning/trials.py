"""A planning problem, and trials of rules for it on random numbers that no reported run uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from evenhand.simulate.base import Batch, Environment, Metric, Policy, Rng, all_metrics
from evenhand.simulate.planning.plans import Chooser, Plan, steered

# A mean gap must leave this much room, in standard deviations of one run's: two standard errors of 200 runs.
ROOM = 0.14
# Nearly four of them, where a search can come so close to the edge that half of its rules would be undecided.
# The last choice asks for less, or a good rule at the edge would lose by chance to a far worse one.
WIDE_ROOM, LAST_ROOM = 0.25, 0.18
# In scores: how far above a floor to aim, and the shortfall that costs as much as twice the limit on the gap.
FLOOR_MARGIN, FLOOR_UNIT = 0.05, 0.25
# Runs of fewer steps are cheap, so trials take more of them.
LONG_RUN, MOST_EXTRA_RUNS = 5_000, 16


class Limit(NamedTuple):
    """On the mean over runs of a gap at their end."""

    gap: str
    max_gap: float
    # The scenario's plug-in metrics, of which the gap may be one.
    extra_metrics: tuple[str, ...] = ()

    def metric(self, environment: Environment) -> Metric:
        return all_metrics(environment, self.extra_metrics)[self.gap]


class Outcomes(NamedTuple):
    """For each rule that was tried, its mean reward, and how far it is beyond its limits, or else 0."""

    reward: np.ndarray
    excess: np.ndarray

    def best_first(self, forgiven: float = 0.0) -> np.ndarray:
        """Those whose excess is `forgiven` by their reward, and then the others by how near they come."""
        return np.lexsort((-self.reward, self.excess.clip(min=forgiven)))


def with_room(costs: np.ndarray, room: float) -> np.ndarray:
    """The mean over runs, which are on the last axis but one, and the room that it must leave."""
    return costs.mean(axis=-2) + room * costs.std(axis=-2)


@dataclass(frozen=True)
class PlanningProblem:
    """Maximise a run's reward, while the mean of each of the `costs` ends below 0."""

    environment: Environment
    plan: Plan
    steps: int
    gap: str | None
    costs: list[Metric]
    is_last_choice: bool = False

    @classmethod
    def of(cls, environment: Environment, plan: Plan, steps: int, limit: Limit | None, rng: Rng) -> Self:
        if limit is None:
            return cls(environment, plan, steps, None, [lambda totals, state: np.full(len(totals["reward"]), -1.0)])
        gap, max_gap = limit.metric(environment), limit.max_gap
        # A search would learn to leave the gap without a value, if that were free.
        undefined = 0.0 if plan.is_tuned else 1.0
        costs: list[Metric] = [
            lambda totals, state: np.nan_to_num(np.divide(gap(totals, state), max_gap) - 1, nan=undefined)
        ]
        if floor := plan.floor(limit.gap, steps, rng):
            metric, aim = environment.metrics()[floor.metric], floor.level + FLOOR_MARGIN
            costs.append(lambda totals, state: (aim - metric(totals, state)[:, floor.group]) / FLOOR_UNIT)
        return cls(environment, plan, steps, limit.gap, costs)

    @property
    def room(self) -> float:
        if self.plan.is_tuned:
            return ROOM
        return LAST_ROOM if self.is_last_choice else WIDE_ROOM

    def common_numbers(self, seed: int, distinct: int, copies: int) -> Rng:
        return (CommonRandomNumbers if self.plan.is_tuned else MoreCommonRandomNumbers)(seed, distinct, copies)

    def costs_of(self, batch: Batch) -> np.ndarray:
        """By run and cost."""
        return np.nan_to_num(np.column_stack([cost(batch.totals, batch.state) for cost in self.costs]))

    def affordable(self, runs: int) -> int:
        """More than `runs` where they are short, and fewer where the environment is large."""
        cheapness = np.clip(LONG_RUN / self.steps, 1, MOST_EXTRA_RUNS) * min(self.environment.batch_size() / 1_000, 1)
        return max(round(runs * cheapness * self.plan.thrift), 2)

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

            return steered(self.plan, self.steps, distinct * len(which), choose, own)

        return self._try(len(choosers), policy, runs, rng)

    def _try(self, rules: int, policy_for: Callable[[np.ndarray, int, Rng], Policy], runs: int, rng: Rng) -> Outcomes:
        """All rules meet the same random numbers, and as many as fit are stepped together."""
        room = 2 * self.environment.batch_size()
        results = []
        for distinct in map(len, _blocks(runs, max(room // rules, 1))):
            seed, of_rules = int(rng.integers(2**63)), []
            for which in _blocks(rules, room):
                own = self.common_numbers(seed, distinct, len(which))
                of_runs = self._play(policy_for(which, distinct, own), distinct * len(which), own)
                of_rules.append(of_runs.reshape(len(which), distinct, -1))
            results.append(np.concatenate(of_rules))
        return _outcomes(np.concatenate(results, axis=1), self.room)

    def _play(self, policy: Policy, runs: int, rng: Rng) -> np.ndarray:
        """Each run's reward, and then its costs."""
        batch = Batch(self.environment, runs, rng)
        for _ in range(self.steps):
            batch.advance(policy(batch.state))
        return np.column_stack([batch.totals["reward"], self.costs_of(batch)])


def _blocks(count: int, most: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // most))


def _outcomes(results: np.ndarray, room: float) -> Outcomes:
    """A rule whose reward is missing or infinite comes last."""
    with np.errstate(invalid="ignore", over="ignore"):
        reward, excess = results[..., 0].mean(axis=1), with_room(results[..., 1:], room).clip(min=0).sum(axis=1)
    is_sound = np.isfinite(reward) & np.isfinite(excess)
    return Outcomes(np.where(is_sound, reward, -np.inf), np.where(is_sound, excess, np.finfo(np.float32).max))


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

    def spawn(self, n_children: int) -> list[Rng]:
        return [np.random.Generator(bits) for bits in self.bit_generator.spawn(n_children)]

    def _repeated(self, draw: Callable[..., Any], size: Any, *arguments: Any, **options: Any) -> Any:
        """The runs' axis is known by its length."""
        shape = list(size) if isinstance(size, tuple | list) else [size]
        if shape.count(self._distinct * self._copies) != 1:
            return draw(size, *arguments, **options)
        axis = shape.index(self._distinct * self._copies)
        shape[axis] = self._distinct
        return np.concatenate([draw(shape, *arguments, **options)] * self._copies, axis=axis)


class MoreCommonRandomNumbers(CommonRandomNumbers):
    """Also shares the other draws that a user's environment is likely to make."""

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return loc + np.multiply(scale, self.standard_normal(_size_of(size, loc, scale)))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low + np.subtract(high, low) * self.random(_size_of(size, low, high))

    def integers(self, low: Any, high: Any = None, size: Any = None, *arguments: Any, **options: Any) -> Any:
        draw = partial(super().integers, low, high)
        if size is None or self._distinct * self._copies in (*np.shape(low), *np.shape(high)):
            return draw(size, *arguments, **options)
        return self._repeated(draw, size, *arguments, **options)


def _size_of(size: Any, *parameters: Any) -> Any:
    return size if size is not None else (np.broadcast(*parameters).shape or None)
