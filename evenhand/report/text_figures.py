"""The text track's figures."""

import numpy as np
from matplotlib.figure import Figure

from evenhand.report.charts import AFTER, PALETTE
from evenhand.report.text_sentences import Part


def data_map_figure(details: Part) -> Figure:
    found, figure = details["analysis"]["data_map"], Figure(figsize=(10, 3.8))
    points, axes = {name: np.array(values) for name, values in found["points"].items()}, figure.subplots()
    place = np.array([points["variability"], points["confidence"]])
    for code, (one, marker) in enumerate(zip(found["kinds"], "o^s", strict=True)):
        label = f"{one['kind']} ({one['rows']:,})"
        axes.plot(*place[:, points["kind"] == code], marker, color=PALETTE[code], ms=3.5, alpha=0.7, label=label)
    axes.plot(*place[:, points["changed"]], "o", color="black", mfc="none", mew=0.6, ms=7, label="answer changed")
    axes.set(xlabel="variability over epochs", ylabel="confidence in the label", ylim=(-0.03, 1.03))
    figure.legend(loc="outside right upper")
    return figure


def debiasing_figure(details: Part) -> Figure:
    curve, figure = details["debias"]["curve"] or [], Figure(figsize=(10, 2.6))
    titles = {"right_chance": "Chance of the right label", "flip_chance": "Chance of a flip"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        axes.plot([point["step"] for point in curve], [point[key] for point in curve], color=AFTER)
        if not curve:
            axes.text(0.5, 0.5, "This model has no record of debiasing", ha="center", transform=axes.transAxes)
        axes.set(title=f"{title}, training rows", xlabel="debiasing step", ylim=(0, None))
    return figure
