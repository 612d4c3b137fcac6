"""What the rows with a true value do to a verdict that rests on the probabilities."""

from collections.abc import Sequence

from evenhand.fairness.results import Check, Figure

CONTRADICTED = "the rows with a true value show less harm than this estimate does, so it can't give a fail"


def same_grouping(one: Check, other: Check) -> bool:
    return all(one.get(key) == other.get(key) for key in ("by", "stage", "stratum", "class"))


def _corrected(check: Check, checks: Sequence[Check]) -> Check | None:
    return next((one for one in checks if one.get("estimate") == "corrected" and same_grouping(one, check)), None)


def rules_out(corrected: Figure | Check, value: float | None, *, is_ratio: bool) -> bool:
    """Whether another estimate's value shows more harm than the corrected interval allows."""
    worst = corrected["low"] if is_ratio else corrected["high"]
    return worst is not None and value is not None and (value < worst if is_ratio else value > worst)


def lift_contradicted_fails(checks: Sequence[Check], *, is_ratio: bool) -> None:
    for check in checks:
        if check["verdict"] == "fail" and check.get("estimate") in ("regression", "weighted"):
            corrected = _corrected(check, checks)
            if corrected and rules_out(corrected, check["value"], is_ratio=is_ratio):
                check["verdict"], check["reason"] = "undecided", CONTRADICTED
