"""An agent that plans ahead: PPO on the run's reward, under a limit on its final gap."""

from typing import ClassVar

import numpy as np
from pydantic import Field, PrivateAttr

from evenhand.simulate.attention import Attention
from evenhand.simulate.base import Agent, Arrays, Environment, Policy, Rng
from evenhand.simulate.epidemic import Epidemic
from evenhand.simulate.lending import Lending
from evenhand.simulate.plans import Steering, plan_for


class Planner(Agent):
    """`max_gap` bounds the mean over runs of the environment's own gap. An update plays `runs` whole runs."""

    works_in: ClassVar = (Lending, Attention, Epidemic)
    sees_state: ClassVar = True
    max_gap: float | None = Field(None, gt=0)
    updates: int = Field(60, ge=1, le=10_000)
    runs: int = Field(256, ge=8, le=4_096)

    _layers: list[tuple[np.ndarray, np.ndarray]] = PrivateAttr(default_factory=list)
    _steps: int = PrivateAttr(0)

    def trained(self, environment: Environment, steps: int, seed: int) -> "Planner":
        from evenhand.simulate.planner_training import train  # torch, which playing the result does without.

        learned = self.model_copy()
        limit = self.max_gap or plan_for(environment).default_gap
        learned._layers = train(environment, steps, limit, self.updates, self.runs, seed)
        learned._steps = steps
        return learned

    def policy(self, environment: Environment, runs: int, rng: Rng) -> Policy:
        steering = Steering(plan_for(environment), self._steps)
        choice = np.zeros(0)
        space = steering.plan.space()
        (*hidden, last) = self._layers

        def act(state: Arrays) -> np.ndarray:
            nonlocal choice
            if steering.is_review:
                values = steering.review(state)
                for weight, bias in hidden:
                    values = np.tanh(values @ weight.T + bias)
                choice = (values @ last[0].T + last[1]).clip(space.low, space.high)
            return steering.act(choice, state, rng)

        return act
