"""Learning a correction from a model's scores for rows that it was not trained on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from evenhand.core.errors import InputError
from evenhand.fairness.analyses.estimated.correction import as_audited
from evenhand.fairness.forecast import Compared, comparisons, foreseeable
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.rules import Requirement, parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import models
from evenhand.mitigate.classification.figures import by_label, labelled_weights
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.harm import Guard, short_of_parity
from evenhand.mitigate.repair.correction import Correction, Guessed, fit_guesser, logits_of, terms
from evenhand.mitigate.repair.solver import (
    Scoring,
    SeveralClasses,
    Solver,
    TwoClasses,
    expected_labels,
    steadied_labels,
)
from evenhand.mitigate.rows import Rows, hard_membership
from evenhand.mitigate.slices import attribute_slices, drawn_slices, summed_slices, with_estimated_groups

MAX_SLICES = 40
MAX_WEIGHTS = 200
# A few dozen weights gain nothing from more rows than this.
MOST_ROWS = 100_000


@dataclass(frozen=True)
class Cases:
    """Rows with labels, and a model's probabilities for them.

    Attributes:
        people: Their attributes, and any weights, people, strata and named groups.
        label: Each row's class by its number. Of two, 1 is the positive one.
        chances: Of the positive label, or with a column for each of the `classes`.
        features: Numbers to guess the slices from. None tells the correction each row's slice.
        classes: The names of three or more. Empty for two.
    """

    people: Predictions
    label: np.ndarray
    chances: np.ndarray
    features: np.ndarray | None
    classes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.label)

    @property
    def label_weights(self) -> np.ndarray:
        return labelled_weights(self.people) / self.people.weights.mean()

    def take(self, rows: np.ndarray) -> "Cases":
        features = None if self.features is None else self.features[rows]
        return Cases(self.people.take(rows), self.label[rows], self.chances[rows], features, self.classes)

    def sample(self, seed: int) -> "Cases":
        if len(self) <= MOST_ROWS:
            return self
        return self.take(np.sort(np.random.default_rng(seed).choice(len(self), MOST_ROWS, replace=False)))

    def predictions(self, chances: np.ndarray, decision: np.ndarray) -> Predictions:
        """Under any model. With several classes, a decision is a class's number."""
        if not self.classes:
            return self.people.with_outcomes({"label": self.label == 1, "score": chances, "decision": decision})
        classes = {
            name: {"label": self.label == index, "score": chances[:, index], "decision": decision == index}
            for index, name in enumerate(self.classes)
        }
        return replace(self.people.with_outcomes({}), classes=classes, correct=self.label == decision)

    def decide(self, chances: np.ndarray, objective: ClassifierObjective) -> np.ndarray:
        if self.classes:
            return chances.argmax(axis=1)
        if objective.quota is None:
            return chances >= objective.threshold
        return objective.quota.cut(chances, self.people.weight).chances(chances)

    def decided(self, chances: np.ndarray, objective: ClassifierObjective) -> Predictions:
        return self.predictions(chances, self.decide(chances, objective))


class Learner:
    """What corrections for several margins share. `compared` is for the model as it is."""

    def __init__(
        self,
        cases: Cases,
        objective: ClassifierObjective,
        settings: AuditSpec,
        audit_rows: int,
        seed: int,
        *,
        allow_harm: bool,
    ) -> None:
        # Any corrected weights are those for the model as it is, so that every correction is measured alike.
        self.before = as_audited(cases.decided(cases.chances, objective), settings.alpha)
        people = replace(cases.people, attributes=self.before.attributes, estimated=self.before.estimated)
        self.cases = replace(cases, people=people)
        self._shares, self.slice_names = corrected_slices(people, is_told=cases.features is None)
        self.slice = drawn_slices(self._shares, seed)
        self.logits = logits_of(cases.chances)
        compared = comparisons_as_judged(self.before, settings, audit_rows)
        self.compared: list[Compared] = compared if allow_harm else short_of_parity(compared)
        self._by_label = any("label" in METRICS[one.metric].needs for one in self.compared)
        self._objective = objective
        self._settings = settings
        self._audit_rows = audit_rows
        self._seed = seed
        self._solvers: dict[bool, Solver] = {}

    @property
    def why_too_large(self) -> str | None:
        slices, columns = len(self.slice_names), self.logits.shape[1]
        weights = slices * columns * (max(columns, 2) if self._by_label else 1)
        if slices > MAX_SLICES:
            return f"the sensitive attributes make {slices:,} slices, and a correction takes {MAX_SLICES}"
        if weights > MAX_WEIGHTS:
            return f"these slices, classes and rules need {weights:,} weights, and a correction has up to {MAX_WEIGHTS}"
        return None

    @cached_property
    def guessed(self) -> Guessed | None:
        if self.cases.features is None:
            return None
        return fit_guesser(self._rows(self._shares), self.logits, self._seed)

    @cached_property
    def membership(self) -> np.ndarray:
        return self._shares.toarray() if self.guessed is None else self.guessed.membership

    @cached_property
    def served_membership(self) -> np.ndarray:
        """As new rows will get it. For a rare slice, the cross-fitted guesses can be far from that."""
        if self.guessed is None:
            return self.membership
        assert self.cases.features is not None
        return self.guessed.guesser.membership(self.cases.features, self.logits)

    @cached_property
    def guard(self) -> Guard:
        return Guard(self.before, self._settings)

    def learn(self, margin: float, max_loss: float | None = None, *, is_guarded: bool = False) -> Correction:
        """A guarded one, for two classes, keeps to the guard's limits."""
        if reason := self.why_too_large:
            raise InputError(f"{reason}. Use fewer attributes, or join values with `merge` or `bins`.")
        # The matrices are too small for threads to pay.
        with threadpool_limits(1):
            if is_guarded not in self._solvers:
                self._solvers[is_guarded] = self._solver(is_guarded=is_guarded)
            return self._correction(self._solvers[is_guarded].solve(margin, max_loss))

    def no_correction(self) -> Correction:
        count = terms(self.logits[:1], self.membership[:1], by_label=self._by_label).size
        return self._correction(np.zeros((count, self.logits.shape[1])))

    def _correction(self, weights: np.ndarray) -> Correction:
        return Correction(weights, self._by_label, None if self.guessed is None else self.guessed.guesser)

    def compare(self, chances: np.ndarray) -> list[Compared]:
        after = self.cases.decided(chances, self._objective)
        return comparisons_as_judged(after, self._settings, self._audit_rows)

    def performance(self, decided: Predictions) -> float:
        """Accuracy on the labelled rows, at the errors' costs."""
        label, weight = self.cases.label, self.cases.label_weights
        if decided.correct is not None:
            return float(np.average(decided.correct, weights=weight))
        assert decided.decision is not None
        return float(self._objective.performance(by_label(decided.decision * weight, label), by_label(weight, label)))

    def corrected(self, correction: Correction) -> np.ndarray:
        """The probabilities that it gives these rows, as if they were new to it."""
        return (
            correction.with_membership(self.logits, self.membership) if correction.weights.any() else self.cases.chances
        )

    def _solver(self, *, is_guarded: bool) -> Solver:
        cases = self.cases
        found = terms(self.logits, self.membership, by_label=self._by_label)
        rows = self._rows(summed_slices(cases.people))
        expected = expected_labels(self.logits, self.membership, cases.label, cases.label_weights)
        scoring: Scoring
        if cases.classes:
            scoring = SeveralClasses(rows, cases.label, cases.classes, self.compared, self._settings.favoured, expected)
        else:
            positive = None
            if self._by_label and rows.is_hard:
                positive = steadied_labels(self.logits, self.membership, rows, cases.label_weights)
            limits = self.guard.limits(rows) if is_guarded else None
            scoring = TwoClasses(
                self._objective, rows, self.compared, self._settings.favoured, expected, positive, limits
            )
        cell = np.column_stack([self.slice, cases.label * self._by_label])
        return Solver(scoring, self.logits, found, cell, self._seed)

    def _rows(self, membership: sparse.csr_array) -> Rows:
        people = self.cases.people
        units = np.arange(len(self.cases)) if people.person is None else people.person
        weight = people.weights / people.weights.mean()
        names = list(map(str, range(membership.shape[1])))
        return Rows(self.cases.features, self.cases.label == 1, membership, weight, units, names)


