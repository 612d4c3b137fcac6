"""Many runs of one environment, stepped together. The runner, Gymnasium and Stable-Baselines3 all go through it."""

from typing import Any

import numpy as np
from gymnasium import spaces

from evenhand.core import plugins
from evenhand.core.errors import InputError
from evenhand.simulate.base import Arrays, Environment, Rng


class Batch:
    def __init__(self, environment: Environment, runs: int, rng: Rng) -> None:
        self.environment, self.runs, self.rng = environment, runs, rng
        self.observation_space, self.action_space = environment.spaces()
        self._reward = plugins.find("simulation_rewards", environment.reward) if environment.reward else None
        self._low, self._high = _bounds(self.action_space)
        self.state = environment.start(runs, rng)
        self.totals: Arrays = {}

    @property
    def ended(self) -> np.ndarray:
        return self.state.get("ended", np.zeros(self.runs, dtype=bool))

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


def _bounds(space: spaces.Space[Any]) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    raise InputError(f"an action space must be Box, Discrete, MultiDiscrete or MultiBinary, not {space}.")
