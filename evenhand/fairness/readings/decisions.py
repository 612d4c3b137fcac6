"""Which decision is good for the person, and whether there was more than one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenhand.data.columns import vocabulary
from evenhand.data.columns.words import as_word
from evenhand.fairness import naming
from evenhand.fairness.answers import vary
from evenhand.fairness.checks import rule_estimates
from evenhand.fairness.judging import Case, places_like
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.in_full import outcome_in_full
from evenhand.fairness.readings.rejudging import Outcome
from evenhand.fairness.results import RequirementResult
from evenhand.fairness.settings import AuditSpec
from evenhand.messages import doubts
from evenhand.messages.notice import Notice


def one_answer(case: Case) -> Iterator[Notice]:
    """A rule is met for nothing if everyone whom it compares has the same answer."""
    metric = case.rule.metrics[0]
    first_scope, _ = case.compared[0]
    about = first_scope.measurement.metrics[metric]
    if not about.is_about_the_model:
        return
    kind = "decision" if "decision" in about.needs else "score"

    groupings = [comparisons.measured for _, comparisons in case.compared]
    comparing = [measured for measured in groupings if len(measured.counted(metric)) > 1]
    if comparing:
        spans = [[measured.answers[index] for index in measured.counted(metric)] for measured in comparing]
    else:
        # A metric such as precision has no value where nobody is selected, so then all slices are looked at.
        spans = [measured.answers for measured in groupings]
    if not any(vary(of_grouping, kind) for of_grouping in spans):
        yield doubts.one_answer(kind, "stratum" in first_scope.place)
    elif metric == "above_median_rate" and comparing:
        rates = [rule_estimates(case.rule, measured, case.spec)[0].value for measured in comparing]
        if not np.concatenate(rates).any():
            yield doubts.tied_at_the_median()


def is_side_open(people: Predictions, spec: AuditSpec) -> bool:
    """Whether being selected may be a harm. With several classes, each is judged anyway."""
    if spec.favourable is not None or people.classes:
        return False
    word = _selected_word(people, spec).removeprefix("predicted ")
    return not vocabulary.is_good(word) or vocabulary.could_make_a_harm(word)


def _selected_word(people: Predictions, spec: AuditSpec) -> str:
    last_stage = as_word(list(people.stages)[-1]) if people.stages else None
    return (naming.as_given(spec.decision_names) or people.words).get("favourable", last_stage or "selected")


def other_side(case: Case) -> Iterator[Notice]:
    """An impact ratio of rejections can pass where that of offers fails.

    Under an approval rate the other side has other decisions too, so table.py reads those again.
    """
    settings = case.spec
    if case.rule.name in IMPACT_RATIOS and is_side_open(case.people, settings) and settings.approval_rate is None:
        turned = settings.model_copy(update={"favourable": 0})
        scopes = [replace(scope, spec=turned) for scope in case.scopes]
        places = places_like(case.result, case.rule, scopes)
        compared = [(scope, scope.comparisons(case.rule, measured)) for scope, measured in places]
        outcome = outcome_in_full(replace(case, compared=compared, scopes=scopes, spec=turned))
        yield from on_other_side(case.result, outcome, case.people, settings)


def on_other_side(first: RequirementResult, other: Outcome, people: Predictions, spec: AuditSpec) -> Iterator[Notice]:
    """A fail stands, unless what it takes for good sounds like a harm."""
    word = _selected_word(people, spec)
    if other.verdict != first["verdict"] and (first["verdict"] == "pass" or vocabulary.is_good(word) is False):
        yield doubts.which_is_good(
            "a high score" if first["metric"] == "scoring_ratio" else f"being {word}", other.found
        )
