"""Lenders."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy import special

from evenhand.core.config import OneOrMore
from evenhand.core.errors import InputError
from evenhand.simulate.base import Agent, Arrays, Chance, Policy, Rng
from evenhand.simulate.lending import UNKNOWN, Bank, Lending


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
