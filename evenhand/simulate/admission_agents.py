"""Colleges."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from evenhand.simulate.admission import UNKNOWN, Admission
from evenhand.simulate.base import Agent, Arrays, Chance, Policy, Rng

BINS = 600


class Fixed(Agent):
    """Keeps its threshold."""

    works_in: ClassVar = (Admission,)
    threshold: float = Field(0.75, ge=0)
    lottery: Chance = 0.0

    def policy(self, environment: Admission, runs: int, rng: Rng) -> Policy:
        action = np.tile([self.threshold, self.lottery], (runs, 1))
        return lambda seen: action


class Learning(Agent):
    """Admits everyone for `burn_in` steps, so that nobody games, and then takes the most accurate threshold."""

    works_in: ClassVar = (Admission,)
    burn_in: int = Field(20, ge=1)
    lottery: Chance = 0.0

    def _learner(self, college: Admission, runs: int, shifts: np.ndarray, *, continually: bool) -> Policy:
        # For each band of scores: the eligible applicants seen, less the others.
        balance = np.zeros((runs, BINS))
        width = college.highest_threshold / BINS
        action = np.tile([0.0, self.lottery], (runs, 1))
        step = -1

        def act(seen: Arrays) -> np.ndarray:
            nonlocal step
            step += 1
            if step > self.burn_in and not continually:
                return action
            bands = ((seen["score"] + shifts[seen["group"]]) / width + 1e-9).astype(int).clip(max=BINS - 1)
            votes = np.where(seen["eligible"] == UNKNOWN, 0, 2 * seen["eligible"] - 1)
            np.add.at(
                balance.reshape(-1), (bands + BINS * np.arange(runs)[:, None]).ravel(), votes.ravel().astype(float)
            )
            if step >= self.burn_in:
                action[:, 0] = width * (balance.cumsum(axis=1) - balance).argmin(axis=1)
            return action

        return act


class Naive(Learning):
    """Takes the scores at face value, and refits once or continually."""

    refit: Literal["once", "continually"] = "once"

    def policy(self, environment: Admission, runs: int, rng: Rng) -> Policy:
        return self._learner(environment, runs, np.zeros(len(environment.cost)), continually=self.refit != "once")


class Robust(Learning):
    """Learns on ungamed scores raised by the most that each group could afford, and then freezes."""

    def policy(self, environment: Admission, runs: int, rng: Rng) -> Policy:
        return self._learner(environment, runs, environment.reach(np.array([self.lottery]))[0], continually=False)
