"""What a verdict on matched cases may rest on: a few names, groups that never meet, or cases that lost a row."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from evenhand.fairness.judging.checks import Comparisons
from evenhand.fairness.judging.requirements import Case
from evenhand.fairness.judging.scopes import Scope
from evenhand.fairness.measuring.flips import Flips, are_counted
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.parts import MOST_ALONE, contrasts_of
from evenhand.fairness.readings.rejudging import flips_rejudged
from evenhand.fairness.results import RequirementResult, Slice
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import groupings, slice_name
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.means import FEWEST_CASES
from evenhand.fairness.stats.names import ONE_NAME, TWO_NAMES, Names
from evenhand.fairness.stats.paired import Paired
from evenhand.fairness.verdict import DECIDED, PASSES, UNLESS_FAILED, Doubt, only_for
from evenhand.messages import doubts
from evenhand.messages.notice import Notice


def doubts_about_matching(
    requirements: Sequence[RequirementResult], cases: Sequence[Case], people: Predictions, spec: AuditSpec
) -> list[Doubt]:
    """`cases` are the requirements on gaps and ratios, with what they rest on."""
    if people.case is None:
        return []
    on_flips = [one for one in requirements if parse_rule(one["rule"]).is_flip_rate]
    found = [
        only_for(on_flips, Doubt(lambda _: _one_answer(people, spec), UNLESS_FAILED)),
        only_for(on_flips, Doubt(partial(_dropped_may_flip, people, spec), PASSES)),
        Doubt(partial(_mostly_alone, people, spec), PASSES),
    ]
    for case in cases:
        found += [case.doubt(_too_few_names, DECIDED), case.doubt(_not_paired, DECIDED)]
        found.append(case.doubt(_never_meet, ("undecided",)))
    return found


def _one_answer(people: Predictions, spec: AuditSpec) -> Iterator[Notice]:
    flips = Flips(people, spec)
    if flips.count and not any(np.ptp(one) for one in flips.decisions):
        yield doubts.one_answer("decision", False)


def _dropped_may_flip(people: Predictions, spec: AuditSpec, first: RequirementResult) -> Iterator[Notice]:
    if not spec.missing_at_random and (rows := int(lacking(people, ["decision"]).sum())):
        verdict, found = flips_rejudged(first, people, spec, at_worst=True)
        if verdict != "pass":
            yield doubts.dropped_rows_may_differ(rows, ["decision"], found)


def _mostly_alone(people: Predictions, spec: AuditSpec, first: RequirementResult) -> Iterator[Notice]:
    """A row with no other group in its case has no say in any gap."""
    if spec.exclude_undefined:
        return
    is_counted, is_compared = are_counted(people, spec), Flips(people, spec).is_compared
    judged = {name for check in first["checks"] for name in check["by"]}
    for grouping in (one for one in groupings(people) if len(one.by) == 1 and one.by[0] in judged):
        for values, rows in zip(grouping.slices, grouping.rows, strict=True):
            if (counted := is_counted[rows].sum()) and (share := 1 - is_compared[rows].sum() / counted) > MOST_ALONE:
                yield doubts.mostly_unmatched(slice_name(values), share)
                return


def _name_freedom(scope: Scope, comparisons: Comparisons, names: Names) -> list[tuple[Slice, float]]:
    """That of the compared slices whose names may be what tells them apart."""
    measured = comparisons.measured
    rows = contrasts_of(scope).rows(measured)
    compared = list(chain(*comparisons.slices))
    slices = [(values, own) for values, own in zip(measured.slices, rows, strict=True) if values in compared]
    return names.freedom_of_distinct(slices)


def _too_few_names(case: Case) -> Iterator[Notice]:
    """A fail stands if the two slices of some failing check have two names each."""
    if case.people.name is None:
        return
    is_pass, lacking_names = case.result["verdict"] == "pass", []
    names = {id(scope): Names(scope.people) for scope in case.scopes if any(scope is one for one, _ in case.compared)}
    for check, (scope, comparisons) in zip(case.result["checks"], case.compared, strict=True):
        if check["verdict"] != case.result["verdict"]:
            continue
        freedoms = _name_freedom(scope, comparisons, names[id(scope)])
        few = [one for one in freedoms if one[1] < (TWO_NAMES if is_pass else ONE_NAME)]
        if not is_pass:
            pair = check.get("telling")
            few = [one for one in few if pair is None or one[0] in (pair["lower"], pair["higher"])]
            if not few:
                return
        lacking_names += few
    if lacking_names:
        values, freedom = min(lacking_names, key=lambda one: one[1])
        yield (doubts.one_name if freedom < ONE_NAME else doubts.two_names)(slice_name(values))


def _never_meet(case: Case) -> Iterator[Notice]:
    """Two slices that are large enough by themselves, and yet have too few cases in common."""
    for _, comparisons in case.compared:
        for part, slices in zip(comparisons.parts, comparisons.slices, strict=True):
            if isinstance(estimates := part.estimates, Paired):
                is_large = estimates.size >= FEWEST_CASES
                is_apart = estimates.ordered_pairs(part.reference) & ~estimates.has_enough
                for one, other in np.argwhere(is_apart & is_large & is_large[:, None])[:1]:
                    yield doubts.never_matched(slice_name(slices[one]), slice_name(slices[other]))
                    return


def _not_paired(case: Case) -> Iterator[Notice]:
    """Such a metric's intervals are wide enough for whole cases, but know nothing of names, gaps in cases or rivals."""
    parts = [part for _, comparisons in case.compared for part in comparisons.parts if len(part.estimates) > 1]
    if all(isinstance(part.estimates, Paired) for part in parts):
        return
    flips = Flips(case.people, case.spec)
    is_uneven = flips.incomplete or (are_counted(case.people, case.spec) & ~flips.is_compared).any()
    causes = {"names": case.people.name is not None, "cases that lack a group": is_uneven, "rivals": flips.are_rivals}
    if present := [cause for cause, holds in causes.items() if holds]:
        yield doubts.not_paired(case.rule.title, present[0])
