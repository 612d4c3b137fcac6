"""From a scenario's settings to its results. The command and the stages share these functions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evenhand.core import config, ownership, plugins, storage
from evenhand.core.errors import InputError
from evenhand.core.results import (
    RESULTS_FILE,
    Figures,
    Provenance,
    TrackResults,
    is_results,
    provenance,
    seeded_parameters,
)
from evenhand.data.io.exported import table_from
from evenhand.simulate.catalogue import make_agent, make_environment
from evenhand.simulate.runner import Experiment, compare
from evenhand.simulate.settings import Scenario, SimulateParams, SimulationConfig

SUMMARY_FORMAT = 1
SUMMARY_FILE = "summary.json"
Result = dict[str, Any]
SIMULATION_FOLDER = ownership.FolderKind(
    "simulation",
    SUMMARY_FILE,
    {
        SUMMARY_FILE: ownership.json_with("metrics", "environment", "agents"),
        RESULTS_FILE: is_results,
        "report.html": ownership.is_page,
        "curves.csv": table_from("scenario", "agent", "metric", "group", "step"),
        "figures/scenario_*.png": ownership.is_figure,
    },
)
_SCENARIO_SHAPE = {
    "environment": dict,
    "agents": dict[str, dict],
    "marks": list,
    "steps": int,
    "runs": int,
    "groups": list | None,
    "utility": str | None,
    "gap": str | None,
}


def _labels(entries: list[dict[str, Any]]) -> list[str]:
    """An agent's `label`, or its name, with its settings where names repeat."""
    names = [str(entry.get("label", plugins.short_name(entry["name"]))) for entry in entries]
    labels = [
        " ".join([name, *(f"{key}={value}" for key, value in entry.items() if key != "name" and names.count(name) > 1)])
        for name, entry in zip(names, entries, strict=True)
    ]
    if len(set(labels)) < len(labels):
        raise InputError("two agents are the same. Remove one, or give each a `label`.")
    return labels


def run_scenario(scenario: Scenario, seed: int, source: str, folder: Path) -> Result:
    """Files that the scenario names are looked for in `folder`."""
    with plugins.blamed("the environment"):
        environment = make_environment(scenario.environment, source, folder)
    entries, steps = (
        [scenario.agent] if scenario.agent else scenario.agents,
        scenario.steps or environment.default_steps,
    )
    with plugins.blamed("an agent"):
        agents = dict(zip(_labels(entries), (make_agent(one, environment, source) for one in entries), strict=True))
    # A misnamed metric should be found before minutes of training.
    with plugins.blamed("the environment"):
        Experiment(environment, agents, steps, seed, tuple(scenario.metrics)).metrics()
    with plugins.blamed("training an agent"):
        trained = {label: agent.trained(environment, steps, seed) for label, agent in agents.items()}
    # A worker can't tell which code is the user's, since it was not there that the configuration named it.
    with plugins.blamed("simulating"):
        result = compare(Experiment(environment, trained, steps, seed, tuple(scenario.metrics)), scenario.runs)
    return {"format": SUMMARY_FORMAT, "environment": scenario.environment, **result}


def simulate(path: Path, out: Path) -> TrackResults:
    """Write summary.json, whose `metrics` are the first agent's."""
    settings = config.load(SimulationConfig, path)
    result = run_scenario(settings, settings.seed, str(path), path.parent)
    agents = {label: {k: v for k, v in one.items() if k != "curves"} for label, one in result["agents"].items()}
    summary = {"format": SUMMARY_FORMAT, "metrics": next(iter(agents.values()))["metrics"], "seed": settings.seed}
    summary |= {key: result[key] for key in ("environment", "steps", "runs", "groups")} | {"agents": agents}
    storage.write_json(out / SUMMARY_FILE, summary)
    name = plugins.short_name(settings.environment["name"])
    return join({name: result}, None, provenance({}, seeded_parameters(settings, settings.seed), "gymnasium"))


def collect(params: SimulateParams, seed: int, scenarios: Path, deployment: Path) -> TrackResults:
    """The pipeline's scenarios, and the deployment where the project has a tabular track."""
    results = {
        name: storage.read_versioned(scenarios / f"{name}.json", SUMMARY_FORMAT, _SCENARIO_SHAPE)
        for name in params.scenarios
    }
    deployed = (
        storage.read_versioned(deployment, SUMMARY_FORMAT, {"strengths": list[dict]}) if deployment.exists() else None
    )
    return join(results, deployed, provenance({}, seeded_parameters(params, seed), "gymnasium"))


def join(scenarios: Mapping[str, Result], deployed: Result | None, about: Provenance) -> TrackResults:
    figures: Figures = {}
    for name, result in scenarios.items():
        for label, agent in result["agents"].items():
            means = {role: agent["metrics"][result[role]]["mean"] for role in ("utility", "gap") if result[role]}
            figures[f"{name}.{label}"] = {result[k]: round(v, 5) for k, v in means.items() if isinstance(v, float)}
    dataset = {
        "name": ", ".join([*scenarios, *(["your own models"] if deployed and deployed["strengths"] else [])]),
        "synthetic": False,
        "description": "Each simulation is a what-if: it shows what follows from its assumptions, and is no forecast.",
        "notes": [],
    }
    details = {"dataset": dataset, "scenarios": dict(scenarios), "deploy": deployed, "provenance": about}
    return TrackResults("simulate", figures, {}, details)
