"""The simulation track's charts."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from evenhand.report.charts import AFTER, BEFORE, PALETTE
from evenhand.report.curves import DASHES, Chart, Curve, Key, Panel
from evenhand.report.tracks.simulate_tables import group_names, spoken, stated, titled

if TYPE_CHECKING:
    from evenhand.simulate.results import Comparison, Deployment, SimulateDetails

MOST_PANELS = 24
_OF_MODELS = [BEFORE, AFTER, *(colour for colour in PALETTE if colour not in (BEFORE, AFTER))]
_ENDS = ("mean", "low", "high")


def all_charts(details: "SimulateDetails") -> Iterator[tuple[str, Chart]]:
    """Each with the name of its file."""
    for name, result in details["scenarios"].items():
        yield f"scenario_{name}", _scenario(result)
    if (deployed := details["deploy"]) and deployed["strengths"]:
        for metric in ("approval_rate", "success_chance"):
            yield f"deploy_{metric}", _trajectories(titled(deployed, stated(deployed)), metric)
        yield "deploy_strength", _by_strength(deployed)


def _curve(across: Sequence[float], found: Any, colour: str, group: int | None = None, style: str = "-") -> Curve:
    mean, low, high = ([step if group is None else step[group] for step in found[end]] for end in _ENDS)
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
            curves.append(_curve(strengths, {end: [one[end] for one in found] for end in _ENDS}, key.colour))
        when = "at the end" if "gap" in metric else "per head"
        panels.append(Panel(f"{spoken(metric)}, {when}", "strength of the effects", curves))
    return Chart(panels, keys)
