"""Rows without a label. Often only the approved have one, so a rule that needs none must be met on all rows."""

from dataclasses import replace

import numpy as np

from evenhand.fairness.incomplete import lacking
from evenhand.fairness.metrics.asked import AskedMetrics
from evenhand.fairness.outlook import Compared, comparisons
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import Requirement, parse_rule
from evenhand.fairness.settings import AuditSpec


def _rules_without_labels(settings: AuditSpec) -> list[Requirement]:
    metrics = AskedMetrics(settings, "classification").metrics
    return [one for one in settings.require if "label" not in metrics[parse_rule(one.rule).metrics[0]].needs]


def as_judged(predictions: Predictions, settings: AuditSpec) -> Predictions:
    """Where some labels are lacking and no rule needs any, the labels are left out instead of the rows."""
    if not lacking(predictions).any() or _rules_without_labels(settings) != settings.require:
        return predictions
    classes = {
        name: {role: values for role, values in arrays.items() if role != "label"}
        for name, arrays in predictions.classes.items()
    }
    return replace(predictions, label=None, correct=None, classes=classes, absent={})


def comparisons_as_judged(predictions: Predictions, settings: AuditSpec, audit_rows: int) -> list[Compared]:
    """An audit judges every rule on the labelled rows, and then those that need no label on all `audit_rows` too."""
    predictions = as_judged(predictions, settings)
    kept = np.flatnonzero(~lacking(predictions))
    if len(kept) == len(predictions):
        return comparisons(predictions, settings, audit_rows)
    on_labelled = comparisons(predictions.take(kept), settings, max(audit_rows * len(kept) // len(predictions), 1))
    on_all = comparisons(
        predictions, settings.model_copy(update={"require": _rules_without_labels(settings)}), audit_rows
    )
    return [replace(one, rows=[kept[rows] for rows in one.rows], among=kept[one.among]) for one in on_labelled] + on_all
