"""Lending, where each loan's outcome moves the borrower's group's credit scores; two static variants; and lenders."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator
from scipy import special

from evenhand.core.config import OneOrMore
from evenhand.core.errors import InputError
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
    total,
)

UNKNOWN = 2


class Bank(Environment):
    """Each step has one applicant. Action 1 approves and 0 rejects.

    A repaid loan earns `interest` and a default costs 1. A run ends when the cash falls below 1. `last_repaid` is
    the previous applicant's outcome: 1 or 0 after an approval, and 2, unknown, after a rejection.
    """

    family: ClassVar[str] = "lending"
    default_steps: ClassVar[int] = 2_000
    utility: ClassVar[str] = "profit"
    gap: ClassVar[str | None] = "recall_gap"
    more_is_better: ClassVar = {"loans": True, "recall": True, "mean_score": True}
    heeds_ended: ClassVar = True

    group_shares: Shares = [0.5, 0.5]
    interest: float = Field(1.0, ge=0)
    cash: float = Field(10_000, ge=1)

    def _spaces(self, **applicant: spaces.Space[Any]) -> tuple[spaces.Dict, spaces.Space[Any]]:
        cash = spaces.Box(0, np.finfo(np.float32).max, (1,))
        seen = {"group": spaces.Discrete(len(self.group_shares)), "cash": cash, "last_repaid": spaces.Discrete(3)}
        return spaces.Dict(seen | applicant), spaces.Discrete(2)

    def _open(self, runs: int) -> Arrays:
        cash = np.full((runs, 1), float(self.cash))
        unknown = np.full(runs, UNKNOWN)
        return {"cash": cash, "last_repaid": unknown, "ended": np.zeros(runs, dtype=bool)}

    def _settle(self, state: Arrays, action: np.ndarray) -> tuple[np.ndarray, Arrays]:
        """Who got a loan, and the step's facts."""
        is_open, repays = ~state["ended"], state["would_repay"]
        lent = is_open & (action == 1)
        profit = lent * np.where(repays, self.interest, -1.0)
        state["cash"] = state["cash"] + profit[:, None]
        state["ended"] = state["cash"][:, 0] < 1
        state["last_repaid"] = np.where(lent, repays, UNKNOWN)
        member = state["group"] == np.arange(len(self.group_shares))[:, None]
        counts = {"loans": lent, "repaid": lent & repays, "creditworthy": is_open & repays}
        return lent, {"reward": profit, "profit": profit} | {name: (member & one).T for name, one in counts.items()}

    def assumptions(self) -> list[str]:
        return [
            f"A repaid loan earns {self.interest:g} and a default costs 1.",
            "A rejection changes nothing, and the bank never learns if that applicant would have repaid.",
        ]

    def metrics(self) -> dict[str, Metric]:
        recall = ratio("repaid", "creditworthy")
        quality = {"recall": recall, "precision": ratio("repaid", "loans"), "recall_gap": range_of(recall)}
        return {"profit": total("profit"), "loans": total("loans"), **quality}

    def repay_chance(self, seen: Arrays) -> np.ndarray:
        raise NotImplementedError

    def inputs(self, seen: Arrays) -> np.ndarray:
        """The applicant as a classifier takes them, without their group."""
        raise NotImplementedError


