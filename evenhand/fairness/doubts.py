"""Reasons to withhold a pass that the intervals alone would give. A doubt never softens a fail."""

from collections.abc import Iterable
from typing import Any


def combine(verdicts: Iterable[str]) -> str:
    found = set(verdicts)
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "undecided"


def doubt(requirement: dict[str, Any], reason: str) -> None:
    """Leave a requirement undecided, with the reason as a sentence."""
    if requirement["verdict"] == "fail":
        return
    requirement["doubts"].append(reason)
    requirement |= {"verdict": "undecided", "rows_needed": None}
    for check in requirement["checks"]:
        if check["verdict"] == "pass":
            check["verdict"] = "undecided"


def conclusion(requirements: list[dict[str, Any]]) -> dict[str, Any]:
    """A report's `verdict`, `doubts` and `requirements`."""
    return {
        "verdict": combine(one["verdict"] for one in requirements) if requirements else None,
        "doubts": list(dict.fromkeys(reason for one in requirements for reason in one["doubts"])),
        "requirements": requirements,
    }


def doubt_passes(report: dict[str, Any], reason: str, second_opinion: dict[str, Any] | None = None) -> None:
    """Withhold the report's passes, or only those that a second reading of the same data does not give too."""
    contested = None
    if second_opinion is not None:
        contested = {one["rule"] for one in second_opinion["requirements"] if one["verdict"] != "pass"}
    for requirement in report["requirements"]:
        if requirement["verdict"] == "pass" and (contested is None or requirement["rule"] in contested):
            doubt(requirement, reason)
    report |= conclusion(report["requirements"])
