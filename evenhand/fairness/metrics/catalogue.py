"""The metrics: what each one means, what it needs, and which end of it harms a group."""

from dataclasses import dataclass
from typing import Literal

from evenhand.fairness.predictions import Predictions


@dataclass(frozen=True)
class Metric:
    """`high_means` says what a high value does to a slice: it is served better, or selected more or less."""

    title: str
    needs: tuple[str, ...]
    high_means: Literal["better", "selected more", "selected less", "nothing"]
    floor: float = 0.0

    def benefit(self, favourable: int) -> int:
        """1 if a high value is good for a slice, -1 if a low one is, 0 if neither."""
        selected = 1 if favourable else -1
        signs = {"better": 1, "selected more": selected, "selected less": -selected, "nothing": 0}
        return signs[self.high_means]


class _Metrics(dict[str, Metric]):
    def __missing__(self, plug_in: str) -> Metric:
        return Metric(plug_in, (), "nothing")


_DECIDED, _RANKED = ("label", "decision"), ("label", "score")
METRICS = _Metrics(
    {
        "selection_rate": Metric("selection rate", ("decision",), "selected more"),
        "tpr": Metric("true positive rate", _DECIDED, "selected more"),
        "fpr": Metric("false positive rate", _DECIDED, "selected more"),
        "tnr": Metric("true negative rate", _DECIDED, "selected less"),
        "fnr": Metric("false negative rate", _DECIDED, "selected less"),
        "precision": Metric("precision", _DECIDED, "selected less"),
        "accuracy": Metric("accuracy", _DECIDED, "better"),
        "auc": Metric("AUC", _RANKED, "better"),
        "bpsn_auc": Metric("BPSN AUC", _RANKED, "selected less"),
        "bnsp_auc": Metric("BNSP AUC", _RANKED, "selected more"),
        "calibration_gap": Metric("calibration gap", (*_RANKED, "probability"), "selected less", floor=-1.0),
        "above_median_rate": Metric("share scoring above the median", ("score",), "selected more"),
        "base_rate": Metric("base rate", ("label",), "nothing"),
    }
)
AUCS = ("auc", "bpsn_auc", "bnsp_auc")
NEED_A_BACKGROUND = ("bpsn_auc", "bnsp_auc")

# Each criterion is the worst of the gaps in its metrics.
CRITERIA = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("tpr",),
    "equalised_odds": ("tpr", "fpr"),
    "predictive_parity": ("precision",),
}
# Ratios of the favourable outcome's rate.
IMPACT_RATIOS = {"impact_ratio": "selection_rate", "scoring_ratio": "above_median_rate"}


def unavailable(predictions: Predictions) -> dict[str, str]:
    """The metrics that these predictions can't give, each with the reason."""
    if predictions.classes:
        reasons = dict.fromkeys(METRICS, "it is given for each class")
        reasons["accuracy"] = "it needs labels and decisions"
        return {name: why for name, why in reasons.items() if name != "accuracy" or predictions.correct is None}
    lacking = {need: f"there are no {need}s" for need in (*_RANKED, "decision") if getattr(predictions, need) is None}
    if predictions.score is not None and not 0 <= predictions.score.min() <= predictions.score.max() <= 1:
        lacking["probability"] = "the scores are not probabilities"
    return {
        name: next(lacking[need] for need in metric.needs if need in lacking)
        for name, metric in METRICS.items()
        if lacking.keys() & metric.needs
    }