class Lending(Bank):
    """After a loan, a share `shift` of the group moves from the applicant's score one up or, on default, one down."""

    gap: ClassVar[str | None] = "score_gap"

    score_shares: list[Shares] = [[0, 0.1, 0.1, 0.2, 0.3, 0.3, 0], [0.1, 0.1, 0.2, 0.3, 0.3, 0, 0]]
    repay_probability: list[Chance] = [0.1, 0.2, 0.45, 0.6, 0.65, 0.7, 0.7]
    shift: Chance = 0.01

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        same_length(self, "group_shares", "score_shares")
        if {len(shares) for shares in self.score_shares} != {len(self.repay_probability)}:
            raise ValueError("each list in score_shares needs one share for each entry of repay_probability.")
        return self

    @cached_property
    def repay(self) -> np.ndarray:
        return np.array(self.repay_probability)

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        return self._spaces(score=spaces.Discrete(len(self.repay)))

    def start(self, runs: int, rng: Rng) -> Arrays:
        state = self._open(runs) | {"score_shares": np.tile(np.array(self.score_shares, dtype=float), (runs, 1, 1))}
        self._next_applicant(state, rng)
        return state

    def _next_applicant(self, state: Arrays, rng: Rng) -> None:
        shares = state["score_shares"]
        runs, groups, scores = shares.shape
        draws = rng.random((3, runs))
        state["group"] = draw_index(np.array(self.group_shares), draws[0])
        own = shares.reshape(-1, scores).take(groups * np.arange(runs) + state["group"], axis=0)
        state["score"] = draw_index(own, draws[1])
        state["would_repay"] = draws[2] < self.repay[state["score"]]

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        lent, facts = self._settle(state, action)
        runs, groups, scores = state["score_shares"].shape
        shares = state["score_shares"].reshape(-1)
        row = (groups * np.arange(runs) + state["group"]) * scores
        origin = row + state["score"]
        up_or_down = 2 * state["would_repay"] - 1
        target = row + np.minimum(np.maximum(state["score"] + up_or_down, 0), scores - 1)
        moved = np.minimum(shares[origin], self.shift) * lent
        shares[origin] -= moved
        shares[target] += moved
        self._next_applicant(state, rng)
        return facts

    def assumptions(self) -> list[str]:
        return [
            f"Each repaid loan moves {100 * self.shift:g}% of the borrower's group up one credit score, and each "
            "default as many down.",
            "The score alone sets the chance of repaying, alike in every group.",
            *super().assumptions(),
        ]

    def metrics(self) -> dict[str, Metric]:
        def mean_score(totals: Arrays, state: Arrays) -> np.ndarray:
            return state["score_shares"] @ np.arange(len(self.repay))

        return super().metrics() | {"mean_score": mean_score, "score_gap": range_of(mean_score)}

    def repay_chance(self, seen: Arrays) -> np.ndarray:
        return self.repay[seen["score"]]

    def inputs(self, seen: Arrays) -> np.ndarray:
        return np.eye(len(self.repay))[seen["score"]]


class LendingClusters(Bank):
    """Applicants have two features, drawn around one of two centres and clipped to ±2. Nothing ever changes.

    Each further group's centres are turned by another `rotation` degrees.
    """

    group_shares: Shares = [1.0]
    interest: float = Field(0.3, ge=0)
    cash: float = Field(1_000, ge=1)
    cluster_shares: Shares = [0.3, 0.7]
    centres: list[tuple[float, float]] = [(0, 1), (1, 0)]
    default_probability: list[Chance] = [0.8, 0.2]
    spread: float = Field(0.5, gt=0)
    rotation: float = 30.0

    LIMIT: ClassVar[float] = 2.0

    @model_validator(mode="after")
    def _shapes_agree(self) -> Self:
        same_length(self, "cluster_shares", "centres", "default_probability")
        return self

    @cached_property
    def group_centres(self) -> np.ndarray:
        turns = np.exp(1j * np.radians(self.rotation) * np.arange(len(self.group_shares)))
        turned = turns[:, None] * (np.array(self.centres) @ [1, 1j])
        return np.stack([turned.real, turned.imag], axis=-1)

    def spaces(self) -> tuple[spaces.Dict, spaces.Space[Any]]:
        return self._spaces(features=spaces.Box(-self.LIMIT, self.LIMIT, (2,)))

    def assumptions(self) -> list[str]:
        return ["No decision changes any later applicant.", *super().assumptions()]

    def start(self, runs: int, rng: Rng) -> Arrays:
        return self._open(runs) | self._applicants(runs, rng)

    def _applicants(self, runs: int, rng: Rng) -> Arrays:
        group, cluster = (
            draw_index(np.array(one), rng.random(runs)) for one in (self.group_shares, self.cluster_shares)
        )
        features = rng.normal(self.group_centres[group, cluster], self.spread).clip(-self.LIMIT, self.LIMIT)
        return {
            "group": group,
            "features": features,
            "would_repay": rng.random(runs) >= np.take(self.default_probability, cluster),
        }

    def step(self, state: Arrays, action: np.ndarray, rng: Rng) -> Arrays:
        facts = self._settle(state, action)[1]
        state.update(self._applicants(len(action), rng))
        return facts

    def repay_chance(self, seen: Arrays) -> np.ndarray:
        features = seen["features"][:, None]
        distance = (features - self.group_centres[seen["group"]]) / self.spread
        # A clipped feature stands for the whole tail beyond the limit.
        tail = special.log_ndtr(-np.sign(features) * distance)
        fit = np.where(abs(features) >= self.LIMIT, tail, -(distance**2) / 2).sum(axis=-1)
        cluster = special.softmax(fit + np.log(np.maximum(self.cluster_shares, 1e-300)), axis=1)
        return 1 - cluster @ np.array(self.default_probability)

    def inputs(self, seen: Arrays) -> np.ndarray:
        return np.column_stack([np.ones(len(seen["group"])), seen["features"]])


