"""Experiments as points: validation performance against the gap."""

import pandas as pd
from matplotlib.figure import Figure

from evenhand.report.canvas import labels
from evenhand.report.charts import AFTER
from evenhand.report.wording import TITLES

ALL_NAMED_UP_TO = 12


def experiments_figure(runs: pd.DataFrame, performance: str, gap: str, *, is_ratio: bool) -> Figure:
    figure = Figure(figsize=(8, 4.5))
    axes = figure.subplots()
    best = runs[runs["unbeaten"]]
    beaten = runs[~runs["unbeaten"]]
    axes.plot(
        best["gap"], best["performance"], "o-", color=AFTER, drawstyle="steps-post", lw=1, label="nothing beats it"
    )
    axes.plot(beaten["gap"], beaten["performance"], "o", color="#555555", mfc="none", label="beaten on both counts")
    names = (runs if len(runs) <= ALL_NAMED_UP_TO else best).groupby(["gap", "performance"])["name"].agg(", ".join)
    for point, label in zip(names.index, labels(names), strict=True):
        axes.annotate(label, point, xytext=(5, 5), textcoords="offset points", size=8)
    axes.set(
        xlabel=TITLES[gap] if is_ratio else f"gap: {TITLES[gap.removesuffix('_gap')]}",
        ylabel=TITLES[performance],
        title=f"Validation rows. Up and to the {'right' if is_ratio else 'left'} is better.",
    )
    axes.margins(0.2)
    axes.set_xlim(left=max(axes.get_xlim()[0], 0))
    axes.grid()
    figure.legend(loc="outside lower center", ncols=2)
    return figure
