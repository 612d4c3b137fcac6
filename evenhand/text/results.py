"""What the text track stores and reports, as types. At run time each is a plain dict."""

from typing_extensions import TypedDict

from evenhand.fairness.results import Audit, Interval, Judged, Report


class Line(TypedDict):
    """One figure over some of the texts, for each model, and its change if there are two."""

    name: str
    of: str
    rows: int
    figures: list[Interval]
    change: Interval | None


class FlipCheck(Judged):
    """`max_flip_rate` as a requirement. The first release stored no `rows` or `not_compared`."""

    bound: float
    of: str
    figure: Interval | None
    rows: int
    not_compared: dict[str, int]


_Class = TypedDict("_Class", {"class": str})


class SensitiveText(_Class):
    """`chances` has, for each model, its probability of `class` for the text and for the twin."""

    model: int
    row: int
    text: str
    twin: str
    label: str | None
    chances: list[list[float]]


class TextFindings(TypedDict):
    models: list[str]
    attribute: str
    by_words: bool
    lines: list[Line]
    collapsed: list[str]
    check: FlipCheck | None
    truncated: int
    sensitive: list[SensitiveText]


class TextAudit(Audit):
    text: TextFindings


class TextReport(TextAudit, Report):
    """What `text-eval` writes."""
