"""What one figure can hide: people who were never compared, and gaps that differ between strata, lists or periods."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import crossed
from evenhand.fairness.analyses.ranked_lists import are_item_categories
from evenhand.fairness.contrasts.judged import contrasted, rule_averaged
from evenhand.fairness.contrasts.least_squares import banded
from evenhand.fairness.contrasts.pairs import MAX_CONTRASTED, Contrasts
from evenhand.fairness.judging.checks import Comparisons, fails, is_within, takes_other_side
from evenhand.fairness.judging.requirements import Case, Compared, places_like
from evenhand.fairness.judging.scopes import Scope
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.measuring.measurement import Measured
from evenhand.fairness.metrics.catalogue import OF_ROWS
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.metrics.quantiles import Quantiles
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.adjustments import MOST_CROSSED, crossings, with_interactions
from evenhand.fairness.readings.rejudging import (
    PASSED,
    Outcome,
    at_worst,
    finding_of,
    measure_for,
    needs_of,
    outcome_of,
)
from evenhand.fairness.results import RequirementResult, Slice
from evenhand.fairness.rules import Rule
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged, slice_terms
from evenhand.fairness.stats.deciding import deciding_interval
from evenhand.fairness.stats.heterogeneity import Gaps, cell_sums
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.messages import doubts
from evenhand.messages.notice import Notice

# Whether like was compared with like: within each list or period, and for everyone.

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
        elif case.rule.metrics[0] in OF_ROWS:
            if len(comparisons.slices[0]) < 2:
                continue
            found, sizes = _standardised_within(scope, comparisons, cells)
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


def _standardised_within(
    scope: Scope, comparisons: Comparisons, cells: pd.Categorical
) -> tuple[Comparisons, np.ndarray]:
    """For medians and distances: each slice is reweighted to one common mix of the cells that have them all."""
    (part,), (metric,), measured = comparisons.parts, comparisons.metrics, comparisons.measured
    every = contrasts_of(scope).rows(measured)
    slices, people = [every[index] for index in measured.counted(metric)], scope.people
    sizes = _sizes(people, slices, cells.codes)
    weights = np.array([np.bincount(cells.codes[rows], people.weights[rows], sizes.shape[1]) for rows in slices])
    if not (is_shared := weights.all(axis=0)).any():
        return comparisons, sizes
    factors = np.zeros_like(weights)
    factors[:, is_shared] = 1 / (1 / weights[:, is_shared]).sum(axis=0) / weights[:, is_shared]
    factor = np.concatenate([own[cells.codes[rows]] for own, rows in zip(factors, slices, strict=True)])
    # Named groups may overlap, so each slice gets rows of its own.
    own = people.take(np.concatenate(slices))
    own = replace(own, weight=own.weights * factor, squares=None if own.squares is None else own.squares * factor**2)
    (family,) = AskedMetrics(scope.spec, people.task).families([metric], own)
    places = np.split(np.arange(len(own)), np.cumsum([len(rows) for rows in slices])[:-1])
    estimates = family.measure(places, scope.spec.alpha).metrics[metric].estimates
    return comparisons._replace(parts=[replace(part, estimates=estimates)]), sizes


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
                part.estimates.alone, value=(weight * value).sum(axis=0), size=1 / (weight**2 / size).sum(axis=0)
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


# Gaps that differ or cancel between strata, periods or the values of an adjusting column.

# The chance of finding that gaps differ where they don't, over all of a rule's comparisons, as a share of alpha.
FALSE_DIFFERENCES = 0.3
BANDS = 6


def averaged_away(case: Case) -> Iterator[Notice]:
    if case.rule.basis == "raw":
        return
    rule, compared = inside_strata(case.result, case.rule, list(case.scopes))
    if failing := [(scope, one) for scope, one in compared if fails(rule, one, case.spec.alpha / len(compared))]:
        names = list(dict.fromkeys(scope.place["stratum"] for scope, _ in failing))
        yield doubts.strata_fail(names, outcome_of(rule, failing).found)
        return
    for scope, comparisons in case.compared:
        people = scope.people
        columns = {repr(name): column for name, column in people.adjusting.items()}
        columns |= {" and ".join(map(repr, names)): cells for names, cells in crossings(people).items()}
        if case.rule.basis == "pooled":
            assert people.stratum is not None
            columns = {"stratum": people.stratum}
        ways = [(name, banded(column, people.sizes, BANDS)) for name, column in columns.items()]
        if case.rule.basis == "adjusted" and len(people.adjusting) > 2:
            halves = (banded(column, people.sizes, 2) for column in people.adjusting.values())
            ways.append((listing(people.adjusting) + " together", crossed(*halves).codes))
        if notice := varying(case, scope, comparisons, ways):
            yield notice
            return


def across_lists(case: Case) -> Iterator[Notice]:
    for scope, comparisons in case.compared if case.people.query is not None else ():
        # An item's category is owed its exposure over all lists, each of which may follow one person's taste.
        if are_item_categories(comparisons.measured.by, case.spec):
            continue
        if notice := varying(case, scope, comparisons, [("list", crossed(scope.people.query).codes)]):
            yield notice
            return


def inside_strata(first: RequirementResult, rule: Rule, scopes: list[Scope]) -> tuple[Rule, Compared]:
    """There is nothing to pool there, but the other columns are still adjusted for."""
    raw = rule._replace(basis="raw")
    rule = raw if rule.basis == "pooled" else rule
    places = [place for place in places_like(first, raw, scopes) if "stratum" in place[0].place]
    return rule, [(scope, scope.comparisons(rule, measured)) for scope, measured in places]


def varying(case: Case, scope: Scope, comparisons: Comparisons, ways: list[tuple[str, np.ndarray]]) -> Notice | None:
    """If a pair's gap surely differs between cells, and reaches beyond the bound. Each way numbers the rows' cells."""
    rule = case.rule
    if not (means := _tested_means(rule, scope, comparisons.measured)):
        return None
    tests = len(case.compared) * len(ways) * sum(part.count for part in comparisons.parts)
    tests *= len(means) // len(rule.metrics)
    for across, names, gaps in _gaps(rule, scope, comparisons, ways, means):
        for reach in gaps.reaches(FALSE_DIFFERENCES * case.spec.alpha / max(tests, 1)):
            # For a ratio, the gap is relative to the level between the two slices.
            if not is_within(rule, value := max(2 - reach, 0) / (2 + reach) if rule.is_ratio else reach):
                return doubts.gap_varies(across, doubts.Finding(value=value, where=f"between {' and '.join(names)}"))
    return None


def _tested_means(rule: Rule, scope: Scope, measured: Measured) -> list[tuple[str, Averaged]]:
    """Each of the rule's metrics as a mean or, over periods, as the means that are signs of it."""
    if can_be_contrasted(rule, scope, measured):
        return [(metric, rule_averaged(rule, metric, contrasts_of(scope), scope.spec)) for metric in rule.metrics]
    metric, period = rule.metrics[0], scope.people.period
    if metric not in OF_ROWS or period is None or len(measured.slices) > MAX_CONTRASTED or measured.estimator:
        return []
    return [(metric, one) for one in Quantiles(scope.people).signs(metric, period.codes)]


