"""What an environment and an agent are. Both work on many runs at once: every array's first axis is the run."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import AfterValidator, Field

from evenhand.core import plugins
from evenhand.core.config import Settings
from evenhand.core.errors import InputError

Arrays = dict[str, np.ndarray]
Policy = Callable[[Arrays], np.ndarray]
# Given the facts summed over the steps so far, and the state: one figure a run, or one a run and group.
Metric = Callable[[Arrays, Arrays], np.ndarray]
Rng = np.random.Generator


def _sums_to_one(shares: list[float]) -> list[float]:
    if abs(sum(shares) - 1) > 1e-6:
        raise ValueError(f"these shares sum to {sum(shares):.10g}, not 1.")
    return shares


Chance = Annotated[float, Field(ge=0, le=1)]
Shares = Annotated[list[Chance], Field(max_length=1_000), AfterValidator(_sums_to_one)]


class Environment(Settings):
    """Fields are the configuration's keys. Everything that changes lives in the state.

    Draw the same amount from `rng` whatever the action, so that agents can be compared on common random numbers.

    Args:
        reward: A simulation reward, by its registered name or import path, in place of the environment's own.
    """

    family: ClassVar[str] = ""
    default_steps: ClassVar[int] = 100
    # The metrics that a comparison leads with, and that a planning agent trades off.
    utility: ClassVar[str] = "reward"
    gap: ClassVar[str | None] = None
    # For figures by group: whether a group gains by more of it.
    more_is_better: ClassVar[dict[str, bool]] = {}
    # Whether `step` itself leaves a run alone once it has ended.
    heeds_ended: ClassVar[bool] = False

    reward: str | None = None

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        """One run's observation and action space. Agents see the entries of the state that the first one names."""
        raise NotImplementedError

    def start(self, runs: int, rng: Rng) -> Arrays:
        """The first state.

        Args:
            runs: The length of the first axis of each of its arrays.
            rng: The source of all its randomness.
        """
        raise NotImplementedError

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        """Take one step in every run, and return the step's facts, with `reward` among them.

        Args:
            state: The state, which is changed in place. A true state["ended"] ends a run.
            action: Each run's action.
            rng: The source of all its randomness.
        """
        raise NotImplementedError

    def metrics(self) -> dict[str, Metric]:
        """By name, functions of the facts summed so far and of the state."""
        return {}

    def groups(self) -> list[str] | None:
        """Names for the groups of a metric. Without them, they are numbered."""
        return None

    def assumptions(self) -> list[str]:
        """What every result rests on, in sentences for the report. The one that matters most comes first."""
        return []

    def batch_size(self) -> int:
        """How many runs are stepped together."""
        return 1_000


class Agent(Settings):
    """Fields are the configuration's keys. With `sees_state`, the policy also gets what is hidden from others."""

    sees_state: ClassVar[bool] = False
    works_in: ClassVar[tuple[type[Environment], ...]] = (Environment,)

    def trained(self, environment: Any, steps: int, seed: int) -> "Agent":
        """The agent to evaluate. One that learns beforehand does so here, on other random numbers.

        Args:
            environment: The environment that it will run in.
            steps: The length of a run.
            seed: The scenario's seed.
        """
        return self

    def policy(self, environment: Any, runs: int, rng: Rng) -> Policy:
        """A function from observations to actions, for one batch of runs. It may keep a memory.

        Args:
            environment: The environment that it runs in.
            runs: How many runs the batch has.
            rng: The agent's own randomness, apart from the environment's.
        """
        raise NotImplementedError


