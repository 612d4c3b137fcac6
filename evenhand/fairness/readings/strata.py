"""Whether like was compared with like: within each list or period, and for everyone."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from evenhand.data.columns.attributes import crossed
from evenhand.fairness.checks import Comparisons, is_within, takes_other_side
from evenhand.fairness.contrasts.judged import contrasted, rule_averaged
from evenhand.fairness.contrasts.least_squares import banded
from evenhand.fairness.contrasts.pairs import MAX_CONTRASTED, Contrasts
from evenhand.fairness.judging import Case, places_like
from evenhand.fairness.measurement import Measured
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.adjustments import MOST_CROSSED
from evenhand.fairness.readings.rejudging import PASSED, Outcome, at_worst, measure_for, outcome_of
from evenhand.fairness.results import Slice
from evenhand.fairness.rules import Rule
from evenhand.fairness.scopes import Scope
from evenhand.fairness.settings import AuditSpec
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.stats.averages import slice_terms
from evenhand.fairness.stats.deciding import deciding_interval
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.messages import doubts
from evenhand.messages.notice import Notice

# Beyond what chance leaves alone: with the first share of a slice, they count as they fared; with the second, no pass.
MANY_ALONE, MOST_ALONE = 0.1, 0.5
# What those alone in an adjusting category got is explained by that category, so only their share can count.
MOST_UNADJUSTED = 1 / 3
FINE_BANDS = 20
# The level at which groups are taken to be spread unevenly.
UNEVEN = 0.1
# A cell has hardly anyone else if it has under this share of those whom chance would put there.
HARDLY = 0.05


def can_be_contrasted(rule: Rule, scope: Scope, measured: Measured) -> bool:
    is_a_mean = all(contrasts_of(scope).averaged(metric) is not None for metric in rule.metrics)
    return is_a_mean and not measured.estimator and 2 <= len(measured.slices) <= MAX_CONTRASTED


def contrasts_of(scope: Scope) -> Contrasts:
    return scope.contrasts or Contrasts(scope.people, scope.spec)


def within_lists(case: Case) -> Iterator[Notice]:
    """In a list of one group, any order is fair, so such lists dilute a gap."""
    if case.people.query is not None and (outcome := within_each(case, "query")).verdict != "pass":
        yield doubts.like_with_like("list", outcome.found)


def within_each(case: Case, unit: str) -> Outcome:
    """The rule, with groups compared only inside each value of this field of the predictions, and that pooled.

    Where the groups are spread over the values as if by chance, the total is as true and more precise. The pooled
    figure then counts only if it is beyond the bound.
    """
    compared = []
    for scope, comparisons in case.compared:
        cells = crossed(None if case.rule.basis == "adjusted" else scope.people.stratum, getattr(scope.people, unit))
        if can_be_contrasted(case.rule, scope, comparisons.measured):
            found, sizes = _contrasted_within(case.rule, scope, comparisons.measured, cells)
        elif unit == "period" and case.rule.basis == "raw" and len(cells.categories) <= MOST_CROSSED:
            found, sizes = _averaged_within(case, scope, comparisons, cells)
        else:
            continue
        alpha = scope.spec.alpha
        value = deciding_interval(found.parts, alpha, alpha, is_ratio=case.rule.is_ratio)["value"]
        if _is_uneven(sizes) or (value is not None and not is_within(case.rule, value)):
            compared.append((scope, found))
    return outcome_of(case.rule, compared) if compared else PASSED


def _contrasted_within(
    rule: Rule, scope: Scope, measured: Measured, cells: pd.Categorical
) -> tuple[Comparisons, np.ndarray]:
    """With each slice's rows in each cell."""
    people = scope.people
    if rule.basis != "adjusted":
        rule, people = rule._replace(basis="pooled"), replace(people, stratum=cells)
    elif len(cells.categories) <= MOST_CROSSED:
        people = replace(people, adjusting=people.adjusting | {"(within)": cells})
    contrasts = Contrasts(people, scope.spec)
    return contrasted(rule, measured, contrasts, scope.spec), _sizes(people, contrasts.rows(measured), cells.codes)


def _averaged_within(
    case: Case, scope: Scope, comparisons: Comparisons, cells: pd.Categorical
) -> tuple[Comparisons, np.ndarray]:
    """For estimated groups, or a metric such as an AUC: each slice's own figures in the cells, under common weights."""
    whole, rule = comparisons.measured, case.rule
    settings = scope.spec.model_copy(update={"min_size": 0, "min_share": 0.0})
    scopes = [
        one for one in measure_for(rule, replace(scope.people, stratum=cells), settings) if "stratum" in one.place
    ]
    alike = [
        one
        for _, one in places_like(case.result, rule, scopes)
        if (one.by, one.estimator) == (whole.by, whole.estimator)
    ]
    parts = []
    for part, names, metric in zip(comparisons.parts, comparisons.slices, comparisons.metrics, strict=True):
        in_cells = []
        for measured in alike:
            counted = [measured.slices[index] for index in measured.counted(metric)]
            if all(values in counted for values in names):
                estimates = measured.compared(metric, opposite=takes_other_side(rule, settings))
                in_cells.append(estimates[[counted.index(values) for values in names]])
        if in_cells and len(names) > 1:
            value, size = (np.array([getattr(one, field) for one in in_cells]) for field in ("value", "size"))
            weight = 1 / (1 / size).sum(axis=1, keepdims=True)
            weight /= weight.sum()
            pooled = replace(
                part.estimates, value=(weight * value).sum(axis=0), size=1 / (weight**2 / size).sum(axis=0)
            )
            part = replace(part, estimates=pooled)
        parts.append(part)
    rows = [
        {tuple(values.values()): facts["rows"] for values, facts in zip(one.slices, one.facts, strict=True)}
        for one in alike
    ]
    return comparisons._replace(parts=parts), pd.DataFrame(rows).fillna(0).to_numpy().T