def _gaps(
    rule: Rule,
    scope: Scope,
    comparisons: Comparisons,
    ways: list[tuple[str, np.ndarray]],
    means: list[tuple[str, Averaged]],
) -> Iterator[tuple[str, list[str], Gaps]]:
    measured, contrasts = comparisons.measured, contrasts_of(scope)
    rows = contrasts.rows(measured)
    for metric, given in means:
        if len(counted := measured.counted(metric).tolist()) < 2:
            continue
        averaged, levels = given, given.values
        if rule.basis == "adjusted":
            in_full = Contrasts(with_interactions(scope.people, scope.spec), scope.spec)
            cleared = in_full.adjustment(averaged, measured, counted).without_columns(levels)
            averaged = replace(averaged, values=cleared)
        for across, cells in ways:
            sums = {index: cell_sums(averaged, levels, scope.people, rows[index], cells) for index in counted}
            for pair in combinations(counted, 2):
                if comparisons.reference is None or comparisons.reference in pair:
                    gaps = Gaps(
                        *map(sums.__getitem__, pair), is_yes_or_no=averaged.is_yes_or_no, is_relative=rule.is_ratio
                    )
                    yield across, [slice_name(measured.slices[index]) for index in pair], gaps


# What the total over all periods can hide: a gap in each of them, in some, or in the latest.

