"""Each slice's figures with their intervals, as a matplotlib figure."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from evenhand.fairness.results import Audit, Summary
from evenhand.fairness.slicing import slice_name
from evenhand.report.canvas import labels
from evenhand.report.charts import AFTER, BEFORE
from evenhand.report.parts import slices_by
from evenhand.report.terms import Terms
from evenhand.report.wording import WITHHELD, sentence_case

MOST_SLICES = 80


class _InlineFigure(Figure):
    """A notebook shows a plain figure only once pyplot has been set up."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def slices_figure(
    audit: Audit,
    summaries: Mapping[str, Summary],
    metrics: Sequence[str],
    by: list[str] | None = None,
    title: str = "Test rows",
) -> Figure:
    """`summaries` has one model or two, by name. The slices are those of the grouping `by`, or of all attributes."""
    by = audit["sensitive"] if by is None else by
    entries = slices_by(audit, by)
    shown = sorted(np.argsort([-entry["rows"] for entry in entries], kind="stable")[:MOST_SLICES])
    styles = [(BEFORE, "s", -0.17), (AFTER, "o", 0.17)] if len(summaries) > 1 else [(AFTER, "o", 0.0)]
    models = {
        name: (slices_by(summary, by), *style) for (name, summary), style in zip(summaries.items(), styles, strict=True)
    }

    figure = _InlineFigure(figsize=(min(11, 3 + 3 * len(metrics)), 1.3 + 0.36 * len(shown)))
    panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for axes, metric in zip(panels, metrics, strict=True):
        for name, (slices, colour, marker, shift) in models.items():
            found = [slices[index]["metrics"][metric] for index in shown]
            value, low, high = np.array([(one["value"], one["low"], one["high"]) for one in found], dtype=float).T
            rows = np.arange(len(shown)) + shift
            axes.errorbar(value, rows, xerr=[value - low, high - value], fmt=marker, color=colour, ms=4, label=name)
        for row, index in enumerate(shown):
            if "withheld" in entries[index]["metrics"].get(metric, {}):
                axes.text(0.5, row, WITHHELD, ha="center", va="center", transform=axes.get_yaxis_transform())
        axes.set_title("Subgroup AUC" if metric == "auc" else sentence_case(Terms.of(audit).title(metric)))
        axes.grid(axis="x")
        axes.locator_params(axis="x", nbins=5)
    panels[0].set_yticks(range(len(shown)), labels(slice_name(entries[index]["slice"]) for index in shown))
    panels[0].set_ylim(len(shown) - 0.5, -0.5)
    if any(summaries):
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    largest = f", the {MOST_SLICES} largest slices" if len(entries) > MOST_SLICES else ""
    figure.suptitle(f"{title}{largest}, with {100 * audit['confidence']:g}% intervals")
    return figure
