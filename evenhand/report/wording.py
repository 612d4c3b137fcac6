"""Figures, metrics, decisions and groups as people read them, in the user's own words where there are any."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

from evenhand.core.errors import printable
from evenhand.core.plugins import short_name
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.predictions import OFFERS
from evenhand.fairness.results import Audit, Check, Figure
from evenhand.messages.numbers import NO_VALUE, decimals, for_two_digits, number

WITHHELD = "withheld"
_SELECTED = "selected"
CUT = "…"
# The fewest characters that are kept at each place where two names differ.
FEWEST = 4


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
    "r2": "R²",
    "ndcg": "NDCG",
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


# The user's own words


@dataclass(frozen=True)
class Terms:
    """They are for a report as it is shown, where the selection rate counts the favourable decision.

    Attributes:
        positive: The decision that error rates and scores are about. It is the unfavourable one for a risk flag.
        outcome: The name of a numeric label.
    """

    favourable: str = _SELECTED
    unfavourable: str = "not selected"
    positive: str = _SELECTED
    outcome: str | None = None

    @classmethod
    def of(cls, audit: Audit) -> Self:
        words = audit.get("words", {})
        if (words != OFFERS and "classes" in audit) or audit["task"] == "regression":
            return cls(outcome=words.get("outcome"))
        usual = (_SELECTED, "not selected") if audit["favourable"] else ("not flagged", "flagged")
        good, bad = words.get("favourable", usual[0]), words.get("unfavourable", usual[1])
        return cls(good, bad, good if audit["favourable"] else bad)

    @property
    def negative(self) -> str:
        return self.unfavourable if self.positive == self.favourable else self.favourable

    def title(self, metric: str, place: str = "") -> str:
        return f"{self.own_titles.get(metric, TITLES[metric])} {place}".strip()

    def gap_in(self, metric: str, place: str = "") -> str:
        title = self.title(metric, place)
        return title if METRICS[metric].is_of_pairs else f"gap in {title}"

    @property
    def own_titles(self) -> dict[str, str]:
        titles = {} if self.favourable == _SELECTED else {"selection_rate": f"share {self.favourable}"}
        if self.outcome:
            for kind in ("mean", "median"):
                titles[f"{kind}_outcome"] = f"{kind} {self.outcome}"
                titles[f"{kind}_prediction"] = f"{kind} predicted {self.outcome}"
        return titles

    def heading(self, metric: str) -> str:
        """For a narrow column: the name that a rule takes, unless the user has a word for it."""
        return self.favourable if metric == "selection_rate" and self.favourable != _SELECTED else metric

    def meaning(self, metric: str) -> str:
        meaning = MEANINGS.get(metric, "")
        if metric == "selection_rate":
            return meaning.replace(_SELECTED, self.favourable)
        return self.negative.join(part.replace(_SELECTED, self.positive) for part in meaning.split("not selected"))


# Shortening names so that they can still be told apart


def shortened(names: Iterable[str], most: int) -> dict[str, str]:
    """Each name in at most `most` characters, with "…" for what is cut. No two get the same text.

    A name loses its end, unless that is what sets it apart: then it loses what it shares with the others. It runs over
    `most` only where nothing shorter would be distinct.
    """
    short = {name: name if len(name) <= most else name[: most - 1].rstrip() + CUT for name in names}
    for alike in _clashes(short):
        short |= {name: _around(name, _partings(name, alike), most) for name in alike}
    while clashes := _clashes(short):
        short |= {name: name for alike in clashes for name in alike}
    return short


def _clashes(short: dict[str, str]) -> list[list[str]]:
    by_text = defaultdict(list)
    for name, text in short.items():
        by_text[text].append(name)
    return [names for names in by_text.values() if len(names) > 1]


def _partings(name: str, alike: list[str]) -> list[int]:
    """The places at which the name parts from one of the others."""
    places = []
    while len(alike) > 1:
        place = next(at for at, letters in enumerate(zip_longest(*alike)) if len(set(letters)) > 1)
        places.append(place)
        alike = [other for other in alike if other[place : place + 1] == name[place : place + 1]]
    return places


def _around(name: str, places: list[int], most: int) -> str:
    """The start of the name, and as much as fits from the word at each of the places."""
    if len(name) <= most:
        return name
    for width in range(max(most, FEWEST), FEWEST - 1, -1):
        kept = set(range(max(width // 2, FEWEST)))
        for place in places:
            word = name.rfind(" ", 0, min(place, len(name) - 1)) + 1
            start = word if place - word < width else min(place - 1, len(name) - width)
            kept |= set(range(max(start, 0), start + width))
        text = "".join(letter if at in kept else CUT * (at - 1 in kept) for at, letter in enumerate(name))
        if len(text := text.replace(f" {CUT}", CUT)) <= most:
            break
    return text
