"""Geometry for the page's charts over time, which the browser draws."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evenhand.fairness.results import Audit, Figure, Interval, Part, Period, figure, no_figure
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import slice_name
from evenhand.report.charts import PALETTE, Axis
from evenhand.report.parts import key_metrics, slices_by
from evenhand.report.terms import Terms
from evenhand.report.verdict_sentences import title_of_rule
from evenhand.report.wording import sentence_case

MOST_TICKS = 5
# Times a line's usual interval.
MOST_WIDTHS = 3
# Yellow is too faint for a line on white.
COLOURS = [colour for colour in PALETTE if colour != "#F0E442"]
_ABSENT = no_figure("it has no rows in this period")


class Line(NamedTuple):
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
    lines: list[Line]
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
    for metric in key_metrics(audit, audit)[:1]:
        for attribute in audit["sensitive"]:
            lines, left_out = _groups(audit, periods, attribute, metric)
            caption = "Each group's figure in each period, with its interval."
            caption += f" Groups that are not counted, or beyond the {len(COLOURS)} largest, are left out." * left_out
            axis = Axis(found for line in lines for found in line.figures)
            yield Trend(f"{sentence_case(Terms.of(audit).title(metric))} by {attribute}", caption, names, lines, axis)


def _line(name: str, colour: str, figures: list[Figure]) -> Line:
    """Without the periods that have far too few rows, such as one that has just begun: they would set the scale."""
    widths = [None if found["value"] is None else found["high"] - found["low"] for found in figures]
    widest = MOST_WIDTHS * statistics.median([width for width in widths if width is not None] or [0])
    kept = (_ABSENT if width is None or width > widest else found for found, width in zip(figures, widths, strict=True))
    return Line(name, colour, list(kept))


def _figure_of_rule(period: Period, index: int) -> Figure:
    found = period["rules"][index]
    if found["value"] is None or found["low"] is None or found["high"] is None:
        return _ABSENT
    return figure(found["value"], found["low"], found["high"])


def _groups(audit: Audit, periods: Sequence[Period], attribute: str, metric: str) -> tuple[list[Line], bool]:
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
