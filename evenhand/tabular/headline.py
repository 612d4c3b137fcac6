"""The few figures by which every tabular model is shown, whatever it was trained for."""

from typing import cast

from typing_extensions import TypedDict

from evenhand.core.results import DIGITS
from evenhand.fairness.measurement import measure
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure, Summary, find_parity
from evenhand.fairness.settings import AuditSpec
from evenhand.fairness.summaries import summarise


class Headline(TypedDict):
    """Gaps are ranges over the intersection of all attributes. None marks a figure that is undefined."""

    auc: float | None
    accuracy: float | None
    bpsn_range: float | None
    demographic_parity: float | None
    equal_opportunity: float | None
    equalised_odds: float | None


def headline(summary: Summary, attributes: list[str]) -> Headline:
    parity = find_parity(summary, attributes)
    bpsn_ranges = [gap["range"] for gap in summary["gaps"] if gap["metric"] == "bpsn_auc" and gap["by"] == attributes]
    return Headline(
        auc=rounded(summary["overall"]["auc"]),
        accuracy=rounded(summary["overall"]["accuracy"]),
        bpsn_range=rounded(bpsn_ranges[0]) if bpsn_ranges else None,
        demographic_parity=rounded(parity["demographic_parity"]["difference"]),
        equal_opportunity=rounded(parity["equal_opportunity"]["difference"]),
        equalised_odds=rounded(parity["equalised_odds"]["difference"]),
    )


def measure_headline(predictions: Predictions, settings: AuditSpec | None = None) -> Headline:
    settings = settings or AuditSpec()
    return headline(summarise(measure(predictions, settings), settings), list(predictions.attributes))


def as_figures(found: Headline) -> dict[str, float | None]:
    return cast(dict[str, float | None], found)


def rounded(found: Figure) -> float | None:
    return None if found["value"] is None else round(found["value"], DIGITS)
