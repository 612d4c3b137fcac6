"""Labels that have not come in yet. The first to come are seldom typical, so a period waits until it has nearly all."""

from dataclasses import replace

import numpy as np

from evenhand.core.errors import InputError, counted
from evenhand.data.copies import Copies
from evenhand.fairness.engine import Examined, examine
from evenhand.fairness.incomplete import lacking
from evenhand.fairness.metrics.asked import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit
from evenhand.fairness.rules import Requirement, parse_rule
from evenhand.fairness.settings import AuditSettings, Groups
from evenhand.fairness.verdict import Doubt

LABELS = ("label", "relevance")
ANSWERS = ("decision", "score")
MOST_UNLABELLED = 0.05


def is_waiting(people: Predictions, groups: Groups) -> np.ndarray:
    """Marks the rows of the periods that wait. With `drop_incomplete`, none does."""
    assert people.period is not None
    period, is_answered = people.period.codes, ~lacking(people, ANSWERS)
    count = is_answered * people.sizes
    unlabelled, answered = (np.bincount(period, sizes) for sizes in (count * lacking(people, LABELS), count))
    return (unlabelled > MOST_UNLABELLED * answered)[period] & (not groups.drop_incomplete)


def needs_labels(requirement: Requirement, people: Predictions, settings: AuditSettings) -> bool:
    metric = AskedMetrics(settings, people.task).metrics[parse_rule(requirement.rule).metrics[0]]
    return any(need in LABELS for need in metric.needs)


def without_labels(people: Predictions) -> Predictions:
    classes = {
        name: {role: one for role, one in arrays.items() if role != "label"} for name, arrays in people.classes.items()
    }
    absent = {role: rows for role, rows in people.absent.items() if role not in LABELS}
    return replace(people, label=None, relevance=None, correct=None, classes=classes, absent=absent)


def has_answers(people: Predictions) -> bool:
    return bool(people.classes) or people.has(["decision"]) or people.has(["score"])


def examine_all_periods(
    people: Predictions, groups: Groups, against: Predictions | None, copies: Copies | None, selected: str | None
) -> Examined:
    """All periods together. A rule that needs no label is judged on every row, and any other on the labelled ones."""
    if not lacking(people, LABELS).any():
        return examine(people, groups, against, copies, selected)
    waiting = is_waiting(people, groups)
    absent = {role: rows | waiting if role in LABELS else rows for role, rows in people.absent.items()}
    labelled = replace(people, absent=absent)
    are_free = [not needs_labels(one, people, groups) for one in groups.require]

    def audited(*, is_free: bool) -> Examined:
        rules = [one for one, own in zip(groups.require, are_free, strict=True) if own == is_free]
        models = (without_labels(people), against and without_labels(against)) if is_free else (labelled, against)
        return examine(models[0], groups.model_copy(update={"require": rules}), models[1], copies, selected)

    has_labelled = not lacking(labelled).all()
    if all(are_free) and has_answers(people) and (are_free or not has_labelled):
        return _remarking(*audited(is_free=True), "Some labels are missing, so error rates are given by period only.")
    if not has_labelled:
        raise InputError(
            f"every {groups.every} lacks over {MOST_UNLABELLED:.0%} of its labels, so all are waiting. If they "
            "will never come, take the labelled rows with `drop_incomplete` (--drop-incomplete)."
        )
    audit, doubts = audited(is_free=False)
    if any(are_free):
        free, of_free = audited(is_free=True)
        doubts += of_free
        results = {False: iter(audit["requirements"]), True: iter(free["requirements"])}
        audit["requirements"] = [next(results[is_free]) for is_free in are_free]
    remark = (
        f"The figures for all {groups.every}s together are from {counted(audit['rows'], 'labelled row')}. Each "
        f"{groups.every}'s own figures, and any rule that needs no label, count the other rows too."
    )
    return _remarking(audit, doubts, remark)


def _remarking(audit: Audit, doubts: list[Doubt], remark: str) -> Examined:
    return {**audit, "remarks": [*audit.get("remarks", []), remark]}, doubts
