"""Geometry for the page's interval plots. The browser draws them, so any script and any length of name works."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS, METRICS
from evenhand.fairness.results import Figure, Gap, Part, SliceResult
from evenhand.messages.figures import with_minus
from evenhand.report.brief.content import Picture
from evenhand.report.parts import gap_entry, slices_by

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555"]
BEFORE, AFTER = "#E69F00", "#0072B2"
FOUR_FIFTHS = 0.8


class Axis:
    """Round ticks, at most about five, that take in every interval and the `mark`."""

    def __init__(self, figures: Iterable[Figure], mark: float | None = None) -> None:
        ends = [] if mark is None else [mark]
        for found in figures:
            if found["value"] is not None:
                ends += [found["low"], found["high"]]
        low, high = min(ends, default=0.0), max(ends, default=1.0)

        finest = min(math.floor(math.log10(max(abs(low), abs(high), 1e-6))) + 1, 0)
        steps = (digit * 10.0**power / 100 for power in itertools.count(finest) for digit in (1, 2, 5))
        step = next(step for step in steps if high - low <= 5 * step)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        self.ticks = [index * step for index in range(first, last + 1)]
        self.mark = mark

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def label(self, tick: float) -> str:
        return with_minus(f"{round(tick, 9):,.9f}".rstrip("0").removesuffix("."))

    def at(self, value: float) -> str:
        return f"{100 * self.share(value):.2f}%"


class PlotRow(NamedTuple):
    entry: SliceResult
    before: Figure | None
    after: Figure


class PlotGroup(NamedTuple):
    by: list[str]
    rows: list[PlotRow]
    gap_before: Gap | None
    gap: Gap | None


class IntervalPlot(NamedTuple):
    groups: list[PlotGroup]
    axis: Axis


def interval_plot(part: Part, metric: str) -> IntervalPlot:
    """One metric's slices, by grouping, each with the earlier model's figure where there is one."""
    groups = [_plot_group(part, metric, entry["by"]) for entry in part["parity"]]
    figures = [found for group in groups for row in group.rows for found in (row.before, row.after) if found]
    mark = None
    if metric in IMPACT_RATIOS:
        mark = FOUR_FIFTHS
    elif METRICS[metric].can_be_negative:
        mark = 0.0
    return IntervalPlot(groups, Axis(figures, mark))


def _plot_group(part: Part, metric: str, by: list[str]) -> PlotGroup:
    rows = [PlotRow(entry, None, entry["metrics"][metric]) for entry in slices_by(part, by)]
    gap = gap_entry(part["gaps"], metric, by)
    if "against" not in part:
        return PlotGroup(by, rows, None, gap)
    earlier = part["against"]
    rows = [row._replace(before=old["metrics"][metric]) for row, old in zip(rows, slices_by(earlier, by), strict=True)]
    return PlotGroup(by, rows, gap_entry(earlier["gaps"], metric, by), gap)


class Scale:
    """For the brief's bars, which start at 0."""

    def __init__(self, picture: Picture) -> None:
        ends = [end for bar in picture.bars for end in (bar.before, bar.owed, bar.now["low"], bar.now["high"])]
        known = [end for end in (0.0, picture.limit, *ends) if end is not None]
        self._low, self._width = min(known), max(known) - min(known) or 1.0

    def span(self, start: float, end: float) -> str:
        """As a style."""
        left, width = (min(start, end) - self._low) / self._width, abs(end - start) / self._width
        return f"left:{100 * left:.1f}%;width:{100 * width:.1f}%"