def _sizes(people: Predictions, slices: list[np.ndarray], cells: np.ndarray) -> np.ndarray:
    """Each slice's rows in each cell."""
    return np.array([np.bincount(cells[rows], people.sizes[rows], int(cells.max()) + 1) for rows in slices])


def _is_uneven(sizes: np.ndarray) -> bool:
    """By Pearson's chi-squared, at a level that errs toward yes."""
    sizes = sizes[sizes.any(axis=1)][:, sizes.any(axis=0)]
    expected = np.outer(sizes.sum(axis=1), sizes.sum(axis=0)) / sizes.sum()
    freedom = (sizes.shape[0] - 1) * (sizes.shape[1] - 1)
    return freedom > 0 and bool(((sizes - expected) ** 2 / expected).sum() > special.chdtri(freedom, UNEVEN))


def never_compared(case: Case) -> Iterator[Notice]:
    """Those with hardly anyone else in their stratum, or in their band of an adjusting column, have no say."""
    if case.spec.exclude_undefined:
        return
    rule = case.rule._replace(basis="pooled") if case.rule.basis == "raw" else case.rule
    is_adjusted = rule.basis == "adjusted"
    for scope, measured in places_like(case.result, rule, case.scopes):
        people, counted = scope.people, measured.counted(rule.metrics[0])
        if measured.estimator or len(counted) < 2:
            continue
        rows = [contrasts_of(scope).rows(measured)[index] for index in counted]
        for place, cells, limit in _places(people, case.spec, is_adjusted=is_adjusted):
            is_alone, share, beyond_chance = _alone(people, rows, cells)
            most, outcome = int(beyond_chance.argmax()), PASSED
            if beyond_chance[most] > MANY_ALONE and not is_adjusted and can_be_contrasted(rule, scope, measured):
                leeway = partial(_moved_by, is_alone, rule, scope, measured)
                outcome = outcome_of(rule, [(scope, at_worst(scope.comparisons(rule, measured), leeway))])
            if outcome.verdict != "pass" or beyond_chance[most] > limit:
                is_few = people.size(rows[most][is_alone[rows[most]]]) < FEWEST_CASES
                found = doubts.Finding() if outcome.verdict == "pass" or is_few else outcome.found
                yield doubts.never_compared(slice_name(measured.slices[counted[most]]), share[most], place, found)
                return


def _places(people: Predictions, spec: AuditSpec, *, is_adjusted: bool) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each way in which rows must be alike, and the most who may be alone. A straight line bridges any distance."""
    if not is_adjusted:
        yield "stratum", crossed(people.stratum).codes, MOST_ALONE
        return
    for name, column in people.adjusting.items():
        if isinstance(column, pd.Categorical):
            yield repr(name), crossed(column).codes, MOST_UNADJUSTED
        elif spec.shape != "line":
            yield f"range of {name!r}", banded(column, people.sizes, FINE_BANDS), MOST_ALONE


def _alone(
    people: Predictions, slices: list[np.ndarray], cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Marks the rows in cells that one slice fills. For each slice, its share there, and that beyond chance."""
    sizes = _sizes(people, slices, cells)
    totals, own = sizes.sum(axis=0), sizes.sum(axis=1)
    of_all = (own / own.sum())[:, None]
    is_lonely = (totals - sizes <= HARDLY * totals * (1 - of_all)) & (totals > 0)
    share, by_chance = (sizes * is_lonely).sum(axis=1) / own, of_all**totals @ totals / own
    return is_lonely.any(axis=0)[cells], share, (share - by_chance) / (1 - by_chance).clip(min=1e-9)


def _moved_by(
    is_alone: np.ndarray, rule: Rule, scope: Scope, measured: Measured, metric: str, values: Slice
) -> tuple[float, float]:
    """How far a slice's mean moves when those who are alone count in it."""
    contrasts = contrasts_of(scope)
    rows = contrasts.rows(measured)[measured.slices.index(values)]
    averaged = rule_averaged(rule, metric, contrasts, scope.spec)
    everyone, compared = slice_terms(averaged, scope.people, [rows, rows[~is_alone[rows]]])
    move = float(np.nan_to_num(everyone.value - compared.value))
    return min(move, 0), max(move, 0)
