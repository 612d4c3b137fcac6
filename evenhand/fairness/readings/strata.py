"""Whether like was compared with like: within lists, within combinations of columns, and for everyone."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from evenhand.data.columns.attributes import crossed
from evenhand.fairness.checks import is_within
from evenhand.fairness.contrasts.judged import contrasted, rule_averaged
from evenhand.fairness.contrasts.least_squares import banded
from evenhand.fairness.contrasts.pairs import MAX_CONTRASTED, Contrasts
from evenhand.fairness.judging import Case, places_like
from evenhand.fairness.measurement import Measured
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.rejudging import PASSED, Outcome, at_worst, outcome_of, rejudge
from evenhand.fairness.results import Slice
from evenhand.fairness.rules import Rule
from evenhand.fairness.scopes import Scope
from evenhand.fairness.settings import AuditSettings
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
ROWS_A_COEFFICIENT, MOST_CROSSED, MOST_BANDS, FINE_BANDS = 20, 300, 8, 20
# The level at which groups are taken to be spread unevenly.
UNEVEN = 0.1
# A cell has hardly anyone else if it has under this share of those whom chance would put there.
HARDLY = 0.05


def can_be_contrasted(rule: Rule, scope: Scope, measured: Measured) -> bool:
    is_a_mean = all(contrasts_of(scope).averaged(metric) is not None for metric in rule.metrics)
    return is_a_mean and not measured.estimator and 2 <= len(measured.slices) <= MAX_CONTRASTED


def contrasts_of(scope: Scope) -> Contrasts:
    return scope.contrasts or Contrasts(scope.people, scope.settings)


def within_lists(case: Case) -> Iterator[Notice]:
    """In a list of one group, any order is fair, so such lists dilute a gap."""
    if case.people.query is not None and (outcome := within_each(case, "query")).verdict != "pass":
        yield doubts.like_with_like("list", outcome.found)


def within_each(case: Case, unit: str) -> Outcome:
    """The rule, with groups compared only inside each value of this field of the predictions, and that pooled.

    Where the groups are spread over the values as if by chance, the total is as true and more precise. The pooled
    figure then counts only if it is beyond the bound.
    """
    rule = case.rule._replace(basis="pooled") if case.rule.basis == "raw" else case.rule
    compared = []
    for scope, comparisons in case.compared:
        people, units, measured = scope.people, getattr(scope.people, unit), comparisons.measured
        if not can_be_contrasted(rule, scope, measured):
            continue
        cells = crossed(people.stratum if rule.basis == "pooled" else None, units)
        if rule.basis == "pooled":
            people = replace(people, stratum=cells)
        elif len(cells.categories) <= MOST_CROSSED:
            people = replace(people, adjusting=people.adjusting | {f"({unit})": cells})
        found = contrasted(rule, measured, Contrasts(people, scope.settings), scope.settings)
        value = deciding_interval(found.parts, scope.settings.alpha, scope.settings.alpha, is_ratio=rule.is_ratio)[
            "value"
        ]
        is_uneven = _is_uneven(_sizes(people, contrasts_of(scope).rows(measured), cells.codes))
        if is_uneven or (value is not None and not is_within(rule, value)):
            compared.append((scope, found))
    return outcome_of(rule, compared) if compared else PASSED


def _sizes(people: Predictions, slices: list[np.ndarray], cells: np.ndarray) -> np.ndarray:
    """Each slice's rows in each cell."""
    return np.array([np.bincount(cells[rows], people.sizes[rows], int(cells.max()) + 1) for rows in slices])


def _is_uneven(sizes: np.ndarray) -> bool:
    """By Pearson's chi-squared, at a level that errs toward yes."""
    sizes = sizes[:, sizes.any(axis=0)]
    expected = np.outer(sizes.sum(axis=1), sizes.sum(axis=0)) / sizes.sum()
    freedom = (sizes.shape[0] - 1) * (sizes.shape[1] - 1)
    return bool(((sizes - expected) ** 2 / expected).sum() > special.chdtri(max(freedom, 1), UNEVEN))


