"""Agents that maximise a run's reward under a limit on its final gap: the best fixed rule, and PPO's planner."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator
from typing_extensions import TypedDict

from evenhand.core import storage
from evenhand.core.config import Text
from evenhand.core.errors import InputError, did_you_mean
from evenhand.simulate.base import Agent, Environment, Policy, Rng, training_rng
from evenhand.simulate.planning.plans import PLANS, Chooser, count_features, plan_for, steered
from evenhand.simulate.planning.search import search_fixed_rules
from evenhand.simulate.planning.trials import Limit, PlanningProblem

PLANNER_FORMAT = 1


class Limited(Agent):
    """`max_gap` bounds the mean over runs of `gap`, which is any of the environment's gaps. `runs` sets the effort."""

    works_in: ClassVar = tuple(PLANS)
    sees_state: ClassVar = True
    gap: Text | None = None
    max_gap: float | None = Field(None, gt=0)
    runs: int = Field(256, ge=8, le=4_096)

    def limit(self, environment: Environment) -> Limit:
        gap = self.gap or str(environment.gap)
        gaps = [name for name in environment.metrics() if name.endswith("_gap") or name == environment.gap]
        if gap not in gaps:
            raise InputError(f"gap: this environment has no gap {gap!r}. {did_you_mean(gap, gaps)}")
        if (max_gap := self.max_gap or plan_for(environment).default_limits.get(gap)) is None:
            raise InputError(f"{gap} has no usual limit. Give `max_gap`.")
        return Limit(gap, max_gap)


class BestFixed(Limited):
    """The best rule, among those that the planner chooses from, to keep for a whole run."""

    _choice: np.ndarray = PrivateAttr()

    @property
    def choice(self) -> np.ndarray:
        return self._choice

    @classmethod
    def keeping(cls, choice: np.ndarray, limit: Limit) -> Self:
        agent = cls(gap=limit.gap, max_gap=limit.max_gap)
        agent._choice = choice
        return agent

    def trained(self, environment: Environment, steps: int, seed: int) -> "BestFixed":
        rng, limit = training_rng(seed), self.limit(environment)
        problem = PlanningProblem.of(environment, steps, limit, rng)
        return self.keeping(search_fixed_rules(problem, self.runs, rng).best, limit)

    def policy(self, environment: Environment, runs: int, rng: Rng) -> Policy:
        plan, choices = plan_for(environment), np.tile(self._choice, (runs, 1))
        return lambda state: plan.act(choices, state, rng)


@dataclass(frozen=True)
class StoredPlanner:
    """A trained planner as one JSON file of plain numbers, which runs without torch and loads without pickle.

    It has the `environment`'s settings, the `steps` and the `limit` that it was trained for.
    """

    family: str
    environment: dict[str, object]
    steps: int
    limit: Limit
    fixed_rule: np.ndarray
    chooser: Chooser

    def save(self, path: Path) -> None:
        stored = _PlannerFile(
            format=PLANNER_FORMAT,
            family=self.family,
            environment=self.environment,
            steps=self.steps,
            gap=self.limit.gap,
            max_gap=self.limit.max_gap,
            fixed_rule=self.fixed_rule.tolist(),
            layers=[_Layer(weight=weight.tolist(), bias=bias.tolist()) for weight, bias in self.chooser.layers],
        )
        storage.write_json(path, stored)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = storage.read_versioned(path, PLANNER_FORMAT, _PlannerFile)
        if not _fits_together(stored):
            raise InputError(f"{path} is damaged: its weights don't fit together.")
        layers = [(np.array(one["weight"]), np.array(one["bias"])) for one in stored["layers"]]
        limit, fixed_rule = Limit(stored["gap"], stored["max_gap"]), np.array(stored["fixed_rule"])
        return cls(stored["family"], stored["environment"], stored["steps"], limit, fixed_rule, Chooser(layers))


class _Layer(TypedDict):
    weight: list[list[float]]
    bias: list[float]