def corrected_slices(people: Predictions, *, is_told: bool) -> tuple[sparse.csr_array, list[str]]:
    """Each row's share in each slice that gets a correction of its own, and the slices' names.

    Named and estimated groups can be guessed like any other. They can't be told: new rows are not sorted into them.
    """
    slices, names = attribute_slices(people)
    if is_told:
        if people.estimated and not people.attributes:
            raise InputError(models.only_estimated_groups_to_decide_by())
        return hard_membership(slices, len(names)), names
    if people.named:
        distinct, finer = np.unique(np.column_stack([slices, *people.named.values()]), axis=0, return_inverse=True)
        if len(distinct) * math.prod(len(one.groups) for one in people.estimated.values()) <= MAX_SLICES:
            slices, names = finer.ravel(), list(map(str, range(len(distinct))))
    return with_estimated_groups(slices, names, people)


def _rules_without_labels(settings: AuditSpec) -> list[Requirement]:
    metrics = AskedMetrics(settings, "classification").metrics
    return [one for one in settings.require if "label" not in metrics[parse_rule(one.rule).metrics[0]].needs]


def needs_labels(settings: AuditSpec) -> bool:
    return _rules_without_labels(settings) != settings.require


def as_judged(predictions: Predictions, settings: AuditSpec) -> Predictions:
    """Where some labels are lacking and no rule needs any, the labels are left out instead of the rows.

    Often only the approved have a label, so a rule that needs none must be met on all rows.
    """
    if not lacking(predictions).any() or needs_labels(settings):
        return predictions
    classes = {
        name: {role: values for role, values in arrays.items() if role != "label"}
        for name, arrays in predictions.classes.items()
    }
    return replace(predictions, label=None, correct=None, classes=classes, absent={})


def without_idle_scores(predictions: Predictions, spec: AuditSpec) -> Predictions:
    """Most of an audit's time goes on scores, which bear on a verdict only through a rule or a corrected estimate."""
    asked = AskedMetrics(spec, predictions.task)
    needs = {need for one in spec.require for need in asked.needs(parse_rule(one.rule), predictions)}
    is_plain = predictions.task == "classification" and predictions.query is None and not predictions.estimated
    return replace(predictions, score=None) if is_plain and needs <= {"label", "decision"} else predictions


def comparisons_as_judged(predictions: Predictions, settings: AuditSpec, audit_rows: int) -> list[Compared]:
    """An audit judges every rule on the labelled rows, and then those that need no label on all `audit_rows` too."""
    predictions = as_judged(predictions, settings)
    kept = np.flatnonzero(~lacking(predictions))
    if len(kept) == len(predictions):
        return comparisons(predictions, settings, audit_rows)
    labelled = predictions.selecting(~lacking(predictions))
    on_labelled = comparisons(labelled, settings, max(audit_rows * len(kept) // len(predictions), 1))
    on_all = comparisons(
        predictions, foreseeable(settings.changed(require=_rules_without_labels(settings))), audit_rows
    )
    return [replace(one, rows=[kept[rows] for rows in one.rows], among=kept[one.among]) for one in on_labelled] + on_all
