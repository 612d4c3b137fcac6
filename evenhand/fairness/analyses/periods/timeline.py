"""One period after another, each measured with no knowledge of any later one."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenhand.core.errors import InputError, counted
from evenhand.fairness.analyses.estimated.correction import rules_out, with_corrections
from evenhand.fairness.analyses.periods.alarm import Compared
from evenhand.fairness.analysis import AuditRows, Examine
from evenhand.fairness.judging.checks import Comparisons
from evenhand.fairness.judging.requirements import places_to_check
from evenhand.fairness.judging.scopes import Scope, empty_part, measure_rows
from evenhand.fairness.measuring.incomplete import lacking, with_stand_ins
from evenhand.fairness.measuring.measurement import exclusion
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit, Figure, Part, Period, Place
from evenhand.fairness.rules import Requirement, parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.deciding import deciding_interval
from evenhand.fairness.verdict import Doubt, Examined


class Timeline:
    """It keeps count of the rows so far, which is what `min_size` and `min_share` go by for the alarm.

    Where a period lacks some labels, whatever needs none is measured on all its rows. The rest is measured on the
    labelled rows, unless the period is waiting for more.
    """

    def __init__(self, spec: AuditSpec) -> None:
        self._spec = spec
        self._rows_so_far: Counter[Hashable] = Counter()
        self._classes_so_far: set[str] = set()

    def measure(
        self, name: str, people: Predictions, against: Predictions | None = None
    ) -> tuple[Period, list[Compared]]:
        """The period's figures, and what each requirement compares in it."""
        against = None if against is None else against.without_empty_strata()
        people, _ = with_corrections(self._with_classes_so_far(people.without_empty_strata()), self._spec.alpha)
        is_unanswered, is_unlabelled = lacking(people, ANSWERS), lacking(people, LABELS)
        is_unlabelled &= ~is_unanswered
        models = (
            (without_labels(people), against and without_labels(against)) if is_unlabelled.any() else (people, against)
        )
        whole, scopes = self._part(*models)
        period: Period = {"period": name, **whole, "alarm": False, "rules": []}
        labelled_scopes = scopes
        if is_unanswered.any():
            period["without_decision"] = people.size(np.flatnonzero(is_unanswered))
        if is_unlabelled.any():
            period["without_label"] = people.size(np.flatnonzero(is_unlabelled))
            labelled, labelled_scopes = (
                (None, []) if is_waiting(people, self._spec).any() else self._part(people, against)
            )
            if labelled and labelled["rows"]:
                period["labelled"] = labelled

        self._exclude_by_rows_so_far(scopes, "all")
        compared = {
            index: list(self._compared(one, scopes, people))
            for index, one in enumerate(self._spec.require)
            if not needs_labels(one, people, self._spec)
        }
        self._exclude_by_rows_so_far(labelled_scopes, "labelled")
        return period, [
            compared[index] if index in compared else list(self._compared(one, labelled_scopes, people))
            for index, one in enumerate(self._spec.require)
        ]

    def _with_classes_so_far(self, people: Predictions) -> Predictions:
        for name, arrays in people.classes.items():
            if any(values.any() for role, values in arrays.items() if role != "score"):
                self._classes_so_far.add(name)
        return replace(
            people, classes={name: one for name, one in people.classes.items() if name in self._classes_so_far}
        )

    def _part(self, people: Predictions, against: Predictions | None) -> tuple[Part, list[Scope]]:
        whole = with_stand_ins(people)
        has_outcomes = has_answers(people) or people.label is not None
        if not (has_outcomes and whole.weights[~lacking(whole)].any()):
            return empty_part(), []
        return measure_rows(people, against, self._spec)

    def _exclude_by_rows_so_far(self, scopes: Sequence[Scope], kind: str) -> None:
        """A group that is small in every period is then watched from the period in which it has enough in all."""
        for scope in scopes:
            place = (kind, *scope.place.items())
            self._rows_so_far[place] += scope.measurement.rows
            for measured in (*scope.measurement.groupings, *scope.measurement.other_estimates):
                for values, facts in zip(measured.slices, measured.facts, strict=True):
                    key = (place, measured.estimator, *values.items())
                    self._rows_so_far[key] += facts["rows"]
                    facts.pop("excluded", None)
                    if reason := exclusion(values, self._rows_so_far[key], self._rows_so_far[place], self._spec):
                        facts["excluded"] = reason

    def _compared(
        self, requirement: Requirement, scopes: Sequence[Scope], people: Predictions
    ) -> Iterator[tuple[Place, Comparisons]]:
        """Estimated groups are watched by the regression too, unless the corrected estimate rules its figure out."""
        rule, alpha = parse_rule(requirement.rule), self._spec.alpha
        corrected: dict[Hashable, Figure] = {}
        for scope, measured in places_to_check(rule, requirement, scopes, people.groups):
            if measured.estimator == "weighted":
                continue
            comparisons = scope.comparisons(rule, measured)
            if measured.estimator:
                found = deciding_interval(comparisons.parts, alpha, alpha, is_ratio=rule.is_ratio)
                key = (*scope.place.items(), *measured.by)
                if measured.estimator == "corrected":
                    corrected[key] = found
                elif key in corrected and rules_out(corrected[key], found["value"], is_ratio=rule.is_ratio):
                    continue
            yield scope.place, comparisons


# Labels that have not come in yet. The first to come are seldom typical, so a period waits until it has nearly all.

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
    needs = AskedMetrics(spec, people.task).needs(parse_rule(requirement.rule), people)
    return any(need in LABELS for need in needs)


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
