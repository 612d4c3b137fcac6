"""Figures and names as people read them."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from evenhand.core.errors import printable
from evenhand.fairness.metrics.catalogue import AUCS, METRICS


class _Titles(dict[str, str]):
    def __missing__(self, plug_in: str) -> str:
        return plug_in.replace("_", " ")


TITLES = _Titles({name: metric.title for name, metric in METRICS.items()})
TITLES |= {
    "demographic_parity": "demographic parity",
    "equal_opportunity": "equal opportunity",
    "equalised_odds": "equalised odds",
    "predictive_parity": "predictive parity",
    "impact_ratio": "impact ratio",
    "scoring_ratio": "scoring ratio",
    "composite": "composite score",
    "macro_f1": "macro F1",
    "flip_rate": "flip rate",
    "ctf": "counterfactual token fairness gap",
    "bpsn_range": "BPSN AUC range",
}
MEANINGS = {
    "selection_rate": "The share of the group that is selected.",
    "tpr": "Of those whose true outcome is positive, the share selected.",
    "fpr": "Of those whose true outcome is negative, the share selected all the same.",
    "tnr": "Of those whose true outcome is negative, the share not selected.",
    "fnr": "Of those whose true outcome is positive, the share missed.",
    "precision": "Of those selected, the share whose true outcome is positive.",
    "accuracy": "The share of decisions that match the true outcome.",
    "auc": "How well scores rank people within the group: 0.5 is chance and 1 is perfect.",
    "bpsn_auc": "How often other groups' positives outscore this group's negatives. Low: it is scored too high.",
    "bnsp_auc": "How often this group's positives outscore other groups' negatives. Low: it is scored too low.",
    "calibration_gap": "The true rate of positives less the mean score. Above 0: the scores understate the group.",
    "above_median_rate": "The share of the group that scores above the median of everyone.",
    "base_rate": "The share of the group whose true outcome is positive.",
    "impact_ratio": "The group's rate of favourable decisions over the highest group's. The usual floor is 0.8.",
    "scoring_ratio": "The group's share on the favourable side of the median score, over the highest group's.",
}
POLICIES = {
    "logged": "as logged",
    "constant": "best constant",
    "greedy": "supervised greedy",
    "lp_optimum": "LP ceiling",
    "ppo_unconstrained": "PPO without parity",
    "ppo": "PPO",
    "feedback_unconstrained": "feedback without parity",
    "feedback": "feedback",
}
NO_VALUE = "–"


def number(value: float | None, signed: bool = False) -> str:
    if value is None:
        return NO_VALUE
    return f"{round(value, 3) + 0.0:{'+' if signed else ''}.3f}".replace("-", "−")


def interval(found: Mapping[str, Any] | None, signed: bool = False) -> str:
    if not found or found["value"] is None:
        return NO_VALUE
    return f"{number(found['value'], signed)} ({number(found['low'], signed)} to {number(found['high'], signed)})"


def level(metric: str, value: float) -> str:
    return number(value) if metric in AUCS else f"{value:.1%}".replace("-", "−")


def amount(metric: str, value: float, unit: bool = True) -> str:
    """The size of a gap or a change."""
    return number(value) if metric in AUCS else f"{100 * value:.1f}{' points' if unit else ''}".replace("-", "−")


def title(metric: str, place: str = "") -> str:
    return f"{TITLES[metric]} {place}".strip()


def short_label(text: str) -> str:
    """A user's text, fit for a figure."""
    return "\n".join(textwrap.wrap(printable(text), 38, max_lines=2, placeholder="…"))


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def group(values: Mapping[str, str]) -> str:
    """A slice in running text. A value such as 0 or (missing) means little without its attribute."""
    return " × ".join(
        value
        if len(value) > 1 and value[0].isalpha() and value.casefold() not in ("yes", "no", "true", "false", "other")
        else f"{name} {value}"
        for name, value in values.items()
    )


def series(names: Iterable[str], most: int = 4) -> str:
    items = list(dict.fromkeys(names))
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
