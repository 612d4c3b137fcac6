"""Every doubt that an audit's rows can raise, wherever they came from. Those of a table are in table.py."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.core.results import Verdict
from evenhand.data.columns import vocabulary
from evenhand.data.columns.labels import as_word
from evenhand.data.copies import Copies, Recurring
from evenhand.fairness import predictions
from evenhand.fairness.analyses.estimated.correction import NOT_CALIBRATED
from evenhand.fairness.analyses.estimated.estimators import estimated_groupings
from evenhand.fairness.contrasts.pairs import Contrasts, on_other_side
from evenhand.fairness.judging.checks import Comparisons, passes_with_fewer_rows, rule_estimates, takes_other_side
from evenhand.fairness.judging.requirements import Case, places_like
from evenhand.fairness.judging.scopes import Scope
from evenhand.fairness.measuring.measurement import vary
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings import adjustments, dropped, in_full, parts
from evenhand.fairness.readings.in_full import outcome_in_full, rejudge_in_full
from evenhand.fairness.readings.rejudging import Outcome, at_worst, outcome_of, rejudge
from evenhand.fairness.results import EstimatedAttribute, RequirementResult, Slice
from evenhand.fairness.slicing import EVERYONE_ELSE, NAMED, with_everyone_else
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.bounds import highest_mean
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.fairness.verdict import DECIDED, PASSES, UNLESS_FAILED, Doubt
from evenhand.messages import doubts
from evenhand.messages.notice import Notice

_Test = Callable[[Case], Iterable[Notice]]


def doubts_about(case: Case, attributes: Mapping[str, EstimatedAttribute], copies: Copies | None) -> list[Doubt]:
    """In the order in which they are told. Each reaches only the first answers beside it."""
    tests: list[tuple[_Test, tuple[Verdict, ...]]] = [
        (one_answer, UNLESS_FAILED),
        (partial(copied, copies), PASSES),
        (partial(unchecked, attributes), PASSES),
        (dropped.vanished_slices, UNLESS_FAILED),
        (dropped.unneeded, UNLESS_FAILED),
        (in_full.dropped_rows, PASSES),
        (parts.never_compared, PASSES),
        (outside_named_groups, PASSES),
        (in_full.hidden_in_parts, PASSES),
        (other_side, DECIDED),
        (adjustments.other_adjustments, DECIDED),
    ]
    return [case.doubt(*one) for one in tests]


def outside_named_groups(case: Case) -> Iterator[Notice]:
    """Named groups may all fare alike, and yet all fare worse than those who are in none of them."""
    people = case.people
    is_judged = any(check["by"] == [NAMED] for check in case.result["checks"])
    if case.spec.exclude_undefined or len(people.named) < 2 or not is_judged:
        return
    named = with_everyone_else(people.named)
    if rows := people.size(np.flatnonzero(named[EVERYONE_ELSE])):
        verdict, found = rejudge_in_full(case.result, replace(people, named=named), case.spec)
        if verdict != "pass":
            # A few have no figure that may be shown, and that of another pair would mislead.
            yield doubts.in_no_named_group(rows, found if rows >= FEWEST_CASES else doubts.Finding())


# Which decision is good for the person, and whether there was more than one.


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
    return (predictions.as_given(spec.decision_names) or people.words).get("favourable", last_stage or "selected")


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
        yield from if_other_side_is_good(case.result, outcome, case.people, settings)


def if_other_side_is_good(
    first: RequirementResult, other: Outcome, people: Predictions, spec: AuditSpec
) -> Iterator[Notice]:
    """A fail stands, unless what it takes for good sounds like a harm."""
    word = _selected_word(people, spec)
    if other.verdict != first["verdict"] and (first["verdict"] == "pass" or vocabulary.is_good(word) is False):
        yield doubts.which_is_good(
            "a high score" if first["metric"] == "scoring_ratio" else f"being {word}", other.found
        )


# Rows that may not be different people, and so are less evidence than their number suggests.


def copied(copies: Copies | None, case: Case) -> Iterator[Notice]:
    """Every check must still pass if each row were copied as often as the most copied one."""
    if copies and not case.spec.distinct_people:
        comparing = [one for _, one in case.compared if len(one.measured.slices) > 1]
        if not all(passes_with_fewer_rows(case.rule, one, case.spec.alpha, copies.most) for one in comparing):
            yield doubts.too_many_copies(copies.evidence)


def recurring(
    find: Callable[[], Recurring | None], people: Predictions, spec: AuditSpec, copies: Copies | None
) -> Doubt:
    """Too narrow an interval gives wrong fails as well. The alarm has allowed for these people already."""

    def test(first: RequirementResult) -> Iterator[Notice]:
        if not first.get("watch", {}).get("alarm") and (who := find()):
            count = int(who.person.max()) + 1
            if first["verdict"] == "pass" and copies and count * copies.most >= len(people):
                # The doubt about those copies allows for as much.
                return
            verdict, found = rejudge(first, replace(people, person=who.person), spec)
            if verdict != first["verdict"]:
                yield (
                    doubts.people_recur(who.column, count, found)
                    if who.column
                    else doubts.rows_are_copied(count, found)
                )

    return Doubt(test, DECIDED)


# Estimated groups that no true values have checked.
#
# Within rows of the same probabilities, a group's members may be just those who fared worst, or best. That bounds its
# figure without any other assumption than calibration (Kallus, Mao and Zhou 2022).


def unchecked(attributes: Mapping[str, EstimatedAttribute], case: Case) -> Iterator[Notice]:
    corrected = [
        (scope.place, one.measured.by) for scope, one in case.compared if one.measured.estimator == "corrected"
    ]
    weighted = [
        (scope, one)
        for scope, one in case.compared
        if one.measured.estimator == "weighted" and (scope.place, one.measured.by) not in corrected
    ]
    names = [name for name in attributes if any(name in one.measured.by for _, one in weighted)]
    is_trusted = case.spec.trust_estimates
    # Nobody can vouch for what the true values contradict.
    reasons = {name: attributes[name].get("doubt") for name in names}
    if in_doubt := {name: why for name, why in reasons.items() if why and (why == NOT_CALIBRATED or not is_trusted)}:
        yield from (doubts.estimates_in_doubt(name, why) for name, why in in_doubt.items())
    elif weighted and not is_trusted:
        compared = [(scope, at_worst(one, partial(_leeway, case, scope, one))) for scope, one in weighted]
        verdict, found = outcome_of(case.rule, compared)
        if verdict != "pass":
            yield doubts.estimates_unchecked(names, found)


def _leeway(case: Case, scope: Scope, comparisons: Comparisons, metric: str, values: Slice) -> tuple[float, float]:
    people = scope.people
    averaged = Contrasts(people, scope.spec).averaged(metric)
    assert averaged is not None
    if takes_other_side(case.rule, scope.spec):
        averaged = on_other_side(averaged)
    grouping = next(one for one in estimated_groupings(people) if one.by == comparisons.measured.by)
    cell = next(cell for cell in grouping.cells if values in cell.slices)
    chance = cell.membership.chances[:, cell.slices.index(values)]
    outcome, weight = averaged.values[cell.rows], people.weights[cell.rows]
    share = np.ones(len(chance)) if averaged.share is None else averaged.share[cell.rows]
    centre = np.average(outcome, weights=weight * share * chance)
    rows = people.size(cell.rows)
    low, high = (sign * highest_mean(sign * outcome, share, chance, weight, rows) for sign in (-1, 1))
    return low - centre, high - centre
