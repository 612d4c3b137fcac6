"""A regressor's headline figures, and its results where no fix was looked for."""

from pathlib import Path

from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from evenhand.core.results import DIGITS, HeldOutRows, TrackResults, provenance, seeded_parameters
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Summary, find_gap
from evenhand.fairness.rules import rule_figures
from evenhand.fairness.sources.held_out import Population
from evenhand.mitigate.classification.figures import rounded
from evenhand.tabular.dataset import LabelledData
from evenhand.tabular.outputs import audit_settings, audit_split, stored_predictions, with_search
from evenhand.tabular.results import RegressionDetails, group_rates
from evenhand.tabular.settings import TabularParams

_GAPS = ("mean_prediction", "mean_error", "mae")


def regression_figures(predictions: Predictions, summary: Summary, attributes: list[str]) -> dict[str, float | None]:
    """Gaps are ranges over the intersection of all attributes."""
    label, prediction, weight = predictions.label, predictions.score, predictions.weight
    scores = {"r2": r2_score, "mae": mean_absolute_error, "rmse": root_mean_squared_error}
    overall = {name: float(score(label, prediction, sample_weight=weight)) for name, score in scores.items()}
    if "withheld" in summary["overall"]["mae"]:
        # Runs are ranked by these. At two digits nobody's own error follows from them.
        overall = {name: float(f"{value:.2g}") for name, value in overall.items()}
    gaps = {f"{name}_range": rounded(find_gap(summary, name, attributes)["range"]) for name in _GAPS}
    return {name: round(value, DIGITS) for name, value in overall.items()} | gaps


def evaluate_unfixed(
    dataset: LabelledData, settings: TabularParams, seed: int, folder: Path, why: str, split: HeldOutRows = "test"
) -> TrackResults[RegressionDetails]:
    population = Population.of(dataset, with_search(audit_settings(dataset, settings), dataset, settings))
    validation, test = (stored_predictions(dataset, folder, rows, population)[0] for rows in ("validation", split))
    on_validation = audit_split(validation, dataset, "validation", population)
    audit = audit_split(test, dataset, split, population)
    audits = {"validation": on_validation, "test": audit}
    details = RegressionDetails(
        dataset=dataset.about,
        audit=audit,
        rules={rows: {"baseline": rule_figures(one["requirements"])} for rows, one in audits.items()},
        validation_rates=group_rates(on_validation),
        mitigation=why,
        provenance=provenance(dataset.about["files"], seeded_parameters(settings, seed), "scikit-learn"),
    )
    validation_figures = {"baseline": regression_figures(validation, on_validation, audit["sensitive"])}
    return TrackResults(
        "tabular", validation_figures, {"baseline": regression_figures(test, audit, audit["sensitive"])}, details
    )
