"""Estimated groups that no true values have checked.

Within rows of the same probabilities, a group's members may be just those who fared worst, or best. That bounds its
figure without any other assumption than calibration (Kallus, Mao and Zhou 2022).
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from evenhand.fairness.checks import Comparisons, takes_other_side
from evenhand.fairness.contrasts.pairs import Contrasts, on_other_side
from evenhand.fairness.estimated.correction import NOT_CALIBRATED
from evenhand.fairness.estimated.crossing import estimated_groupings
from evenhand.fairness.judging import Case
from evenhand.fairness.readings.rejudging import at_worst, outcome_of
from evenhand.fairness.results import EstimatedAttribute, Slice
from evenhand.fairness.scopes import Scope
from evenhand.fairness.stats.bounds import highest_mean
from evenhand.messages import doubts
from evenhand.messages.notice import Notice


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
