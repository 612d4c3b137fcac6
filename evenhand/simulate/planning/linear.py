"""The plan for an environment that has none of its own: actions are scored by weighted sums of the observation."""

from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from evenhand.simulate.base import Arrays, Environment, Rng
from evenhand.simulate.planning.plans import Memory, Plan, Start, own_plan
from evenhand.simulate.planning.rule_text import LinearRule, in_words
from evenhand.simulate.planning.spaces import Amounts, Features, Options, actions_in

# A search can't settle more weights than this.
MOST_WEIGHTS = 1_000
# In standard deviations: no feature counts as further from its mean.
FURTHEST = 30.0
# A planner chooses at every step of a run that is no longer than this.
SHORT_RUN = 200


class Scales(TypedDict):
    """Each feature's usual value and deviation, and the size of a useful action where its space has no bounds."""

    centre: list[float]
    spread: list[float]
    unit: float


class Form(NamedTuple):
    """A kind of rule. Each number of a choice is one of the form's, by its `source`, or is 0 where that is -1."""

    source: np.ndarray
    spread: np.ndarray

    def choices(self, numbers: np.ndarray) -> np.ndarray:
        return np.where(self.source >= 0, numbers[:, self.source], 0.0)


class LinearPlan(Plan):
    """A choice has the noise, each score's offset, the weights on a thing's own features, and all other weights.

    Where the action has a part or an option for each of several things, such as applicants, and the observation has a
    row for each, they share the weights on their own features. Weights that would be too many are left out.
    """

    default_limits: dict[str, float] = {}

    def __init__(self, environment: Environment, scales: Scales | None = None) -> None:
        observations, actions = environment.spaces()
        self.seen = seen = Features(observations)
        self.scales = scales or Scales(centre=[0.0] * seen.count, spread=[1.0] * seen.count, unit=1.0)
        self.actions = actions_in(actions, self.scales["unit"])
        self._centre, self._spread = np.array(self.scales["centre"]), np.array(self.scales["spread"])
        parts, options = self.actions.parts, self.actions.options
        self.scores = parts * options
        # One choice among several things, or a choice for each.
        self._picks_one = parts == 1 and isinstance(self.actions, Options)
        self._own = seen.of_each((options,) if self._picks_one else self.actions.shape)
        self._shared = 1 if self._picks_one else options
        if self._own.shape[1] * self._shared > MOST_WEIGHTS:
            self._own = self._own[:, :0]
        self._own_centre = self._centre[self._own].mean(axis=0)
        self._own_spread = np.sqrt((self._spread[self._own] ** 2).mean(axis=0) + self._centre[self._own].var(axis=0))
        self._weighed = seen.count if self.scores * seen.count <= MOST_WEIGHTS else 0
        self._ends = np.cumsum([1, self.scores, self._own.shape[1] * self._shared, self.scores * self._weighed])
        self.size = int(self._ends[-1])
        self.thrift = min(1.0, 50 / (self.size + self._own.size + seen.count)) ** 0.5

    def layout(self) -> list[str]:
        return [*self.seen.layout(), self.actions.layout()]

    def forms(self) -> list[Form]:
        """The simplest first: blind to the observation, alike for all things, and with every weight."""
        blind, own, every = (int(end) for end in self._ends[1:])
        index, shared = np.arange(every), self._shared
        spread = np.concatenate(
            [np.ones(blind), np.full(own - blind, 1.0), np.full(every - own, max(self._weighed, 1) ** -0.5)]
        )
        forms = [Form(np.where(index < blind, index, -1), spread[:blind])]
        if self.actions.parts > 1 or own > blind:
            offsets = 1 + np.arange(self.scores) % shared
            tied = np.concatenate([[0], offsets, 1 + shared + np.arange(own - blind), np.full(every - own, -1)])
            forms.append(Form(tied, np.ones(1 + shared + own - blind)))
        return [*forms, Form(index, spread)] if every > blind else forms

    def _split(self, choice: np.ndarray) -> list[np.ndarray]:
        noise, offsets, own, weights = np.split(choice, self._ends[:-1], axis=1)
        runs = len(choice)
        own = own.reshape(runs, self._own.shape[1], self._shared)
        return [noise[:, 0].clip(min=0), offsets, own, weights.reshape(runs, self.scores, self._weighed)]

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return _within_reach((values - self._centre) / self._spread)

    def reaction(self, choice: np.ndarray, state: Arrays, runs: int) -> np.ndarray:
        """What the observation adds to each score, under each run's choice or under one for all."""
        _, _, own, weights = self._split(choice)
        scores = np.zeros((runs, self.scores))
        if self.size == self._ends[1]:
            return scores
        values = self.seen(state, runs)
        if own.size:
            of_each = _within_reach((values[:, self._own] - self._own_centre) / self._own_spread)
            scores += np.einsum("...tf,...fo->...to", of_each, own).reshape(runs, -1)
        if weights.size:
            scores += np.einsum("...sf,...f->...s", weights, self.standardised(values))
        return scores

    def no_action(self, runs: int) -> np.ndarray:
        return self.actions.nothing(runs)

    def taken(self, scores: np.ndarray, noise: np.ndarray, rng: Rng) -> np.ndarray:
        return self.actions.taken(scores.reshape(len(scores), self.actions.parts, -1), noise, rng)

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        noise, offsets, *_ = self._split(choice)
        return self.taken(offsets + self.reaction(choice, state, len(choice)), noise, rng)

    def steered_from(self, rule: np.ndarray) -> tuple[Plan, np.ndarray]:
        noise, offsets, own, weights = (part[0] for part in self._split(rule[None]))
        # Only the scores' order matters to a discrete action, so they are brought within reach of a planner's offsets.
        reach = max(
            noise, abs(offsets).max(), np.sqrt((own**2).sum() / self._shared + (weights**2).sum() / self.scores)
        )
        scale = 1.0 if isinstance(self.actions, Amounts) else float(reach) or 1.0
        return OffsetPlan(self, rule / scale, offsets / scale), offsets / scale

    def in_own_units(self, choice: np.ndarray) -> LinearRule:
        noise, offsets, own, standard = (part[0] for part in self._split(choice[None]))
        weights = np.zeros((self.scores, self.seen.count))
        if standard.size:
            weights += standard / self._spread
        at_centre = offsets.copy()
        for score in range(self.scores):
            thing, option = divmod(score, self._shared)
            features, weight = self._own[thing], own[:, option] / self._own_spread
            weights[score, features] += weight
            at_centre[score] += weight @ (self._centre[features] - self._own_centre)
        return LinearRule(weights, at_centre, self._centre, self._spread, float(noise))

    def describe(self, choice: np.ndarray) -> str:
        _, offsets, _, weights = self._split(choice[None])
        is_shared = not (weights.any() or np.ptp(offsets.reshape(self.actions.parts, -1), axis=0).any())
        return in_words(self.in_own_units(choice), self.seen, self.actions, is_shared=is_shared)


