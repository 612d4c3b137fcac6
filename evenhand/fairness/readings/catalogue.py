"""Every doubt that an audit's rows can raise, wherever they came from. Those of a table are in table.py."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

from evenhand.core.results import Verdict
from evenhand.data.copies import Copies
from evenhand.fairness.judging import Case
from evenhand.fairness.readings import adjustments, decisions, dropped, estimated, in_full, people, strata
from evenhand.fairness.results import EstimatedAttribute
from evenhand.fairness.verdict import DECIDED, PASSES, UNLESS_FAILED, Doubt, only_for
from evenhand.messages.notice import Notice

_Test = Callable[[Case], Iterable[Notice]]


def doubts_about(case: Case, attributes: Mapping[str, EstimatedAttribute], copies: Copies | None) -> list[Doubt]:
    """In the order in which they are told. Each reaches only the first answers beside it."""
    tests: list[tuple[_Test, tuple[Verdict, ...]]] = [
        (decisions.one_answer, UNLESS_FAILED),
        (partial(people.copied, copies), PASSES),
        (partial(estimated.unchecked, attributes), PASSES),
        (dropped.vanished_slices, UNLESS_FAILED),
        (dropped.unneeded, UNLESS_FAILED),
        (in_full.dropped_rows, PASSES),
        (strata.never_compared, PASSES),
        (in_full.hidden_in_parts, PASSES),
        (decisions.other_side, DECIDED),
        (adjustments.other_adjustments, DECIDED),
    ]

    def doubt(test: _Test, reaches: tuple[Verdict, ...]) -> Doubt:
        return only_for([case.result], Doubt(lambda _: test(case), reaches))

    return [doubt(*one) for one in tests]