def other_adjustments(case: Case) -> Iterator[Notice]:
    """Experience may be worth more in one grade than in another, and rows that lack a number are not alike in it."""
    if case.rule.basis != "adjusted" or case.settings.adjustment:
        return
    people = case.people
    crossing = with_interactions(people, case.settings)
    if crossing is not people and (found := _overturned(case, crossing)) is not None:
        yield doubts.columns_interact(list(people.adjusting), found)
    blanks = {name: np.isnan(one) for name, one in people.adjusting.items() if isinstance(one, np.ndarray)}
    is_blank = np.any([np.zeros(len(people), dtype=bool), *blanks.values()], axis=0)
    if FEWEST_CASES <= (rows := people.size(np.flatnonzero(is_blank))) < people.size():
        found = _overturned(case, people.selecting(~is_blank))
        if found is not None:
            yield doubts.rows_not_adjusted([name for name, one in blanks.items() if one.any()], rows, found)


def _overturned(case: Case, people: Predictions) -> doubts.Finding | None:
    """A fail is overturned only by a figure within the bound, and not by a wider interval."""
    verdict, found = rejudge(case.result, people, case.settings)
    is_contradicted = bool(found) and is_within(case.rule, found["value"])
    return (
        found if verdict != case.result["verdict"] and (case.result["verdict"] == "pass" or is_contradicted) else None
    )


def with_interactions(people: Predictions, settings: AuditSettings) -> Predictions:
    added = {} if settings.adjustment else {f"({' × '.join(names)})": one for names, one in crossings(people).items()}
    return replace(people, adjusting=people.adjusting | added) if added else people


def crossings(people: Predictions) -> dict[tuple[str, ...], pd.Categorical]:
    """The bands of two adjusting columns at once, for as many pairs as the rows can bear."""
    if len(people.adjusting) < 2:
        return {}
    room = min(people.size() // ROWS_A_COEFFICIENT, MOST_CROSSED)
    count = int(np.clip(np.sqrt(room / (len(people.adjusting) - 1) / 2), 2, MOST_BANDS))
    bands = {name: banded(column, people.sizes, count) for name, column in people.adjusting.items()}
    pairs = {names: crossed(*(bands[name] for name in names)) for names in combinations(bands, 2)}
    kept: dict[tuple[str, ...], pd.Categorical] = {}
    for names, cells in sorted(pairs.items(), key=lambda pair: len(pair[1].categories)):
        if (room := room - len(cells.categories)) >= 0:
            kept[names] = cells
    return kept


def never_compared(case: Case) -> Iterator[Notice]:
    """Those with hardly anyone else in their stratum, or in their band of an adjusting column, have no say."""
    if case.settings.exclude_undefined:
        return
    rule = case.rule._replace(basis="pooled") if case.rule.basis == "raw" else case.rule
    is_adjusted = rule.basis == "adjusted"
    for scope, measured in places_like(case.result, rule, case.scopes):
        people, counted = scope.people, measured.counted(rule.metrics[0])
        if measured.estimator or len(counted) < 2:
            continue
        rows = [contrasts_of(scope).rows(measured)[index] for index in counted]
        for place, cells, limit in _places(people, case.settings, is_adjusted=is_adjusted):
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


def _places(
    people: Predictions, settings: AuditSettings, *, is_adjusted: bool
) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each way in which rows must be alike, and the most who may be alone. A straight line bridges any distance."""
    if not is_adjusted:
        yield "stratum", crossed(people.stratum).codes, MOST_ALONE
        return
    for name, column in people.adjusting.items():
        if isinstance(column, pd.Categorical):
            yield repr(name), crossed(column).codes, MOST_UNADJUSTED
        elif settings.shape != "line":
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
    averaged = rule_averaged(rule, metric, contrasts, scope.settings)
    everyone, compared = slice_terms(averaged, scope.people, [rows, rows[~is_alone[rows]]])
    move = float(np.nan_to_num(everyone.value - compared.value))
    return min(move, 0), max(move, 0)
