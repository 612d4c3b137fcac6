"""An environment, an agent and a metric of one's own. Every array's first axis is the run."""

import numpy as np
from gymnasium import spaces

from evenhand.simulate import Agent, Environment


class Mentoring(Environment):
    """Each step, one of two groups gets a project. A success makes that group likelier to succeed."""

    growth: float = 0.02

    def spaces(self):
        return spaces.Dict({"skill": spaces.Box(0, 1, (2,))}), spaces.Discrete(2)

    def start(self, runs, rng):
        return {"skill": np.tile([0.5, 0.4], (runs, 1))}

    def step(self, state, action, rng):
        success = np.eye(2)[action] * (rng.random(state["skill"].shape) < state["skill"])
        state["skill"] += self.growth * success * (1 - state["skill"])
        return {"reward": success.sum(axis=1)}


class Chooser(Agent):
    prefers_weakest: bool = False

    def policy(self, environment, runs, rng):
        return lambda seen: (np.argmin if self.prefers_weakest else np.argmax)(seen["skill"], axis=1)


def skill_gap(totals, state):
    return np.ptp(state["skill"], axis=1)
