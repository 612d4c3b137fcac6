"""Every metric for every slice, and which slices count in a gap."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from evenhand.core.errors import counted
from evenhand.core.privacy import DOMINANT_SHARE, FEWEST_PEOPLE
from evenhand.data.columns.categories import MISSING
from evenhand.fairness.measuring.pairing import Pairer
from evenhand.fairness.metrics.catalogue import suits, unavailable
from evenhand.fairness.metrics.family import BySlice, Findings, Metric
from evenhand.fairness.metrics.numbers import row_values
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Dominated, Estimator, Figure, LeftOut, Slice, SliceFacts, no_figure
from evenhand.fairness.slicing import Grouping, everyone, groupings
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.means import FEWEST_CASES

# Whether people got different answers at all. A model with one answer has no gaps, and must not pass for that.

# For decisions and for scores: the lowest and the highest in a slice, with one column a class.
Span = dict[str, np.ndarray]


class Answers:
    def __init__(self, predictions: Predictions) -> None:
        self._counts = None if predictions.weight is None else predictions.weight > 0
        decisions = [predictions.decision, *(arrays.get("decision") for arrays in predictions.classes.values())]
        self._columns = {
            "decision": [one for one in decisions if one is not None],
            "score": [] if predictions.score is None else [predictions.score],
        }

    def span(self, rows: np.ndarray) -> Span:
        if self._counts is not None:
            rows = rows[self._counts[rows]]
        span = {}
        for kind, columns in self._columns.items():
            if columns and len(rows):
                values = [column[rows] for column in columns]
                span[kind] = np.array([[one.min() for one in values], [one.max() for one in values]], dtype=float)
        return span


def vary(spans: Sequence[Span], kind: str) -> bool:
    """Whether any two people in these slices got a different decision, or score."""
    ends = [span[kind] for span in spans if kind in span]
    return bool(ends) and bool(np.ptp(np.concatenate(ends), axis=0).any())


# Every metric for every slice, and which slices count in a gap.

SMALL_SLICE = 30
# Among more rows, a sum that is one person's does not say whose.
MOST_DOMINATED = 100
# An error of so many usual amounts is that of someone whom everybody can name.
WILD = 3


@dataclass(frozen=True)
class Measured:
    """One grouping's results. `facts` holds what the report says of each slice besides its metrics."""

    by: list[str]
    slices: list[Slice]
    facts: list[SliceFacts]
    found: dict[str, BySlice]
    answers: list[Span]
    remarks: list[str]
    estimator: Estimator | None = None

    def figures(self, metric: str, alpha: float) -> list[Figure]:
        found = self.found[metric]
        intervals = found.estimates.figures(alpha)
        return [no_figure(reason) if reason else one for one, reason in zip(intervals, found.reasons, strict=True)]

    def counted(self, metric: str) -> np.ndarray:
        """The slices that a gap in this metric is taken over."""
        pairs = zip(self.facts, self.found[metric].reasons, strict=True)
        return np.flatnonzero(["excluded" not in facts and not reason for facts, reason in pairs])

    def compared(self, metric: str, *, opposite: bool = False) -> Estimates:
        """The estimates of the slices that count. With `opposite`, of not being selected or of scoring low."""
        found = self.found[metric]
        estimates = found.opposite if opposite else found.estimates
        assert estimates is not None
        return estimates[self.counted(metric)]

    def left_out(self, *metrics: str) -> list[LeftOut]:
        """The slices that don't count in one of these metrics."""
        entries = []
        for index, facts in enumerate(self.facts):
            reasons = [facts.get("excluded"), *(self.found[metric].reasons[index] for metric in metrics)]
            if reason := next(filter(None, reasons), None):
                entries.append(LeftOut(slice=self.slices[index], reason=reason, by_setting="excluded" in facts))
        return entries


@dataclass(frozen=True)
class Measurement:
    """`metrics` has those that suit the kind of outcome, and `unavailable` says why any metric was not measured.

    Where groups are estimated, `groupings` has each grouping by its first estimator, and `other_estimates` by the rest.
    """

    rows: int
    everyone: Measured
    groupings: list[Measured]
    metrics: Mapping[str, Metric]
    unavailable: dict[str, str]
    other_estimates: list[Measured] = field(default_factory=list)

    @property
    def available(self) -> list[str]:
        return [name for name in self.metrics if name not in self.unavailable]


