"""The audit that every command and track runs: predictions in, a report out."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import MISSING
from evenhand.data.copies import Copies
from evenhand.fairness import naming
from evenhand.fairness.divisions import measure_parts, measure_stages
from evenhand.fairness.doubts import conclusion, doubt
from evenhand.fairness.estimated.correction import with_corrections
from evenhand.fairness.estimated.judging import doubt_uncorrected
from evenhand.fairness.incomplete import ROLES, count_incomplete, doubt_vanished, lacking, without
from evenhand.fairness.judging import judge
from evenhand.fairness.metrics.asked import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.reference import find_reference
from evenhand.fairness.results import Audit, Place, RequirementResult
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.scopes import Scope
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import refuse_too_many_slices
from evenhand.fairness.waiting import STAND_INS, has_waiting, with_stand_ins

REPORT_FORMAT = 1
_Settings = TypeVar("_Settings", bound=AuditSettings)


def run_audit(
    predictions: Predictions,
    settings: AuditSettings,
    against: Predictions | None = None,
    copies: Copies | None = None,
    selected: str | None = None,
) -> Audit:
    """`against` is an earlier model on the same rows, in the same order. `selected` is the decision rule in words."""
    refuse_too_many_slices(predictions)
    settings = in_the_datas_spelling(settings, predictions.groups)
    predictions, estimated = with_corrections(predictions, settings.alpha)
    against = None if against is None else replace(against, estimated=predictions.estimated)
    as_given = predictions
    if has_waiting(predictions):
        predictions = with_stand_ins(predictions)
        against = None if against is None else replace(against, weight=predictions.weight, squares=predictions.squares)
    complete = predictions
    if predictions.absent:
        dropped = lacking(predictions)
        complete = without(predictions, dropped)
        against = None if against is None else without(against, dropped)

    whole, scopes = measure_parts(complete, against, settings, Place())
    if predictions.stages:
        # Someone without a last result still counts in the stages before.
        whole["stages"], of_stages = measure_stages(as_given, settings)
        scopes += of_stages
    requirements = judge(scopes, complete.groups, settings, copies)
    doubt_uncorrected(requirements, estimated)
    if predictions.absent:
        doubt_vanished(requirements, predictions, settings)
        for result, asked in zip(requirements, settings.require, strict=True):
            _doubt_if_dropping_helped(result, predictions, settings.model_copy(update={"require": [asked]}))

    audit: Audit = {
        "format": REPORT_FORMAT,
        **conclusion(requirements),
        "requirements": requirements,
        "sensitive": list(complete.groups),
        "task": predictions.task,
        "favourable": settings.favoured,
        "favourable_assumed": settings.favourable is None,
        "confidence": settings.confidence,
        "reference": settings.reference,
        "weighted": as_given.weight is not None,
        "clustered": complete.person is not None,
        "unknown": _count_unknown(complete),
        **whole,
        "selected": selected,
    }
    if words := naming.as_given(settings.decision_names) or predictions.words:
        audit["words"] = words
    if estimated:
        audit["estimated"] = estimated
    _add_particulars(audit, predictions, complete, scopes)
    return audit


def _count_unknown(people: Predictions) -> dict[str, int]:
    is_unknown = {name: values == MISSING for name, values in people.attributes.items()}
    is_unknown |= {name: one.is_missing for name, one in people.estimated.items()}
    return {name: people.size(np.flatnonzero(rows)) for name, rows in is_unknown.items()}


def _add_particulars(audit: Audit, predictions: Predictions, complete: Predictions, scopes: list[Scope]) -> None:
    """The keys that only some audits have."""
    remarks = [remark for scope in scopes for remark in scope.measurement.everyone.remarks]
    if has_waiting(predictions):
        remarks.append(STAND_INS)
    if remarks:
        audit["remarks"] = list(dict.fromkeys(remarks))
    if complete.adjusting:
        audit["adjusted_for"] = list(complete.adjusting)
    if complete.query is not None:
        audit["lists"] = len(pd.unique(complete.query))
    if predictions.good_classes is not None:
        audit["favourable_classes"] = [name for name in predictions.classes if name in predictions.good_classes]
        audit["favourable_assumed"] = not predictions.good_classes
    if predictions.absent:
        audit["incomplete"] = count_incomplete(predictions)


def in_the_datas_spelling(settings: _Settings, attributes: dict[str, list[str]]) -> _Settings:
    reference = find_reference(settings.reference, attributes)
    exclude: dict[str, list[str]] = {}
    for name, values in settings.exclude.items():
        for value in values:
            ((attribute, found),) = find_reference({name: value}, attributes, "exclude").items()
            exclude.setdefault(attribute, []).append(found)
    return settings.model_copy(update={"reference": reference, "exclude": exclude})


def _doubt_if_dropping_helped(result: RequirementResult, predictions: Predictions, settings: AuditSettings) -> None:
    """Often only the approved have a label. A rule that needs none is therefore judged with the others too."""
    needs = AskedMetrics(settings, predictions.task).metrics[parse_rule(result["rule"]).metrics[0]].needs
    unusable = lacking(predictions, needs)
    if (unusable == lacking(predictions)).all():
        return
    usable = without(predictions, unusable)
    _, scopes = measure_parts(usable, None, settings, Place())
    (second_opinion,) = judge(scopes, usable.groups, settings)
    if second_opinion["verdict"] not in ("pass", result["verdict"]):
        rows = f"all {usable.size():,} rows that have a {' and a '.join(need for need in needs if need in ROLES)}"
        doubt(result, f"On {rows}, which is all that this rule needs, the verdict is {second_opinion['verdict']}.")
