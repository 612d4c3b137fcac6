"""The simulations' section."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Console

from evenhand.core.errors import counted
from evenhand.report import terminal
from evenhand.report.brief.content import Brief, Choice
from evenhand.report.charts import Chart
from evenhand.report.section import Section
from evenhand.report.tracks.simulate import tables as simulate_tables
from evenhand.report.tracks.simulate.sentences import (
    broken_limits,
    deployment_assumptions,
    deployment_sentences,
    in_place_of_the_first,
    losses_and_gains,
    outcomes,
    picture,
    planner_in_brief,
    planner_sentences,
    shifts,
    shut_out,
    stakes,
    trade_off,
)
from evenhand.report.tracks.simulate.tables import all_charts, curve_frame, metric_rows, stated, titled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from evenhand.simulate.results import Comparison, Deployment, ScenarioResult, SimulateDetails

WHAT_IF = "No verdict: these are what-ifs."


class SimulateSection(Section):
    details: "SimulateDetails"
    template = "simulate.html"
    helpers = {"simulated": simulate_tables}

    @property
    def deployed(self) -> "Deployment | None":
        deployed = self.details["deploy"]
        return deployed if deployed and deployed["strengths"] else None

    def _said_of_each(self, name: str, sentences: Iterator[str]) -> list[str]:
        scenarios = self.details["scenarios"]
        if len(scenarios) == 1 and not self.deployed:
            return list(sentences)
        agents = tuple(scenarios[name]["agents"]) if name in scenarios else ()
        return [f"In {name}, {one if one.startswith(agents) else _run_on(one)}" for one in sentences]

    def _alarms(self) -> list[str]:
        """Every group that is shut out, and the first planners that are beyond their limits."""
        scenarios = self.details["scenarios"].items()
        found = [one for name, result in scenarios for one in self._said_of_each(name, shut_out(result))]
        if deployed := self.deployed:
            found += self._said_of_each("the run of your own models", shut_out(titled(deployed, stated(deployed))))
        broken = [one for name, result in scenarios for one in self._said_of_each(name, broken_limits(result))]
        return found + broken[:2]

    def brief(self) -> Brief:
        """It is about the user's own models if they ran, and otherwise about the agent under which most groups lose."""
        scenarios, alarms = self.details["scenarios"], self._alarms()
        choices = [Choice("Check the assumptions that the page lists: every figure rests on them.")]
        result: Comparison
        planned, doubts = list[str](), list[str]()
        if deployed := self.deployed:
            outcome, *_ = outcomes(deployed)
            result, label, finding = titled(deployed, stated(deployed)), outcome.model, outcome.sentence
            caveats = deployment_assumptions(deployed)[:1]
        elif scenarios:
            agents = [(name, label) for name, one in scenarios.items() for label in one["agents"]]
            name, label = max(agents, key=lambda pair: _concern(scenarios[pair[0]], pair[1]))
            result, caveats = scenarios[name], scenarios[name]["assumptions"][:1]
            where = f" in {name}" * (len(scenarios) > 1)
            finding = f"After {counted(result['steps'], 'step')}{where}, {trade_off(result, label)}"
            planned, doubts = planner_in_brief(result, label)
        else:
            return Brief(None, list(islice(self.sentences(), 1)), [], "", choices, own_headline=WHAT_IF)
        harms = losses_and_gains(result, label, most=1) if "difference" in result["agents"][label] else []
        if others := len(scenarios) - (not deployed):
            choices.append(Choice(f"See the page for who gains and loses in {counted(others, 'more scenario')}."))
        return Brief(
            None,
            [finding, *alarms] if deployed else [*alarms, finding, *planned],
            harms,
            "",
            choices,
            picture(result, label),
            (*filter(None, [self.stale]), *doubts, *(f"Assumed: {_run_on(one)}" for one in caveats)),
            own_headline=WHAT_IF,
        )

    def assumptions(self) -> dict[str, list[str]]:
        """By scenario."""
        found = {"Your own models": deployment_assumptions(self.deployed)} if self.deployed else {}
        return found | {name: one["assumptions"] for name, one in self.details["scenarios"].items()}

    def sentences(self) -> Iterator[str]:
        if deployed := self.details["deploy"]:
            yield from deployment_sentences(deployed)
        for name, result in self.details["scenarios"].items():
            yield from self._said_of_each(name, _findings(result))

    def show(self, screen: Console) -> None:
        terminal.show_brief(screen, self.brief())

    @cached_property
    def charts(self) -> dict[str, Chart]:
        return dict(all_charts(self.details))

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from evenhand.report.figures import chart_figure

        return ((f"figures/{name}", chart_figure(chart)) for name, chart in self.charts.items())

    def drawn_parts(self) -> object:
        return self.details["scenarios"], self.details["deploy"]

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"curves": curve_frame(self.details)}


def _run_on(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def _concern(result: "Comparison", label: str) -> tuple[int, bool, bool]:
    """How many groups lose. Among equals, a planner comes before a fixed rule, and that before other agents."""
    agent = result["agents"][label]
    is_planned = "against_fixed" in agent
    if "difference" not in agent:
        return (0 if is_planned else -1), is_planned, False
    return len({one.group for one in shifts(result, label) if one.sign < 0}), is_planned, "rule" in agent


def _findings(result: "Comparison") -> Iterator[str]:
    yield from shut_out(result)
    first, *others = result["agents"]
    for label in others:
        yield trade_off(result, label)
        if stakes(result):
            yield in_place_of_the_first(result, label)
    if not others:
        yield trade_off(result, first)
    yield from planner_sentences(result)


def show_simulation(screen: Console, result: "ScenarioResult") -> None:
    """The figures for everyone together, and in words those of the groups."""
    rows = [
        [row.metric, *(f"{row.size(cell.figure['mean'])} ± {row.size(cell.figure['se'])}" for cell in row.cells)]
        for row in metric_rows(result)
        if not row.group
    ]
    terminal.show_table(screen, [f"mean of {result['runs']:,} runs ± standard error", *result["agents"]], rows)
    assumed = [f"Assumed: {_run_on(one)} The page lists the rest." for one in result["assumptions"][:1]]
    fates = [in_place_of_the_first(result, label) for label in list(result["agents"])[1:] if stakes(result)]
    terminal.say(screen, [*shut_out(result), *fates, *planner_sentences(result), *assumed])
