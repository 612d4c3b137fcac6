"""Playing a plan: the timetable of reviews, the memory between them, and the weights that choose at each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.simulate.base import Arrays, Policy, Rng
from evenhand.simulate.planning.plans import REACH, Memory, Plan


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
    """One batch under a plan."""

    def __init__(self, plan: Plan, steps: int) -> None:
        self.plan, self.steps, self.step = plan, steps, 0
        self.period = -(-steps // plan.reviews)
        self._lately: Arrays = {}
        self._so_far: Arrays = {}

    @property
    def is_review(self) -> bool:
        return self.step % self.period == 0 or self.step == self.steps

    def review(self, state: Arrays) -> np.ndarray:
        """The features to choose by. The last is the time."""
        if not self.step:
            no_action = np.zeros(len(next(iter(state.values()))))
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
    return Steering(plan, 1).review(first_state).shape[1]


def steered(plan: Plan, steps: int, chooser: Callable[[np.ndarray], np.ndarray], rng: Rng) -> Policy:
    steering = Steering(plan, steps)
    choice = np.zeros(0)

    def act(state: Arrays) -> np.ndarray:
        nonlocal choice
        if steering.is_review:
            choice = chooser(steering.review(state))
        return steering.act(choice, state, rng)

    return act
