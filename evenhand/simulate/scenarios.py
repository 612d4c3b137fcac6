"""From a scenario's settings to its results. The command and the stages share these functions."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from evenhand.core import config, ownership, plugins, storage
from evenhand.core.errors import InputError
from evenhand.core.results import RESULTS_FILE, Figures, Subject, TrackResults, Verdict, provenance, seeded_parameters
from evenhand.simulate.base import Agent, Environment, training_rng
from evenhand.simulate.catalogue import make_agent, make_environment
from evenhand.simulate.planning.agents import BestFixed, Limited, Planner
from evenhand.simulate.planning.linear import plan_for
from evenhand.simulate.planning.plans import Floor
from evenhand.simulate.planning.trials import Limit
from evenhand.simulate.results import (
    SUMMARY_FORMAT,
    AgainstFixed,
    AgentResult,
    Comparison,
    Deployment,
    Final,
    KeptLimit,
    MissedFloor,
    Price,
    ScenarioResult,
    SimulateDetails,
)
from evenhand.simulate.runner import Experiment, compare_pairs
from evenhand.simulate.settings import Entry, Scenario, SimulateParams, SimulationConfig

SUMMARY_FILE, PLANNERS = "summary.json", "planners"
SIMULATION_FOLDER = ownership.FolderKind(
    "simulation", (SUMMARY_FILE, RESULTS_FILE, "report.html", "curves.csv", "figures/scenario_*.png")
)

FIXED = "best_fixed"


def simulate(path: Path, out: Path, planners: Path | None = None) -> TrackResults[SimulateDetails]:
    """Run a configuration's scenario, and write summary.json, whose `metrics` are the first agent's."""
    settings = config.load(SimulationConfig, path)
    result = run_scenario(settings, settings.seed, str(path), path.parent, planners)
    without_curves = {
        label: {part: figures for part, figures in agent.items() if part != "curves"}
        for label, agent in result["agents"].items()
    }
    summary = {
        "format": SUMMARY_FORMAT,
        "metrics": next(iter(result["agents"].values()))["metrics"],
        "seed": settings.seed,
        "environment": result["environment"],
        "defaults": result["defaults"],
        "assumptions": result["assumptions"],
        "steps": result["steps"],
        "runs": result["runs"],
        "groups": result["groups"],
        "agents": without_curves,
    }
    storage.write_json(out / SUMMARY_FILE, summary)
    name = plugins.short_name(settings.environment["name"])
    return _joined({name: result}, None, seeded_parameters(settings, settings.seed))


def collect(params: SimulateParams, seed: int, scenarios: Path, deployment: Path) -> TrackResults[SimulateDetails]:
    """The pipeline's scenarios, and the deployment where the project has a tabular track."""
    results = {
        name: storage.read_versioned(scenarios / f"{name}.json", SUMMARY_FORMAT, ScenarioResult)
        for name in params.scenarios
    }
    deployed = storage.read_versioned(deployment, SUMMARY_FORMAT, Deployment) if deployment.exists() else None
    return _joined(results, deployed, seeded_parameters(params, seed))


def run_scenario(
    scenario: Scenario, seed: int, source: str, folder: Path, planners: Path | None = None
) -> ScenarioResult:
    """Train and compare the agents. Files that the scenario names are in `folder`, and planners go to `planners`."""
    with plugins.blamed("the environment"):
        environment = make_environment(scenario.environment, source, folder)
    entries = [scenario.agent] if scenario.agent else scenario.agents
    steps = scenario.steps or environment.default_steps
    with plugins.blamed("an agent"):
        made = [make_agent(one, environment, source, folder) for one in entries]
    made = [one.knowing(tuple(scenario.metrics)) if isinstance(one, Limited) else one for one in made]
    agents = dict(zip(_labels(entries), made, strict=True))
    # A misnamed gap or metric should be found before minutes of training.
    with plugins.blamed("the environment"):
        for agent in made:
            if isinstance(agent, Limited):
                agent.check(environment, steps, seed)
        Experiment(environment, agents, steps, seed, tuple(scenario.metrics)).metrics()
    files = _claim_planner_files(agents, planners) if planners else {}
    with plugins.blamed("training an agent"):
        trained = {label: agent.trained(environment, steps, seed) for label, agent in agents.items()}
    for label, agent in trained.items():
        if label in files and isinstance(agent, Planner):
            # At once, so that hours of training outlast a failure in what follows.
            with ownership.apart(), ownership.draft(files[label]) as draft:
                agent.stored.save(draft)
    # A worker can't tell which code is the user's, since it was not there that the configuration named it.
    with plugins.blamed("simulating"):
        result = _compare_and_judge(
            Experiment(environment, trained, steps, seed, tuple(scenario.metrics)), scenario.runs
        )
    for label, (path, _) in files.items():
        result["agents"][label]["stored_as"] = path.name
    with plugins.blamed("the environment"):
        assumptions = list(map(str, environment.assumptions()))
    return {
        "format": SUMMARY_FORMAT,
        "environment": scenario.environment,
        "defaults": _defaults(environment),
        "assumptions": assumptions,
        **result,
    }


