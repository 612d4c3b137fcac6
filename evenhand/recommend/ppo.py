"""Stable-Baselines3's PPO on a table of rewards, with parity prices and KL penalties in the reward.

It sets out from a soft imitation of the table, which spares it from discovering a thousand items by trial. It then
learns what parity and the log's holes ask, while its temperature falls.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn
from threadpoolctl import threadpool_limits

from evenhand.core.console import progress
from evenhand.recommend.actor import Actor
from evenhand.recommend.feedback.gathering import Feedback
from evenhand.recommend.network import Network
from evenhand.recommend.offers import ItemGroups, favourites, log_chances_of, log_reference, ranked_last, without
from evenhand.recommend.offline.estimates import RowEstimates, stakes
from evenhand.recommend.parity import ParityPrices, held_slices, slice_rates
from evenhand.recommend.results import Update
from evenhand.recommend.settings import ParitySettings, RecommendParams, Serve

CUSTOMERS, STEPS, BATCH, EPOCHS = 1024, 4, 1024, 2

# An entropy bonus that fades out, or the policy would settle before the prices have.
EARLY_ENTROPY, EXPLORING_SHARE = 0.5, 0.8
# An update looks at no more rows than these, or than make so many pairs with the items. Each draws its own.
MOST_CONTEXTS, MOST_CELLS = 20_000, 2_000_000
# The first imitation looks at this many times as many.
FIRST_LOOK = 5
LEAST_TEMPERATURE = 0.01


@dataclass(frozen=True)
class PolicyObjective:
    """What a policy is trained to do.

    It maximises `rewards`, less `kl_weight` times the divergence from `previous`, or from a uniform policy, and less
    `pull` times that from the logged policy. Both weights are in units of the rewards' spread within a context.
    Without `item_groups`, there is one offer each.
    """

    rewards: np.ndarray
    updates: int
    learning_rate: float
    kl_weight: float
    parity: ParitySettings | None = None
    previous: Network | None = None
    serve: Serve = "sample"
    pull: float = 0.0
    item_groups: ItemGroups | None = None

    def temperature(self, update: int) -> float:
        """The weight of all that keeps the policy from certainty."""
        early = max(1 - update / (EXPLORING_SHARE * self.updates), 0)
        return self.kl_weight + self.pull + EARLY_ENTROPY * early**2


def ppo_objective(
    train: RowEstimates, params: RecommendParams, item_groups: ItemGroups | None = None
) -> PolicyObjective:
    """The log's estimated rewards, under the parity limit."""
    return PolicyObjective(
        rewards=train.rewards,
        updates=params.ppo.updates,
        learning_rate=params.ppo.learning_rate,
        kl_weight=params.ppo.entropy,
        parity=params.parity,
        serve=params.serve,
        pull=train.pull,
        item_groups=item_groups,
    )


def feedback_objectives(
    feedback: Feedback, previous: Network, params: RecommendParams, item_groups: ItemGroups | None = None
) -> dict[str, PolicyObjective]:
    """The raters' scores, near the `previous` policy: with the fairness measures, and without any."""
    fair = PolicyObjective(
        rewards=feedback.scores,
        updates=params.feedback.updates,
        learning_rate=params.ppo.learning_rate,
        kl_weight=params.feedback.kl_weight,
        parity=params.parity,
        previous=previous,
        serve=params.serve,
        item_groups=item_groups,
    )
    return {"feedback": fair, "feedback_unconstrained": replace(fair, rewards=feedback.ordinary, parity=None)}


@dataclass(frozen=True)
class Learned:
    network: Network
    curve: list[Update]
    agent: PPO


# The matrices are too small for threads to pay, and one thread gives the same result on any number of cores.
@threadpool_limits.wrap(1)
def learn(estimates: RowEstimates, objective: PolicyObjective, seed: int, title: str = "PPO") -> Learned:
    """Train a policy. `estimates` and the objective's rewards hold the training rows."""
    env = OfferEnv(estimates.contexts, objective.rewards, estimates.has)
    agent = PPO(
        Actor,
        BatchedOffers(env, CUSTOMERS),
        learning_rate=LinearSchedule(objective.learning_rate, objective.learning_rate / 20, 1.0),
        n_steps=STEPS,
        batch_size=BATCH,
        n_epochs=EPOCHS,
        gamma=0.0,
        normalize_advantage=False,
        vf_coef=0.0,
        policy_kwargs={
            "list_size": objective.item_groups.list_size if objective.item_groups else 1,
            "masks": 0 if estimates.has is None else estimates.has.shape[1],
        },
        seed=seed,
        device="cpu",
    )
    agent.set_logger(Logger(None, []))
    actor = agent.policy
    assert isinstance(actor, Actor)
    with progress(f"{title}, updates", objective.updates) as advance:
        shaping = _Shaping(actor, env, estimates, objective, seed, advance)
        agent.learn(objective.updates * CUSTOMERS * STEPS, callback=shaping)
    # The agent's archive would keep the last customers' rows.
    agent._last_obs = None
    return Learned(actor.plain(), shaping.curve, agent)