class _PlannerFile(storage.Versioned):
    family: str
    environment: dict[str, object]
    steps: int
    gap: str
    max_gap: float
    fixed_rule: list[float]
    layers: list[_Layer]


def _fits_together(stored: _PlannerFile) -> bool:
    width = None
    for layer in stored["layers"]:
        inputs = set(map(len, layer["weight"]))
        if len(inputs) != 1 or len(layer["weight"]) != len(layer["bias"]) or width not in (None, *inputs):
            return False
        if not (np.isfinite(layer["weight"]).all() and np.isfinite(layer["bias"]).all()):
            return False
        width = len(layer["bias"])
    return width == len(stored["fixed_rule"]) and bool(np.isfinite(stored["fixed_rule"]).all())


class Planner(Limited):
    """An update plays `runs` whole runs. With `weights`, the file of an earlier planner, nothing is trained."""

    updates: int = Field(60, ge=1, le=10_000)
    weights: Text | None = None

    _trained: StoredPlanner = PrivateAttr()
    _steps: int = PrivateAttr()
    _source: Path | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _reads_its_weights(self) -> Self:
        if self.weights:
            self._trained = StoredPlanner.load(Path(self.weights).expanduser())
            self._source = Path(self.weights).expanduser().resolve()
        return self

    @property
    def source(self) -> Path | None:
        """The file that it was read from."""
        return self._source

    @property
    def stored(self) -> StoredPlanner:
        return self._trained

    def limit(self, environment: Environment) -> Limit:
        """A stored planner is judged by the limit that it was trained for, unless the settings give another."""
        if not self.weights:
            return super().limit(environment)
        self._refuse_misfit(environment)
        own = self._trained.limit
        gap = self.gap or own.gap
        return Limited(gap=gap, max_gap=self.max_gap or (own.max_gap if gap == own.gap else None)).limit(environment)

    def _refuse_misfit(self, environment: Environment) -> None:
        trained, plan = self._trained, plan_for(environment)
        if trained.family != environment.family:
            raise InputError(f"{self.weights} is a planner for {trained.family}, not for {environment.family}.")
        first_weight, _ = trained.chooser.layers[0]
        features = count_features(plan, environment.start(1, training_rng(0)))
        if (first_weight.shape[1], len(trained.fixed_rule)) != (features, plan.size):
            raise InputError(f"{self.weights} was trained for other numbers of groups, scores, sites or communities.")

    def trained(self, environment: Environment, steps: int, seed: int) -> "Planner":
        learned = self.model_copy()
        learned._steps = steps
        if not self.weights:
            learned._trained = self._train(environment, steps, seed)
        return learned

    def _train(self, environment: Environment, steps: int, seed: int) -> StoredPlanner:
        from evenhand.simulate.planning.ppo import train  # torch, which playing the result does without.

        rng, limit = training_rng(seed), self.limit(environment)
        problem = PlanningProblem.of(environment, steps, limit, rng)
        found = search_fixed_rules(problem, self.runs, rng)
        chooser = train(problem, found, self.updates, self.runs, rng)
        return StoredPlanner(environment.family, environment.model_dump(mode="json"), steps, limit, found.best, chooser)

    def is_in_new_setting(self, environment: Environment) -> bool:
        """Whether it runs with other settings, for another length or to another limit than it was trained for."""
        now = environment.model_dump(mode="json")
        differs = any(now.get(key) != value for key, value in self._trained.environment.items())
        return differs or (self._steps, self.limit(environment)) != (self._trained.steps, self._trained.limit)

    def fixed_rival(self) -> BestFixed:
        """The best fixed rule for the same limit, which was found when it was trained."""
        return BestFixed.keeping(self._trained.fixed_rule, self._trained.limit)

    def policy(self, environment: Environment, runs: int, rng: Rng) -> Policy:
        return steered(plan_for(environment), self._steps, self._trained.chooser, rng)