def _labels(entries: list[Entry]) -> list[str]:
    """An agent's `label`, or its name, with its settings where names repeat."""
    names = [str(entry.get("label", plugins.short_name(entry["name"]))) for entry in entries]
    labels = []
    for name, entry in zip(names, entries, strict=True):
        settings = [f"{key}={value}" for key, value in entry.items() if key != "name"]
        labels.append(" ".join([name, *settings]) if names.count(name) > 1 else name)
    if len(set(labels)) < len(labels):
        raise InputError("two agents are the same. Remove one, or give each a `label`.")
    return labels


def _claim_planner_files(agents: Mapping[str, Agent], folder: Path) -> dict[str, ownership.Output]:
    """For those that are to be trained: each under its label, as far as that suits a file's name."""
    planners = {label: agent for label, agent in agents.items() if isinstance(agent, Planner)}
    names: dict[str, str] = {}
    for label in [label for label, planner in planners.items() if not planner.source]:
        name = re.sub(r"[^\w.-]+", "_", label).strip("._")[:80] or "ppo"
        while name.casefold() in map(str.casefold, names.values()):
            name += "_"
        names[label] = name
    files = {label: ownership.Output(folder / f"{name}.json", "planner") for label, name in names.items()}
    sources = [planner.source for planner in planners.values() if planner.source]
    ownership.claim_files(list(files.values()), sources)
    return files


def _defaults(environment: Environment) -> dict[str, object]:
    """Those that are plain values, or lists of them."""

    def is_plain(value: object) -> bool:
        if isinstance(value, list | tuple):
            return all(map(is_plain, value))
        return isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))

    return {name: value for name, value in environment if name not in environment.model_fields_set and is_plain(value)}


def _compare_and_judge(experiment: Experiment, runs: int) -> Comparison:
    """Compare the agents, and say of each planner whether it kept its limit and what it gained over a fixed rule.

    Each planner's own fixed rule is added to the trained agents.
    """
    environment = experiment.environment
    agents, own_rules = _with_fixed_rules(experiment.agents)
    fixed = [label for label, agent in agents.items() if isinstance(agent, BestFixed)]
    pairs = [(planner, rule) for planner in own_rules for rule in fixed]
    comparison, differences = compare_pairs(replace(experiment, agents=agents), runs, pairs)
    results = comparison["agents"]

    limited = {label: agent for label, agent in agents.items() if isinstance(agent, Limited)}
    limits = {label: limit for label, agent in limited.items() if (limit := agent.limit(environment))}
    gaps = {limit.gap for limit in limits.values()}
    floors = {gap: plan_for(environment).floor(gap, experiment.steps, training_rng(experiment.seed)) for gap in gaps}
    for label, limit in limits.items():
        price = limited[label].price(environment, limit, experiment.seed)
        results[label]["limit"] = _judged_limit(limit, floors[limit.gap], price, results[label])

    for label, agent in limited.items():
        plan, (choice, chooser, _) = agent.learned.plan(environment), agent.learned
        if not chooser or chooser.is_fixed:
            results[label]["rule"] = plan.describe(choice)
        elif network := plan.steered_from(choice)[0].describe_planner(experiment.steps):
            results[label]["network"] = network
        if isinstance(agent, Planner):
            own_rule = own_rules[label]
            results[label]["in_new_setting"] = is_new = agent.is_in_new_setting(environment)
            if own_rule not in experiment.agents:
                results[own_rule]["in_new_setting"] = is_new

    for planner, own_rule in own_rules.items():
        # Another fixed rule in the run may keep this planner's limit and earn more than its own does.
        kept = limits.get(planner)
        within = [rule for rule in fixed if not kept or _mean(results[rule]["metrics"][kept.gap]) <= kept.max_gap]
        if not results[planner]["in_new_setting"] or not within:
            within.append(own_rule)
        leads = {rule: _mean(differences[planner, rule]["reward"]) for rule in within}
        rival = min(leads, key=leads.__getitem__)
        results[planner]["against_fixed"] = AgainstFixed(agent=rival, difference=differences[planner, rival])
    return comparison