def measure(predictions: Predictions, spec: AuditSpec, only: Collection[str] | None = None) -> Measurement:
    """Every metric that the predictions give, or `only` some of them."""
    if predictions.task == "classification":
        predictions = predictions.in_score_order()
    asked = AskedMetrics(spec, predictions.task)
    reasons = unavailable(asked.metrics, predictions)
    wanted = {name: one.given(predictions) for name, one in asked.metrics.items() if only is None or name in only}
    available = [name for name in wanted if name not in reasons]
    families = asked.families(available, predictions)
    answers, paired = Answers(predictions), Pairer(predictions, families)

    def measure_grouping(grouping: Grouping) -> Measured:
        findings = [family.measure(grouping.rows, spec.alpha) for family in families]
        found = {name: one for some in findings for name, one in some.metrics.items()}
        facts = _facts(grouping, findings, predictions, spec)
        # Only a verdict asks for these.
        spans = [answers.span(rows) for rows in grouping.rows] if spec.require else []
        remarks = [remark for some in findings for remark in some.remarks]
        found = paired({name: found[name] for name in available}, grouping.rows)
        return Measured(grouping.by, grouping.slices, facts, found, spans, remarks)

    overall = measure_grouping(everyone(len(predictions)))
    by_grouping = [measure_grouping(grouping) for grouping in groupings(predictions)]
    shown = {name: metric for name, metric in wanted.items() if suits(metric, predictions)}
    if predictions.good_classes == frozenset():
        shown = {name: metric.without_direction() for name, metric in shown.items()}
    return Measurement(predictions.size(), overall, by_grouping, shown, reasons)


def _facts(
    grouping: Grouping, findings: Sequence[Findings], predictions: Predictions, spec: AuditSpec
) -> list[SliceFacts]:
    all_rows = predictions.size()
    described = []
    for index, (values, rows) in enumerate(zip(grouping.slices, grouping.rows, strict=True)):
        facts = SliceFacts(rows=predictions.size(rows), counts={}, flags=[])
        if predictions.person is not None:
            facts["people"] = len(np.unique(predictions.person[rows]))
        if predictions.individual is not None:
            facts["people"] = len(np.unique(predictions.individual[rows]))
        if predictions.task == "regression" and predictions.weight is not None:
            # Rows without weight hide nobody's amount.
            weighing = predictions.size(rows[predictions.weight[rows] > 0])
            if 0 < weighing < min(FEWEST_PEOPLE, facts.get("people", facts["rows"])):
                facts["people"] = weighing
        if predictions.task == "regression" and (dominated := _dominated(predictions, rows)):
            facts["dominated"] = dominated
        if predictions.query is not None:
            facts["lists"] = len(pd.unique(predictions.query[rows]))
        for found in findings:
            if found.counts:
                facts["counts"].update(found.counts[index])
            if found.calibration:
                facts["calibration"] = found.calibration[index]
        facts["flags"].extend(_flags(facts, "distinct people" if predictions.case is None else "cases"))
        if values and (reason := exclusion(values, facts["rows"], all_rows, spec)):
            facts["excluded"] = reason
        described.append(facts)
    return described


def _dominated(people: Predictions, rows: np.ndarray) -> Dominated | None:
    size, has_errors = people.size(rows), people.label is not None and people.score is not None
    if size < FEWEST_PEOPLE or not (size <= MOST_DOMINATED or has_errors):
        return None
    own = Predictions(
        {}, people.label, people.score, weight=people.weight, count=people.count, moments=people.moments
    ).take(rows)
    means = {name: one.mean for name, one in own.moments.items()} if own.moments else row_values(own.label, own.score)
    largest = {name: one.high for name, one in own.moments.items()} if own.moments else means

    def stands_out(name: str) -> bool:
        top = (abs(largest[name]) * own.weights / own.sizes).max()
        return bool(top > DOMINANT_SHARE * (abs(means[name]) @ own.weights))

    if size <= MOST_DOMINATED and any(
        stands_out(name) for name in ("mean_outcome", "mean_prediction") if name in means
    ):
        return "amount"
    is_wild = has_errors and largest["mae"].max() > WILD * np.median(abs(means["mean_outcome"]))
    return "error" if is_wild and stands_out("rmse") else None


def _flags(facts: SliceFacts, independent: str) -> Iterator[str]:
    size = facts.get("people", facts["rows"])
    if size < SMALL_SLICE:
        unit = f"{size} {independent}" if "people" in facts else counted(size, "row")
        yield f"too small to judge: {unit}"
    elif facts.get("lists", FEWEST_CASES) < FEWEST_CASES:
        yield f"too small to judge: {counted(facts['lists'], 'list')}"
    if facts["counts"].get("positives") == 0:
        yield "one class only: no positive labels"
    elif facts["counts"].get("negatives") == 0:
        yield "one class only: no negative labels"


def exclusion(values: Slice, rows: int, all_rows: int, spec: AuditSpec) -> str | None:
    """Why the settings keep a slice of this many rows out of gaps, if they do."""
    if spec.exclude_missing and MISSING in values.values():
        return "its attribute is unknown (exclude_missing)"
    if any(value in spec.exclude.get(name, ()) for name, value in values.items()):
        return "it is shown but not compared (exclude)"
    if rows < spec.min_size:
        return f"it has fewer than {spec.min_size:,} rows (min_size)"
    if rows / all_rows < spec.min_share:
        return f"it has under {100 * spec.min_share:g}% of the rows (min_share)"
    return None
