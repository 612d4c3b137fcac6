"""Any environment in Gymnasium's single and vector forms. `info` holds the step's facts, hidden ones included."""

from functools import partial
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from evenhand.core.errors import InputError
from evenhand.simulate.base import Arrays, Batch
from evenhand.simulate.catalogue import make_environment

_BUILT_IN = "lending lending_clusters lending_rotated attention admission epidemic preferences preferences_table"


class SingleEnv(gymnasium.Env[Any, Any]):
    def __init__(self, name: str, steps: int | None = None, render_mode: None = None, **settings: Any) -> None:
        self.environment = make_environment({"name": name, **settings})
        self.observation_space, self.action_space = self.environment.spaces()
        self._steps = steps or self.environment.default_steps

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch = Batch(self.environment, 1, self.np_random)
        self._done = 0
        return _first(self._batch.typed_observation()), {}

    def step(self, action: Any) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        facts = _first(self._batch.step(np.asarray(action)[None]))
        self._done += 1
        ends = bool(self._batch.ended[0]), self._done >= self._steps
        return _first(self._batch.typed_observation()), float(facts.pop("reward")), *ends, facts


def _first(arrays: Arrays) -> Arrays:
    return {name: values[0].copy() for name, values in arrays.items()}


class BatchedEnv(VectorEnv[Arrays, Any, Any]):
    """A run that ends starts again at the next step, as in Gymnasium's own vector environments.

    The runs share one generator. Given a seed for each, they need their own, and so are stepped one by one.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        name: str,
        num_envs: int = 1,
        steps: int | None = None,
        max_episode_steps: int | None = None,
        render_mode: None = None,
        **settings: Any,
    ) -> None:
        self.environment = make_environment({"name": name, **settings})
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = self.environment.spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._steps = max_episode_steps or steps or self.environment.default_steps
        self._make_single = partial(SingleEnv, name, self._steps, **settings)
        self._one_by_one: SyncVectorEnv | None = None

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        """`options["reset_mask"]` marks the runs to start again. The others go on."""
        mask = (options or {}).get("reset_mask")
        is_one_seed = seed is None or isinstance(seed, int)
        if mask is None and seed is not None:
            self._one_by_one = None if is_one_seed else SyncVectorEnv([self._make_single] * self.num_envs)
        if self._one_by_one is not None:
            return self._one_by_one.reset(seed=seed, options=options and dict(options))
        if not is_one_seed:
            raise InputError("a list of seeds with `reset_mask` needs a list of seeds at the first reset too.")

        super().reset(seed=cast(int | None, seed))
        if mask is None:
            self._batch = Batch(self.environment, self.num_envs, self.np_random)
            self._done = np.zeros(self.num_envs, dtype=int)
            self._over = np.zeros(self.num_envs, dtype=bool)
        else:
            self._restart(np.asarray(mask))
        return self._batch.typed_observation(), {}

    def _restart(self, mask: np.ndarray) -> None:
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(f"`reset_mask` needs True or False for each of the {self.num_envs} runs.")
        self._batch.rng = self.np_random
        if mask.any():
            self._batch.restart(mask)
        self._done[mask], self._over[mask] = 0, False

    def step(self, actions: Any) -> tuple[Arrays, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._one_by_one is not None:
            return self._one_by_one.step(actions)
        facts = self._batch.step(actions)
        stepped = ~self._over
        if not stepped.all():
            self._batch.restart(self._over)
        self._done = (self._done + 1) * stepped
        terminated = self._batch.ended.copy()
        truncated = self._done >= self._steps
        self._over = terminated | truncated
        reward = facts.pop("reward") * stepped.astype(float)
        info = facts | {f"_{name}": stepped for name in facts}
        return self._batch.typed_observation(), reward, terminated, truncated, info


def register_environments() -> None:
    for name in _BUILT_IN.split():
        gymnasium.register(
            f"evenhand/{name.title().replace('_', '')}-v0",
            entry_point=f"{__name__}:SingleEnv",
            vector_entry_point=f"{__name__}:BatchedEnv",
            kwargs={"name": name},
        )
