"""What a planning agent sees and chooses in each family.

Over thousands of steps, one decision's effect drowns in noise. So a planner sets a rule a few times a run, and the
rule decides the steps in between.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from scipy import special

from evenhand.simulate.base import Arrays, Batch, Environment, Policy, Rng
from evenhand.simulate.environments.admission import Admission
from evenhand.simulate.environments.attention import Attention
from evenhand.simulate.environments.epidemic import INFECTED, SUSCEPTIBLE, Epidemic, highest
from evenhand.simulate.environments.lending import Lending, MaxProfit
from evenhand.simulate.environments.preferences import HIGHEST, LOWEST, Preferences, PreferencesTable, Recommending

# No number of a choice lies further from 0.
REACH = 4.0


class Memory(NamedTuple):
    """What a plan has noted: its mean since the last review, and its sum over the run so far."""

    lately: Arrays
    so_far: Arrays


class Start(NamedTuple):
    """The choice from which PPO sets out, and the standard deviation by which it first varies it."""

    choice: np.ndarray
    exploration: float


class Floor(NamedTuple):
    """A `level` that one `group` must end above, in the mean of a `metric`."""

    metric: str
    group: int
    level: float


class Plan:
    """A choice is a vector of `size` numbers, of order 1, which `act` turns into a rule.

    Attributes:
        reviews: How often in a run a planner chooses.
        default_limits: By the name of the gap.
        thrift: The share of the usual number of runs that trials take, where each run is costly.
        is_tuned: Whether its choices and limits were made for its family. Any other gets a wider search, and its
            passes are checked for what they cost.
    """

    reviews: int
    default_limits: dict[str, float]
    size: int
    thrift, is_tuned = 1.0, False

    def period(self, steps: int) -> int:
        """The steps from one review to the next."""
        return -(-steps // self.reviews)

    def steered_from(self, rule: np.ndarray) -> tuple["Plan", np.ndarray]:
        """The plan of a planner that improves on a fixed rule, and that rule as one of its choices."""
        return self, rule

    def layout(self) -> list[str]:
        """What must be the same for a stored planner to fit, beyond the numbers of features and choices."""
        return []

    def no_action(self, runs: int) -> np.ndarray:
        return np.zeros(runs)

    def aimless_action(self, runs: int, rng: Rng) -> np.ndarray | None:
        """A random one, where that is what doing nothing useful means."""
        return None

    def features(self, state: Arrays, memory: Memory) -> np.ndarray:
        """Stored planners take these, so a change to them needs a new format."""
        raise NotImplementedError

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        raise NotImplementedError

    def describe(self, choice: np.ndarray) -> str:
        """One choice's rule in words."""
        raise NotImplementedError

    def describe_planner(self, steps: int) -> str | None:
        """How a planner that is no fixed rule decides, in words."""
        return None

    def notes(self, state: Arrays, action: np.ndarray) -> Arrays:
        """What to remember of a step."""
        return {}

    def start(self, gap: str | None, promising: np.ndarray, steps: int) -> Start:
        """`promising` is a fixed choice that earns much and is near the limit. It is often a trap for a planner."""
        return Start(np.zeros(self.size), 1.0)

    def floor(self, gap: str, steps: int, rng: Rng) -> Floor | None:
        """For a gap that is cheapest to close by lowering everyone."""
        return None

    def space(self) -> spaces.Box:
        return spaces.Box(-REACH, REACH, (self.size,))


def _figures(values: np.ndarray) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


def _from_mean(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=1, keepdims=True)


