"""Labels that have not come in yet. The first to come are seldom typical, so a period waits until it has nearly all."""

from dataclasses import replace

import numpy as np

from evenhand.core.errors import InputError, counted
from evenhand.fairness.analysis import AuditRows, Examine
from evenhand.fairness.incomplete import lacking
from evenhand.fairness.metrics.asked import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit
from evenhand.fairness.rules import Requirement, parse_rule
from evenhand.fairness.settings import AuditSpec
from evenhand.fairness.verdict import Doubt, Examined

LABELS = ("label", "relevance")
ANSWERS = ("decision", "score")
MOST_UNLABELLED = 0.05


def is_waiting(people: Predictions, spec: AuditSpec) -> np.ndarray:
    """Marks the rows of the periods that wait. With `drop_incomplete`, none does."""
    assert people.period is not None
    period, is_answered = people.period.codes, ~lacking(people, ANSWERS)
    count = is_answered * people.sizes
    unlabelled, answered = (np.bincount(period, sizes) for sizes in (count * lacking(people, LABELS), count))
    return (unlabelled > MOST_UNLABELLED * answered)[period] & (not spec.drop_incomplete)


def needs_labels(requirement: Requirement, people: Predictions, spec: AuditSpec) -> bool:
    metric = AskedMetrics(spec, people.task).metrics[parse_rule(requirement.rule).metrics[0]]
    return any(need in LABELS for need in metric.needs)


def without_labels(people: Predictions) -> Predictions:
    classes = {
        name: {role: one for role, one in arrays.items() if role != "label"} for name, arrays in people.classes.items()
    }
    absent = {role: rows for role, rows in people.absent.items() if role not in LABELS}
    return replace(people, label=None, relevance=None, correct=None, classes=classes, absent=absent)


def has_answers(people: Predictions) -> bool:
    return bool(people.classes) or people.has(["decision"]) or people.has(["score"])


def examine_all_periods(rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
    """All periods together. A rule that needs no label is judged on every row, and any other on the labelled ones."""
    people, against = rows.predictions, rows.against
    if not lacking(people, LABELS).any():
        return inner(rows, spec)
    waiting = is_waiting(people, spec)
    absent = {role: marks | waiting if role in LABELS else marks for role, marks in people.absent.items()}
    labelled = replace(people, absent=absent)
    are_free = [not needs_labels(one, people, spec) for one in spec.require]

    def audited(*, is_free: bool) -> Examined:
        rules = [one for one, own in zip(spec.require, are_free, strict=True) if own == is_free]
        models = (without_labels(people), against and without_labels(against)) if is_free else (labelled, against)
        return inner(replace(rows, predictions=models[0], against=models[1]), spec.changed(require=rules))

    has_labelled = not lacking(labelled).all()
    if all(are_free) and has_answers(people) and (are_free or not has_labelled):
        return _remarking(*audited(is_free=True), "Some labels are missing, so error rates are given by period only.")
    if not has_labelled:
        raise InputError(
            f"every {people.every} lacks over {MOST_UNLABELLED:.0%} of its labels, so all are waiting. If they "
            "will never come, take the labelled rows with `drop_incomplete` (--drop-incomplete)."
        )
    audit, doubts = audited(is_free=False)
    if any(are_free):
        free, of_free = audited(is_free=True)
        doubts += of_free
        results = {False: iter(audit["requirements"]), True: iter(free["requirements"])}
        audit["requirements"] = [next(results[is_free]) for is_free in are_free]
    remark = (
        f"The figures for all {people.every}s together are from {counted(audit['rows'], 'labelled row')}. Each "
        f"{people.every}'s own figures, and any rule that needs no label, count the other rows too."
    )
    return _remarking(audit, doubts, remark)


def _remarking(audit: Audit, doubts: list[Doubt], remark: str) -> Examined:
    return {**audit, "remarks": [*audit.get("remarks", []), remark]}, doubts
