"""The one step that gives a verdict, for every command and track.

The intervals give each requirement a first answer. Whatever assumed, guessed or dropped something on the way hands
in a `Doubt`, and a pass stands only if none of them raises a notice.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from evenhand.core.results import Verdict
from evenhand.fairness.results import Audit, Judged, RequirementResult
from evenhand.messages.notice import Notice, as_stored

_Result = TypeVar("_Result", bound=Mapping[str, Any])
PASSES: tuple[Verdict, ...] = ("pass",)
UNLESS_FAILED: tuple[Verdict, ...] = ("pass", "undecided")
DECIDED: tuple[Verdict, ...] = ("pass", "fail")


class Doubt(NamedTuple):
    """`test` yields the reasons why a requirement's first answer can't stand. It runs only on those that it `reaches`.

    A doubt that is not `about_rules` also applies to a track's own check, such as the flip rate's.
    """

    test: Callable[[RequirementResult], Iterable[Notice]]
    reaches: tuple[Verdict, ...] = PASSES
    about_rules: bool = True


# An audit with its first answers and no verdict yet, and the doubts that its rows leave open.
Examined = tuple[Audit, list[Doubt]]


def always(*notices: Notice) -> Doubt:
    """Nothing passes while these hold."""
    return Doubt(lambda _: notices, about_rules=False)


def only_for(requirements: Sequence[RequirementResult], doubt: Doubt) -> Doubt:
    return doubt._replace(test=lambda one: doubt.test(one) if any(one is own for own in requirements) else ())


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    if "fail" in found:
        return "fail"
    return "pass" if found == {"pass"} else "undecided"


def conclude(result: _Result, doubts: Sequence[Doubt]) -> _Result:
    """The audit with its `verdict`, its `doubts` and their `notices`. One that has already failed stays so."""
    own_check = result.get("text", {}).get("check")
    judged: list[Judged] = [*result["requirements"], *([own_check] if own_check else [])]
    notices: list[Notice] = []
    for one in judged:
        apt = [
            doubt for doubt in doubts if one["verdict"] in doubt.reaches and ("rule" in one or not doubt.about_rules)
        ]
        if raised := [notice for doubt in apt for notice in doubt.test(cast(RequirementResult, one))]:
            _leave_undecided(one, raised)
            notices += raised
    verdicts = [one["verdict"] for one in judged] + ["fail"] * (result.get("verdict") == "fail")
    conclusion = {
        "verdict": combine(verdicts) if verdicts else None,
        "doubts": list(dict.fromkeys(reason for one in judged for reason in one.get("doubts", []))),
        "notices": [*result["notices"], *as_stored(dict.fromkeys(notices))],
    }
    return cast(_Result, {**result, **conclusion})


def withhold(result: _Result, notice: Notice) -> _Result:
    """A result that was concluded earlier, with no pass left in it."""
    return conclude(result, [always(notice)])


def _leave_undecided(judged: Judged, reasons: Sequence[Notice]) -> None:
    for check in judged["checks"]:
        if check["verdict"] in ("pass", "fail"):
            check["verdict"] = "undecided"
    judged["doubts"] = list(dict.fromkeys([*judged.get("doubts", []), *map(str, reasons)]))
    judged["verdict"], judged["rows_needed"] = "undecided", None
