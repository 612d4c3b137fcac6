"""Comparing agents over many seeded runs, on common random numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from evenhand.core import plugins
from evenhand.core.errors import InputError
from evenhand.core.parallel import spread
from evenhand.simulate.base import Agent, Arrays, Environment, Metric, total
from evenhand.simulate.batch import Batch

CURVE_POINTS = 50
CONFIDENCE = 0.95
LIGHT_STEPS = 20_000_000


@dataclass(frozen=True)
class Moments:
    """The count, mean and summed squared deviation over runs, leaving out those where a figure is undefined."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        count = np.isfinite(values).sum(axis=0)
        mean = np.where(np.isfinite(values), values, 0).sum(axis=0) / np.maximum(count, 1)
        return cls(count, mean, np.where(np.isfinite(values), (values - mean) ** 2, 0).sum(axis=0))

    def __add__(self, other: "Moments") -> "Moments":
        count, apart = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        return Moments(count, self.mean + share * apart, self.squares + other.squares + apart**2 * self.count * share)

    def summary(self) -> dict[str, Any]:
        """The mean, its standard error and Student's interval. None where too few runs have a value."""
        count = np.where(self.count > 1, self.count, np.nan)
        mean, error = np.where(self.count > 0, self.mean, np.nan), np.sqrt(self.squares / (count - 1) / count)
        reach = special.stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error
        figures = {"mean": mean, "se": error, "low": mean - reach, "high": mean + reach}
        return {name: np.where(np.isnan(one), np.array(None), one).tolist() for name, one in figures.items()}


@dataclass(frozen=True)
class Experiment:
    environment: Environment
    agents: Mapping[str, Agent]
    steps: int
    seed: int
    extra_metrics: tuple[str, ...] = ()

    def marks(self) -> list[int]:
        """The steps after which the curves get a point."""
        return np.unique(np.linspace(1, self.steps, CURVE_POINTS).round()).astype(int).tolist()

    def metrics(self) -> dict[str, Metric]:
        extra = {plugins.short_name(name): name for name in self.extra_metrics}
        shows_reward = self.environment.reward or self.environment.utility == "reward"
        own = self.environment.metrics() | ({"reward": total("reward")} if shows_reward else {})
        return own | {label: plugins.find("simulation_metrics", name) for label, name in extra.items()}


def play(experiment: Experiment, task: tuple[str, int, int]) -> tuple[Arrays, dict[str, Moments]]:
    """One agent on one batch: each run's final figures, and the curves. A batch's seed ignores the agent."""
    label, batch_number, runs = task
    world_rng, agent_rng = np.random.default_rng([experiment.seed, batch_number]).spawn(2)
    agent, metrics, marks = experiment.agents[label], experiment.metrics(), set(experiment.marks())
    points: dict[str, list[Moments]] = {name: [] for name in metrics}
    with plugins.blamed(f"simulating {label}"):
        batch = Batch(experiment.environment, runs, world_rng)
        policy = agent.policy(experiment.environment, runs, agent_rng)
        for step in range(1, experiment.steps + 1):
            batch.accumulate(batch.step(policy(batch.state if agent.sees_state else batch.observation())))
            if step in marks:
                values = {name: np.array(one(batch.totals, batch.state), float) for name, one in metrics.items()}
                for name, found in values.items():
                    if found.shape[:1] != (runs,) or found.ndim > 2:
                        raise InputError(f"the metric {name!r} must give a figure for each run, or each run and group.")
                    points[name].append(Moments.of(found))
    stacked = {name: zip(*(vars(one).values() for one in found), strict=True) for name, found in points.items()}
    return values, {name: Moments(*map(np.array, parts)) for name, parts in stacked.items()}


def compare(experiment: Experiment, runs: int) -> dict[str, Any]:
    """Each agent's metrics and curves, and its paired difference from the first agent."""
    size, labels = experiment.environment.batch_size(), list(experiment.agents)
    batches = [(number, min(size, runs - start)) for number, start in enumerate(range(0, runs, size))]
    tasks = [(label, *batch) for batch in batches for label in labels]
    light = experiment.steps * len(tasks) * 1_000 < LIGHT_STEPS
    sums: dict[str, dict[str, dict[str, Moments]]] = {label: {} for label in labels}
    first: Arrays = {}
    for (label, _, _), (values, curves) in zip(tasks, spread(play, experiment, tasks, light=light), strict=True):
        parts = {"metrics": {name: Moments.of(found) for name, found in values.items()}, "curves": curves}
        if label == labels[0]:
            first = values
        else:
            parts["difference"] = {name: Moments.of(found - first[name]) for name, found in values.items()}
        for part, moments in parts.items():
            known = sums[label].get(part)
            sums[label][part] = {name: known[name] + one for name, one in moments.items()} if known else moments
    return {
        "steps": experiment.steps,
        "runs": runs,
        "marks": experiment.marks(),
        "groups": experiment.environment.groups(),
        "utility": experiment.environment.utility,
        "gap": experiment.environment.gap,
        "agents": {
            label: {part: {name: one.summary() for name, one in found.items()} for part, found in parts.items()}
            for label, parts in sums.items()
        },
    }
