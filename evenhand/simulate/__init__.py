"""Long-run simulations. Importing this package registers its environments with Gymnasium."""

from typing import TYPE_CHECKING

from evenhand.simulate.base import Agent, Environment
from evenhand.simulate.gym import register_environments

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

__all__ = ["Agent", "Environment", "make_sb3_env"]

register_environments()


def make_sb3_env(name: str, num_envs: int, *, steps: int | None = None, **settings: object) -> "VecEnv":
    """A natively batched environment as a Stable-Baselines3 VecEnv.

    Args:
        name: A registered environment, such as "lending", or the import path of your own.
        num_envs: How many runs are stepped together.
        steps: The length of a run. None takes the environment's own default.
        **settings: The environment's keys, as in a scenario.
    """
    from evenhand.simulate.catalogue import make_environment
    from evenhand.simulate.sb3 import Sb3Env

    return Sb3Env(make_environment({"name": name, **settings}), num_envs, steps)
