"""Simulation results as rows of figures and as charts, for the page, the terminal and curves.csv."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evenhand.messages.numbers import NO_VALUE, with_minus
from evenhand.report.charts import AFTER, BEFORE, DASHES, PALETTE, Chart, Curve, Key, Panel

if TYPE_CHECKING:
    from evenhand.simulate.results import AtStrength, Comparison, Deployment, OverRuns, SimulateDetails

MOST_GROUPS = 24
Single: TypeAlias = "OverRuns[float | None]"
MOST_PANELS = 24
# Figures below the first would all be printed as 0.000, and those below the second are only what rounding leaves.
TINY, ROUNDING = 0.0005, 1e-14
_OF_MODELS = [BEFORE, AFTER, *(colour for colour in PALETTE if colour not in (BEFORE, AFTER))]
_FIGURE_ENDS = ("mean", "low", "high")


class Cell(NamedTuple):
    """An agent's figure, and its difference from the first agent's."""

    figure: Single
    difference: "Single | None"


class MetricRow(NamedTuple):
    metric: str
    group: str
    cells: list[Cell]

    def size(self, value: float | None) -> str:
        return size(value, (cell.figure["mean"] for cell in self.cells))


def spoken(metric: str) -> str:
    return metric.replace("_", " ")


def size(value: float | None, beside: Iterable[float | None] = ()) -> str:
    """Simulated figures range from rates to counts in the thousands. All that stand `beside` it may be tiny."""
    if value is None:
        return NO_VALUE
    if value == 0:
        return "0"
    if ROUNDING < max((abs(one) for one in beside if one), default=0) < TINY:
        return with_minus(f"{value:.3g}")
    digits = next(digits for least, digits in ((1_000, 0), (10, 1), (0, 3)) if abs(value) >= least)
    return with_minus(f"{round(value, digits) + 0.0:,.{digits}f}")


def group_names(result: "Comparison", count: int) -> list[str]:
    names = result["groups"]
    return names if names and len(names) == count else [f"group {number}" for number in range(count)]


def stated(deployed: "Deployment") -> "AtStrength":
    """The run with the effects at the strength that the user gave them."""
    return next(result for result in deployed["strengths"] if result["strength"] == 1)


def model_titles(deployed: "Deployment") -> dict[str, str]:
    """By the agents' names. The tabular track's own is called what it is."""
    titles = {name: spoken(name) for name in stated(deployed)["agents"]}
    delivered = deployed["delivered"]
    if delivered == "baseline" or (delivered != "reweighted" and delivered in titles):
        return titles | {"reweighted": "delivered"}
    return titles | {"reweighted": delivered}


def titled(deployed: "Deployment", result: "AtStrength") -> "AtStrength":
    titles = model_titles(deployed)
    return {**result, "agents": {titles[name]: agent for name, agent in result["agents"].items()}}


def single(found: "OverRuns[Any]", index: int | None = None) -> Single:
    """The figure of one group or step. Without an `index`, it must be a single figure already."""
    if index is None:
        return found
    return {
        "mean": found["mean"][index],
        "se": found["se"][index],
        "low": found["low"][index],
        "high": found["high"][index],
    }


def metric_rows(result: "Comparison") -> Iterator[MetricRow]:
    """One row for each metric and group."""
    agents = list(result["agents"].values())
    for name, found in agents[0]["metrics"].items():
        groups: list[tuple[int | None, str]] = [(None, "")]
        if isinstance(found["mean"], list):
            groups = list(enumerate(group_names(result, len(found["mean"]))[:MOST_GROUPS]))
        for group, label in groups:
            cells = []
            for agent in agents:
                difference = single(agent["difference"][name], group) if "difference" in agent else None
                cells.append(Cell(single(agent["metrics"][name], group), difference))
            yield MetricRow(name, label, cells)


def direction(difference: Single) -> int:
    """1 or -1 where the interval excludes 0."""
    low, high = difference["low"], difference["high"]
    if low is None or high is None or low * high <= 0:
        return 0
    return 1 if low > 0 else -1


def curve_frame(details: "SimulateDetails") -> pd.DataFrame:
    """One row for each scenario, agent, metric, group and step."""
    results: dict[str, Comparison] = dict(details["scenarios"])
    if deployed := details["deploy"]:
        results |= {f"deploy at {one['strength']:g}": one for one in deployed["strengths"]}
    rows = []
    for scenario, result in results.items():
        for label, agent in result["agents"].items():
            for metric, found in agent["curves"].items():
                # By figure, step and, for some metrics, group.
                figures = np.array([found["mean"], found["se"], found["low"], found["high"]], dtype=float)
                groups = group_names(result, figures.shape[2]) if figures.ndim == 3 else [""]
                for group, by_step in zip(groups, np.atleast_3d(figures).T, strict=True):
                    for step, four in zip(result["marks"], by_step, strict=True):
                        rows.append((scenario, label, metric, group, step, *four))
    return pd.DataFrame(rows, columns=["scenario", "agent", "metric", "group", "step", "mean", "se", "low", "high"])


# Charts


def all_charts(details: "SimulateDetails") -> Iterator[tuple[str, Chart]]:
    """Each with the name of its file."""
    for name, result in details["scenarios"].items():
        yield f"scenario_{name}", _scenario(result)
    if (deployed := details["deploy"]) and deployed["strengths"]:
        for metric in ("approval_rate", "success_chance"):
            yield f"deploy_{metric}", _trajectories(titled(deployed, stated(deployed)), metric)
        yield "deploy_strength", _by_strength(deployed)


def _curve(across: Sequence[float], found: Any, colour: str, group: int | None = None, style: str = "-") -> Curve:
    mean, low, high = ([step if group is None else step[group] for step in found[end]] for end in _FIGURE_ENDS)
    return Curve(across, mean, colour, style, low, high)


def _scenario(result: "Comparison") -> Chart:
    """Colours are agents and line styles are groups. A metric of more groups than that allows is in the table."""
    keys = [Key(name, colour) for name, colour in zip(result["agents"], cycle(PALETTE), strict=False)]
    first, *_ = result["agents"].values()
    counts = {name: len(one["mean"]) if isinstance(one["mean"], list) else 0 for name, one in first["metrics"].items()}
    shown = {name: count for name, count in counts.items() if count <= len(DASHES)}
    panels = []
    for name, count in shown.items():
        styles = list(zip(range(count) if count else [None], DASHES, strict=False))
        curves = [
            _curve(result["marks"], result["agents"][key.name]["curves"][name], key.colour, group, style)
            for key in keys
            for group, style in styles
        ]
        panels.append(Panel(spoken(name), "step", curves))
    if len(groups := group_names(result, max(shown.values(), default=0))) > 1:
        keys += [Key(name, "#555555", style) for name, style in zip(groups, DASHES, strict=False)]
    return Chart(panels, keys)


def _models(result: "Comparison") -> list[Key]:
    return [Key(name, colour) for name, colour in zip(result["agents"], _OF_MODELS, strict=False)]


def _trajectories(result: "Comparison", metric: str) -> Chart:
    keys, panels = _models(result), []
    for group, name in enumerate((result["groups"] or [])[:MOST_PANELS]):
        courses = ((result["agents"][key.name]["curves"][metric], key.colour) for key in keys)
        panels.append(Panel(name, "round", [_curve(result["marks"], *course, group) for course in courses]))
    return Chart(panels, keys, f"What-if: each group's {spoken(metric)} under the stated effects", is_shared=True)


def _by_strength(deployed: "Deployment") -> Chart:
    results = [titled(deployed, result) for result in deployed["strengths"]]
    keys, strengths, panels = _models(results[0]), [one["strength"] for one in results], []
    for metric in ("approval_gap", "success_chance_gap", "successes", "failures"):
        curves = []
        for key in keys:
            found: list[Any] = [result["agents"][key.name]["metrics"][metric] for result in results]
            curves.append(_curve(strengths, {end: [one[end] for one in found] for end in _FIGURE_ENDS}, key.colour))
        when = "at the end" if "gap" in metric else "per head"
        panels.append(Panel(f"{spoken(metric)}, {when}", "strength of the effects", curves))
    return Chart(panels, keys)