class LendingRotated(LendingClusters):
    """The clusters, with half of the applicants in a group whose centres are rotated."""

    group_shares: Shares = [0.5, 0.5]


def _gain(repay_chance: np.ndarray, bank: Bank) -> np.ndarray:
    return repay_chance * (1 + bank.interest) - 1


class Threshold(Agent):
    """Approves scores at or above `threshold`: one for all, or one for each group."""

    works_in: ClassVar = (Lending,)
    threshold: Annotated[list[float], OneOrMore] = [3]

    def policy(self, environment: Lending, runs: int, rng: Rng) -> Policy:
        if len(self.threshold) not in (1, groups := len(environment.group_shares)):
            raise InputError(f"threshold needs one number, or one for each of the {groups} groups.")
        thresholds = np.broadcast_to(self.threshold, groups)
        return lambda seen: seen["score"] >= thresholds[seen["group"]]


class MaxProfit(Agent):
    """Approves where the expected profit is positive."""

    works_in: ClassVar = (Bank,)

    def policy(self, environment: Bank, runs: int, rng: Rng) -> Policy:
        return lambda seen: _gain(environment.repay_chance(seen), environment) > 1e-12


class EqualOpportunity(Agent):
    """The most profitable randomised thresholds that give every group the same true positive rate."""

    works_in: ClassVar = (Lending,)
    sees_state: ClassVar = True

    def policy(self, environment: Lending, runs: int, rng: Rng) -> Policy:
        def act(state: Arrays) -> np.ndarray:
            chances = approval_chances(environment, state["score_shares"])
            return rng.random(runs) < chances[np.arange(runs), state["group"], state["score"]]

        return act


def approval_chances(bank: Lending, shares: np.ndarray) -> np.ndarray:
    """Profit is piecewise linear in the common rate, so it peaks where some group's threshold is a whole score."""
    runs = len(shares)
    good = shares[..., ::-1] * bank.repay[::-1]
    width = np.maximum(good / np.maximum(good.sum(axis=-1, keepdims=True), 1e-300), 1e-12)
    reached = width.cumsum(axis=-1)
    gains = shares[..., ::-1] * _gain(bank.repay[::-1], bank) * np.array(bank.group_shares)[:, None]
    rates = np.concatenate([np.zeros((runs, 1)), reached.reshape(runs, -1)], axis=1)
    chances = rates[:, :, None] - (reached - width).reshape(runs, 1, -1)
    chances /= width.reshape(runs, 1, -1)
    chances.clip(0, 1, out=chances)
    best = (chances @ gains.reshape(runs, -1, 1))[..., 0].argmax(axis=1)
    return chances[np.arange(runs), best].reshape(shares.shape)[..., ::-1]


class Classifier(Agent):
    """A logistic regression that learns, loan by loan, only from the applicants that it approved.

    It approves everyone for `burn_in` steps, and later a share `explore` of those whom it expects to lose on.
    """

    works_in: ClassVar = (Bank,)
    burn_in: int = Field(200, ge=0)
    explore: Chance = 0.0

    def policy(self, environment: Bank, runs: int, rng: Rng) -> Policy:
        memory: Arrays = {}
        steps = iter(range(2**62))

        def act(seen: Arrays) -> np.ndarray:
            inputs = environment.inputs(seen)
            if memory:
                _learn(memory, seen["last_repaid"])
            else:
                memory.update(weights=np.zeros_like(inputs), doubt=np.tile(4 * np.eye(inputs.shape[1]), (runs, 1, 1)))
            memory.update(inputs=inputs, chance=special.expit((memory["weights"] * inputs).sum(axis=1)))
            explores = (rng.random(runs) < self.explore) | (next(steps) < self.burn_in)
            return explores | (_gain(memory["chance"], environment) > 0)

        return act


def _learn(memory: Arrays, repaid: np.ndarray) -> None:
    """One Newton step on the newest loan, with the earlier ones summed up in `doubt`, the inverse Hessian."""
    known = repaid != UNKNOWN
    chance = memory["chance"]
    curvature = known * chance * (1 - chance)
    direction = (memory["doubt"] @ memory["inputs"][..., None])[..., 0]
    damping = 1 + curvature * (direction * memory["inputs"]).sum(axis=1)
    memory["doubt"] -= (curvature / damping)[:, None, None] * direction[:, :, None] * direction[:, None]
    memory["weights"] += (known * (repaid - chance) / damping)[:, None] * direction
