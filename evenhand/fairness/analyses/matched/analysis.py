"""The report's `matched`. The gaps themselves are paired by the engine, once the rows have their cases."""

from evenhand.data.table import Table
from evenhand.fairness.analyses.matched.by_name import by_name, with_one_name
from evenhand.fairness.analyses.matched.scores import score_gaps
from evenhand.fairness.analysis import Analysis, AuditRows, Examine
from evenhand.fairness.inputs.matching import with_cases
from evenhand.fairness.measuring.flips import Flips, are_counted
from evenhand.fairness.measuring.incomplete import lacking, without
from evenhand.fairness.measuring.reference import in_the_datas_spelling
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Matched, no_figure
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.names import Names
from evenhand.fairness.verdict import Examined


class MatchedCases(Analysis):
    def read(self, people: Predictions, table: Table, spec: AuditSpec) -> Predictions:
        return with_cases(people, table, spec)

    def examine(self, rows: AuditRows, spec: AuditSpec, inner: Examine) -> Examined:
        audit, doubts = inner(rows, spec)
        people = rows.predictions
        complete = without(people, lacking(people)) if people.absent else people
        return {**audit, "matched": _matched(complete, in_the_datas_spelling(spec, people.groups))}, doubts


def _matched(people: Predictions, spec: AuditSpec) -> Matched:
    flips = Flips(people, spec)
    reason = flips.why_no_rate
    found = Matched(
        cases=flips.count,
        incomplete=flips.incomplete,
        lone_rows=int((are_counted(people, spec) & ~flips.is_compared).sum()),
        rivals=flips.are_rivals,
        flip_rate=no_figure(reason) if reason else flips.rate().figures(spec.alpha)[0],
    )
    if not reason:
        found["flipped"] = float(flips.by_case.sum())
    if not flips.count:
        return found
    names = None if people.name is None else Names(flips.people)
    if people.figures is not None:
        found["score_gaps"] = score_gaps(flips.people, names, spec)
    if names is not None:
        found["one_name"] = with_one_name(flips.people, names)
        if results := by_name(flips, names, spec):
            found["by_name"] = results
    return found
