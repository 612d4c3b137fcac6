"""The simulation track's figures."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evenhand.report.charts import AFTER, BEFORE, PALETTE
from evenhand.report.tracks.simulate_tables import group_names, spoken, titled
from evenhand.report.wording import short_label

if TYPE_CHECKING:
    from evenhand.simulate.results import Comparison, Deployment, OverRuns

_LINES = ["-", "--", ":", "-."]
MOST_PANELS = 24
_OF_MODELS = [BEFORE, AFTER, *(colour for colour in PALETTE if colour not in (BEFORE, AFTER))]


def _band(
    axes: Axes, across: Any, found: "OverRuns[Any]", colour: str, group: int | None = None, style: str = "-"
) -> None:
    mean, low, high = np.array([found["mean"], found["low"], found["high"]], dtype=float)
    if group is not None:
        mean, low, high = mean[:, group], low[:, group], high[:, group]
    axes.plot(across, mean, color=colour, ls=style, lw=1.3)
    axes.fill_between(across, low, high, color=colour, alpha=0.18, lw=0)


def _grid(count: int, **shared: Any) -> tuple[Figure, list[Axes]]:
    columns = min(count, 4 if count in (4, 7, 8) else 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(10, 0.7 + 2.2 * rows))
    panels = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _legend(figure: Figure, entries: list[tuple[str, str, str]]) -> None:
    lines = [Line2D([], [], color=colour, ls=style) for _, colour, style in entries]
    # Matplotlib hides a label that starts with an underscore.
    figure.legend(
        lines, [f" {short_label(name)}" for name, _, _ in entries], loc="outside lower center", ncols=min(len(lines), 6)
    )


def scenario_figure(result: "Comparison") -> Figure:
    """Colours are agents and line styles are groups. A metric of more groups than that allows is in the table."""
    agents = result["agents"]
    first, *_ = agents.values()
    shapes = {name: np.array(found["mean"]).shape[1:] for name, found in first["curves"].items()}
    shown = {name: shape for name, shape in shapes.items() if not shape or shape[0] <= len(_LINES)}
    figure, panels = _grid(len(shown))
    for axes, (name, shape) in zip(panels, shown.items(), strict=True):
        for agent, colour in zip(agents.values(), cycle(PALETTE), strict=False):
            for group, style in zip(range(shape[0]) if shape else [None], _LINES, strict=False):
                _band(axes, result["marks"], agent["curves"][name], colour, group, style)
        axes.set(title=short_label(spoken(name)), xlabel="step")
    groups = group_names(result, max((shape[0] for shape in shown.values() if shape), default=0))
    entries = [(name, colour, "-") for name, colour in zip(agents, cycle(PALETTE), strict=False)]
    if len(groups) > 1:
        entries += [(name, "#555555", style) for name, style in zip(groups, _LINES, strict=False)]
    _legend(figure, entries)
    return figure


def trajectories_figure(result: "Comparison", metric: str) -> Figure:
    groups = (result["groups"] or [])[:MOST_PANELS]
    figure, panels = _grid(len(groups), sharey=True)
    for group, (axes, name) in enumerate(zip(panels, groups, strict=True)):
        for agent, colour in zip(result["agents"].values(), _OF_MODELS, strict=False):
            _band(axes, result["marks"], agent["curves"][metric], colour, group)
        axes.set(title=short_label(name), xlabel="round")
        axes.locator_params("x", integer=True, nbins=6)
    _legend(figure, [(name, colour, "-") for name, colour in zip(result["agents"], _OF_MODELS, strict=False)])
    figure.suptitle(f"What-if: each slice's {spoken(metric)} under the stated effects")
    return figure


def strength_figure(deployed: "Deployment") -> Figure:
    results = [titled(deployed, result) for result in deployed["strengths"]]
    metrics = ("approval_gap", "success_chance_gap", "successes", "failures")
    figure, panels = _grid(len(metrics))
    models = list(zip(results[0]["agents"], _OF_MODELS, strict=False))
    for axes, metric in zip(panels, metrics, strict=True):
        for name, colour in models:
            found = [result["agents"][name]["metrics"][metric] for result in results]
            by_strength: OverRuns[Any] = {
                "mean": [one["mean"] for one in found],
                "se": [one["se"] for one in found],
                "low": [one["low"] for one in found],
                "high": [one["high"] for one in found],
            }
            _band(axes, [one["strength"] for one in results], by_strength, colour)
        when = "at the end" if "gap" in metric else "per head"
        axes.set(title=f"{spoken(metric)}, {when}", xlabel="strength of the effects")
    _legend(figure, [(name, colour, "-") for name, colour in models])
    return figure
