"""The simulations' speed, the papers' findings, and the planning agents: python -m benchmarks.long_run [PART ...]"""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from benchmarks.common import print_table, run, seconds
from evenhand.core.plugins import importing_from
from evenhand.report.tracks.simulate.sentences import planner_sentences
from evenhand.report.tracks.simulate.tables import metric_rows, single, size
from evenhand.simulate.catalogue import make_agent, make_environment
from evenhand.simulate.environments.lending import Lending
from evenhand.simulate.runner import Experiment, play
from evenhand.simulate.scenarios import run_scenario
from evenhand.simulate.settings import Scenario

# Environment, agent, runs, steps and the target in steps a second.
SPEEDS = [
    ("lending", "threshold", 1_000, 2_000, 3_000_000),
    ("lending", "equal_opportunity", 100, 2_000, 250_000),
    ("lending", "classifier", 1_000, 1_000, None),
    ("attention", "uniform", 1_000, 1_000, 1_500_000),
    ("attention", "greedy", 1_000, 500, None),
    ("admission", "fixed", 1_000, 500, 400_000),
    ("admission", "robust", 1_000, 500, None),
    ("epidemic", "random", 1_000, 500, 800_000),
]
PLANNED_RUNS = 2_000


class Other(Lending):
    """Lending that does not show the cash, and so has no plan of its own."""

    def spaces(self) -> Any:
        seen, actions = super().spaces()
        return gymnasium.spaces.Dict({name: one for name, one in seen.items() if name != "cash"}), actions


def _rate(settings: dict[str, Any], agent: str, runs: int, steps: int) -> float:
    """With the agent, the metrics and the curves."""
    environment = make_environment(settings)
    experiment = Experiment(environment, {agent: make_agent({"name": agent}, environment)}, steps, 0)
    return runs * steps / seconds(partial(play, experiment, (agent, 0, runs)), repeats=3)


def _looped_rate(name: str, runs: int) -> float:
    """Gymnasium's SyncVectorEnv over the single form, given its actions for free."""
    environments = gymnasium.make_vec(f"evenhand/{name.title()}-v0", runs, "sync")
    environments.reset(seed=0)
    actions, steps = environments.action_space.sample(), 10_000 // runs
    return runs * steps / seconds(lambda: [environments.step(actions) for _ in range(steps)])


def speed() -> None:
    rows = []
    for name, agent, runs, steps, target in SPEEDS:
        rate, looped = _rate({"name": name}, agent, runs, steps), _looped_rate(name, runs)
        figures = [f"{rate:,.0f}", f"{target:,}" if target else "", f"{looped:,.0f}", f"{rate / looped:,.0f}×"]
        rows.append([f"{name}, {agent}", f"{runs:,}", *figures])
    print_table(["scenario", "runs", "steps a second", "target", "SyncVectorEnv", "ratio"], rows)
    rows = []
    for people, degree in [(10_000, 10), (100_000, 10), (100_000, 40)]:
        settings = {"name": "epidemic", "graph": "communities", "people": people, "degree": degree}
        step, edges = 1 / _rate(settings, "random", 10, 20), people * degree // 2
        rows.append([f"{people:,}", f"{edges:,}", f"{1e3 * step:.2f}", f"{1e9 * step / edges:.1f}"])
    print_table(["people", "edges", "ms a step", "ns an edge"], rows)


def _show(
    environment: dict[str, Any], agents: list[Any], steps: int, metrics: Sequence[str], seed: int = 0, runs: int = 400
) -> Any:
    result = run_scenario(Scenario(environment=environment, agents=agents, steps=steps, runs=runs), seed, "", Path())
    rows = [row for row in metric_rows(result) if row.metric in metrics]
    print(f"\n{environment}, {steps:,} steps, seed {seed}")
    cells = [[f"{size(found['mean'])} ± {size(found['se'])}" for found, _ in row.cells] for row in rows]
    headings = ["agent", *(f"{row.metric} {row.group}".strip() for row in rows)]
    print_table(headings, zip(result["agents"], *cells, strict=True))
    print(*planner_sentences(result), sep="\n")
    return result


