"""Another reading, judged as strictly as the first: in each of its parts, and with its dropped rows at their worst."""

from collections.abc import Iterator
from itertools import chain

from evenhand.core.errors import InputError
from evenhand.fairness.judging.requirements import Case
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings import dropped, parts
from evenhand.fairness.readings.rejudging import UNKNOWN, Outcome, case_for, flips_rejudged, outcome_of
from evenhand.fairness.results import RequirementResult
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.doubts import Finding
from evenhand.messages.notice import Notice


def hidden_in_parts(case: Case) -> Iterator[Notice]:
    """What one figure over strata, lists or periods can hide."""
    for test in (parts.averaged_away, parts.within_lists, parts.across_lists, parts.hidden_in_time):
        yield from test(case)


def dropped_rows(case: Case) -> Iterator[Notice]:
    """A few may break nothing overall, and yet be all of one group's rows in one stratum or period."""
    if notice := next(dropped.at_their_worst(case), None):
        yield notice
    elif case.rule.basis != "raw" or case.people.period is not None or case.people.query is not None:
        for filled in dropped.filled_alike(case):
            if notice := next(hidden_in_parts(case_for(case.result, filled, case.spec)), None):
                yield dropped.may_differ(case, notice.fields.get("found", Finding()))
                return


def outcome_in_full(case: Case) -> Outcome:
    if (outcome := outcome_of(case.rule, case.compared)).verdict != "pass":
        return outcome
    notice = next(chain(hidden_in_parts(case), dropped_rows(case)), None)
    return outcome if notice is None else Outcome("undecided", notice.fields.get("found", Finding()))


def rejudge_in_full(first: RequirementResult, people: Predictions, spec: AuditSpec) -> Outcome:
    try:
        if parse_rule(first["rule"]).is_flip_rate:
            return flips_rejudged(first, people, spec, at_worst=not spec.missing_at_random)
        return outcome_in_full(case_for(first, people, spec))
    except InputError:
        return UNKNOWN
