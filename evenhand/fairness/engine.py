"""The audit that every command and track runs: predictions in, a report out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import MISSING
from evenhand.data.copies import Copies
from evenhand.fairness.comparison import compare
from evenhand.fairness.doubts import conclusion, doubt
from evenhand.fairness.incomplete import count_incomplete, doubt_vanished, lacking, without
from evenhand.fairness.measurement import measure
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.reference import find_reference
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import refuse_too_many_slices, strata
from evenhand.fairness.summaries import summarise
from evenhand.fairness.verdicts import Scope, judge

REPORT_FORMAT = 1
Report = dict[str, Any]


def run_audit(
    predictions: Predictions, settings: AuditSettings, against: Predictions | None = None, copies: Copies | None = None
) -> Report:
    """`against` is an earlier model on the same rows, in the same order."""
    refuse_too_many_slices(predictions)
    attributes = predictions.attributes
    spelled = {"reference": find_reference(settings.reference, attributes), "exclude": _excluded(settings, attributes)}
    settings = settings.model_copy(update=spelled)
    if not predictions.absent:
        return _audit_complete(predictions, settings, against, copies)

    dropped = lacking(predictions)
    earlier = None if against is None else without(against, dropped)
    report = _audit_complete(without(predictions, dropped), settings, earlier, copies)
    doubt_vanished(report["requirements"], predictions, settings)
    for requirement, asked in zip(report["requirements"], settings.require, strict=True):
        _doubt_if_dropping_helped(requirement, predictions, settings.model_copy(update={"require": [asked]}))
    return report | conclusion(report["requirements"]) | {"incomplete": count_incomplete(predictions)}


def _doubt_if_dropping_helped(requirement: dict[str, Any], predictions: Predictions, settings: AuditSettings) -> None:
    """Often only the approved have a label. A rule that needs none is therefore judged with the others too."""
    needs = METRICS[parse_rule(requirement["rule"]).metrics[0]].needs
    unusable = lacking(predictions, needs)
    if not needs or (unusable == lacking(predictions)).all():
        return
    usable = _audit_complete(without(predictions, unusable), settings, None, None)
    if usable["verdict"] not in ("pass", requirement["verdict"]):
        rows = f"all {usable['rows']:,} rows that have a {' and a '.join(needs[:2])}"
        doubt(requirement, f"On {rows}, which is all that this rule needs, the verdict is {usable['verdict']}.")


def _audit_complete(
    predictions: Predictions, settings: AuditSettings, against: Predictions | None, copies: Copies | None
) -> Report:
    attributes = predictions.attributes
    body, scopes = _with_classes(predictions, against, settings, {})
    if predictions.stratum is not None:
        body["strata"], scopes = [], []
        for name, rows in strata(predictions):
            part, part_scopes = _with_classes(rows, None, settings, {"stratum": name})
            body["strata"].append({"stratum": name, **part})
            scopes += part_scopes
    return {
        "format": REPORT_FORMAT,
        "rows": predictions.size(),
        **conclusion(judge(scopes, attributes, settings, copies)),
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