# So many of the latest periods are looked at together, up to half of all.
WINDOWS = (2, 3, 6, 12, 30, 90, 365)


def hidden_in_time(case: Case) -> Iterator[Notice]:
    if case.people.period is None or len(case.people.period.categories) < 2:
        return
    verdict, found = within_each(case, "period")
    # Where no period has two groups, the alarm's own doubt says so.
    if verdict != "pass" and found:
        yield doubts.like_with_like("period", found)
    elif notice := _worst_lately(case) or _varying(case):
        yield notice


def _varying(case: Case) -> Notice | None:
    """From period to period, and between stretches of them, which shows a slow drift better."""
    for scope, comparisons in case.compared:
        people = scope.people
        assert people.period is not None
        cells = [people.period.codes, banded(people.period.codes.astype(float), people.sizes, BANDS)]
        within: dict[str, pd.Categorical | np.ndarray | None] = {
            "period": people.stratum if case.rule.basis == "pooled" else None
        }
        for name, column in people.adjusting.items() if case.rule.basis == "adjusted" else ():
            within[f"period and {name!r}"] = banded(column, people.sizes, BANDS)
        ways = [(across, crossed(other, one).codes) for across, other in within.items() for one in cells]
        if notice := varying(case, scope, comparisons, ways):
            return notice
    return None


def _worst_lately(case: Case) -> Notice | None:
    sign = -1 if case.rule.is_ratio else 1
    return max(_lately(case), key=lambda notice: sign * notice.fields["found"]["value"], default=None)


def _lately(case: Case) -> Iterator[Notice]:
    """Wherever the latest periods are beyond the bound, and surely worse than all together."""
    people, settings = case.people, case.spec
    assert people.period is not None
    present = np.unique(people.period.codes[~lacking(people, needs_of(case.rule, people, settings))])
    lengths = [length for length in WINDOWS if 2 * length <= len(present)]
    values = [check["value"] for check in case.result["checks"] if check["value"] is not None]
    overall = min(values) if case.rule.is_ratio else max(values)
    for length in reversed(lengths):
        latest = people.selecting(people.period.codes >= present[-length])
        fitting = settings.model_copy(update={"min_size": settings.min_size * latest.size() // people.size()})
        try:
            scopes = measure_for(case.rule, latest, fitting)
        except InputError:
            continue
        places = places_like(case.result, case.rule, scopes)
        looks: list[tuple[Rule, Compared]] = [
            (case.rule, [(scope, scope.comparisons(case.rule, measured)) for scope, measured in places])
        ]
        looks += [inside_strata(case.result, case.rule, scopes)] if case.rule.basis != "raw" else []
        for rule, compared in looks:
            alpha = settings.alpha / len(lengths) / len(looks) / max(len(compared), 1)
            for scope, comparisons in compared:
                if fails(rule._replace(bound=overall), comparisons, alpha):
                    found = finding_of(rule, scope.place, comparisons, scope.spec)
                    if found and not is_within(rule, found["value"]):
                        first, last = people.period.categories[present[[-length, -1]]]
                        yield doubts.lately_broken(first, last, found)
