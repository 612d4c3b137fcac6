"""The text track's figures."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from evenhand.report.charts import AFTER, PALETTE

if TYPE_CHECKING:
    from evenhand.text.results import CurveStep, DataMap


def data_map_figure(found: "DataMap") -> Figure:
    figure = Figure(figsize=(10, 3.8))
    axes = figure.subplots()
    points = {name: np.array(values) for name, values in found["points"].items()}
    place = np.array([points["variability"], points["confidence"]])
    for code, (one, marker) in enumerate(zip(found["kinds"], "o^s", strict=True)):
        label = f"{one['kind']} ({one['rows']:,})"
        axes.plot(*place[:, points["kind"] == code], marker, color=PALETTE[code], ms=3.5, alpha=0.7, label=label)
    axes.plot(*place[:, points["changed"]], "o", color="black", mfc="none", mew=0.6, ms=7, label="answer changed")
    axes.set(xlabel="variability over epochs", ylabel="confidence in the label", ylim=(-0.03, 1.03))
    figure.legend(loc="outside right upper")
    return figure


def learning_figure(curve: list["CurveStep"]) -> Figure:
    figure = Figure(figsize=(10, 2.6))
    lines = {
        "Chance of the right label": [point["right_chance"] for point in curve],
        "Chance of a flip": [point["flip_chance"] for point in curve],
    }
    for axes, (title, chances) in zip(figure.subplots(1, 2), lines.items(), strict=True):
        axes.plot([point["step"] for point in curve], chances, color=AFTER)
        if not curve:
            axes.text(0.5, 0.5, "This model was not debiased step by step", ha="center", transform=axes.transAxes)
        axes.set(title=f"{title}, training rows", xlabel="debiasing step", ylim=(0, None))
    return figure
