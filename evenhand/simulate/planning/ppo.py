"""Stable-Baselines3's PPO on an environment whose steps are a planner's reviews, with a Lagrange multiplier."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import PrivateAttr
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from threadpoolctl import threadpool_limits

from evenhand.core.console import progress
from evenhand.simulate.base import Arrays, Batch, Environment, Rng
from evenhand.simulate.planning.plans import REACH, Chooser, Steering, count_features
from evenhand.simulate.planning.search import Found, most_promising
from evenhand.simulate.planning.trials import PlanningProblem, with_room
from evenhand.simulate.sb3 import Sb3Env

# So many runs meet the same luck, and each is rewarded for how it does beside the others.
COPIES = 8
DUAL_STEP, DUAL_GAIN = 0.1, 0.3
# Exploration fades to this share, so that the gap which the multiplier sees is that of the planner as it is played.
LAST_EXPLORATION = 0.5
# The planner is kept as it was at these shares of the updates, and the best of them is delivered.
CHECKPOINTS = (0.6, 0.7, 0.8, 0.9, 1.0)


# The matrices are too small for threads to pay, and one thread gives the same result on any number of cores.
@threadpool_limits.wrap(1)
def train(problem: PlanningProblem, found: Found, updates: int, runs: int, rng: Rng) -> Chooser:
    """Train a planner. The best fixed rule is delivered if no checkpoint beats it on fresh runs."""
    promising = most_promising(problem, found, runs, rng)
    plan, fixed_choice = problem.plan.steered_from(found.best)
    problem = replace(problem, plan=plan)
    runs = max(round(runs * plan.thrift**0.5 / COPIES), 1) * COPIES if plan.thrift < 1 else runs
    reviews = -(-problem.steps // plan.period(problem.steps))
    start, exploration = plan.start(problem.gap, promising, problem.steps)
    seed = int(rng.integers(2**31))
    vector = Sb3Env(Reviews(problem=problem), runs, reviews)
    # One run of the first policy sets the scale.
    vector.seed(seed)
    vector.reset()
    for noise in rng.standard_normal((reviews, runs, problem.plan.size)):
        vector.step((start + exploration * noise).clip(-REACH, REACH))
    model = PPO(
        "MultiInputPolicy",
        vector,
        learning_rate=lambda left: 3e-3 * (0.1 + 0.9 * left),
        n_steps=reviews,
        batch_size=reviews * runs // 4 if runs % 4 == 0 else reviews * runs,
        n_epochs=8,
        gamma=1.0,
        gae_lambda=0.8,
        vf_coef=0.05,
        max_grad_norm=5.0,
        seed=seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))
    with torch.no_grad():
        _dense_layers(model)[-1].bias.copy_(torch.tensor(start))
    with progress("training the planner, updates", updates) as advance:
        schedule = _Schedule(exploration, updates, advance)
        model.learn(reviews * runs * updates, schedule)

    fixed = Chooser.always(fixed_choice, count_features(problem.plan, problem.environment.start(1, rng)))
    candidates = [fixed, *schedule.kept]
    last = replace(problem, is_last_choice=True)
    return candidates[last.try_choosers(candidates, problem.affordable(2 * runs), rng).best_first()[0]]


class Reviews(Environment):
    """All runs start and end together. The reward is the period's own, less each cost's growth at its price."""

    problem: Any

    _copies: int = PrivateAttr()
    _batch: Batch = PrivateAttr()
    _steering: Steering = PrivateAttr()
    _costs: np.ndarray | None = PrivateAttr()
    _earned: np.ndarray | float = PrivateAttr()
    _scale: float = PrivateAttr(0.0)
    _multipliers: np.ndarray | float = PrivateAttr(0.0)
    _prices: np.ndarray | float = PrivateAttr(0.0)

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        width = self.start(1, np.random.default_rng(0))["features"].shape[1:]
        return spaces.Dict({"features": spaces.Box(-np.inf, np.inf, width)}), self.problem.plan.space()

    def start(self, runs: int, rng: Rng) -> Arrays:
        self._copies = math.gcd(runs, COPIES)
        common = self.problem.common_numbers(int(rng.integers(2**63)), runs // self._copies, self._copies)
        self._batch = Batch(self.problem.environment, runs, common)
        self._steering = Steering(self.problem.plan, self.problem.steps, runs)
        self._costs, self._earned = None, 0.0
        return {"features": self._steering.review(self._batch.state), "ended": np.zeros(runs, dtype=bool)}

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        batch, steering = self._batch, self._steering
        batch.advance(steering.act(action, batch.state, batch.rng))
        while not steering.is_review:
            batch.advance(steering.act(action, batch.state, batch.rng))
        earned, costs = batch.totals["reward"].copy(), self.problem.costs_of(batch)
        growth = costs - (0 if self._costs is None else self._costs)
        shaped = (earned - self._earned) / (self._scale or np.inf) - (self._prices * growth).sum(axis=1)
        self._costs, self._earned = costs, earned

        is_over = steering.step == steering.steps
        state.update(features=steering.review(batch.state), ended=np.full(len(action), is_over))
        if is_over:
            # Rewards count in units of the first policy's spread over runs.
            self._scale = self._scale or float(np.ma.masked_invalid(earned).std() or 1.0)
            excess = with_room(costs, 1.5 * self.problem.room).clip(-1, 1)
            self._multipliers = np.maximum(self._multipliers + DUAL_STEP * excess, 0)
            self._prices = np.maximum(self._multipliers + DUAL_GAIN * excess, 0)
        # A choice that leaves the reward without a value counts as the worst.
        is_sound = abs(shaped) < 1e12
        shaped = np.where(is_sound, shaped, shaped[is_sound].min(initial=0))
        alike = shaped.reshape(self._copies if self._copies > 1 else len(shaped), -1)
        return {"reward": (alike - alike.mean(axis=0)).ravel()}


def _dense_layers(model: Any) -> list[torch.nn.Linear]:
    return [*model.policy.mlp_extractor.policy_net[::2], model.policy.action_net]


def _chooser(model: Any) -> Chooser:
    """The policy's mean, as plain arrays."""

    def copied(values: torch.Tensor) -> np.ndarray:
        return values.detach().numpy().astype(float)

    return Chooser([(copied(layer.weight), copied(layer.bias)) for layer in _dense_layers(model)])


class _Schedule(BaseCallback):
    """Fades the exploration, and keeps the checkpoints."""

    def __init__(self, exploration: float, updates: int, advance: Callable[[], None]) -> None:
        super().__init__()
        self._exploration, self._updates, self._advance = exploration, updates, advance
        self._done = 0
        self.kept: list[Chooser] = []

    def _on_rollout_start(self) -> None:
        if self._done in [round(share * self._updates) for share in CHECKPOINTS]:
            self.kept.append(_chooser(self.model))
        policy: Any = self.model.policy
        policy.log_std.requires_grad_(False)
        policy.log_std.fill_(np.log(self._exploration * LAST_EXPLORATION ** (self._done / self._updates)))
        self._done += 1
        self._advance()

    def _on_training_end(self) -> None:
        self.kept.append(_chooser(self.model))

    def _on_step(self) -> bool:
        return True
