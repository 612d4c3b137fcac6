"""The audit that every command and track runs: predictions in, a report out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import MISSING
from evenhand.data.copies import Copies
from evenhand.fairness import naming
from evenhand.fairness.divisions import measure_parts, measure_stages
from evenhand.fairness.estimated.correction import with_corrections
from evenhand.fairness.incomplete import count_incomplete, lacking, without
from evenhand.fairness.judging import judge
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.catalogue import doubts_about
from evenhand.fairness.reference import in_the_datas_spelling
from evenhand.fairness.results import Audit, Place
from evenhand.fairness.scopes import Scope
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import refuse_too_many_slices
from evenhand.fairness.verdict import Doubt, conclude
from evenhand.fairness.waiting import STAND_INS, has_waiting, with_stand_ins

REPORT_FORMAT = 1
# An audit with its first answers and no verdict yet, and the doubts that its rows leave open.
Examined = tuple[Audit, list[Doubt]]


def run_audit(
    predictions: Predictions,
    settings: AuditSettings,
    against: Predictions | None = None,
    copies: Copies | None = None,
    selected: str | None = None,
) -> Audit:
    """The audit with its verdict, for a caller that has no doubts of its own."""
    return conclude(*examine(predictions, settings, against, copies, selected))


def examine(
    predictions: Predictions,
    settings: AuditSettings,
    against: Predictions | None = None,
    copies: Copies | None = None,
    selected: str | None = None,
) -> Examined:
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
    cases = judge(scopes, as_given, settings)

    audit: Audit = {
        "format": REPORT_FORMAT,
        "verdict": None,
        "doubts": [],
        "requirements": [case.result for case in cases],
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
        audit["estimates_trusted"] = settings.trust_estimates
    if complete.adjusting:
        audit["adjusted_for"], audit["adjustment"] = list(complete.adjusting), settings.shape
    _add_particulars(audit, predictions, complete, scopes)
    return audit, [doubt for case in cases for doubt in doubts_about(case, estimated, copies)]


def _count_unknown(people: Predictions) -> dict[str, int]:
    is_unknown = {name: values == MISSING for name, values in people.attributes.items()}
    is_unknown |= {name: one.is_missing for name, one in people.estimated.items()}
    return {name: people.size(np.flatnonzero(rows)) for name, rows in is_unknown.items()}


def _follow_the_scores(people: Predictions) -> bool:
    """Whether some threshold gives the decisions, as far as there are both."""
    if people.score is None or people.decision is None or people.query is not None:
        return True
    highest_refused = people.score.max(where=people.decision == 0, initial=-np.inf)
    return bool(highest_refused < people.score.min(where=people.decision == 1, initial=np.inf))


def _add_particulars(audit: Audit, predictions: Predictions, complete: Predictions, scopes: list[Scope]) -> None:
    """The keys that only some audits have."""
    remarks = [remark for scope in scopes for remark in scope.measurement.everyone.remarks]
    if has_waiting(predictions):
        remarks.append(STAND_INS)
    if remarks:
        audit["remarks"] = list(dict.fromkeys(remarks))
    if not _follow_the_scores(complete):
        audit["decisions_follow_scores"] = False
    if complete.query is not None:
        audit["lists"] = len(pd.unique(complete.query))
    if predictions.good_classes is not None:
        audit["favourable_classes"] = [name for name in predictions.classes if name in predictions.good_classes]
        audit["favourable_assumed"] = not predictions.good_classes
    if predictions.absent:
        audit["incomplete"] = count_incomplete(predictions)