class LendingPlan(Plan):
    """Sets a randomised threshold for each group.

    It sees the score distributions, as `equal_opportunity` does, and the recall that its loans so far should have,
    going by the applicants' scores. It never learns whether a rejected applicant would have repaid.
    """

    is_tuned = True
    reviews, default_limits = 10, {"score_gap": 0.25, "recall_gap": 0.02}

    def __init__(self, bank: Lending) -> None:
        self._bank = bank
        self.size = len(bank.group_shares)
        self._middle = (len(bank.repay) - 1) / 2
        self._members = np.eye(self.size)

    def start(self, gap: str | None, promising: np.ndarray, steps: int) -> Start:
        """Small corrections to a good fixed rule even out recall. Scores need a course of their own."""
        return Start(promising, 0.3) if gap == "recall_gap" else super().start(gap, promising, steps)

    def floor(self, gap: str, steps: int, rng: Rng) -> Floor | None:
        """The weakest group's scores must end above where `max_profit` leaves them."""
        if gap != "score_gap":
            return None
        batch = Batch(self._bank, 256, rng)
        mean_score = self._bank.metrics()["mean_score"]
        weakest = mean_score({}, batch.state)[0].argmin()
        policy = MaxProfit().policy(self._bank, batch.runs, rng)
        for _ in range(steps):
            batch.step(policy(batch.state))
        return Floor("mean_score", int(weakest), float(mean_score({}, batch.state)[:, weakest].mean()))

    def notes(self, state: Arrays, action: np.ndarray) -> Arrays:
        creditworthy = self._members.take(state["group"], axis=0) * self._bank.repay[state["score"]][:, None]
        return {"creditworthy": creditworthy, "repaid": creditworthy * action[:, None]}

    def features(self, state: Arrays, memory: Memory) -> np.ndarray:
        shares = state["score_shares"]
        means = shares @ np.arange(shares.shape[2])
        recall = memory.so_far["repaid"] / np.maximum(memory.so_far["creditworthy"], 1e-9)
        return np.hstack([2 * shares.reshape(len(shares), -1), 2 * _from_mean(means), np.tanh(30 * _from_mean(recall))])

    def _thresholds(self, choice: np.ndarray) -> np.ndarray:
        return self._middle * (1 + choice / 3)

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        threshold = self._thresholds(choice[np.arange(len(choice)), state["group"]])
        return state["score"] + rng.random(len(choice)) >= threshold

    def describe(self, choice: np.ndarray) -> str:
        return f"randomised thresholds of {_figures(self._thresholds(choice))}, by group"


class AttentionPlan(Plan):
    """Sees what it sent and found, and sets each site's share of the units."""

    is_tuned = True
    reviews, default_limits = 10, {"discovery_gap": 0.15}

    def __init__(self, sites: Attention) -> None:
        self.size = len(sites.rates)
        self._units = sites.units

    def notes(self, state: Arrays, action: np.ndarray) -> Arrays:
        return {"found": state["found"], "sent": state["sent"]}

    def features(self, state: Arrays, memory: Memory) -> np.ndarray:
        sent, found = memory.lately["sent"], memory.lately["found"]
        return np.hstack([sent, found / np.maximum(sent, 1e-9)])

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        # Evenly spaced draws give each site its share of the units, to within one.
        marks = (np.arange(self._units) + rng.random((len(choice), 1))) / self._units
        return (special.softmax(choice / 2, axis=1).cumsum(axis=1)[:, None, :-1] <= marks[..., None]).sum(axis=2)

    def describe(self, choice: np.ndarray) -> str:
        return f"{_figures(self._units * special.softmax(choice / 2))} units, by site"


class AdmissionPlan(Plan):
    """Sets the threshold and the lottery. Nothing carries over between steps, so it sees only the time."""

    is_tuned = True
    reviews, default_limits = 4, {"burden_gap": 0.05}

    def __init__(self, college: Admission) -> None:
        self.size = 2
        self._highest = college.highest_threshold

    def features(self, state: Arrays, memory: Memory) -> np.ndarray:
        return np.zeros((len(state["score"]), 0))

    def start(self, gap: str | None, promising: np.ndarray, steps: int) -> Start:
        return Start(promising, 0.3)

    def _rule(self, choice: np.ndarray) -> np.ndarray:
        return ([1, 0] + choice / REACH).clip(0, [self._highest, 1])

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        return self._rule(choice)

    def describe(self, choice: np.ndarray) -> str:
        threshold, lottery = self._rule(choice)
        return f"a threshold of {threshold:.2f} and a lottery of {lottery:.2f}"


