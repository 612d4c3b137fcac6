"""What the tabular track reports, as types. At run time each is a plain dict."""

from typing import NotRequired

from typing_extensions import TypedDict

from evenhand.core.results import Details
from evenhand.fairness.results import Audit
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.slicing import slice_name
from evenhand.mitigate.results import SearchRecord

# A chart with more bars can't be read.
MOST_RATES = 40


class Rate(TypedDict):
    group: str
    value: float | None
    low: float | None
    high: float | None


def group_rates(audit: Audit) -> list[Rate]:
    """In the largest of the finest slices, the metrics that the first rule is about."""
    usual = "mean_prediction" if audit["task"] == "regression" else "selection_rate"
    metrics = parse_rule(audit["requirements"][0]["rule"]).metrics if audit["requirements"] else (usual,)
    finest = [entry for entry in audit["slices"] if len(entry["slice"]) == len(audit["sensitive"])]
    return [
        Rate(group=f"{name}: {slice_name(entry['slice'])}", value=found["value"], low=found["low"], high=found["high"])
        for entry in sorted(finest, key=lambda entry: -entry["rows"])[: MOST_RATES // len(metrics)]
        for name in metrics
        if (found := entry["metrics"].get(name))
    ]


class TabularDetails(Details):
    audit: Audit
    validation_rates: NotRequired[list[Rate]]
    search: SearchRecord


class RegressionDetails(Details):
    """For a numeric label where no fix was looked for. `mitigation` says why."""

    audit: Audit
    validation_rates: NotRequired[list[Rate]]
    mitigation: str
