"""The families of metrics, and the fairness criteria that are made of them."""

from collections.abc import Mapping

from evenhand.core.plugins import import_object
from evenhand.fairness.metrics.aucs import Aucs
from evenhand.fairness.metrics.family import Design, Family, Metric
from evenhand.fairness.metrics.rates import Rates
from evenhand.fairness.predictions import Predictions

_FAMILIES = [
    "evenhand.fairness.metrics.aucs:Aucs",
    "evenhand.fairness.metrics.rates:Rates",
    "evenhand.fairness.metrics.numbers:Numbers",
    "evenhand.fairness.metrics.quantiles:Quantiles",
    "evenhand.fairness.metrics.exposure:Exposure",
]  # fmt: skip
FAMILIES: list[type[Family]] = [import_object(path) for path in _FAMILIES]


class _Metrics(dict[str, Metric]):
    """A stored report may name a plug-in that is not installed here."""

    def __missing__(self, plug_in: str) -> Metric:
        return Metric(plug_in.replace("_", " "), "", (), "nothing", unit="own", task=None)


def _place_in_reports(entry: tuple[str, Metric]) -> int:
    """Metrics of decisions come first, then those of scores against labels, then the rest."""
    _, metric = entry
    if metric.task == "regression":
        return 3
    if "decision" in metric.needs:
        return 0
    return 1 if "label" in metric.needs and "score" in metric.needs else 2


METRICS = _Metrics(sorted((entry for family in FAMILIES for entry in family.metrics.items()), key=_place_in_reports))
# Those that go by the order of the rows' own numbers.
OF_ROWS = frozenset(name for family in FAMILIES if family.needs_rows for name in family.metrics)

# Each criterion is the worst of the gaps in its metrics.
CRITERIA = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("tpr",),
    "equalised_odds": ("tpr", "fpr"),
    "predictive_parity": ("precision",),
}
# Ratios of the favourable outcome's rate.
IMPACT_RATIOS = {"impact_ratio": "selection_rate", "scoring_ratio": "above_median_rate"}
_FOR_TASK = {
    "classification": "it is for yes-or-no decisions or classes, and not for numbers",
    "regression": "it is for numbers, which need `task: regression` (--task regression)",
}
_IN_CHUNKS = "it needs all rows at once, and a folder is read that way only if a rule or `metrics` names it"
_DESIGNS: dict[Design, str] = {
    "count": "counts, or a folder that is read in chunks",
    "weight": "weights",
    "person": "several rows from one person",
    "query": "ranked lists",
    "crossing": "people who share texts",
}


def is_felt(name: str, favourable: int) -> bool:
    """Whether a slice that loses in this metric is worse off.

    Of the rates and AUCs, which mostly repeat each other, a person feels being turned down, being turned down wrongly,
    and being judged less accurately. Any other metric is felt if it has a good direction.
    """
    if name in Rates.metrics or name in Aucs.metrics:
        return name in ("selection_rate", "tpr" if favourable else "fpr", "accuracy", "auc")
    return METRICS[name].benefit(favourable) != 0 and not METRICS[name].is_of_pairs


def suits(metric: Metric, predictions: Predictions) -> bool:
    """Whether it is for this kind of audit. A report does not mention the others."""
    return _misfit(metric, predictions) is None


def _misfit(metric: Metric, predictions: Predictions) -> str | None:
    if metric.task is None:
        return None
    if metric.task != predictions.task:
        return _FOR_TASK[metric.task]
    if "exposure" in metric.needs:
        return "it is for ranked lists, which `query` (--query) names" if predictions.query is None else None
    if "score" in metric.needs and predictions.query is not None:
        return "scores are compared only within a list"
    return None


def unavailable(metrics: Mapping[str, Metric], predictions: Predictions) -> dict[str, str]:
    """Those of the metrics that these predictions can't give, each with the reason."""
    misfits = {name: reason for name, metric in metrics.items() if (reason := _misfit(metric, predictions))}
    if predictions.classes:
        reasons = {name: "it is given for each class" for name in metrics if name != "accuracy"} | misfits
        if predictions.correct is None:
            reasons["accuracy"] = "it needs labels and decisions"
        return reasons

    roles = ("label", "score", "decision", "exposure")
    lacking = {role: f"there are no {role}s" for role in roles if getattr(predictions, role) is None}
    if predictions.relevance is None:
        lacking["relevance"] = "there is no label to say how relevant a row is"
    if predictions.score is not None and not predictions.has_probabilities:
        lacking["probability"] = "the scores are not probabilities"
    needed = {name: metric.given(predictions).needs for name, metric in metrics.items()}
    unmet = {name: [need for need in needs if need in lacking] for name, needs in needed.items()}
    return _not_allowed_for(predictions) | {name: lacking[needs[0]] for name, needs in unmet.items() if needs} | misfits


def _not_allowed_for(predictions: Predictions) -> dict[str, str]:
    """A family that took weighted or counted entries for plain rows could give a wrong pass."""
    present = [design for design in _DESIGNS if getattr(predictions, design) is not None]
    reasons = dict.fromkeys(OF_ROWS, _IN_CHUNKS) if predictions.moments else {}
    for family in FAMILIES:
        if ignored := [design for design in present if design not in family.allows_for]:
            reasons |= dict.fromkeys(family.metrics, f"it does not allow for {_DESIGNS[ignored[0]]}")
    return reasons