class _Shaping(BaseCallback):
    """Before each rollout, rewrites the environment's rewards from the policy as it then is."""

    def __init__(
        self,
        actor: Actor,
        env: "OfferEnv",
        estimates: RowEstimates,
        objective: PolicyObjective,
        seed: int,
        advance: Callable[[], None],
    ) -> None:
        super().__init__()
        self.actor, self.env, self.estimates, self.objective, self.advance = actor, env, estimates, objective, advance
        self.rng = np.random.default_rng(seed)
        self.item_groups = objective.item_groups or ItemGroups.single(objective.rewards.shape[1])
        self.spread = stakes(objective.rewards)
        self.prices = objective.parity and ParityPrices(estimates, objective.parity, self.spread, self.item_groups)
        self.held = held_slices(estimates.slice, objective.parity or ParitySettings())
        self.curve: list[Update] = []

    def _some_rows(self, times: int = 1) -> np.ndarray:
        rows, items = self.objective.rewards.shape
        most = times * min(MOST_CONTEXTS, MOST_CELLS // items)
        return np.arange(rows) if rows <= most else self.rng.choice(rows, most, replace=False)

    def _attraction(self, estimates: RowEstimates) -> np.ndarray | float:
        """The KL penalties' part that does not depend on the policy."""
        objective = self.objective
        attraction = objective.pull * estimates.log_propensities() if objective.pull else 0.0
        if objective.previous:
            previous = objective.previous.chances(estimates.contexts, has=estimates.has)
            attraction += objective.kl_weight * log_reference(previous)
        return attraction

    def _on_training_start(self) -> None:
        rows = self._some_rows(FIRST_LOOK)
        # The scores are for all items, whoever has them.
        estimates = replace(self.estimates.take(rows), has=None)
        worth = self.objective.rewards[rows] / self.spread + self._attraction(estimates)
        self.actor.imitate(estimates.contexts, worth / self.objective.temperature(0))

    def _on_rollout_start(self) -> None:
        objective, update = self.objective, len(self.curve)
        before, now = (max(objective.temperature(one), LEAST_TEMPERATURE) for one in (max(update - 1, 0), update))
        self.actor.sharpen(before / now)

        rows = self._some_rows()
        estimates = self.estimates.take(rows)
        log_chances, served = self._look(rows)
        rewards = estimates.pessimistic(objective.rewards[rows], self.spread) / self.spread + self._attraction(
            estimates
        )
        rewards = rewards - objective.temperature(update) * log_chances
        if self.prices:
            rewards -= self.prices.charge(served, rows)
            if estimates.has_later is not None:
                later = self.actor.plain().chances(estimates.contexts, objective.serve, estimates.has_later)
                rewards -= self.prices.charge_later(later, rows, estimates.has_later)
        self.env.contexts, self.env.has = estimates.contexts, estimates.has
        self.env.rewards = _advantages(rewards, log_chances, estimates.has)
        # The customers who were waiting belong to the last update's rows.
        self.model._last_obs = self.env.arrive(CUSTOMERS)
        self.advance()

    def _on_training_end(self) -> None:
        self._look(self._some_rows(FIRST_LOOK))

    def _on_step(self) -> bool:
        return True

    def _look(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The policy's log chances, and its chances as served, which go into the curve."""
        list_size = self.item_groups.list_size
        has = None if self.estimates.has is None else self.estimates.has[rows]
        scores = ranked_last(self.actor.plain().scores(self.estimates.contexts[rows]), has)
        log_chances = log_chances_of(scores, list_size)
        served = np.exp(log_chances) if self.objective.serve == "sample" else favourites(scores, list_size)
        served = without(served, has)
        slices = self.estimates.slice[rows]
        rates = slice_rates(self.item_groups.exposure(served), slices, np.intersect1d(self.held, slices))
        gap = np.ptp(rates, axis=0).max() if len(rates) else 0
        reward = (served * self.objective.rewards[rows]).sum(axis=1).mean() / list_size
        self.curve.append(Update(update=len(self.curve), reward=float(reward), parity_gap=float(gap)))
        return log_chances, served


def _advantages(rewards: np.ndarray, log_chances: np.ndarray, has: np.ndarray | None) -> np.ndarray:
    """With `has`, an item that is certain can only lose ground, and a row with nothing to choose teaches nothing."""
    advantages = rewards - _baseline(rewards, log_chances)
    if has is None or (list_size := round(np.exp(log_chances[0]).sum())) == 1:
        return advantages
    is_settled = has | ((~has).sum(axis=1, keepdims=True) <= list_size) | ((log_chances == 0) & (advantages > 0))
    return np.where(is_settled, 0, advantages)


def _baseline(rewards: np.ndarray, log_chances: np.ndarray) -> np.ndarray:
    """The table gives the expected reward exactly, which is better than any critic.

    An item that is on the list for certain has no gradient, so it is left out.
    """
    open_chances = np.exp(log_chances)
    if round(open_chances[0].sum()) > 1:
        open_chances = np.where(log_chances < 0, open_chances, 0) + 1e-30
    return (open_chances * rewards).sum(axis=1, keepdims=True) / open_chances.sum(axis=1, keepdims=True)


class OfferEnv(gym.Env[np.ndarray, int]):
    """Customers arrive one at a time, and each is offered one action.

    Observation: the encoded context of a row drawn at random. It holds no sensitive attribute. With `has`, a mark
    follows for each item that the customer already has.
    Action: the index of an offer.
    Reward: `rewards[row, action]`. The tables may be replaced before new customers `arrive`, as parity prices move.
    Episode: never ends. An offer does not affect the next customer, so the right discount is 0.
    """

    def __init__(self, contexts: np.ndarray, rewards: np.ndarray, has: np.ndarray | None = None) -> None:
        self.contexts = contexts.astype(np.float32)
        self.rewards, self.has = rewards, has
        width = contexts.shape[1] + (0 if has is None else has.shape[1])
        largest = float(np.finfo(np.float32).max)
        self.observation_space = gym.spaces.Box(-largest, largest, (width,), np.float32)
        self.action_space = gym.spaces.Discrete(rewards.shape[1])  # type: ignore[assignment]
        self._rows = np.zeros(1, dtype=int)

    def arrive(self, count: int) -> np.ndarray:
        self._rows = self.np_random.integers(len(self.contexts), size=count)
        contexts = self.contexts[self._rows]
        return contexts if self.has is None else np.hstack([contexts, self.has[self._rows]])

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
