"""The simulations' section."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Console

from evenhand.core.errors import counted
from evenhand.report import terminal
from evenhand.report.brief.content import Brief, Choice
from evenhand.report.section import Section
from evenhand.report.tracks import simulate_tables
from evenhand.report.tracks.simulate_tables import curve_frame, direction, metric_rows, single, size, spoken, stated
from evenhand.report.wording import series

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.simulate.results import Comparison, Deployment, SimulateDetails

_COURSES = {-1: "surely narrower", 0: "not surely different", 1: "surely wider"}
_GAPS_OF_A_DEPLOYMENT = {"approval_gap": "approvals", "success_chance_gap": "the chance of success"}


class SimulateSection(Section):
    details: "SimulateDetails"
    template = "simulate.html"
    helpers = {"simulated": simulate_tables}

    def brief(self) -> Brief:
        deployed = self.details["deploy"]
        finding = f"{counted(len(self.details['scenarios']), 'scenario')} compared agents over time."
        harm, choice = "", Choice("Compare the agents in each scenario.")
        if deployed and deployed["strengths"]:
            harm = _long_run_harm(deployed)
            choice = Choice("Check the assumed effects.")
        return Brief(None, finding, harm, "", [choice], own_headline="No verdict: these are what-ifs.")

    def sentences(self) -> Iterator[str]:
        for name, result in self.details["scenarios"].items():
            yield f"{name}, after {result['steps']:,} steps: {'; '.join(_leading_figures(result))}."
        if deployed := self.details["deploy"]:
            yield from deployment_sentences(deployed)

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.tracks import simulate_figures

        for name, result in self.details["scenarios"].items():
            yield f"figures/scenario_{name}", simulate_figures.scenario_figure(result)
        deployed = self.details["deploy"]
        if deployed and deployed["strengths"]:
            for metric in ("approval_rate", "success_chance"):
                yield f"figures/deploy_{metric}", simulate_figures.trajectories_figure(stated(deployed), metric)
            yield "figures/deploy_strength", simulate_figures.strength_figure(deployed)

    def drawn_parts(self) -> object:
        return self.details["scenarios"], self.details["deploy"]

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"curves": curve_frame(self.details)}


def show_simulation(screen: Console, result: "Comparison") -> None:
    rows = [
        [
            f"{row.metric}, {row.group}" if row.group else row.metric,
            *(f"{size(cell.figure['mean'])} ± {size(cell.figure['se'])}" for cell in row.cells),
        ]
        for row in metric_rows(result)
    ]
    terminal.show_table(screen, [f"mean of {result['runs']:,} runs ± standard error", *result["agents"]], rows)


def _leading_figures(result: "Comparison") -> Iterator[str]:
    for metric in filter(None, (result["utility"], result["gap"])):
        means = {label: agent["metrics"][metric]["mean"] for label, agent in result["agents"].items()}
        values = [f"{size(mean)} ({spoken(label)})" for label, mean in means.items() if not isinstance(mean, list)]
        if values:
            yield f"{spoken(metric)} {series(values, 8)}"


def _long_run_harm(deployed: "Deployment") -> str:
    *_, delivered = stated(deployed)["agents"].values()
    approvals, success = (
        _COURSES[direction(single(delivered["difference"][metric]))] for metric in _GAPS_OF_A_DEPLOYMENT
    )
    return (
        f"With the tabular fix, the long-run gap is {approvals} in approvals, and {success} in the chance of success."
    )


def deployment_sentences(deployed: "Deployment") -> Iterator[str]:
    if not deployed["strengths"]:
        yield f"The tabular models were not deployed: simulate.deploy.effects has none for {deployed['dataset']}."
        return
    result = stated(deployed)
    courses = []
    for name, agent in result["agents"].items():
        first, last = (single(agent["curves"]["approval_gap"], step)["mean"] for step in (0, -1))
        courses.append(f"from {size(first)} to {size(last)} under the {name} model")
    yield (
        f"What if the tabular models ran for {result['steps']} rounds with the stated effects? "
        f"The gap in approvals goes {series(courses)}."
    )

    for metric, name in _GAPS_OF_A_DEPLOYMENT.items():
        by_direction: dict[int, list[str]] = {}
        for one in deployed["strengths"]:
            *_, reweighted = one["agents"].values()
            change = single(reweighted["difference"][metric])
            by_direction.setdefault(direction(change), []).append(f"{one['strength']:g}")
        clauses = [f"{_COURSES[sign]} at strength {series(strengths, 20)}" for sign, strengths in by_direction.items()]
        ending = "so that depends on the assumed effects" if len(clauses) > 1 else "which is every strength tried"
        yield f"With reweighting, the final gap in {name} is {'; '.join(clauses)}, {ending}."