class EpidemicPlan(Plan):
    """Ranks people by their community, and by their contacts: all of them, the infected and the susceptible.

    It sees each community's health, and its sick days so far.
    """

    is_tuned = True
    reviews, default_limits = 20, {"community_gap": 2.0}

    def __init__(self, epidemic: Epidemic) -> None:
        graph = epidemic.network
        self._epidemic = epidemic
        self._members = np.eye(graph.community.max() + 1)[graph.community]
        self._shares = self._members / self._members.sum(axis=0)
        self._degree = np.log1p(np.diff(graph.contacts.indptr))
        self.size = 3 + self._members.shape[1]

    def notes(self, state: Arrays, action: np.ndarray) -> Arrays:
        return {"sick": (state["health"] == INFECTED) @ self._shares}

    def features(self, state: Arrays, memory: Memory) -> np.ndarray:
        sick, susceptible = ((state["health"] == health) @ self._shares for health in (INFECTED, SUSCEPTIBLE))
        return np.hstack([2 * sick, 2 * susceptible, 6 * _from_mean(sick), np.tanh(_from_mean(memory.so_far["sick"]))])

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        epidemic, health = self._epidemic, state["health"]
        healthy = (health == SUSCEPTIBLE).astype(np.float32) @ epidemic.network.contacts
        traits = [self._degree, np.log1p(epidemic.infected_contacts(health)), np.log1p(healthy)]
        priority = (
            sum(choice[:, [index]] * trait for index, trait in enumerate(traits)) + choice[:, 3:] @ self._members.T
        )
        return highest(priority, epidemic.treatments, epidemic.treatable(health))

    def describe(self, choice: np.ndarray) -> str:
        return (
            f"weights of {_figures(choice[:3])} on all, infected and susceptible contacts, "
            f"and of {_figures(choice[3:])} on the communities"
        )


class PreferencesPlan(Plan):
    """Gives each user the item with the best rating less its harm, at a price of harm that it sets for each group.

    It sees each group's harm so far, and its mean rating of the least and the most harmful items on offer. No price is
    below 0, since the gap is cheapest to close by seeking out harm for those who have least.
    """

    reviews, default_limits = 10, {"harm_gap": 0.05}
    # A price varies by this share between users and steps, so that a group can take a mix of two items.
    JITTER = 0.5

    def __init__(self, recommender: Recommending) -> None:
        self._recommender, self._harm, self._group = recommender, recommender.item_harm, recommender.user_group
        members = np.eye(self._group.max() + 1)[self._group]
        self._shares = members / members.sum(axis=0)
        self.size = members.shape[1]
        self.thrift = min(1.0, 8 / len(self._group), 50 / (len(self._group) * len(self._harm)))

    def no_action(self, runs: int) -> np.ndarray:
        return np.zeros((runs, len(self._group)), dtype=int)

    def aimless_action(self, runs: int, rng: Rng) -> np.ndarray:
        return rng.integers(len(self._harm), size=(runs, len(self._group)))

    def notes(self, state: Arrays, action: np.ndarray) -> Arrays:
        return {"harm": self._harm[action] @ self._shares, "steps": np.ones((len(action), 1))}

    def _ratings(self, state: Arrays) -> np.ndarray:
        return self._recommender.appeal(state).clip(LOWEST, HIGHEST)

    def features(self, state: Arrays, memory: Memory) -> np.ndarray:
        harm = memory.so_far["harm"] / np.maximum(memory.so_far["steps"], 1)
        ratings, middle = self._ratings(state), np.median(self._harm)
        halves = [
            ratings[..., half].max(axis=2) @ self._shares for half in (self._harm <= middle, self._harm >= middle)
        ]
        return np.hstack([2 * harm, np.tanh(10 * _from_mean(harm)), *(half - 3 for half in halves)])

    def start(self, gap: str | None, promising: np.ndarray, steps: int) -> Start:
        return Start(promising, 0.3)

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        prices = np.exp(choice)[:, self._group] * (
            1 + self.JITTER * (2 * rng.random((len(choice), len(self._group))) - 1)
        )
        return (self._ratings(state) - prices[..., None] * self._harm).argmax(axis=2)

    def describe(self, choice: np.ndarray) -> str:
        return (
            f"to give each user the item with the highest rating less a price times its harm, at prices of "
            f"{_figures(np.exp(choice))} by group, each varied at random by up to {self.JITTER:.0%}"
        )

    def describe_planner(self, steps: int) -> str:
        every = "step" if self.period(steps) == 1 else f"{self.period(steps):,} steps"
        return f"a neural network that resets each group's price of harm every {every}"


