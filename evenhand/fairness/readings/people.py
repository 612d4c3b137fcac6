"""Rows that may not be different people, and so are less evidence than their number suggests."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from evenhand.data.copies import Copies
from evenhand.data.recurring import Recurring
from evenhand.fairness.checks import passes_with_fewer_rows
from evenhand.fairness.judging import Case
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.rejudging import rejudge
from evenhand.fairness.results import RequirementResult
from evenhand.fairness.settings import AuditSpec
from evenhand.fairness.verdict import DECIDED, Doubt
from evenhand.messages import doubts
from evenhand.messages.notice import Notice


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
