"""Gaps that differ or cancel between strata, periods or the values of an adjusting column."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from evenhand.core.errors import listing
from evenhand.data.columns.attributes import crossed
from evenhand.fairness.checks import Comparisons, fails, is_within
from evenhand.fairness.contrasts.judged import rule_averaged
from evenhand.fairness.contrasts.least_squares import banded
from evenhand.fairness.contrasts.pairs import Contrasts
from evenhand.fairness.judging import Case, Compared, places_like
from evenhand.fairness.readings.adjustments import crossings, with_interactions
from evenhand.fairness.readings.rejudging import outcome_of
from evenhand.fairness.readings.strata import can_be_contrasted, contrasts_of
from evenhand.fairness.results import RequirementResult
from evenhand.fairness.rules import Rule
from evenhand.fairness.scopes import Scope
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.stats.heterogeneity import Gaps, cell_sums
from evenhand.messages import doubts
from evenhand.messages.notice import Notice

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
    if not can_be_contrasted(rule, scope, comparisons.measured):
        return None
    tests = len(case.compared) * len(ways) * sum(part.count for part in comparisons.parts)
    for across, names, gaps in _gaps(rule, scope, comparisons, ways):
        for reach in gaps.reaches(FALSE_DIFFERENCES * case.spec.alpha / max(tests, 1)):
            # For a ratio, the gap is relative to the level between the two slices.
            if not is_within(rule, value := max(2 - reach, 0) / (2 + reach) if rule.is_ratio else reach):
                return doubts.gap_varies(across, doubts.Finding(value=value, where=f"between {' and '.join(names)}"))
    return None


def _gaps(
    rule: Rule, scope: Scope, comparisons: Comparisons, ways: list[tuple[str, np.ndarray]]
) -> Iterator[tuple[str, list[str], Gaps]]:
    measured, contrasts = comparisons.measured, contrasts_of(scope)
    rows = contrasts.rows(measured)
    for metric in rule.metrics:
        if len(counted := measured.counted(metric).tolist()) < 2:
            continue
        averaged = rule_averaged(rule, metric, contrasts, scope.spec)
        levels = averaged.values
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
