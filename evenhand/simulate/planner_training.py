"""Stable-Baselines3's PPO on an environment whose steps are a planner's reviews, with a Lagrange multiplier."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import PrivateAttr
from stable_baselines3 import PPO

from evenhand.core.progress import progress
from evenhand.simulate.base import Arrays, Environment, Metric, Rng, training_rng
from evenhand.simulate.batch import Batch
from evenhand.simulate.plans import Steering, plan_for
from evenhand.simulate.sb3 import Sb3Env

DUAL_STEP, DUAL_GAIN = 0.1, 0.3


class Reviews(Environment):
    """All runs start and end together. The reward is the period's own, less each cost's growth at its price."""

    inner: Environment
    steps: int
    costs: list[Metric]

    _batch: Batch = PrivateAttr()
    _steering: Steering = PrivateAttr()
    _costs: np.ndarray | None = PrivateAttr()
    _scale: float = PrivateAttr(0.0)
    _multipliers: np.ndarray | float = PrivateAttr(0.0)
    _prices: np.ndarray | float = PrivateAttr(0.0)

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        width = self.start(1, np.random.default_rng(0))["features"].shape[1:]
        return spaces.Dict({"features": spaces.Box(-np.inf, np.inf, width)}), plan_for(self.inner).space()

    def start(self, runs: int, rng: Rng) -> Arrays:
        self._batch = Batch(self.inner, runs, rng)
        self._steering = Steering(plan_for(self.inner), self.steps)
        self._costs = None
        return {"features": self._steering.review(self._batch.state), "ended": np.zeros(runs, dtype=bool)}

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        batch = self._batch
        steering = self._steering
        reward = np.zeros(len(action))
        while True:
            facts = batch.step(steering.act(action, batch.state, rng))
            batch.accumulate(facts)
            reward += facts["reward"]
            if steering.is_review:
                break
        costs = np.nan_to_num(np.column_stack([cost(batch.totals, batch.state) for cost in self.costs]))
        growth = costs - (costs.mean(axis=0) if self._costs is None else self._costs)
        self._costs = costs
        state.update(features=steering.review(batch.state), ended=np.full(len(action), steering.step == self.steps))
        shaped = {"reward": reward / (self._scale or np.inf) - (self._prices * growth).sum(axis=1)}
        if steering.step == self.steps:
            # Rewards count in units of the untrained policy's spread over runs.
            self._scale = self._scale or float(batch.totals["reward"].std()) or 1.0
            excess = costs.mean(axis=0).clip(-1, 1)
            self._multipliers = np.maximum(self._multipliers + DUAL_STEP * excess, 0)
            self._prices = np.maximum(self._multipliers + DUAL_GAIN * excess, 0)
        return shaped


def train(
    environment: Environment, steps: int, limit: float, updates: int, runs: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The layers of the policy's mean, as plain arrays."""
    gap = environment.metrics()[str(environment.gap)]
    guard = plan_for(environment).guard(steps, training_rng(seed))
    costs = [lambda totals, state: gap(totals, state) / limit - 1, *filter(None, [guard])]
    reviews = Reviews(inner=environment, steps=steps, costs=costs)
    count = -(-steps // Steering(plan_for(environment), steps).period)
    vector = Sb3Env(reviews, runs, count)
    # One run of the untrained policy sets the scale.
    own_seed = int(training_rng(seed).integers(2**31))
    vector.seed(own_seed)
    vector.reset()
    noise = np.random.default_rng(own_seed).standard_normal((count, runs, *(vector.action_space.shape or ())))
    for choices in noise.clip(-4, 4):
        vector.step(choices)
    model = PPO(
        "MultiInputPolicy",
        vector,
        learning_rate=lambda left: 3e-3 * (0.1 + 0.9 * left),
        n_steps=count,
        batch_size=count * runs // 4 if runs % 4 == 0 else count * runs,
        n_epochs=8,
        gamma=1.0,
        gae_lambda=0.8,
        vf_coef=0.05,
        max_grad_norm=5.0,
        seed=own_seed,
        device="cpu",
    )
    with progress("training the planner, updates", updates) as advance:
        model.learn(count * runs * updates, lambda *_: _tick(model, count * runs, advance))
    layers = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
    return [
        (one.weight.detach().numpy(), one.bias.detach().numpy()) for one in layers if isinstance(one, torch.nn.Linear)
    ]


def _tick(model: PPO, steps_an_update: int, advance: Any) -> bool:
    if model.num_timesteps % steps_an_update == 0:
        advance()
    return True
