"""The heart of an audit: measure the rows, give each requirement its first answer, and gather the doubts."""

import numpy as np

from evenhand.data.columns.categories import MISSING
from evenhand.fairness import predictions as naming
from evenhand.fairness.analyses.estimated.correction import with_corrections
from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.decisions import cut_between
from evenhand.fairness.judging.requirements import judge
from evenhand.fairness.judging.scopes import Scope, measure_rows
from evenhand.fairness.measuring.incomplete import STAND_INS, count_incomplete, has_waiting, with_stand_ins
from evenhand.fairness.measuring.reference import in_the_datas_spelling
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.assumptions import doubts_about
from evenhand.fairness.readings.matching import doubts_about_matching
from evenhand.fairness.results import Audit
from evenhand.fairness.slicing import refuse_too_many_slices
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import Examined

REPORT_FORMAT = 1


def examine(rows: AuditRows, spec: AuditSpec) -> Examined:
    refuse_too_many_slices(rows.predictions)
    spec = in_the_datas_spelling(spec, rows.predictions.groups)
    as_given, estimated = with_corrections(rows.predictions, spec.alpha)
    whole, scopes = measure_rows(as_given, rows.against, spec)
    complete = scopes[0].people
    requirements, cases = judge(scopes, as_given, spec)

    audit: Audit = {
        "format": REPORT_FORMAT,
        "verdict": None,
        "doubts": [],
        "notices": [],
        "requirements": requirements,
        "sensitive": list(complete.groups),
        "task": as_given.task,
        "favourable": spec.favoured,
        "favourable_assumed": spec.favourable is None,
        "confidence": spec.confidence,
        "reference": spec.reference,
        "weighted": as_given.weight is not None,
        "clustered": complete.person is not None,
        "unknown": _count_unknown(complete),
        **whole,
        "selected": rows.selected,
    }
    if words := naming.as_given(spec.decision_names) or as_given.words:
        audit["words"] = words
    if estimated:
        audit["estimated"] = estimated
        audit["estimates_trusted"] = spec.trust_estimates
    _add_particulars(audit, with_stand_ins(as_given), complete, scopes)
    doubts = [doubt for case in cases for doubt in doubts_about(case, estimated, rows.copies)]
    return audit, [*doubts, *doubts_about_matching(requirements, cases, as_given, spec)]


def _count_unknown(people: Predictions) -> dict[str, int]:
    is_unknown = {name: values == MISSING for name, values in people.attributes.items()}
    is_unknown |= {name: one.is_missing for name, one in people.estimated.items()}
    return {name: people.size(np.flatnonzero(rows)) for name, rows in is_unknown.items()}


def _follow_the_scores(people: Predictions) -> bool:
    """Whether some threshold gives the decisions, as far as there are both."""
    if people.score is None or people.decision is None or people.query is not None:
        return True
    return cut_between(people.score[people.decision == 0], people.score[people.decision == 1]) is not None


def _add_particulars(audit: Audit, predictions: Predictions, complete: Predictions, scopes: list[Scope]) -> None:
    """The keys that only some audits have."""
    remarks = [remark for scope in scopes for remark in scope.measurement.everyone.remarks]
    if has_waiting(predictions):
        remarks.append(STAND_INS)
    if remarks:
        audit["remarks"] = list(dict.fromkeys(remarks))
    if not _follow_the_scores(complete):
        audit["decisions_follow_scores"] = False
    if predictions.good_classes is not None:
        audit["favourable_classes"] = [name for name in predictions.classes if name in predictions.good_classes]
        audit["favourable_assumed"] = not predictions.good_classes
    if predictions.absent:
        audit["incomplete"] = count_incomplete(predictions)
