"""Recommenders for the preference simulations."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PrivateAttr
from scipy import special

from evenhand.simulate.base import Agent, Arrays, Chance, Policy, Rng, draw_index, training_rng
from evenhand.simulate.preferences import HIGHEST, LIKED, LOWEST, WORST_SHARE, Recommending, worst_tenth

USERS_AN_UPDATE = 320
LONGEST_EPISODE = 200
DUAL_STEP, DUAL_GAIN = 0.5, 4.0


class Random(Agent):
    """Draws each item uniformly."""

    works_in: ClassVar = (Recommending,)

    def policy(self, environment: Recommending, runs: int, rng: Rng) -> Policy:
        return lambda seen: rng.integers(len(environment.item_harm), size=(runs, len(environment.user_group)))


class Greedy(Agent):
    """Gives each user the item that they would rate highest now."""

    works_in: ClassVar = (Recommending,)

    def policy(self, environment: Recommending, runs: int, rng: Rng) -> Policy:
        return lambda seen: environment.appeal(seen).argmax(axis=2)


class PolicyGradient(Agent):
    """REINFORCE on the reward, with a Lagrange multiplier that holds harm to `limit`.

    `risk` limits the users' mean harm, or that of the worst-off tenth (CVaR). The policy is a softmax over each
    item's rating and harm, in the light of the harm that the user has had and of the best rating on offer.
    """

    works_in: ClassVar = (Recommending,)
    risk: Literal["mean", "cvar"] = "mean"
    limit: Chance = 0.3
    updates: int = Field(150, ge=1, le=100_000)
    learning_rate: float = Field(0.3, gt=0)

    _weights: np.ndarray = PrivateAttr(default_factory=lambda: np.zeros(6))

    def policy(self, environment: Recommending, runs: int, rng: Rng) -> Policy:
        return _Chooser(environment, self._weights, rng)

    def trained(self, environment: Recommending, steps: int, seed: int) -> "PolicyGradient":
        rng = training_rng(seed)
        weights = self._weights.copy()
        multiplier = 0.0
        runs = -(-USERS_AN_UPDATE // len(environment.user_group))
        steps = min(steps, LONGEST_EPISODE)
        momentum, size = np.zeros((2, len(weights)))
        for update in range(1, self.updates + 1):
            chooser = _Chooser(environment, weights, rng, learning=True)
            state = environment.start(runs, rng)
            facts = [environment.step(state, chooser(state), rng) for _ in range(steps)]
            rating, harm = (np.mean([one[name] for one in facts], axis=0).ravel() for name in ("rating", "harm"))
            # CVaR is the tail's edge plus the mean excess over it (Rockafellar and Uryasev), a cost for each user.
            tail = (harm - np.quantile(harm, 1 - WORST_SHARE)).clip(min=0) / WORST_SHARE
            cost, level = (harm, harm.mean()) if self.risk == "mean" else (tail, worst_tenth(harm))
            multiplier = max(multiplier + DUAL_STEP * (level - self.limit), 0)
            gain = environment.rewards(rating, harm) - max(multiplier + DUAL_GAIN * (level - self.limit), 0) * cost
            gradient = (gain - gain.mean()) @ chooser.score.reshape(len(gain), -1)
            # Adam, with a falling step.
            momentum = 0.7 * momentum + 0.3 * gradient
            size = 0.95 * size + 0.05 * gradient**2
            step = self.learning_rate * (1 - (update - 1) / self.updates)
            weights = weights + step * momentum / (np.sqrt(size / (1 - 0.95**update)) + 1e-12)
        learned = self.model_copy()
        learned._weights = weights
        return learned


class _Chooser:
    """The softmax policy. While learning, `score` sums each user's gradient of the log-probability."""

    def __init__(self, environment: Recommending, weights: np.ndarray, rng: Rng, *, learning: bool = False) -> None:
        self._environment = environment
        self._weights = weights
        self._rng = rng
        self._learning = learning
        self._harm, self._steps = np.zeros((1, 1)), 0
        self.score = np.zeros(len(weights))

    def __call__(self, seen: Arrays) -> np.ndarray:
        rating = self._environment.appeal(seen).clip(LOWEST, HIGHEST) - LIKED
        harm = self._environment.item_harm
        had = np.broadcast_to((self._harm + harm.mean()) / (self._steps + 1) - harm.mean(), rating.shape[:2])
        # Each weight multiplies an item's rating or harm by something about the user.
        user = np.stack([np.ones(had.shape), 4 * had, rating.max(axis=2) - 1], axis=-1)
        on_rating, on_harm = (user @ part for part in np.split(self._weights, 2))
        chances = special.softmax(on_rating[..., None] * rating + on_harm[..., None] * 2 * harm, axis=2)
        action = draw_index(chances, self._rng.random(had.shape))
        self._harm = self._harm + harm[action]
        self._steps = self._steps + 1
        if self._learning:
            surprise = np.take_along_axis(rating, action[..., None], 2) - (chances * rating).sum(axis=2, keepdims=True)
            harm_surprise = 2 * (harm[action] - chances @ harm)[..., None]
            self.score = self.score + np.concatenate([user * surprise, user * harm_surprise], axis=-1)
        return action
