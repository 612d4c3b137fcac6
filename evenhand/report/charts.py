"""The geometry of the charts on a page. The browser draws them, so any script and any length of name works."""

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS, METRICS
from evenhand.fairness.results import Audit, Figure, Gap, Interval, Part, Period, SliceResult, figure, no_figure
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import slice_name
from evenhand.messages.numbers import with_minus
from evenhand.report.brief.content import Picture
from evenhand.report.parts import gap_entry, key_metrics, of_slices, slices_by
from evenhand.report.sentences.verdict import title_of_rule
from evenhand.report.wording import Terms, sentence_case

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555"]
BEFORE, AFTER = "#E69F00", "#0072B2"
FOUR_FIFTHS = 0.8
# Matplotlib's line styles, with the same as SVG's dashes.
DASHES = {"-": "none", "--": "6 3", ":": "1.5 2.5", "-.": "6 2 1.5 2"}
MOST_POINTS = 100
Values = Sequence[float | None]
MOST_TICKS = 5
# Times a line's usual interval.
MOST_WIDTHS = 3
# Yellow is too faint for a line on white.
COLOURS = [colour for colour in PALETTE if colour != "#F0E442"]
_ABSENT = no_figure("it has no rows in this period")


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


# Line charts in panels. One description gives the PNG file, and the drawing that a page shows on a phone.


class Key(NamedTuple):
    """A line of the legend."""

    name: str
    colour: str
    style: str = "-"


class Curve(NamedTuple):
    """`low` and `high` are the edges of its band, if it has one."""

    across: Sequence[float]
    values: Values
    colour: str
    style: str = "-"
    low: Values = ()
    high: Values = ()


class Panel(NamedTuple):
    title: str
    across: str
    curves: list[Curve]


class Chart(NamedTuple):
    """With `is_shared`, all panels have one scale."""

    panels: list[Panel]
    keys: list[Key]
    title: str = ""
    is_shared: bool = False

    def frames(self) -> Iterator["Frame"]:
        everything = [curve for panel in self.panels for curve in panel.curves]
        return (Frame(panel, everything if self.is_shared else panel.curves) for panel in self.panels)


class Frame:
    """A panel's geometry in a square of 100, on a scale that takes in these `curves`."""

    def __init__(self, panel: Panel, curves: list[Curve]) -> None:
        self.panel = panel
        levels = (one for curve in curves for one in (*curve.values, *curve.low, *curve.high) if one is not None)
        self.axis = Axis(figure(one, one, one) for one in levels)
        steps = [step for curve in curves for step in curve.across]
        self.first, self.last = min(steps, default=0), max(steps, default=1)

    def up(self, value: float) -> float:
        return round(100 - 100 * self.axis.share(value), 1)

    def _points(self, across: Sequence[float], values: Values) -> list[str]:
        known = [(step, value) for step, value in zip(across, values, strict=False) if value is not None]
        kept = [*known[: -1 : 1 + len(known) // MOST_POINTS], *known[-1:]]
        return [f"{100 * (step - self.first) / (self.last - self.first or 1):.3g},{self.up(one)}" for step, one in kept]

    def line(self, curve: Curve) -> str:
        return " ".join(self._points(curve.across, curve.values))

    def band(self, curve: Curve) -> str:
        return " ".join([*self._points(curve.across, curve.low), *self._points(curve.across, curve.high)[::-1]])


# Charts over time


class TrendLine(NamedTuple):
    """A figure for each period."""

    name: str
    colour: str
    figures: list[Figure]

    @property
    def points(self) -> list[tuple[int, Interval]]:
        return [(position, found) for position, found in enumerate(self.figures) if found["value"] is not None]


class Trend(NamedTuple):
    """`alarm` is the position of the period in which it rang."""

    title: str
    caption: str
    periods: list[str]
    lines: list[TrendLine]
    axis: Axis
    alarm: int | None = None

    def across(self, position: float) -> str:
        return f"{100 * (position + 0.5) / len(self.periods):.2f}%"

    def up(self, value: float) -> str:
        return f"{100 - 100 * self.axis.share(value):.2f}%"

    @property
    def ticks(self) -> range:
        step = math.ceil(len(self.periods) / MOST_TICKS)
        return range(step // 2, len(self.periods), step)


def trends(audit: Audit) -> Iterator[Trend]:
    """Each rule's worst figure, and then each attribute's groups in the metric that matters most."""
    periods = audit["periods"]
    names = [period["period"] for period in periods]
    for index, requirement in enumerate(audit["requirements"]):
        line = _line("", COLOURS[0], [_figure_of_rule(period, index) for period in periods])
        rang = requirement["watch"]["alarm"]
        caption = "The rule's worst figure in each period, with its interval. The dashed line is the limit."
        axis = Axis(line.figures, requirement["bound"])
        yield Trend(
            sentence_case(title_of_rule(audit, parse_rule(requirement["rule"]))),
            caption,
            names,
            [line],
            axis,
            None if rang is None else names.index(rang),
        )
    for metric in of_slices(key_metrics(audit, audit))[:1]:
        for attribute in audit["sensitive"]:
            lines, left_out = _groups(audit, periods, attribute, metric)
            caption = "Each group's figure in each period, with its interval."
            caption += f" Groups that are not counted, or beyond the {len(COLOURS)} largest, are left out." * left_out
            axis = Axis(found for line in lines for found in line.figures)
            yield Trend(f"{sentence_case(Terms.of(audit).title(metric))} by {attribute}", caption, names, lines, axis)


def _line(name: str, colour: str, figures: list[Figure]) -> TrendLine:
    """Without the periods that have far too few rows, such as one that has just begun: they would set the scale."""
    widths = [None if found["value"] is None else found["high"] - found["low"] for found in figures]
    widest = MOST_WIDTHS * statistics.median([width for width in widths if width is not None] or [0])
    kept = (_ABSENT if width is None or width > widest else found for found, width in zip(figures, widths, strict=True))
    return TrendLine(name, colour, list(kept))


def _figure_of_rule(period: Period, index: int) -> Figure:
    found = period["rules"][index]
    if found["value"] is None or found["low"] is None or found["high"] is None:
        return _ABSENT
    return figure(found["value"], found["low"], found["high"])


def _groups(audit: Audit, periods: Sequence[Period], attribute: str, metric: str) -> tuple[list[TrendLine], bool]:
    entries = slices_by(audit, [attribute])
    drawn = sorted((one for one in entries if "excluded" not in one), key=lambda one: -one["rows"])[: len(COLOURS)]

    def in_period(period: Period, name: str) -> Figure:
        parts: list[Part] = [period, *([period["labelled"]] if "labelled" in period else [])]
        found = (
            one["metrics"][metric] for part in parts for one in part["slices"] if one["slice"] == {attribute: name}
        )
        return next((one for one in found if one["value"] is not None), _ABSENT)

    names = [slice_name(entry["slice"]) for entry in drawn]
    lines = [
        _line(name, colour, [in_period(one, name) for one in periods])
        for name, colour in zip(names, COLOURS, strict=False)
    ]
    return lines, len(drawn) < len(entries)
