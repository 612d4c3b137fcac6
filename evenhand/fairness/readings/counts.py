"""The other ways to read a table of counts: its rates rounded otherwise, and withheld or open counts at their ends."""

from collections.abc import Iterator
from itertools import chain

from evenhand.data.table import Table
from evenhand.fairness.inputs.counts import other_counts, waiting_counts, with_waiting
from evenhand.fairness.inputs.reading import read_predictions
from evenhand.fairness.measurement import exclusion
from evenhand.fairness.readings.in_full import rejudge_in_full
from evenhand.fairness.readings.rejudging import Outcome, overturns
from evenhand.fairness.readings.table import AsRead
from evenhand.fairness.reference import in_the_datas_spelling
from evenhand.fairness.results import RequirementResult
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.verdict import DECIDED, Doubt
from evenhand.messages import doubts
from evenhand.messages.counts import Withheld, counts_from_rates, counts_suppressed
from evenhand.messages.notice import Notice


def doubts_about_counts(read: AsRead, rows: Table) -> list[Doubt]:
    """`rows` are those of the table before their counts were read."""
    return [Doubt(lambda first: _waiting(read, rows, first), DECIDED), *_doubts_about_inexact(read, rows)]


def _judged(read: AsRead, table: Table, first: RequirementResult) -> Outcome:
    return rejudge_in_full(first, read_predictions(table, read.found)[0], read.asked)


def _waiting(read: AsRead, rows: Table, first: RequirementResult) -> Iterator[Notice]:
    """A pass must hold however they fare, and a fail without them."""
    if read.asked.missing_at_random or not (waiting := waiting_counts(rows, read.asked)):
        return
    readings = with_waiting(rows, read.asked, waiting) if first["verdict"] == "pass" else ()
    without = read.judged(first, missing_at_random=True)
    for verdict, found in chain((_judged(read, table, first) for table in readings), [without]):
        if overturns(first, verdict):
            yield doubts.counts_may_be_waiting(waiting.columns, found)
            return


def _doubts_about_inexact(read: AsRead, rows: Table) -> list[Doubt]:
    withheld = [one for notice in counts_suppressed.among(rows.notes) for one in notice.fields["groups"]]
    if not (withheld or counts_from_rates.among(rows.notes)):
        return []
    withheld = [one for one in withheld if not one["is_unknown"]]
    is_withheld = bool(withheld) and not read.asked.missing_at_random

    def at_the_ends(first: RequirementResult) -> Iterator[Notice]:
        # An alarm's fail is not one of the checks that are judged again.
        if first["verdict"] not in (check["verdict"] for check in first["checks"]):
            return
        for table in other_counts(rows, read.asked):
            verdict, found = _judged(read, table, first)
            if verdict != first["verdict"]:
                yield doubts.withheld_counts(found) if is_withheld else doubts.rounded_rates(found)
                return

    return [Doubt(lambda first: _never_judged(read, withheld, first)), Doubt(at_the_ends, DECIDED)]


def _never_judged(read: AsRead, withheld: list[Withheld], first: RequirementResult) -> Iterator[Notice]:
    people, judged = read.people.size(), {name for check in first["checks"] for name in check["by"]}
    spec = in_the_datas_spelling(read.asked, read.people.groups)
    counting = [
        one
        for one in withheld
        if not exclusion(one["slice"], one["judged"] + (people if one["most"] is None else one["most"]), people, spec)
    ]
    if whole := [one for one in counting if not one["judged"] and one["slice"].keys() <= judged]:
        sizes = [one["most"] for one in whole]
        name, value = list(whole[0]["slice"].items())[-1]
        is_one_group = len(whole) == len(whole[0]["slice"]) == 1
        largest = None if None in sizes or is_one_group else max(filter(None, sizes), default=0)
        example = f'{name}="{value}"' if "," in value else f"{name}={value}"
        yield doubts.groups_withheld([slice_name(one["slice"]) for one in whole], example, largest)
    elif not spec.missing_at_random and not all(one["is_bounded"] for one in counting):
        yield doubts.withheld_counts(doubts.Finding())
