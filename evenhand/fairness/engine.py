"""The audit that every command and track runs: predictions in, a report out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evenhand.data.categories import MISSING
from evenhand.fairness.comparison import compare
from evenhand.fairness.measurement import measure
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.reference import find_reference
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import refuse_too_many_slices, rows_by_code
from evenhand.fairness.summaries import summarise
from evenhand.fairness.verdicts import Scope, combine, judge

REPORT_FORMAT = 1
Report = dict[str, Any]


def run_audit(predictions: Predictions, settings: AuditSettings, against: Predictions | None = None) -> Report:
    """`against` is an earlier model on the same rows, in the same order."""
    refuse_too_many_slices(predictions)
    attributes = predictions.attributes
    spelled = {"reference": find_reference(settings.reference, attributes), "exclude": _excluded(settings, attributes)}
    settings = settings.model_copy(update=spelled)
    body, scopes = _with_classes(predictions, against, settings, {})
    if predictions.stratum is not None:
        names = predictions.stratum.categories
        body["strata"], scopes = [], []
        for name, rows in zip(names, rows_by_code(predictions.stratum.codes, len(names)), strict=True):
            part, part_scopes = _with_classes(predictions.take(rows), None, settings, {"stratum": name})
            body["strata"].append({"stratum": name, **part})
            scopes += part_scopes
    requirements = judge(scopes, attributes, settings)
    return {
        "format": REPORT_FORMAT,
        "rows": predictions.size(),
        "verdict": combine(one["verdict"] for one in requirements) if requirements else None,
        "requirements": requirements,
        "sensitive": list(attributes),
        "favourable": settings.favoured,
        "favourable_assumed": settings.favourable is None,
        "confidence": settings.confidence,
        "reference": settings.reference,
        "weighted": predictions.weight is not None,
        "clustered": predictions.person is not None,
        "unknown": {name: predictions.size(np.flatnonzero(values == MISSING)) for name, values in attributes.items()},
        **body,
    }


def _excluded(settings: AuditSettings, attributes: dict[str, pd.Categorical]) -> dict[str, list[str]]:
    """`exclude`, in the data's own spelling."""
    spelled: dict[str, list[str]] = {}
    for name, values in settings.exclude.items():
        for value in values:
            ((attribute, found),) = find_reference({name: value}, attributes, "exclude").items()
            spelled.setdefault(attribute, []).append(found)
    return spelled


def _with_classes(
    predictions: Predictions, against: Predictions | None, settings: AuditSettings, place: dict[str, str]
) -> tuple[Report, list[Scope]]:
    measurement = measure(predictions, settings)
    body, scopes = summarise(measurement, settings), [Scope(place, measurement)]
    if against is not None:
        before = measure(against, settings)
        body["against"] = summarise(before, settings)
        body["changes"] = compare((against, predictions), (before, measurement), settings)
    for name in predictions.classes:
        other = None if against is None else against.of_class(name)
        part, part_scopes = _with_classes(predictions.of_class(name), other, settings, place | {"class": name})
        body.setdefault("classes", []).append({"class": name, **part})
        # Accuracy is judged over all classes, and everything else class by class.
        part_scopes[0].measurement.unavailable.setdefault("accuracy", "it is judged over all classes")
        scopes += part_scopes
    return body, scopes


def find_parity(report: Mapping[str, Any], by: list[str]) -> dict[str, Any]:
    return next(entry for entry in report["parity"] if entry["by"] == by)
