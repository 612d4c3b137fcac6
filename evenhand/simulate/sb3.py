"""A batch as Stable-Baselines3's VecEnv, which unlike Gymnasium's restarts a run in the step that ends it."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from evenhand.simulate.base import Arrays, Batch, Environment


class Sb3Env(VecEnv):
    render_mode = None

    def __init__(self, environment: Environment, num_envs: int, steps: int | None = None) -> None:
        self.environment, self._steps = environment, steps or environment.default_steps
        self._rng = np.random.default_rng()
        super().__init__(num_envs, *environment.spaces())

    def reset(self) -> Arrays:
        if self._seeds[0] is not None:
            self._rng = np.random.default_rng(self._seeds[0])
        self._reset_seeds()
        self._batch = Batch(self.environment, self.num_envs, self._rng)
        self._done = np.zeros(self.num_envs, int)
        return self._batch.typed_observation()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Arrays, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        reward = self._batch.step(self._actions)["reward"].astype(np.float32)
        self._done += 1
        ended = self._batch.ended
        observation = self._batch.typed_observation()
        over = ended | (self._done >= self._steps)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for run in np.flatnonzero(over):
            last = {name: values[run] for name, values in observation.items()}
            infos[run] = {"terminal_observation": last, "TimeLimit.truncated": not ended[run]}
        if over.any():
            self._batch.restart(over)
            self._done[over] = 0
            observation = self._batch.typed_observation()
        return observation, reward, over, infos

    def close(self) -> None:
        """There is nothing to release."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self if attr_name == "render_mode" else self.environment, attr_name)] * self._count(indices)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError("an environment's settings are fixed. Make another one.")

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **options: Any) -> list[Any]:
        return [getattr(self.environment, method_name)(*arguments, **options)] * self._count(indices)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self._count(indices)

    def _count(self, indices: Any) -> int:
        return len(list(self._get_indices(indices)))
