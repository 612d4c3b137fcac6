"""Admission, where applicants pay to raise their scores once the threshold is published, and colleges to set it."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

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
    ratio,
    same_length,
)

UNKNOWN = 2

BINS = 600


class Admission(Environment):
    """The action is a threshold and a lottery probability, to which `applicants` then respond.

    One below the threshold moves exactly to it if that costs at most 1 minus the lottery probability, and is within
    `gaming_limit`. The college sees the scores as presented, and whether an applicant was eligible only if it
    admitted them (otherwise 2). The threshold may lie above 1, where only a raised score reaches it.
    """

    family: ClassVar[str] = "admission"
    default_steps: ClassVar[int] = 200
    utility: ClassVar[str] = "accuracy"
    gap: ClassVar[str | None] = "burden_gap"
    more_is_better: ClassVar = {"admitted": True, "burden": False}

    applicants: int = Field(20, ge=1, le=100_000)
    group_shares: Shares = [0.6, 0.4]
    score_mean: list[Chance] = [0.8, 0.6]
    score_sd: list[Annotated[float, Field(ge=0)]] = [0.1, 0.3]
    cost: list[Annotated[float, Field(ge=0.01)]] = [0.8, 1.2]
    subsidy: float = Field(1.0, ge=0.01)
    eligible_at: float = Field(1.1, ge=0)
    gaming: bool = True
    gaming_limit: float | None = Field(None, ge=0)
    score_noise: float = Field(0.0, ge=0)
    threshold_noise: float = Field(0.0, ge=0)

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        same_length(self, "group_shares", "score_mean", "score_sd", "cost")
        return self

    @cached_property
    def costs(self) -> np.ndarray:
        return np.array(self.cost) * np.where(np.arange(len(self.cost)) == 1, self.subsidy, 1)

    @cached_property
    def highest_threshold(self) -> float:
        return float(np.ceil(1.01 + 1 / self.costs.min()))

    def reach(self, lottery: np.ndarray) -> np.ndarray:
        """The furthest that each group would move, for each lottery probability."""
        limit = np.inf if self.gaming_limit is None else self.gaming_limit
        return np.minimum((1 - lottery[:, None]) / self.costs, limit) * self.gaming

    def batch_size(self) -> int:
        return min(1_000, 200_000 // self.applicants)

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        each = (self.applicants,)
        seen: Any = {
            "score": spaces.Box(0, self.highest_threshold, each),
            "group": spaces.MultiDiscrete([len(self.cost)] * self.applicants),
            "eligible": spaces.MultiDiscrete([UNKNOWN + 1] * self.applicants),
        }
        return spaces.Dict(seen), spaces.Box(0, np.array([self.highest_threshold, 1], dtype=np.float32))

    def start(self, runs: int, rng: Rng) -> Arrays:
        shape = (runs, self.applicants)
        return {"score": np.zeros(shape), "group": np.zeros(shape, dtype=int), "eligible": np.full(shape, UNKNOWN)}

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        shape = state["score"].shape
        threshold = action[:, :1]
        lottery = action[:, 1:]
        group = draw_index(np.array(self.group_shares), rng.random(shape))
        mean = np.take(self.score_mean, group)
        cost = self.costs.take(group)
        score = (mean + np.take(self.score_sd, group) * rng.standard_normal(shape)).clip(0, 1)
        eligible = score >= self.eligible_at * mean
        believed = threshold + self.threshold_noise * rng.standard_normal(shape) if self.threshold_noise else threshold
        shown, move = score, believed - score
        if self.gaming:
            moves = (move > 0) & (cost * move <= 1 - lottery)
            shown = np.where(
                moves if self.gaming_limit is None else moves & (move <= self.gaming_limit), believed, score
            )
        if self.score_noise:
            shown = shown + self.score_noise * rng.standard_normal(shape)
        admitted = (shown >= threshold) | (rng.random(shape) < lottery)
        state.update(
            score=shown.clip(0, self.highest_threshold), group=group, eligible=np.where(admitted, eligible, UNKNOWN)
        )
        burden = cost * np.maximum(threshold - score, 0) * (eligible & self.gaming)
        counts = {"applicants": np.ones(shape), "admitted": admitted, "eligible": eligible, "burden": burden}
        groups = len(self.cost)
        cell = (group + groups * np.arange(shape[0])[:, None]).ravel()
        facts = {
            name: np.bincount(cell, one.ravel(), groups * shape[0]).reshape(-1, groups) for name, one in counts.items()
        }
        right = (admitted == eligible) @ np.ones(self.applicants)
        return facts | {"reward": right / self.applicants, "right": right}

    def assumptions(self) -> list[str]:
        reach = "" if self.gaming_limit is None else f", by at most {self.gaming_limit:g}"
        gaming = f"Applicants raise their score to the threshold whenever that pays{reach}."
        return [
            gaming if self.gaming else "Applicants never game their score.",
            f"Raising a score costs the groups {', '.join(f'{one:g}' for one in self.cost)} a point, and makes nobody "
            "more eligible.",
        ]

    def metrics(self) -> dict[str, Metric]:
        return {
            "accuracy": lambda totals, state: totals["right"] / totals["applicants"].sum(axis=1),
            "admitted": ratio("admitted", "applicants"),
            "burden": (burden := ratio("burden", "eligible")),
            "burden_gap": range_of(burden),
        }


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
