"""The few figures by which every classifier is shown, whatever it was trained for, and a fix's side effects."""

from typing import TYPE_CHECKING, cast

import numpy as np

from evenhand.core.results import DIGITS
from evenhand.fairness.analyses.estimated.measuring import with_estimated
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.measuring.measurement import measure
from evenhand.fairness.measuring.summaries import summarise
from evenhand.fairness.metrics.rates import BINS, EDGES
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure, Summary, find_parity
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.results import Effects, Headline

if TYPE_CHECKING:
    from evenhand.mitigate.classification.objectives import ClassifierObjective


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
    measurement = with_estimated(measure(predictions, settings), predictions, settings)
    return headline(summarise(measurement, settings), list(predictions.groups))


def as_figures(found: Headline) -> dict[str, float | None]:
    return cast(dict[str, float | None], found)


def rounded(found: Figure) -> float | None:
    return None if found["value"] is None else round(found["value"], DIGITS)


def measure_effects(
    label: np.ndarray,
    score: np.ndarray | None,
    decision: np.ndarray,
    weight: np.ndarray,
    favoured: int,
    objective: "ClassifierObjective",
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


def skill(selected: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """True less false positive rate, which is 0 for any lottery. The last axis has negatives and positives."""
    rates = selected / totals
    return rates[..., 1] - rates[..., 0]


def by_label(values: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The sum for the negatives, and that for the positives."""
    return np.bincount(label.astype(int), values, 2)


def labelled_weights(predictions: Predictions) -> np.ndarray:
    """A row without a label gets none."""
    return predictions.weights * ~lacking(predictions, ["label"])


def skill_kept(before: Predictions, after: Predictions) -> float:
    """The second model's skill as a share of the first's, on the same rows. With several classes, of the mean."""
    had = _skill_of(before)
    return _skill_of(after) / had if had > 0 else 1.0


def _skill_of(predictions: Predictions) -> float:
    if predictions.classes:
        return float(np.nanmean([_skill_of(predictions.of_class(name)) for name in predictions.classes]))
    label, decision, weight = predictions.label, predictions.decision, labelled_weights(predictions)
    assert label is not None
    assert decision is not None
    with np.errstate(invalid="ignore"):
        return float(skill(by_label(decision * weight, label), by_label(weight, label)))
