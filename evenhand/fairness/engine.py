"""The audit that every command and track runs: predictions in, a report out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import MISSING
from evenhand.data.copies import Copies
from evenhand.fairness.comparison import compare
from evenhand.fairness.contrasts.pairs import Contrasts
from evenhand.fairness.contrasts.reported import adjusted_gaps, pooled_gaps
from evenhand.fairness.doubts import conclusion, doubt
from evenhand.fairness.incomplete import ROLES, count_incomplete, doubt_vanished, lacking, without
from evenhand.fairness.measurement import Measurement, measure
from evenhand.fairness.metrics.asked import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.reference import find_reference
from evenhand.fairness.results import Audit, Part, Place, RequirementResult
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.scopes import Scope
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import refuse_too_many_slices, strata
from evenhand.fairness.summaries import summarise
from evenhand.fairness.verdicts import judge
from evenhand.fairness.waiting import STAND_INS, has_waiting, with_stand_ins

REPORT_FORMAT = 1


def run_audit(
    predictions: Predictions,
    settings: AuditSettings,
    against: Predictions | None = None,
    copies: Copies | None = None,
    selected: str | None = None,
) -> Audit:
    """`against` is an earlier model on the same rows, in the same order. `selected` is the decision rule in words."""
    refuse_too_many_slices(predictions)
    settings = in_the_datas_spelling(settings, predictions.attributes)
    as_given = predictions
    if has_waiting(predictions):
        predictions = with_stand_ins(predictions)
        against = None if against is None else replace(against, weight=predictions.weight, squares=predictions.squares)
    complete = predictions
    if predictions.absent:
        dropped = lacking(predictions)
        complete = without(predictions, dropped)
        against = None if against is None else without(against, dropped)

    whole, scopes = _measure_parts(complete, against, settings, Place())
    # Someone without a last result still counts in the stages before.
    for name in predictions.stages:
        if len(reached := as_given.of_stage(name)):
            part, stage_scopes = _measure_parts(reached, None, settings, Place(stage=name))
            whole.setdefault("stages", []).append({"stage": name, **part})
            scopes += stage_scopes
    requirements = judge(scopes, complete.attributes, settings, copies)
    if predictions.absent:
        doubt_vanished(requirements, predictions, settings)
        for result, asked in zip(requirements, settings.require, strict=True):
            _doubt_if_dropping_helped(result, predictions, settings.model_copy(update={"require": [asked]}))

    unknown = {name: complete.size(np.flatnonzero(values == MISSING)) for name, values in complete.attributes.items()}
    audit: Audit = {
        "format": REPORT_FORMAT,
        **conclusion(requirements),
        "requirements": requirements,
        "sensitive": list(complete.attributes),
        "task": predictions.task,
        "favourable": settings.favoured,
        "favourable_assumed": settings.favourable is None,
        "confidence": settings.confidence,
        "reference": settings.reference,
        "weighted": as_given.weight is not None,
        "clustered": complete.person is not None,
        "unknown": unknown,
        **whole,
        "selected": selected,
    }
    remarks = [remark for scope in scopes for remark in scope.measurement.everyone.remarks]
    if remarks := [*dict.fromkeys(remarks), *([STAND_INS] if has_waiting(predictions) else [])]:
        audit["remarks"] = remarks
    if complete.adjusting:
        audit["adjusted_for"] = list(complete.adjusting)
    if complete.query is not None:
        audit["lists"] = len(pd.unique(complete.query))
    if predictions.good_classes is not None:
        audit["favourable_classes"] = [name for name in predictions.classes if name in predictions.good_classes]
        audit["favourable_assumed"] = not predictions.good_classes
    if predictions.absent:
        audit["incomplete"] = count_incomplete(predictions)
    return audit


def in_the_datas_spelling(settings: AuditSettings, attributes: dict[str, pd.Categorical]) -> AuditSettings:
    reference = find_reference(settings.reference, attributes)
    exclude: dict[str, list[str]] = {}
    for name, values in settings.exclude.items():
        for value in values:
            ((attribute, found),) = find_reference({name: value}, attributes, "exclude").items()
            exclude.setdefault(attribute, []).append(found)
    return settings.model_copy(update={"reference": reference, "exclude": exclude})


def _measure_parts(
    predictions: Predictions, against: Predictions | None, settings: AuditSettings, place: Place
) -> tuple[Part, list[Scope]]:
    """The figures for all rows and for each stratum, and the scopes to judge."""
    whole, scopes = _measure_with_classes(predictions, against, settings, place)
    if predictions.stratum is None:
        return whole, scopes
    whole["strata"] = []
    for name, rows in strata(predictions):
        part, part_scopes = _measure_with_classes(rows, None, settings, {**place, "stratum": name})
        whole["strata"].append({"stratum": name, **part})
        scopes += part_scopes
    return whole, scopes


def _measure_with_classes(
    predictions: Predictions, against: Predictions | None, settings: AuditSettings, place: Place
) -> tuple[Part, list[Scope]]:
    measurement = measure(predictions, settings)
    part: Part = {**summarise(measurement, settings)}
    contrasts = None
    if predictions.stratum is not None or predictions.adjusting:
        contrasts = Contrasts(predictions, settings)
    if contrasts is not None and "stratum" not in place:
        _add_contrasts(part, measurement, contrasts, against, settings)
    scopes = [Scope(place, measurement, settings, contrasts)]
    if against is not None:
        before = measure(against, settings)
        part["against"] = summarise(before, settings)
        part["changes"] = compare((against, predictions), (before, measurement), settings)
    for name in predictions.classes:
        earlier = None if against is None else against.of_class(name)
        of_class, (scope,) = _measure_with_classes(
            predictions.of_class(name), earlier, _for_class(name, predictions, settings), {**place, "class": name}
        )
        part.setdefault("classes", []).append({"class": name, **of_class})
        # Accuracy is judged over all classes, and everything else class by class.
        scope.measurement.unavailable.setdefault("accuracy", "it is judged over all classes")
        scopes.append(replace(scope, has_impact=predictions.any_good_class in (None, name)))
    return part, scopes


def _add_contrasts(
    part: Part, measurement: Measurement, contrasts: Contrasts, against: Predictions | None, settings: AuditSettings
) -> None:
    earlier = None if against is None else Contrasts(against, settings)
    if contrasts.predictions.stratum is not None:
        part["pooled"] = list(pooled_gaps(measurement, contrasts, earlier, settings))
    if contrasts.predictions.adjusting:
        part["adjusted"] = list(adjusted_gaps(measurement, contrasts, earlier, settings))


def _for_class(name: str, predictions: Predictions, settings: AuditSettings) -> AuditSettings:
    if not predictions.good_classes:
        return settings
    is_good = name in predictions.good_classes or name == predictions.any_good_class
    return settings.model_copy(update={"favourable": int(is_good)})


def _doubt_if_dropping_helped(result: RequirementResult, predictions: Predictions, settings: AuditSettings) -> None:
    """Often only the approved have a label. A rule that needs none is therefore judged with the others too."""
    needs = AskedMetrics(settings, predictions.task).metrics[parse_rule(result["rule"]).metrics[0]].needs
    unusable = lacking(predictions, needs)
    if (unusable == lacking(predictions)).all():
        return
    usable = without(predictions, unusable)
    _, scopes = _measure_parts(usable, None, settings, Place())
    (second_opinion,) = judge(scopes, usable.attributes, settings)
    if second_opinion["verdict"] not in ("pass", result["verdict"]):
        rows = f"all {usable.size():,} rows that have a {' and a '.join(need for need in needs if need in ROLES)}"
        doubt(result, f"On {rows}, which is all that this rule needs, the verdict is {second_opinion['verdict']}.")
