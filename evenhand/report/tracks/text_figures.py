"""The text track's data map."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from evenhand.report.charts import PALETTE

if TYPE_CHECKING:
    from evenhand.text.results import DataMap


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
