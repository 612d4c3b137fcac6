"""The few figures by which every classifier is shown, whatever it was trained for, and a fix's side effects."""

from typing import cast

import numpy as np
from typing_extensions import TypedDict

from evenhand.core.results import DIGITS
from evenhand.fairness.measuring.measurement import measure
from evenhand.fairness.measuring.summaries import summarise
from evenhand.fairness.metrics.rates import BINS, EDGES
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure, Summary, find_parity
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.requirements import by_label

# PART: The few figures by which every tabular model is shown, whatever it was trained for.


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


# PART: What a fairer model does besides: whom it approves, what its probabilities are worth, and what its errors cost.


class Effects(TypedDict):
    """To be approved is to get the favourable decision, and a bad outcome is one that did not merit it.

    Attributes:
        mean_score: The mean probability of the positive label, whose `real_rate` it should equal.
        calibration_error: The mean distance between probability and rate, over ten equal bands of score.
        bad_among_approved: None where nobody is approved.
        cost_weighted_accuracy: The accuracy itself, where both errors cost the same.
    """

    approval_rate: float
    mean_score: float | None
    real_rate: float
    calibration_error: float | None
    bad_among_approved: float | None
    cost_weighted_accuracy: float


def measure_effects(
    label: np.ndarray,
    score: np.ndarray | None,
    decision: np.ndarray,
    weight: np.ndarray,
    favoured: int,
    objective: ClassifierObjective,
    is_labelled: np.ndarray | bool = True,
) -> Effects:
    """`score` is None where there are no probabilities. A decision may be the chance of being selected.

    The approval rate is of all rows, and the rest of those with a label.
    """
    share = weight * is_labelled / (weight * is_labelled).sum()
    decision = decision.astype(float)
    is_approved = decision if favoured else 1 - decision
    approved = share * is_approved
    is_bad = label != favoured
    performance = objective.performance(by_label(decision * share, label), by_label(share, label))
    return Effects(
        approval_rate=_rounded(np.average(is_approved, weights=weight)),
        mean_score=None if score is None else _rounded(share @ score),
        real_rate=_rounded(share @ label),
        calibration_error=None if score is None else _rounded(_calibration_error(label, score, share)),
        bad_among_approved=_rounded(approved @ is_bad / approved.sum()) if approved.any() else None,
        cost_weighted_accuracy=_rounded(performance),
    )


def _calibration_error(label: np.ndarray, score: np.ndarray, share: np.ndarray) -> float:
    band = np.searchsorted(EDGES[1:-1], score)
    return float(abs(np.bincount(band, share * (score - label), BINS)).sum())


def _rounded(value: np.ndarray | float) -> float:
    return round(float(value), DIGITS)