def findings() -> None:
    lenders = ["max_profit", "equal_opportunity"]
    for shift in (0.01, 0):
        result = _show({"name": "lending", "shift": shift}, list(lenders), 20_000, ["loans", "score_gap", "recall_gap"])
        curve = np.array(result["agents"]["equal_opportunity"]["curves"]["recall_gap"]["mean"])
        print("equal opportunity's recall gap by step:", {result["marks"][at]: size(curve[at]) for at in (5, 25, 49)})
    allocators = ["uniform", "proportional", "greedy", {"name": "greedy", "alpha": 0.25}]
    for dynamics in (0, 0.01, 0.1):
        _show({"name": "attention", "dynamics": dynamics}, allocators, 1_000, ["discovered", "missed", "discovery_gap"])
    colleges = ["naive", {"name": "naive", "refit": "continually"}, "robust"]
    _show({"name": "admission", "gaming": False}, ["naive"], 1_000, ["accuracy", "burden"])
    for limit in (0.1, None):
        _show({"name": "admission", "gaming_limit": limit}, colleges, 1_000, ["accuracy", "burden"])


def _planned(environment: dict[str, Any], planner: Any, others: list[Any], steps: int, metrics: Sequence[str]) -> None:
    """Each seed's time has the search, the training and the 2,000 runs that are reported."""
    _show(environment, others, steps, metrics, 1, PLANNED_RUNS)
    for seed in (1, 2, 3):
        print(f"{seconds(partial(_show, environment, [planner], steps, metrics, seed, PLANNED_RUNS)):.0f} s")


def plan_recall() -> None:
    looser = {"name": "best_fixed", "gap": "recall_gap", "max_gap": 0.03}
    planner = {"name": "ppo", "gap": "recall_gap", "max_gap": 0.02}
    _planned(
        {"name": "lending"}, planner, ["max_profit", "equal_opportunity", looser], 10_000, ["profit", "recall_gap"]
    )


def plan_lending() -> None:
    others = ["max_profit", "equal_opportunity"]
    _planned({"name": "lending"}, "ppo", list(others), 10_000, ["profit", "score_gap", "mean_score"])


def plan_attention() -> None:
    others = ["uniform", "proportional", "greedy", {"name": "greedy", "alpha": 0.25}]
    sites, metrics = {"name": "attention", "dynamics": 0.01}, ["discovered", "missed", "discovery_gap"]
    _planned(sites, "ppo", others, 1_000, metrics)
    _show(sites | {"reward": "fewest_missed"}, ["ppo"], 1_000, metrics, 1, PLANNED_RUNS)


def plan_epidemic() -> None:
    others = ["none", "random", "centrality", "infected_neighbours"]
    _planned({"name": "epidemic"}, "ppo", list(others), 20, ["sick_days", "community_gap"])


def plan_admission() -> None:
    _show({"name": "admission", "gaming_limit": 0.1}, ["robust", "ppo"], 200, ["accuracy", "burden_gap"], 1)


def plan_general() -> None:
    """The plan for any environment: in the example, and in lending beside the plan that was made for it."""
    options = {"runs": PLANNED_RUNS, "metrics": ["mentoring.skill_gap"], "steps": 100}
    lender = {"name": "ppo", "gap": "recall_gap", "max_gap": 0.05, "runs": 64}
    scenarios = {
        "mentoring": Scenario(environment="mentoring.Mentoring", agent={"name": "ppo", "max_gap": 0.1}, **options),
        **{
            title: Scenario(environment=name, agent=lender, steps=500, runs=PLANNED_RUNS)
            for title, name in (
                ("lending, own plan", "lending"),
                ("lending, general plan", "benchmarks.long_run.Other"),
            )
        },
    }
    rows = []
    for title, scenario in scenarios.items():
        start = time.process_time()
        with importing_from(Path("examples/simulate")):
            result = run_scenario(scenario, 1, "", Path())
        spent = f"{time.process_time() - start:.0f}"
        for label, agent in result["agents"].items():
            figures = (agent["metrics"][name] for name in (str(result["utility"]), agent["limit"]["gap"]))
            cells = [f"{size(single(one)['mean'])} ± {size(single(one)['se'])}" for one in figures]
            rows.append([title, label, *cells, agent["limit"]["verdict"], spent])
    print_table(["environment", "agent", "reward", "gap", "verdict", "CPU seconds for both"], rows)


if __name__ == "__main__":
    plans = (plan_recall, plan_lending, plan_attention, plan_epidemic, plan_admission, plan_general)
    run({"speed": speed, "findings": findings, **{plan.__name__: plan for plan in plans}})
