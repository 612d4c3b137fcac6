"""Small environments whose best rule is known."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces

from evenhand.simulate import Environment
from evenhand.simulate.environments.lending import Lending

ACTIONS = {
    "bounded": (spaces.Box(-3, 5, (2,)), [4, -1]),
    "scalar": (spaces.Box(0, 1e-3, ()), 2e-4),
    "whole": (spaces.Box(0, 9, (2, 1), np.int64), [[7], [0]]),
    "unbounded": (spaces.Box(-np.inf, np.inf, (2,)), [3_000, -800]),
    "half_bounded": (spaces.Box(10, np.inf, (1,)), [250]),
    "from_minus_two": (spaces.Discrete(5, start=-2), -1),
    "many": (spaces.Discrete(100_000), 70_000),
    "uneven": (spaces.MultiDiscrete([[2, 4], [3, 1]], start=[[1, 0], [-1, 5]]), [[2, 2], [-1, 5]]),
    "switches": (spaces.MultiBinary([2, 2]), [[1, 0], [0, 1]]),
}


class Target(Environment):
    """Nothing is seen, and one action is best. A step costs its squared distance from that, as a share of its size."""

    default_steps: ClassVar[int] = 2
    action: str

    def spaces(self):
        return spaces.Dict(), ACTIONS[self.action][0]

    def start(self, runs, rng):
        return {}

    def step(self, state, action, rng):
        best = np.array(ACTIONS[self.action][1])
        return {"reward": -((action - best) ** 2).reshape(len(action), -1).sum(axis=1) / (best**2).sum()}


class Guess(Environment):
    """A step pays 1 for naming a coin's side, which is shown in the given way. Any constant action earns a half."""

    default_steps: ClassVar[int] = 10
    shown: str = "discrete"
    pay: float = 1.0

    def _views(self, coin, luck):
        anything = spaces.Box(-np.inf, np.inf, (), np.float64)
        nested = spaces.Dict({"in": spaces.Tuple([spaces.MultiBinary(1), spaces.Text(3)])})
        return {
            "discrete": (spaces.Discrete(4, start=3), 3 + coin + 2 * luck),
            "far": (anything, 1e9 + coin),
            "tiny": (anything, 1e-9 * coin),
            "grid": (spaces.MultiDiscrete([[3, 3]]), np.stack([luck, 2 * coin], axis=1)[:, None]),
            "nested": (nested, {"in": (coin[:, None], np.full(len(coin), "abc"))}),
            "parity": (spaces.MultiBinary(2), np.column_stack([luck, luck ^ coin])),
            "hidden": (spaces.Discrete(2), luck),
        }[self.shown]

    def spaces(self):
        return spaces.Dict({"view": self._views(*np.zeros((2, 1), int))[0]}), spaces.Discrete(2)

    def start(self, runs, rng):
        coin, luck = (rng.random((2, runs)) < 0.5).astype(int)
        return {"coin": coin, "view": self._views(coin, luck)[1]}

    def step(self, state, action, rng):
        reward = self.pay * (action == state["coin"])
        state.update(self.start(len(action), rng))
        return {"reward": reward}


class OtherGuess(Guess):
    pass


class Budget(Environment):
    """A step gives each group a share of up to 1, and `most` in all. A share pays its group's `worth`.

    With the defaults, the best rule within a gap of g gives (1 + g) / 2 to the first, and earns 0.75 + g / 4 a step.
    """

    default_steps: ClassVar[int] = 4
    gap: ClassVar[str] = "share_gap"
    worth: list[float] = [1, 0.5]
    most: float = 1
    ceiling: list[float] = [1, 1]
    fee: float = 0

    def spaces(self):
        return spaces.Dict(), spaces.Box(0, 1, (2,))

    def start(self, runs, rng):
        return {}

    def step(self, state, action, rng):
        share = np.minimum(action, self.ceiling)
        share = share / np.maximum(share.sum(axis=1, keepdims=True) / self.most, 1)
        return {"reward": share @ self.worth - self.fee, "share": share, "steps": np.ones((len(share), 1))}

    def metrics(self):
        def share(totals, state):
            return totals["share"] / totals["steps"]

        return {
            "share": share,
            "share_gap": lambda totals, state: np.ptp(share(totals, state), axis=1),
            "lead": lambda totals, state: share(totals, state) @ [1, -1],
        }


class Burdens(Budget):
    more_is_better: ClassVar = {"share": False}


class Greed(Environment):
    """Action 0 pays 1. Action 1 pays 3 and ends the run, which `step` itself ignores. It is best kept for the end."""

    default_steps: ClassVar[int] = 6

    def spaces(self):
        return spaces.Dict(), spaces.Discrete(2)

    def start(self, runs, rng):
        return {"ended": np.zeros(runs, bool), "age": np.zeros(runs)}

    def step(self, state, action, rng):
        state["ended"] = action == 1
        state["age"] += 1
        return {"reward": 1.0 + 2 * action}

    def metrics(self):
        return {"age": lambda totals, state: state["age"]}


class Applicants(Environment):
    """Each of `count` applicants pays their merit if they are taken, so the best rule earns 0.399 a head."""

    default_steps: ClassVar[int] = 3
    count: int = 40

    def spaces(self):
        return spaces.Dict({"merit": spaces.Box(-np.inf, np.inf, (self.count,))}), spaces.MultiBinary(self.count)

    def start(self, runs, rng):
        return {"merit": rng.standard_normal((runs, self.count))}

    def step(self, state, action, rng):
        reward = (action * state["merit"]).mean(axis=1)
        state.update(self.start(len(action), rng))
        return {"reward": reward}


class Following(Environment):
    """The best action is the number that is seen, which is small beside the action's bounds."""

    default_steps: ClassVar[int] = 2

    def spaces(self):
        return spaces.Dict({"x": spaces.Box(-np.inf, np.inf, ())}), spaces.Box(-100, 100, ())

    def start(self, runs, rng):
        return {"x": rng.normal(size=runs)}

    def step(self, state, action, rng):
        reward = -((action - state["x"]) ** 2)
        state.update(self.start(len(action), rng))
        return {"reward": reward}


class Referring(Lending):
    """A third action refers the applicant elsewhere, which is a rejection here."""

    def spaces(self):
        return super().spaces()[0], spaces.Discrete(3)