def _within_reach(values: np.ndarray) -> np.ndarray:
    """A missing value counts as the usual one."""
    return np.where(np.isnan(values), 0, values).clip(-FURTHEST, FURTHEST)


class OffsetPlan(Plan):
    """Keeps a linear rule's weights, and sets its offsets. It sees the observation and its own mean action so far."""

    reviews = 25

    def __init__(self, linear: LinearPlan, rule: np.ndarray, offsets: np.ndarray) -> None:
        self._linear, self._rule, self._offsets = linear, rule, offsets
        self.size, self.thrift = linear.scores, linear.thrift

    def period(self, steps: int) -> int:
        return 1 if steps <= SHORT_RUN else super().period(steps)

    def start(self, gap: str | None, promising: np.ndarray, steps: int) -> Start:
        """Where it chooses at every step, it must stray far enough to overturn the rule's discrete choices."""
        may_overturn = self.period(steps) == 1 and not isinstance(self._linear.actions, Amounts)
        return Start(self._offsets, 2.0 if may_overturn else 0.5)

    def no_action(self, runs: int) -> np.ndarray:
        return self._linear.no_action(runs)

    def notes(self, state: Arrays, action: np.ndarray) -> Arrays:
        runs = len(action)
        return {"action": self._linear.actions.as_scores(action.reshape(runs, -1)), "steps": np.ones((runs, 1))}

    def features(self, state: Arrays, memory: Memory) -> np.ndarray:
        actions, steps = memory.so_far["action"], memory.so_far["steps"]
        seen = self._linear.standardised(self._linear.seen(state, len(steps)))
        return np.hstack([seen, _within_reach(actions / np.maximum(steps, 1))])

    def act(self, choice: np.ndarray, state: Arrays, rng: Rng) -> np.ndarray:
        scores = choice + self._linear.reaction(self._rule[None], state, len(choice))
        return self._linear.taken(scores, self._rule[:1].clip(min=0), rng)

    def describe_planner(self, steps: int) -> str:
        period = self.period(steps)
        when = "at every step" if period == 1 else f"every {period:,} steps"
        return (
            f"a neural network that shifts the scores of a fixed rule {when}, going by the observation, its own "
            "actions so far and the time"
        )


def plan_for(environment: Environment, scales: Scales | None = None) -> Plan:
    return own_plan(environment) or LinearPlan(environment, scales)
