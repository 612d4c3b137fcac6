"""The few figures by which every tabular model is shown, whatever it was trained for."""

import numpy as np

from evenhand.fairness.engine import Report
from evenhand.fairness.measurement import measure
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.summaries import compared

DIGITS = 5
GAPS = {"bpsn_range": ("bpsn_auc",)} | {
    name: CRITERIA[name] for name in ("demographic_parity", "equal_opportunity", "equalised_odds")
}


def headline(predictions: Predictions, settings: AuditSettings | None = None) -> dict[str, float | None]:
    """Gaps are ranges over the intersection of all attributes. None marks a figure that is undefined."""
    measurement = measure(predictions, settings or AuditSettings())
    finest = next(one for one in measurement.groupings if one.by == list(predictions.attributes))
    figures: dict[str, float] = {}
    for name in ("auc", "accuracy"):
        found = measurement.everyone.found.get(name)
        figures[name] = found[0].value if found else np.nan
    for name, metrics in GAPS.items():
        parts = [compared(finest, metric).value for metric in metrics if metric in finest.found]
        figures[name] = max(map(np.ptp, parts)) if parts and min(map(len, parts)) > 1 else np.nan
    return {name: None if np.isnan(value) else round(float(value), DIGITS) for name, value in figures.items()}


def headline_of(report: Report) -> dict[str, float | None]:
    """The same figures from a finished audit."""
    figures = {name: report["overall"][name]["value"] for name in ("auc", "accuracy")}
    ranges = {gap["metric"]: gap["range"]["value"] for gap in report["gaps"] if gap["by"] == report["sensitive"]}
    for name, metrics in GAPS.items():
        figures[name] = None if any(ranges[one] is None for one in metrics) else max(ranges[one] for one in metrics)
    return figures
