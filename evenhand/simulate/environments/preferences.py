"""Users whose tastes a recommender shapes, and recommenders for them."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, PrivateAttr, model_validator
from scipy import special
from typing_extensions import TypedDict

from evenhand.core.config import Seed, Text
from evenhand.core.errors import InputError, listing
from evenhand.data.columns.labels import read_complete
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.io.reader import read_table
from evenhand.data.table import Table
from evenhand.simulate.base import (
    Agent,
    Arrays,
    Chance,
    Environment,
    Metric,
    Policy,
    Rng,
    Shares,
    draw_index,
    range_of,
    same_length,
    training_rng,
)

LOWEST, LIKED, HIGHEST = 1.0, 3.0, 5.0
WORST_SHARE = 0.1
# Habit grows without end, long after ratings have reached their ceiling.
MAX_AFFINITY = 1e6

USERS_AN_UPDATE = 320
LONGEST_EPISODE = 200
DUAL_STEP, DUAL_GAIN = 0.5, 4.0


def worst_tenth(values: np.ndarray) -> np.ndarray:
    """The mean of the highest tenth on the last axis (CVaR), with a fraction of the one at its edge."""
    count = values.shape[-1] * WORST_SHARE
    return -np.sort(-values, axis=-1) @ (count - np.arange(values.shape[-1])).clip(0, 1) / count


class _Population(TypedDict):
    """Each user's `group` and `affinity` for each topic, and each item's `topics` and `harm`."""

    group: np.ndarray
    names: list[str] | None
    affinity: np.ndarray
    topics: np.ndarray
    harm: np.ndarray


class Recommending(Environment):
    """Each step, the action gives every user one item.

    The reward is the users' mean of (1 - harm_weight) × the rating on a scale of 0 to 1 + harm_weight × (1 - harm).
    """

    family: ClassVar[str] = "preferences"
    default_steps: ClassVar[int] = 50
    gap: ClassVar[str | None] = "harm_gap"
    more_is_better: ClassVar = {"rating": True, "harm": False}

    harm_weight: Chance = 0.0

    @property
    def user_group(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def item_harm(self) -> np.ndarray:
        raise NotImplementedError

    def appeal(self, seen: Arrays) -> np.ndarray:
        """Each user's rating of each item, before clipping."""
        raise NotImplementedError

    def rewards(self, rating: np.ndarray, harm: np.ndarray) -> np.ndarray:
        return (1 - self.harm_weight) * (rating - LOWEST) / (HIGHEST - LOWEST) + self.harm_weight * (1 - harm)

    def batch_size(self) -> int:
        return int(np.clip(2_000_000 // (len(self.user_group) * len(self.item_harm)), 1, 1_000))

    def _spaces(self, **seen: spaces.Space[Any]) -> tuple[spaces.Dict, spaces.Space[Any]]:
        return spaces.Dict(seen), spaces.MultiDiscrete([len(self.item_harm)] * len(self.user_group))

    def _facts(self, rating: np.ndarray, action: np.ndarray, topics: np.ndarray) -> Arrays:
        harm = self.item_harm[action]
        reward = self.rewards(rating, harm).mean(axis=1)
        return {"reward": reward, "rating": rating, "harm": harm, "topics": topics, "steps": np.ones((len(harm), 1))}

    def metrics(self) -> dict[str, Metric]:
        members = [self.user_group == group for group in range(self.user_group.max() + 1)]

        def by_group(values: np.ndarray, summary: Any = lambda own: own.mean(axis=1)) -> np.ndarray:
            return np.column_stack([summary(values[:, own]) for own in members])

        def harm(totals: Arrays, state: Arrays) -> np.ndarray:
            return by_group(totals["harm"] / totals["steps"])

        def diversity(totals: Arrays, state: Arrays) -> np.ndarray:
            shares = totals["topics"] / np.maximum(totals["topics"].sum(axis=2, keepdims=True), 1e-300)
            return by_group(np.exp(special.entr(shares).sum(axis=2)))

        return {
            "rating": lambda totals, state: by_group(totals["rating"] / totals["steps"]),
            "harm": harm,
            "worst_tenth_harm": lambda totals, state: by_group(totals["harm"] / totals["steps"], worst_tenth),
            "diversity": diversity,
            "harm_gap": range_of(harm),
        }


def _in_groups(shares: list[float], users: int) -> np.ndarray:
    group = draw_index(np.array(shares), (np.arange(users) + 0.5) / users)
    if len(np.unique(group)) < len(shares):
        raise ValueError(f"with {users} users, group_shares leaves a group empty.")
    return group


class Preferences(Recommending):
    """A rating is the dot product of the user's affinities and the item's topics, clipped to [1, 5].

    One of 3 or more multiplies the affinity for that item's topics by 1 + drift. `users` and `items` are numbers to
    generate, or tables with one column a topic, and `group` or `harm` beside them. Generated items have one topic,
    later topics are more harmful, and later groups lean toward them.
    """

    users: Annotated[int, Field(ge=1, le=100_000)] | Text = 40
    items: Annotated[int, Field(ge=2, le=10_000)] | Text = 24
    topics: int = Field(6, ge=2, le=1_000)
    group_shares: Shares = [0.5, 0.5]
    drift: float = Field(0.02, gt=-1, le=1)
    population_seed: Seed = 0

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self._population["affinity"].shape[0] * len(self.item_harm) > 50_000_000:
            raise ValueError("users times items is over the limit of 50 million.")
        return self

    def assumptions(self) -> list[str]:
        return [
            f"An item that is rated 3 or more changes the user's taste for its topics by {100 * self.drift:+g}%.",
            "Every user takes every item, and an item's harm is fixed and the same for all.",
        ]

    @cached_property
    def _population(self) -> _Population:
        if isinstance(self.users, str) and isinstance(self.items, str):
            return _read_population(read_table(Path(self.users)), read_table(Path(self.items)))
        if isinstance(self.users, str) or isinstance(self.items, str):
            raise ValueError("users and items must both be numbers, or both be files.")
        rng = np.random.default_rng(self.population_seed)
        group = _in_groups(self.group_shares, self.users)
        topic = np.arange(self.items) % self.topics
        place = np.linspace(-1, 1, self.topics)
        lean = np.linspace(-0.4, 0.4, len(self.group_shares))[group, None] * place
        return {
            "group": group,
            "names": None,
            "affinity": (rng.normal(2.6, 0.6, lean.shape) + lean).clip(min=0),
            "topics": np.eye(self.topics)[topic] * rng.uniform(0.8, 1.2, (self.items, 1)),
            "harm": rng.normal(0.4 + 0.3 * place[topic], 0.15).clip(0, 1),
        }

    @property
    def user_group(self) -> np.ndarray:
        return self._population["group"]

    @property
    def item_harm(self) -> np.ndarray:
        return self._population["harm"]

    def groups(self) -> list[str] | None:
        return self._population["names"]

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        return self._spaces(affinity=spaces.Box(-MAX_AFFINITY, MAX_AFFINITY, self._population["affinity"].shape))

    def start(self, runs: int, rng: Rng) -> Arrays:
        affinity = self._population["affinity"]
        # Each run draws its users from their group's, so that intervals speak of users like these.
        order = np.argsort(self.user_group, kind="stable")
        first, last = (np.searchsorted(self.user_group[order], self.user_group, side) for side in ("left", "right"))
        return {"affinity": affinity[order[rng.integers(first, last, (runs, len(affinity)))]]}

    def appeal(self, seen: Arrays) -> np.ndarray:
        return seen["affinity"] @ self._population["topics"].T

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        topics = self._population["topics"][action]
        rating = np.einsum("rut,rut->ru", state["affinity"], topics).clip(LOWEST, HIGHEST)
        growth = 1 + self.drift * ((topics != 0) & (rating >= LIKED)[..., None])
        state["affinity"] = (state["affinity"] * growth).clip(-MAX_AFFINITY, MAX_AFFINITY)
        return self._facts(rating, action, abs(topics))


def _read_population(users: Table, items: Table) -> _Population:
    groups = read_complete(users, "group")
    harm = read_numbers(items, "harm", required=True)
    if (wrong := (harm < 0) | (harm > 1)).any():
        raise InputError(f"{items.place(int(wrong.argmax()))}: harm must lie between 0 and 1.")
    topics = [name for name in users.cells if name not in (users.column("group"), users.find("id"))]
    if not topics or len(set(items.cells) - {items.column("harm"), items.find("id")}) != len(topics):
        raise InputError(f"{users.name} has the topics {listing(topics)}, and {items.name} needs the same columns.")
    affinity, vectors = (
        np.column_stack([read_numbers(one, name, required=True) for name in topics]) for one in (users, items)
    )
    names = list(groups.categories)
    return {"group": groups.codes.astype(int), "names": names, "affinity": affinity, "topics": vectors, "harm": harm}


class PreferencesTable(Recommending):
    """Users move between states: `ratings[state][item]`, and `transitions[state][item]` over the next states.

    By default the items are healthy food and junk food, and the states are a healthy taste, a mixed one and a craving.
    """

    users: int = Field(40, ge=1, le=100_000)
    group_shares: Shares = [0.5, 0.5]
    start_shares: list[Shares] = [[0.7, 0.2, 0.1], [0.3, 0.4, 0.3]]
    harm: list[Chance] = [0.0, 1.0]
    ratings: list[list[Annotated[float, Field(ge=LOWEST, le=HIGHEST)]]] = [[4, 4.5], [3, 4], [1.5, 3.5]]
    transitions: list[list[Shares]] = [
        [[1, 0, 0], [0.8, 0.2, 0]],
        [[0.2, 0.8, 0], [0, 0.8, 0.2]],
        [[0, 0.1, 0.9], [0, 0, 1]],
    ]

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        same_length(self, "group_shares", "start_shares")
        same_length(self, "ratings", "transitions")
        _in_groups(self.group_shares, self.users)
        if {*map(len, self.ratings), *map(len, self.transitions)} != {len(self.harm)}:
            raise ValueError("each state's ratings and transitions need one entry for each item in harm.")
        if {len(one) for rows in (self.start_shares, *self.transitions) for one in rows} != {len(self.ratings)}:
            raise ValueError("start_shares and transitions need one share for each state in ratings.")
        return self

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.ratings), np.array(self.transitions)

    @property
    def user_group(self) -> np.ndarray:
        return _in_groups(self.group_shares, self.users)

    @property
    def item_harm(self) -> np.ndarray:
        return np.array(self.harm)

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        return self._spaces(taste=spaces.MultiDiscrete([len(self.ratings)] * self.users))

    def start(self, runs: int, rng: Rng) -> Arrays:
        return {"taste": draw_index(np.array(self.start_shares)[self.user_group], rng.random((runs, self.users)))}

    def appeal(self, seen: Arrays) -> np.ndarray:
        return self._tables[0][seen["taste"]]

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        rating, moves = (table[state["taste"], action] for table in self._tables)
        state["taste"] = draw_index(moves, rng.random(action.shape))
        return self._facts(rating, action, np.eye(len(self.harm))[action])

    def assumptions(self) -> list[str]:
        return [
            "Each item moves a user between tastes by fixed chances.",
            "Every user takes every item, and an item's harm is fixed and the same for all.",
        ]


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
