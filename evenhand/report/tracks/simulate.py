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
from evenhand.report.tracks.simulate_sentences import broken_limits, deployment_sentences, outcomes, planner_sentences
from evenhand.report.tracks.simulate_tables import curve_frame, metric_rows, size, spoken, stated, titled
from evenhand.report.wording import series

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.simulate.results import Comparison, SimulateDetails


class SimulateSection(Section):
    details: "SimulateDetails"
    template = "simulate.html"
    helpers = {"simulated": simulate_tables}

    def brief(self) -> Brief:
        """It leads with what would be a surprise: a fix that widens a gap, or a planner beyond its limit."""
        deployed, scenarios = self.details["deploy"], self.details["scenarios"]
        broken = [f"In {name}, {text}." for name, result in scenarios.items() for text in broken_limits(result)]
        findings = [*broken[:2], f"{counted(len(scenarios), 'scenario')} compared agents over time."]
        harm, choice = "", Choice("Compare the agents in each scenario.")
        if deployed and deployed["strengths"]:
            first, *_ = outcomes(deployed)
            findings.insert(0, first.sentence)
            harm, choice = first.gist, Choice("Check the assumed effects.")
        return Brief(None, " ".join(findings), harm, "", [choice], own_headline="No verdict: these are what-ifs.")

    def sentences(self) -> Iterator[str]:
        if deployed := self.details["deploy"]:
            yield from deployment_sentences(deployed)
        for name, result in self.details["scenarios"].items():
            yield f"{name}, after {result['steps']:,} steps: {'; '.join(_leading_figures(result))}."
            yield from (f"In {name}, {text}" for text in planner_sentences(result))

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.tracks import simulate_figures

        for name, result in self.details["scenarios"].items():
            yield f"figures/scenario_{name}", simulate_figures.scenario_figure(result)
        deployed = self.details["deploy"]
        if deployed and deployed["strengths"]:
            for metric in ("approval_rate", "success_chance"):
                yield (
                    f"figures/deploy_{metric}",
                    simulate_figures.trajectories_figure(titled(deployed, stated(deployed)), metric),
                )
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
    terminal.say(screen, planner_sentences(result))


def _leading_figures(result: "Comparison") -> Iterator[str]:
    limited = [agent["limit"]["gap"] for agent in result["agents"].values() if "limit" in agent]
    for metric in filter(None, dict.fromkeys([result["utility"], result["gap"], *limited])):
        means = {label: agent["metrics"][metric]["mean"] for label, agent in result["agents"].items()}
        values = [f"{size(mean)} ({spoken(label)})" for label, mean in means.items() if not isinstance(mean, list)]
        if values:
            yield f"{spoken(metric)} {series(values, 8)}"
