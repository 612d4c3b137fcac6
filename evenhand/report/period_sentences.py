"""An audit over time in plain sentences: whether the alarm rang, and what it could not see."""

from collections.abc import Iterator

from evenhand.core.errors import counted
from evenhand.fairness.results import Audit, Period, RequirementResult
from evenhand.report.parts import place_of
from evenhand.report.wording import group, series


def period_sentences(audit: Audit) -> Iterator[str]:
    if "periods" not in audit:
        return
    periods, every = audit["periods"], audit["every"]
    span = f"{counted(len(periods), every)}, from {periods[0]['period']} to {periods[-1]['period']}"
    if not audit["requirements"]:
        yield f"Over {span}. There is no alarm without a requirement."
    else:
        state = "has not rung" if audit["alarm"] is None else f"rang in {audit['alarm']}"
        yield (
            f"Over {span}, the alarm {state}. For a model within its bounds, its chance of ever ringing is at most "
            f"{100 * (1 - audit['confidence']):.3g}%, however often you look."
        )
    if audit["requirements"] and audit["clustered"]:
        yield f"People who recur add evidence only within each {every}, so the alarm is slow where most do."
    if empty := [one["period"] for one in periods if not one["rows"] and "without_label" not in one]:
        yield f"No row has a decision in {series(empty)}."
    if waiting := [one["period"] for one in periods if "without_label" in one and "labelled" not in one]:
        yield (
            f"Labels are missing in {series(waiting)}, so whatever needs labels waits there. If some will never "
            "come, --drop-incomplete takes those that have."
        )
    if partial := [one["period"] for one in periods if "labelled" in one]:
        yield f"In {series(partial)}, whatever needs labels is from the rows that have one, and may yet change."


def on_the_alarm(audit: Audit, requirement: RequirementResult) -> Iterator[str]:
    """For a verdict, before its figure for all rows."""
    if (watch := requirement.get("watch")) is None:
        return
    every, periods = audit["every"], len(audit["periods"])
    if "pair" in watch:
        pair = watch["pair"]
        yield (
            f"The alarm rang in {watch['alarm']}: by {place_of(pair)}, the rule was surely broken between "
            f"{group(pair['lower'])} and {group(pair['higher'])}."
        )
    elif watch["periods"] < periods:
        yield f"The alarm could watch it in only {watch['periods']:,} of {counted(periods, every)}."
    yield f"The figures that follow are for the {every}s together."


def period_remarks(audit: Audit, period: Period) -> str:
    """For its line in a table."""
    remarks = ["alarm"] if any(one["watch"]["alarm"] == period["period"] for one in audit["requirements"]) else []
    for requirement, found in zip(audit["requirements"], period["rules"], strict=True):
        # A rule's worst figure may be in another grouping from one period to the next.
        if len(requirement["checks"]) > 1 and found["value"] is not None:
            remarks.append(f"{found['rule']} " * (len(period["rules"]) > 1) + f"by {place_of(found)}")
    if "without_decision" in period:
        remarks.append(f"{period['without_decision']:,} without a decision")
    if "without_label" in period:
        remarks.append(f"{period['without_label']:,} without a label")
    return "; ".join(remarks)