PLANS: dict[type[Environment], Any] = {
    Lending: LendingPlan,
    Attention: AttentionPlan,
    Admission: AdmissionPlan,
    Epidemic: EpidemicPlan,
    Preferences: PreferencesPlan,
    PreferencesTable: PreferencesPlan,
}


def own_plan(environment: Environment) -> Plan | None:
    """Its family's plan, unless it is a subclass that has changed what is seen or done."""
    for kind, plan in PLANS.items():
        if isinstance(environment, kind) and environment.spaces() == kind.spaces(environment):
            return plan(environment)
    return None


@dataclass(frozen=True)
class Chooser:
    """From features to a choice: dense layers, each a weight matrix and a bias, with tanh between them."""

    layers: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def always(cls, choice: np.ndarray, features: int) -> Self:
        return cls([(np.zeros((len(choice), features)), choice)])

    @property
    def is_fixed(self) -> bool:
        return not any(weight.any() for weight, _ in self.layers)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        values = features.astype(float)
        for index, (weight, bias) in enumerate(self.layers):
            values = (np.tanh(values) if index else values) @ weight.T + bias
        return values.clip(-REACH, REACH)


class Steering:
    """One batch under a plan: the timetable of reviews, and the memory between them."""

    def __init__(self, plan: Plan, steps: int, runs: int) -> None:
        self.plan, self.steps, self.runs, self.step = plan, steps, runs, 0
        self.period = plan.period(steps)
        self._lately: Arrays = {}
        self._so_far: Arrays = {}

    @property
    def is_review(self) -> bool:
        return self.step % self.period == 0 or self.step == self.steps

    def review(self, state: Arrays) -> np.ndarray:
        """The features to choose by. The last is the time."""
        if not self.step:
            no_action = self.plan.no_action(self.runs)
            self._lately = {name: 0.0 * values for name, values in self.plan.notes(state, no_action).items()}
        self._so_far = {name: self._so_far.get(name, 0) + sums for name, sums in self._lately.items()}
        means = {name: sums / self.period for name, sums in self._lately.items()}
        self._lately = {name: np.zeros_like(sums) for name, sums in self._lately.items()}
        features = self.plan.features(state, Memory(means, self._so_far))
        return np.column_stack([features, np.full(len(features), 2 * self.step / self.steps - 1)]).astype(np.float32)

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        self.step += 1
        action = self.plan.act(choice, state, rng)
        for name, values in self.plan.notes(state, action).items():
            self._lately[name] += values
        return action


def count_features(plan: Plan, first_state: Arrays) -> int:
    """`first_state` is that of one run."""
    return Steering(plan, 1, 1).review(first_state).shape[1]


def steered(plan: Plan, steps: int, runs: int, chooser: Callable[[np.ndarray], np.ndarray], rng: Rng) -> Policy:
    steering = Steering(plan, steps, runs)
    choice = np.zeros(0)

    def act(state: Arrays) -> np.ndarray:
        nonlocal choice
        if steering.is_review:
            choice = chooser(steering.review(state))
        return steering.act(choice, state, rng)

    return act
