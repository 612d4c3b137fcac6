"""One period after another, each measured with no knowledge of any later one."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from evenhand.fairness.checks import Comparisons
from evenhand.fairness.divisions import empty_part, measure_rows
from evenhand.fairness.estimated.correction import with_corrections
from evenhand.fairness.estimated.judging import rules_out
from evenhand.fairness.incomplete import lacking
from evenhand.fairness.judging import places_to_check
from evenhand.fairness.measurement import exclusion
from evenhand.fairness.monitoring.alarm import Compared
from evenhand.fairness.monitoring.labels import ANSWERS, LABELS, has_answers, is_waiting, needs_labels, without_labels
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure, Part, Period, Place
from evenhand.fairness.rules import Requirement, parse_rule
from evenhand.fairness.scopes import Scope
from evenhand.fairness.settings import AuditSpec
from evenhand.fairness.stats.deciding import deciding_interval
from evenhand.fairness.waiting import has_waiting, with_stand_ins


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
        whole = with_stand_ins(people) if has_waiting(people) else people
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