class Batch:
    """Many runs of one environment, stepped together. The runner, Gymnasium and Stable-Baselines3 all go through it."""

    def __init__(self, environment: Environment, runs: int, rng: Rng) -> None:
        self.environment, self.runs, self.rng = environment, runs, rng
        self.observation_space, self.action_space = environment.spaces()
        self._reward = plugins.find("simulation_rewards", environment.reward) if environment.reward else None
        self._low, self._high = bounds(self.action_space)
        self.state = environment.start(runs, rng)
        self.totals: Arrays = {}

    @property
    def ended(self) -> np.ndarray:
        ended = np.asarray(self.state.get("ended", np.zeros(self.runs)), dtype=bool)
        if ended.size != self.runs:
            raise InputError("the state's `ended` must be true or false for each run.")
        return ended.reshape(self.runs)

    def observation(self) -> Arrays:
        return {name: self.state[name] for name in self.observation_space.spaces}

    def typed_observation(self) -> Arrays:
        """A copy in the spaces' own types, which later steps can't change."""
        return {name: self.state[name].astype(space.dtype) for name, space in self.observation_space.items()}

    def step(self, action: Any) -> Arrays:
        facts = self.environment.step(self.state, self._checked(action), self.rng)
        if self._reward:
            facts["reward"] = np.asarray(self._reward(facts, self.state), dtype=float)
        if np.shape(facts.get("reward", 0)) != (self.runs,):
            raise InputError("a step must give a `reward` with one number for each run.")
        return facts

    def advance(self, action: Any) -> None:
        """Take a step, and add up its facts. A run that has ended keeps its last state, and adds nothing."""
        if self.environment.heeds_ended or "ended" not in self.state or not self.ended.any():
            self.accumulate(self.step(action))
            return
        over, last = self.ended.copy(), deepcopy(self.state)
        self.accumulate({name: _where(over, 0, values) for name, values in self.step(action).items()})
        for name in last.keys() & self.state.keys():
            if isinstance(last[name], np.ndarray) and last[name].shape == np.shape(self.state[name]):
                self.state[name] = _where(over, last[name], self.state[name])

    def accumulate(self, facts: Arrays) -> None:
        for name, values in facts.items():
            if name in self.totals:
                self.totals[name] += values
            else:
                self.totals[name] = np.array(values, dtype=float)

    def restart(self, which: np.ndarray) -> None:
        for name, fresh in self.environment.start(int(which.sum()), self.rng).items():
            self.state[name] = self.state[name].copy()
            self.state[name][which] = fresh

    def _checked(self, action: Any) -> np.ndarray:
        action = np.asarray(action)
        space = self.action_space
        if action.shape != (self.runs, *(space.shape or ())) or action.dtype.kind not in "biuf":
            raise InputError(
                f"the action has shape {action.shape[1:]} and type {action.dtype}, but its space is {space}."
            )
        inside = (action >= self._low) & (action <= self._high)
        is_whole = not isinstance(space, spaces.Box)
        if is_whole and action.dtype.kind == "f":
            inside &= action == np.floor(action)
        if not inside.all():
            raise InputError(
                f"the action {action[np.argwhere(~inside)[0, 0]].tolist()!r:.80} is outside its space, {space}."
            )
        return action.astype(np.intp if is_whole else float, copy=False)


def _where(runs: np.ndarray, theirs: Any, others: Any) -> Any:
    """A figure that is not by run can only stay as it is."""
    if np.shape(others)[:1] != runs.shape:
        return others
    return np.where(runs.reshape(-1, *[1] * (np.ndim(others) - 1)), theirs, others)


def bounds(space: spaces.Space[Any]) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    raise InputError(f"an action space must be Box, Discrete, MultiDiscrete or MultiBinary, not {space}.")


def training_rng(seed: int) -> Rng:
    """Random numbers that no evaluated run uses."""
    return np.random.default_rng([seed, 2**32 - 1])


def total(fact: str) -> Metric:
    return lambda totals, state: totals[fact]


def all_metrics(environment: Environment, extra: Iterable[str] = ()) -> dict[str, Metric]:
    """The environment's own, and the plug-ins that a scenario names."""
    shows_reward = environment.reward or environment.utility == "reward"
    own = environment.metrics() | ({"reward": total("reward")} if shows_reward else {})
    return own | {plugins.short_name(name): plugins.find("simulation_metrics", name) for name in extra}


def ratio(top: str, bottom: str) -> Metric:
    """Undefined, as NaN, while the denominator is 0."""
    return lambda totals, state: totals[top] / np.where(totals[bottom] > 0, totals[bottom], np.nan)


def range_of(metric: Metric) -> Metric:
    """The highest group's figure less the lowest's, in each run."""

    def widest(totals: Arrays, state: Arrays) -> np.ndarray:
        values = metric(totals, state)
        return np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)

    return widest


def draw_index(shares: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The index that each uniform number picks from the shares on the last axis. An empty share is never picked."""
    ends = shares.cumsum(axis=-1)
    if ends.ndim == 1:
        return np.searchsorted(ends[:-1], uniform * ends[-1], side="right")
    return np.count_nonzero(ends[..., :-1] <= (uniform * ends[..., -1])[..., None], axis=-1)


def same_length(settings: Settings, *names: str) -> None:
    lengths = {name: len(getattr(settings, name)) for name in names}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            "these need one entry each for the same things: "
            + ", ".join(f"{k} has {v}" for k, v in lengths.items())
            + "."
        )
