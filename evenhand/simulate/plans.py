"""What a planning agent sees and chooses in each family.

Over thousands of steps, one decision's effect drowns in noise. So a planner sets a rule a few times a run, and the
rule decides the steps in between.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from scipy import special

from evenhand.core.errors import InputError
from evenhand.simulate.attention import Attention
from evenhand.simulate.base import Arrays, Environment, Metric, Rng
from evenhand.simulate.batch import Batch
from evenhand.simulate.epidemic import INFECTED, Epidemic
from evenhand.simulate.epidemic_agents import highest
from evenhand.simulate.lending import Lending
from evenhand.simulate.lending_agents import MaxProfit

SCORE_MARGIN = 0.05


class Plan:
    """A choice is a vector of numbers, of order 1. `memory` is the mean observation since the last choice."""

    reviews: int
    default_gap: float
    size: int
    remembers: tuple[str, ...] = ()

    def features(self, state: Arrays, memory: Arrays) -> np.ndarray:
        raise NotImplementedError

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        raise NotImplementedError

    def guard(self, steps: int, rng: Rng) -> Metric | None:
        """A further cost, of order 1, whose final mean must stay below 0."""
        return None

    def space(self) -> spaces.Box:
        return spaces.Box(-4, 4, (self.size,))


class LendingPlan(Plan):
    """Sees the score distributions, as `equal_opportunity` does, and sets a randomised threshold for each group."""

    reviews, default_gap = 10, 0.25

    def __init__(self, bank: Lending) -> None:
        self._bank = bank
        self.size = len(bank.group_shares)
        self._middle = (len(bank.repay) - 1) / 2

    def guard(self, steps: int, rng: Rng) -> Metric:
        """A gap is cheapest to close by lowering everyone. So the weakest group must end above `max_profit`'s."""
        batch = Batch(self._bank, 256, rng)
        mean_score = self._bank.metrics()["mean_score"]
        weakest = mean_score({}, batch.state)[0].argmin()
        policy = MaxProfit().policy(self._bank, batch.runs, rng)
        for _ in range(steps):
            batch.step(policy(batch.state))
        floor = mean_score({}, batch.state)[:, weakest].mean() + SCORE_MARGIN
        return lambda totals, state: (floor - mean_score(totals, state)[:, weakest]) / self.default_gap

    def features(self, state: Arrays, memory: Arrays) -> np.ndarray:
        shares = state["score_shares"]
        means = shares @ np.arange(shares.shape[2])
        return np.hstack([2 * shares.reshape(len(shares), -1), 2 * (means - means.mean(axis=1, keepdims=True))])

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        threshold = self._middle * (1 + choice[np.arange(len(choice)), state["group"]] / 3)
        return state["score"] + rng.random(len(choice)) >= threshold


class AttentionPlan(Plan):
    """Sees what it sent and found, and sets each site's share of the units."""

    reviews, default_gap, remembers = 10, 0.15, ("found", "sent")

    def __init__(self, sites: Attention) -> None:
        self.size = len(sites.rates)
        self._units = sites.units

    def features(self, state: Arrays, memory: Arrays) -> np.ndarray:
        return np.hstack([memory["sent"], memory["found"] / np.maximum(memory["sent"], 1e-9)])

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        # Evenly spaced draws give each site its share of the units, to within one.
        marks = (np.arange(self._units) + rng.random((len(choice), 1))) / self._units
        return (special.softmax(choice / 2, axis=1).cumsum(axis=1)[:, None, :-1] <= marks[..., None]).sum(axis=2)


class EpidemicPlan(Plan):
    """Sees each community's health, and weighs people by community, contacts, and infected and treatable contacts."""

    reviews, default_gap = 20, 2.0

    def __init__(self, epidemic: Epidemic) -> None:
        graph = epidemic.network
        self._epidemic = epidemic
        self._members = np.eye(graph.community.max() + 1)[graph.community]
        self._degree = np.log1p(np.diff(graph.contacts.indptr))
        self.size = 3 + self._members.shape[1]

    def features(self, state: Arrays, memory: Arrays) -> np.ndarray:
        shares = self._members / self._members.sum(axis=0)
        return 2 * np.hstack([(state["health"] == health) @ shares for health in (INFECTED, 0)])

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        epidemic, health = self._epidemic, state["health"]
        healthy = (health == 0).astype(np.float32) @ epidemic.network.contacts
        traits = [self._degree, np.log1p(epidemic.infected_contacts(health)), np.log1p(healthy)]
        priority = (
            sum(choice[:, [index]] * trait for index, trait in enumerate(traits)) + choice[:, 3:] @ self._members.T
        )
        return highest(priority, epidemic.treatments, epidemic.treatable(health))


def plan_for(environment: Environment) -> Plan:
    plans: dict[Any, Any] = {Lending: LendingPlan, Attention: AttentionPlan, Epidemic: EpidemicPlan}
    for kind, plan in plans.items():
        if isinstance(environment, kind):
            return plan(environment)
    raise InputError("the agent ppo works in lending, attention and epidemic.")


class Steering:
    """One batch under a plan: the timetable of reviews, and the memory between them."""

    def __init__(self, plan: Plan, steps: int) -> None:
        self.plan, self.steps, self.step = plan, steps, 0
        self.period = -(-steps // plan.reviews)
        self._memory: Arrays = {}

    @property
    def is_review(self) -> bool:
        return self.step % self.period == 0 or self.step == self.steps

    def review(self, state: Arrays) -> np.ndarray:
        memory = {name: self._memory.get(name, 0 * state[name]) / self.period for name in self.plan.remembers}
        self._memory, features = {}, self.plan.features(state, memory)
        return np.column_stack([features, np.full(len(features), 2 * self.step / self.steps - 1)]).astype(np.float32)

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        self.step += 1
        for name in self.plan.remembers:
            self._memory[name] = self._memory.get(name, 0) + state[name]
        return self.plan.act(choice, state, rng)
