"""A fixed table as a Gymnasium environment, alone and in batches."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn


class OfferEnv(gym.Env[np.ndarray, int]):
    """Customers arrive one at a time, and each is offered one action.

    Observation: the encoded context of a row drawn at random. It holds no sensitive attribute.
    Action: the index of an offer.
    Reward: `rewards[row, action]`. Both tables may be replaced before new customers `arrive`, as parity prices move.
    Episode: never ends. An offer does not affect the next customer, so the right discount is 0.
    """

    def __init__(self, contexts: np.ndarray, rewards: np.ndarray) -> None:
        self.contexts = contexts.astype(np.float32)
        self.rewards = rewards
        largest = float(np.finfo(np.float32).max)
        self.observation_space = gym.spaces.Box(-largest, largest, contexts.shape[1:], np.float32)
        self.action_space = gym.spaces.Discrete(rewards.shape[1])  # type: ignore[assignment]
        self._rows = np.zeros(1, dtype=int)

    def arrive(self, count: int) -> np.ndarray:
        self._rows = self.np_random.integers(len(self.contexts), size=count)
        return self.contexts[self._rows]

    def serve(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next customers' contexts, and the rewards for the waiting ones."""
        rewards = self.rewards[self._rows, actions]
        return self.arrive(len(self._rows)), rewards

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.arrive(1)[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        contexts, rewards = self.serve(np.array([action]))
        return contexts[0], float(rewards[0]), False, False, {}


class BatchedOffers(VecEnv):
    """One OfferEnv serving many customers in each step."""

    def __init__(self, env: OfferEnv, customers: int) -> None:
        self.env = env
        super().__init__(customers, env.observation_space, env.action_space)

    def reset(self) -> np.ndarray:
        self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return self.env.arrive(self.num_envs)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        contexts, rewards = self.env.serve(self._actions)
        return contexts, rewards, np.zeros(self.num_envs, dtype=bool), [{}] * self.num_envs

    def close(self) -> None:
        self.env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self.env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
