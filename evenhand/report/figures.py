"""Figures that matplotlib draws, and how they are styled and written. It is slow to load, so import this late."""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D

from evenhand.core import ownership, storage
from evenhand.core.errors import printable
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import Audit, Summary
from evenhand.fairness.slicing import slice_name
from evenhand.report.charts import AFTER, BEFORE, Chart
from evenhand.report.parts import slices_by
from evenhand.report.wording import TITLES, WITHHELD, Terms, sentence_case, shortened

MOST_SLICES = 80
ALL_NAMED_UP_TO = 12
LABEL_WIDTH = 38
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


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
        xlabel=TITLES[gap] if is_ratio or METRICS[gap].is_of_pairs else f"gap: {TITLES[gap.removesuffix('_gap')]}",
        ylabel=TITLES[performance],
        title=f"Validation rows. Up and to the {'right' if is_ratio else 'left'} is better.",
    )
    axes.margins(0.2)
    axes.set_xlim(left=max(axes.get_xlim()[0], 0))
    axes.grid()
    figure.legend(loc="outside lower center", ncols=2)
    return figure


# The house style


@contextmanager
def styled(texts: Iterable[str]) -> Iterator[None]:
    """The house style, with fonts for these texts."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(_STYLE | {"font.family": _fonts_for(texts)}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def labels(names: Iterable[str]) -> list[str]:
    """Users' names, each on about two lines, and no two alike."""
    texts = list(map(printable, names))
    short = shortened(texts, 2 * LABEL_WIDTH - 8)
    return [textwrap.fill(short[text], LABEL_WIDTH) for text in texts]


def chart_figure(chart: Chart) -> Figure:
    count = len(chart.panels)
    columns = min(count, 4 if count in (4, 7, 8) else 3) or 1
    rows = -(-count // columns) or 1
    figure = Figure(figsize=(10, 0.7 + 2.2 * rows))
    grid = figure.subplots(rows, columns, squeeze=False, sharey=chart.is_shared).ravel()
    for spare in grid[count:]:
        spare.remove()
    for axes, panel, title in zip(grid, chart.panels, labels(one.title for one in chart.panels), strict=False):
        for curve in panel.curves:
            axes.plot(curve.across, np.array(curve.values, dtype=float), color=curve.colour, ls=curve.style, lw=1.3)
            if curve.low:
                low, high = np.array([curve.low, curve.high], dtype=float)
                axes.fill_between(curve.across, low, high, color=curve.colour, alpha=0.18, lw=0)
        axes.set(title=title, xlabel=panel.across)
        is_whole = all(step % 1 == 0 for curve in panel.curves for step in curve.across)
        axes.locator_params("x", integer=is_whole, nbins=6)
    if chart.keys:
        lines = [Line2D([], [], color=key.colour, ls=key.style) for key in chart.keys]
        # Matplotlib hides a label that starts with an underscore.
        names = [f" {name}" for name in labels(key.name for key in chart.keys)]
        figure.legend(lines, names, loc="outside lower center", ncols=min(len(lines), 4 if len(lines) > 6 else 6))
    if chart.title:
        figure.suptitle(chart.title)
    return figure


def write_png(path: Path, figure: Figure, *, force: bool = False) -> None:
    """Under a name that the user chooses."""
    with ownership.together(force=force), ownership.draft(ownership.Output(path, "figure")) as draft:
        save_png(draft, figure)


def save_png(path: Path, figure: Figure) -> None:
    with storage.writing(path) as file:
        # Without the library's version, so that the same figure gives the same bytes.
        figure.savefig(file, format="png", dpi=130, metadata={"Software": None})


def _fonts_for(texts: Iterable[str]) -> list[str]:
    """Matplotlib's own font, then installed ones for any characters that it lacks."""
    lacking = {ord(character) for text in texts for character in text if not character.isascii()}
    chosen = []
    fonts = sorted(
        font_manager.fontManager.ttflist,
        key=lambda font: (font.name != "DejaVu Sans", "Sans" not in font.name, font.name),
    )
    for font in fonts:
        if not lacking:
            break
        is_plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if is_plain and (found := lacking & FT2Font(font.fname).get_charmap().keys()):
            lacking -= found
            chosen.append(font.name)
    return list(dict.fromkeys(["DejaVu Sans", *chosen]))
