"""Figures and names as people read them."""

import textwrap
from collections.abc import Iterable, Mapping

from evenhand.core.errors import printable
from evenhand.core.plugins import short_name
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.results import Check, Figure
from evenhand.messages.figures import NO_VALUE, decimals, for_two_digits, number


class _Titles(dict[str, str]):
    def __missing__(self, plug_in: str) -> str:
        return short_name(plug_in).replace("_", " ")


TITLES = _Titles({name: metric.title for name, metric in METRICS.items()})
TITLES |= {
    "demographic_parity": "demographic parity",
    "equal_opportunity": "equal opportunity",
    "equalised_odds": "equalised odds",
    "predictive_parity": "predictive parity",
    "impact_ratio": "impact ratio",
    "scoring_ratio": "scoring ratio",
    "composite": "composite score",
    "cost_weighted_accuracy": "cost-weighted accuracy",
    "selected_share": "share selected",
    "macro_f1": "macro F1",
    "flip_rate": "flip rate",
    "harmless_flagged": "harmless share flagged",
    "hostile_caught": "hostile share caught",
    "ctf": "counterfactual token fairness gap",
    "bpsn_range": "BPSN AUC range",
}
MEANINGS = {name: metric.meaning for name, metric in METRICS.items()}
MEANINGS |= {
    "impact_ratio": "The group's rate of favourable decisions over the highest group's. The usual floor is 0.8.",
    "scoring_ratio": "The group's share on the favourable side of the median score, over the highest group's.",
}
WITHHELD = "withheld"


def in_hundredths(share: float, signed: bool = False, like: float | None = None) -> str:
    """As per cent or points, with the decimals that `like` needs if that is given."""
    return number(100 * share, signed, for_two_digits(100 * (share if like is None else like), 1))


def value_and_limits(found: Figure | Check, signed: bool = False) -> list[str]:
    ends = found["value"], found["low"], found["high"]
    return [number(end, signed, decimals(*ends)) for end in ends]


def absent(found: Mapping[str, object] | None) -> str:
    """What stands in the place of a figure that has no value."""
    return WITHHELD if found and "withheld" in found else NO_VALUE


def interval(found: Figure | Check | None, signed: bool = False) -> str:
    if not found or found["value"] is None:
        return absent(found)
    value, low, high = value_and_limits(found, signed)
    return f"{value} ({low} to {high})"


def level(metric: str, value: float | None) -> str:
    if value is None or METRICS[metric].unit != "share":
        return number(value)
    return f"{in_hundredths(value)}%"


def amount(metric: str, value: float | None, unit: bool = True) -> str:
    """The size of a gap or a change."""
    if value is None or METRICS[metric].unit != "share":
        return number(value)
    points = in_hundredths(value)
    return f"{points} points" if unit else points


def short_label(text: str) -> str:
    """A user's text, fit for a figure."""
    return "\n".join(textwrap.wrap(printable(text), 38, max_lines=2, placeholder="…"))


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def group(values: Mapping[str, str]) -> str:
    """A slice in running text."""
    return " × ".join(value if _speaks_for_itself(value) else f"{name} {value}" for name, value in values.items())


def _speaks_for_itself(value: str) -> bool:
    """A value such as 0 or (missing) means little without its attribute."""
    is_word = len(value) > 1 and value[0].isalpha()
    return is_word and value.casefold() not in ("yes", "no", "true", "false", "other")


def series(names: Iterable[str], most: int = 4) -> str:
    items = list(dict.fromkeys(names))
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def clipped(text: str, width: int) -> str:
    """Cut between words, unless the first is itself too long."""
    shortened = textwrap.shorten(text, width, placeholder="…")
    return f"{text[:width]}…" if shortened == "…" else shortened
