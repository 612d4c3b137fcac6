"""Line charts in panels. One description gives the PNG file, and the drawing that a page shows on a phone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evenhand.fairness.results import figure
from evenhand.report.charts import Axis

# Matplotlib's line styles, with the same as SVG's dashes.
DASHES = {"-": "none", "--": "6 3", ":": "1.5 2.5", "-.": "6 2 1.5 2"}
MOST_POINTS = 100
Values = Sequence[float | None]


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
