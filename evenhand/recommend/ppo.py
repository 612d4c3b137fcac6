"""Stable-Baselines3's PPO on a table of rewards, with parity prices and a KL penalty in the reward."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from threadpoolctl import threadpool_limits

from evenhand.core.progress import progress
from evenhand.recommend.environment import BatchedOffers, OfferEnv
from evenhand.recommend.network import Network, as_served
from evenhand.recommend.parity import ParityPrices, held_slices, slice_rates
from evenhand.recommend.results import Update
from evenhand.recommend.settings import ParitySettings, Serve
from evenhand.recommend.world import World, stakes

CUSTOMERS, STEPS, BATCH, EPOCHS = 1024, 4, 1024, 2
HIDDEN = [64]
MOST_CONTEXTS = 50_000
# An entropy bonus that fades out, or the policy settles on the best constant action before it reads the context.
EARLY_ENTROPY, EXPLORING_SHARE = 0.5, 0.8
# A fine-tuned policy starts at this temperature, or it would hardly try the actions that it had given up.
RESTART_TEMPERATURE = 3.0
LEAST_REFERENCE_CHANCE = 0.01


@dataclass(frozen=True)
class Lesson:
    """Maximise `rewards` less `kl_weight` times the divergence from `previous`, or from a uniform policy.

    The weight is in units of the rewards' spread within a context.
    """

    rewards: np.ndarray
    updates: int
    learning_rate: float
    kl_weight: float
    parity: ParitySettings | None = None
    previous: Network | None = None
    serve: Serve = "sample"


@dataclass(frozen=True)
class Learned:
    network: Network
    curve: list[Update]
    agent: PPO


def _dense_layers(agent: PPO) -> list[Any]:
    policy: Any = agent.policy
    return [*policy.mlp_extractor.policy_net[::2], policy.action_net]


def _network(agent: PPO) -> Network:
    def copied(values: torch.Tensor) -> np.ndarray:
        return values.detach().numpy().copy()

    return Network([(copied(layer.weight), copied(layer.bias)) for layer in _dense_layers(agent)])


class _Shaping(BaseCallback):
    """Before each rollout, rewrites the environment's rewards from the policy as it then is."""

    def __init__(self, agent: PPO, env: OfferEnv, world: World, lesson: Lesson, advance: Callable[[], None]) -> None:
        super().__init__()
        self.agent = agent
        self.env = env
        self.world = world
        self.lesson = lesson
        self.advance = advance
        spread = stakes(lesson.rewards)
        self.scaled = world.cautious(lesson.rewards) / spread
        self.prices = lesson.parity and ParityPrices(world, lesson.parity, spread)
        self.held = held_slices(world.slice, lesson.parity or ParitySettings())
        self.reference: Any = 0.0
        if lesson.previous:
            self.reference = np.log(lesson.previous.chances(world.contexts) + LEAST_REFERENCE_CHANCE)
        self.curve: list[Update] = []

    def _on_rollout_start(self) -> None:
        log_chances = _network(self.agent).log_chances(self.world.contexts)
        chances = np.exp(log_chances)
        served = self._record(chances)
        early = max(1 - len(self.curve) / (EXPLORING_SHARE * self.lesson.updates), 0)
        rewards = self.scaled - self.lesson.kl_weight * (log_chances - self.reference)
        rewards -= EARLY_ENTROPY * early**2 * log_chances
        if self.prices:
            rewards -= self.prices.charge(served)
        # The table gives the policy's expected reward exactly: a better baseline than any critic.
        self.env.rewards = rewards - (chances * rewards).sum(axis=1, keepdims=True)
        self.advance()

    def _on_training_end(self) -> None:
        self._record(_network(self.agent).chances(self.world.contexts))

    def _on_step(self) -> bool:
        return True

    def _record(self, chances: np.ndarray) -> np.ndarray:
        served = as_served(chances, self.lesson.serve)
        gap = np.ptp(slice_rates(served, self.world.slice, self.held), axis=0).max() if len(self.held) else 0
        reward = (served * self.lesson.rewards).sum(axis=1).mean()
        self.curve.append(Update(update=len(self.curve), reward=float(reward), parity_gap=float(gap)))
        return served


# The matrices are too small for threads to pay, and one thread gives the same result on any number of cores.
@threadpool_limits.wrap(1)
def learn(world: World, lesson: Lesson, seed: int, title: str = "PPO") -> Learned:
    """`world` and the lesson's rewards hold the training rows."""
    if len(world.contexts) > MOST_CONTEXTS:
        rows = np.random.default_rng(seed).choice(len(world.contexts), MOST_CONTEXTS, replace=False)
        world = world.take(rows)
        lesson = replace(lesson, rewards=lesson.rewards[rows])
    env = OfferEnv(world.contexts, lesson.rewards)
    agent = PPO(
        "MlpPolicy",
        BatchedOffers(env, CUSTOMERS),
        learning_rate=LinearSchedule(lesson.learning_rate, lesson.learning_rate / 20, 1.0),
        n_steps=STEPS,
        batch_size=BATCH,
        n_epochs=EPOCHS,
        gamma=0.0,
        normalize_advantage=False,
        vf_coef=0.0,
        policy_kwargs={"net_arch": {"pi": HIDDEN, "vf": []}},
        seed=seed,
        device="cpu",
    )
    agent.set_logger(Logger(None, []))
    _start_from(agent, lesson.previous)
    with progress(f"{title}, updates", lesson.updates) as advance:
        shaping = _Shaping(agent, env, world, lesson, advance)
        agent.learn(lesson.updates * CUSTOMERS * STEPS, callback=shaping)
    return Learned(_network(agent), shaping.curve, agent)


@torch.no_grad()
def _start_from(agent: PPO, previous: Network | None) -> None:
    policy: Any = agent.policy
    policy.value_net.weight.zero_()
    if previous is None:
        return
    layers = _dense_layers(agent)
    for layer, (weight, bias) in zip(layers, previous.layers, strict=True):
        temperature = RESTART_TEMPERATURE if layer is layers[-1] else 1
        layer.weight.copy_(torch.tensor(weight) / temperature)
        layer.bias.copy_(torch.tensor(bias) / temperature)
