"""The tracks' own figures, apart from their sections because matplotlib is slow to load."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evenhand.report.charts import PALETTE
from evenhand.report.figures import labels
from evenhand.report.wording import TITLES, sentence_case, short_label

if TYPE_CHECKING:
    from evenhand.mitigate.results import SearchRecord
    from evenhand.report.tracks.recommend.section import Offered
    from evenhand.text.results import DataMap

_MARKERS = {
    "baseline": "s",
    "Kamiran-Calders": "D",
    "ExponentiatedGradient": "^",
    "ThresholdOptimizer": "v",
    "repair": "P",
}


# The tabular track


def notice_figure(text: str) -> Figure:
    figure = Figure(figsize=(8, 0.6))
    figure.suptitle(text)
    return figure


def learning_figure(search: "SearchRecord") -> Figure:
    curve = pd.DataFrame(search["curve"])
    titles = {"reward": "Reward", "performance": sentence_case(TITLES[search["performance"]]), "gap": "Gap"}
    if search["settings"]["objective"] == "requirements":
        titles["gap"] = "Shortfall from a pass"
    figure = Figure(figsize=(10, 2.8))
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        axes.set(title=f"{title} on the training rows", xlabel="episode")
        if curve.empty:
            axes.text(0.5, 0.5, "The agent's weights were not used", ha="center", transform=axes.transAxes)
            continue
        for (phase, points), colour in zip(curve.groupby("phase", sort=False), PALETTE, strict=False):
            axes.plot(points["episode"], points[key], color=colour, label=phase)
        axes.axhline(curve[key][0], color="#555555", ls=":", label="start: Kamiran-Calders weights")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def frontier_figure(search: "SearchRecord") -> Figure:
    tried = pd.DataFrame(search["alternatives"])
    for mark in ("uses_attribute", "chosen", "collapsed"):
        tried[mark] = [bool(one.get(mark)) for one in search["alternatives"]]
    aim, bound = f"the objective: {short_label(search['settings']['objective'])}", search["settings"]["tolerance"]
    if "rules" in tried:
        aim = "shortfall from a pass"
    views = [
        ("gap", search["performance"], aim),
        ("demographic_parity", "accuracy", "demographic parity difference"),
        ("equalised_odds", "accuracy", "equalised odds difference"),
    ]
    views = [view for view in views if view[0] in tried]
    figure = Figure(figsize=(10, 3.6))
    for axes, (across, up, title) in zip(figure.subplots(1, len(views), squeeze=False)[0], views, strict=True):
        _draw_models(axes, tried, tried[[across, up]].to_numpy(dtype=float))
        if across == "gap" and bound is not None:
            axes.axvline(bound, color="#555555", ls=":")
        widest = axes.get_xlim()[1]
        axes.set(xlabel=title, ylabel=TITLES[up], xlim=(-0.05 * widest, 1.03 * widest))
        axes.grid()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle("Every model tried, on the validation rows. Up and to the left is better.")
    return figure


def _draw_models(axes: Axes, tried: pd.DataFrame, points: np.ndarray) -> None:
    methods = dict.fromkeys(["policy gradient", *tried["method"]])
    for method, colour in zip(methods, PALETTE, strict=False):
        is_own = tried["method"] == method
        label = f"{method} (uses the attribute)" if tried["uses_attribute"][is_own].any() else method
        axes.plot(*points[is_own].T, _MARKERS.get(method, "o"), color=colour, ms=5, lw=1, label=label)
    for mark, style in (("chosen", "o"), ("collapsed", "x")):
        if tried[mark].any():
            axes.plot(*points[tried[mark]].T, style, color="black", mfc="none", ms=12, label=mark)


# The text track


def data_map_figure(found: "DataMap") -> Figure:
    """Narrow enough to be read on a phone."""
    figure = Figure(figsize=(4.6, 4.4))
    axes = figure.subplots()
    points = {name: np.array(values) for name, values in found["points"].items()}
    place = np.array([points["variability"], points["confidence"]])
    for code, (one, marker) in enumerate(zip(found["kinds"], "o^s", strict=True)):
        label = f"{one['kind']} ({one['rows']:,})"
        axes.plot(*place[:, points["kind"] == code], marker, color=PALETTE[code], ms=3.5, alpha=0.7, label=label)
    axes.plot(*place[:, points["changed"]], "o", color="black", mfc="none", mew=0.6, ms=7, label="answer changed")
    axes.set(xlabel="variability over epochs", ylabel="confidence in the label", ylim=(-0.03, 1.03))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


# The recommender


def offers_figure(found: "Offered") -> Figure:
    rows = range(len(found.slices))
    figure = Figure(figsize=(10, 1.6 + 0.7 * len(rows) + 0.07 * len(found.items)))
    panels = figure.subplots(2, len(found.shares) // 2, sharex=True, sharey=True).ravel()
    for axes, (title, rates) in zip(panels, found.shares.items(), strict=True):
        starts = rates.cumsum(axis=1) - rates
        bars = [
            axes.barh(rows, rates[:, index], left=starts[:, index], color=item.colour, edgecolor="white")
            for index, item in enumerate(found.items)
        ]
        axes.set(title=title, xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(rows, labels(found.slices))
    names = [f" {name}" for name in labels(item.name for item in found.items)]
    figure.legend(bars, names, loc="outside lower center", ncols=min(len(names), 4))
    figure.suptitle(found.title)
    return figure
