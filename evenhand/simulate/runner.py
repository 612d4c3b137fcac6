"""Comparing agents over many seeded runs, on common random numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from evenhand.core import plugins
from evenhand.core.errors import InputError
from evenhand.core.parallel import spread
from evenhand.simulate.base import Agent, Arrays, Batch, Environment, Metric, all_metrics
from evenhand.simulate.results import AgentResult, Comparison, Final, OverRuns

CURVE_POINTS = 50
CONFIDENCE = 0.95
LIGHT_STEPS = 20_000_000
# Two agents' labels.
Pair = tuple[str, str]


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
        count = self.count + other.count
        apart = other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        return Moments(count, self.mean + share * apart, self.squares + other.squares + apart**2 * self.count * share)

    def summary(self) -> OverRuns[Any]:
        """The mean, its standard error and Student's interval. None where too few runs have a value."""
        count = np.where(self.count > 1, self.count, np.nan)
        mean = np.where(self.count > 0, self.mean, np.nan)
        error = np.sqrt(self.squares / (count - 1) / count)
        reach = special.stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error
        return OverRuns(mean=_plain(mean), se=_plain(error), low=_plain(mean - reach), high=_plain(mean + reach))

    @classmethod
    def stacked(cls, steps: list["Moments"]) -> "Moments":
        return cls(
            np.array([one.count for one in steps]),
            np.array([one.mean for one in steps]),
            np.array([one.squares for one in steps]),
        )


def _plain(values: np.ndarray) -> Any:
    """As lists, with None for NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()


class _Sums(dict[str, Moments]):
    """Each metric's moments over the batches so far."""

    def add(self, batch: Mapping[str, Moments]) -> None:
        for name, moments in batch.items():
            self[name] = self[name] + moments if name in self else moments

    def add_differences(self, own: Arrays, other: Arrays, names: Iterable[str]) -> None:
        self.add({name: Moments.of(own[name] - other[name]) for name in names})

    def summaries(self) -> dict[str, OverRuns[Any]]:
        return {name: moments.summary() for name, moments in self.items()}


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
        return all_metrics(self.environment, self.extra_metrics)


def play(experiment: Experiment, task: tuple[str, int, int]) -> tuple[Arrays, dict[str, Moments]]:
    """One agent on one batch: each run's reward and final figures, and the curves. A batch's seed ignores the agent."""
    label, batch_number, runs = task
    environment_rng, agent_rng = np.random.default_rng([experiment.seed, batch_number]).spawn(2)
    agent = experiment.agents[label]
    metrics = experiment.metrics()
    marks = set(experiment.marks())
    points: dict[str, list[Moments]] = {name: [] for name in metrics}
    with plugins.blamed(f"simulating {label}"):
        batch = Batch(experiment.environment, runs, environment_rng)
        policy = agent.policy(experiment.environment, runs, agent_rng)
        for step in range(1, experiment.steps + 1):
            batch.advance(policy(batch.state if agent.sees_state else batch.observation()))
            if step in marks:
                values = {name: np.array(one(batch.totals, batch.state), float) for name, one in metrics.items()}
                for name, found in values.items():
                    if found.shape[:1] != (runs,) or found.ndim > 2:
                        raise InputError(f"the metric {name!r} must give a figure for each run, or each run and group.")
                    points[name].append(Moments.of(found))
    return {"reward": batch.totals["reward"]} | values, {name: Moments.stacked(steps) for name, steps in points.items()}


def compare(experiment: Experiment, runs: int) -> Comparison:
    """Each agent's metrics and curves, and its paired difference from the first agent."""
    return compare_pairs(experiment, runs, [])[0]


def compare_pairs(
    experiment: Experiment, runs: int, pairs: Sequence[Pair]
) -> tuple[Comparison, dict[Pair, dict[str, Final]]]:
    """Also each pair's difference, of the first from the second, in every metric and in the reward."""
    size = experiment.environment.batch_size()
    labels = list(experiment.agents)
    batches = [(number, min(size, runs - start)) for number, start in enumerate(range(0, runs, size))]
    tasks = [(label, *batch) for batch in batches for label in labels]
    light = experiment.steps * len(tasks) * 1_000 < LIGHT_STEPS

    finals, curves, differences = ({label: _Sums() for label in labels} for _ in range(3))
    of_pairs = {pair: _Sums() for pair in pairs}
    in_batch: dict[str, Arrays] = {}
    for (label, _, _), (values, curve) in zip(tasks, spread(play, experiment, tasks, light=light), strict=True):
        in_batch[label] = values
        finals[label].add({name: Moments.of(values[name]) for name in curve})
        curves[label].add(curve)
        if label != labels[0]:
            differences[label].add_differences(values, in_batch[labels[0]], curve)
        if label == labels[-1]:
            for (one, other), sums in of_pairs.items():
                sums.add_differences(in_batch[one], in_batch[other], values)

    agents = {
        label: AgentResult(metrics=finals[label].summaries(), curves=curves[label].summaries()) for label in labels
    }
    for label in labels[1:]:
        agents[label]["difference"] = differences[label].summaries()
    comparison = Comparison(
        steps=experiment.steps,
        runs=runs,
        marks=experiment.marks(),
        groups=experiment.environment.groups(),
        utility=experiment.environment.utility,
        gap=experiment.environment.gap,
        agents=agents,
    )
    return comparison, {pair: sums.summaries() for pair, sums in of_pairs.items()}
