"""Reasons to withhold a pass that the intervals alone would give. A doubt never softens a fail."""

from collections.abc import Iterable, Sequence

from evenhand.core.results import Verdict
from evenhand.fairness.results import Conclusion, Judged


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    if "fail" in found:
        return "fail"
    return "pass" if found == {"pass"} else "undecided"


def doubt(requirement: Judged, reason: str) -> None:
    """Leave a requirement undecided, with the reason as a sentence."""
    if requirement["verdict"] == "fail":
        return
    requirement["doubts"].append(reason)
    requirement["verdict"] = "undecided"
    requirement["rows_needed"] = None
    for check in requirement["checks"]:
        if check["verdict"] == "pass":
            check["verdict"] = "undecided"


def conclusion(requirements: Sequence[Judged]) -> Conclusion:
    verdict = combine(one["verdict"] for one in requirements) if requirements else None
    reasons = dict.fromkeys(reason for one in requirements for reason in one["doubts"])
    return Conclusion(verdict=verdict, doubts=list(reasons))


def doubt_passes(requirements: Iterable[Judged], reason: str) -> None:
    for requirement in requirements:
        if requirement["verdict"] == "pass":
            doubt(requirement, reason)