def _with_fixed_rules(agents: Mapping[str, Agent]) -> tuple[dict[str, Agent], dict[str, str]]:
    """And the label of each planner's own. A rule that is there already is not added again."""
    everyone, own_rules = dict(agents), {}
    for label, planner in agents.items():
        if not isinstance(planner, Planner):
            continue
        rule = planner.fixed_rival()
        same = [
            name
            for name, one in everyone.items()
            if isinstance(one, BestFixed) and np.array_equal(one.learned.rule, rule.learned.rule)
        ]
        name = same[0] if same else FIXED
        if not same:
            while name in everyone:
                name += f" for {label}"
            everyone[name] = rule
        own_rules[label] = name
    return everyone, own_rules


def _judged_limit(limit: Limit, floor: Floor | None, price: Price | None, result: AgentResult) -> KeptLimit:
    gap, max_gap = limit.gap, limit.max_gap
    judged = KeptLimit(gap=gap, max_gap=max_gap, verdict=_verdict(result["metrics"][gap], max_gap))
    if floor:
        lowest = np.array(result["metrics"][floor.metric]["low"], dtype=float)[floor.group]
        if not lowest >= floor.level:
            judged["missed_floor"] = MissedFloor(metric=floor.metric, group=floor.group, level=floor.level)
            judged["verdict"] = "fail" if judged["verdict"] == "fail" else "undecided"
    if price:
        judged["price"], levelling = price, price.get("levelling")
        is_hollow = price["is_too_high"] or price.get("is_unmeasured") or (levelling and levelling["is_down"])
        if is_hollow and judged["verdict"] == "pass":
            judged["verdict"], judged["within"] = "undecided", True
    return judged


def _verdict(gap: Final, max_gap: float) -> Verdict:
    low, high = gap["low"], gap["high"]
    if isinstance(high, float) and high <= max_gap:
        # A gap with a sign may be as wide the other way.
        return "pass" if _mean(gap) >= -max_gap else "undecided"
    return "fail" if isinstance(low, float) and low > max_gap else "undecided"


def _mean(found: Final) -> float:
    return found["mean"] if isinstance(found["mean"], float) else np.inf


def _joined(
    scenarios: dict[str, ScenarioResult], deployed: Deployment | None, parameters: Mapping[str, object]
) -> TrackResults[SimulateDetails]:
    figures: Figures = {}
    for name, result in scenarios.items():
        limited = [agent["limit"]["gap"] for agent in result["agents"].values() if "limit" in agent]
        leading = list(filter(None, [result["utility"], result["gap"], *limited]))
        for label, agent in result["agents"].items():
            means = {metric: agent["metrics"][metric]["mean"] for metric in leading}
            figures[f"{name}.{label}"] = {
                metric: round(mean, 5) for metric, mean in means.items() if isinstance(mean, float)
            }
    names = [*scenarios, "your own models"] if deployed and deployed["strengths"] else list(scenarios)
    subject = Subject(
        name=", ".join(names),
        synthetic=False,
        description="Each simulation is a what-if: it shows what follows from its assumptions, and is no forecast.",
        notes=[],
    )
    details = SimulateDetails(
        dataset=subject, scenarios=scenarios, deploy=deployed, provenance=provenance({}, parameters, "gymnasium")
    )
    return TrackResults("simulate", figures, {}, details)
