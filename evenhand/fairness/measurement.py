"""Every metric for every slice, and which slices count in a gap."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.core.errors import counted
from evenhand.data.columns.categories import MISSING
from evenhand.fairness.answers import Answers, Span
from evenhand.fairness.metrics.calibration import reliability_curves
from evenhand.fairness.metrics.catalogue import METRICS, unavailable
from evenhand.fairness.metrics.ranking import Ranking
from evenhand.fairness.metrics.ranking_by_person import RankingByPerson
from evenhand.fairness.metrics.rates import BELOW_MEDIAN, Rates
from evenhand.fairness.plug_in_metrics import PlugInMetric
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import Grouping, Slice, groupings
from evenhand.fairness.stats.intervals import Estimate, Estimates, Figure, figure, no_figure

SMALL_SLICE = 30


@dataclass(frozen=True)
class Measured:
    """One grouping's results. `facts` holds what the report says of each slice besides its metrics."""

    by: list[str]
    slices: list[Slice]
    facts: list[dict[str, Any]]
    found: dict[str, list[Estimate]]
    below_median: list[Estimate]
    answers: list[Span]

    def estimates(self, metric: str) -> Estimates:
        found = self.below_median if metric == BELOW_MEDIAN else self.found[metric]
        return Estimates(np.array([one.value for one in found]), np.array([one.size for one in found]))

    def figures(self, metric: str, alpha: float) -> list[Figure]:
        floor, estimates = METRICS[metric].floor, self.estimates(metric)
        columns = floor + (1 - floor) * np.array([estimates.value, *estimates.limits(alpha)])
        return [
            no_figure(one.reason) if one.reason else figure(*column)
            for one, column in zip(self.found[metric], columns.T, strict=True)
        ]

    def counted(self, metric: str) -> np.ndarray:
        """The slices that a gap in this metric is taken over."""
        pairs = zip(self.facts, self.found[metric], strict=True)
        return np.flatnonzero(["excluded" not in facts and not one.reason for facts, one in pairs])

    def left_out(self, *metrics: str) -> list[dict[str, Any]]:
        """The other slices. `by_setting` marks those that the user chose to leave out."""
        entries = []
        for index, facts in enumerate(self.facts):
            reasons = [facts.get("excluded"), *(self.found[metric][index].reason for metric in metrics)]
            if reason := next(filter(None, reasons), None):
                entries.append({"slice": self.slices[index], "reason": reason, "by_setting": bool(reasons[0])})
        return entries


@dataclass(frozen=True)
class Measurement:
    rows: int
    everyone: Measured
    groupings: list[Measured]
    unavailable: dict[str, str]
    names: list[str]
    needs: dict[str, tuple[str, ...]]

    @property
    def metrics(self) -> list[str]:
        return [name for name in self.names if name not in self.unavailable]


def measure(predictions: Predictions, settings: AuditSettings) -> Measurement:
    meter = _Meter(predictions.in_score_order(), settings)
    everyone = meter.measure(Grouping([], [{}], [np.arange(len(predictions))]))
    measured = [meter.measure(grouping) for grouping in groupings(meter.predictions)]
    needs = {name: metric.needs for name, metric in METRICS.items()} | {one.name: one.needs for one in meter.plug_ins}
    return Measurement(predictions.size(), everyone, measured, meter.unavailable, meter.names, needs)


class _Meter:
    def __init__(self, predictions: Predictions, settings: AuditSettings) -> None:
        self.predictions, self.settings, self.size = predictions, settings, predictions.size()
        self.unavailable = unavailable(predictions)
        self.names = [*METRICS, *settings.plug_in_metrics]
        self.plug_ins = [PlugInMetric(name, predictions) for name in settings.plug_in_metrics]
        self.unavailable |= {one.name: one.reason for one in self.plug_ins if one.reason}
        self.rates, self.answers = Rates(predictions), Answers(predictions)
        self.ranking: Ranking | RankingByPerson | None = None
        score, label = predictions.score, predictions.label
        if score is not None and label is not None:
            self.ranking = (
                Ranking(score, label, None if predictions.is_plain else predictions.weights, predictions.squares)
                if predictions.person is None
                else RankingByPerson(score, label, predictions.weights, predictions.person)
            )

    def measure(self, grouping: Grouping) -> Measured:
        found: dict[str, list[Estimate]] = {name: [] for name in self.names if name not in self.unavailable}
        facts, below_median = [], []
        for values, rows in zip(grouping.slices, grouping.rows, strict=True):
            estimates, confusion = self.rates.measure(rows)
            if self.ranking:
                estimates |= self.ranking.measure(rows)
            for plug_in in self.plug_ins:
                estimates |= {} if plug_in.reason else plug_in.measure(rows)
            for name in found:
                found[name].append(estimates[name])
            facts.append(self._facts(values, rows, confusion))
            below_median.append(estimates[BELOW_MEDIAN])
        if "calibration_gap" not in self.unavailable:
            curves = reliability_curves(self.predictions, grouping.rows, self.settings.alpha)
            for about, curve in zip(facts, curves, strict=True):
                about["calibration"] = curve
        # Only a verdict asks for these.
        answers = [self.answers.span(rows) for rows in grouping.rows] if self.settings.require else []
        return Measured(grouping.by, grouping.slices, facts, found, below_median, answers)

    def _facts(self, values: Slice, rows: np.ndarray, confusion: np.ndarray) -> dict[str, Any]:
        facts: dict[str, Any] = {"rows": self.predictions.size(rows)}
        if self.predictions.person is not None:
            facts["people"] = len(np.unique(self.predictions.person[rows]))
        tp, fp, fn, tn = confusion
        counts = {
            "selection_rate": {"selected": tp + fp},
            "base_rate": {"positives": tp + fn, "negatives": fp + tn},
            "tpr": {"tp": tp, "fp": fp, "fn": fn, "tn": tn},
        }
        facts["counts"] = {
            name: int(count) if count.is_integer() else float(count)
            for metric, named in counts.items()
            if metric not in self.unavailable
            for name, count in named.items()
        }
        facts["flags"] = []
        if (size := facts.get("people", facts["rows"])) < SMALL_SLICE:
            unit = f"{size} distinct people" if "people" in facts else counted(size, "row")
            facts["flags"].append(f"too small to judge: {unit}")
        if "base_rate" not in self.unavailable and 0 in (tp + fn, fp + tn):
            facts["flags"].append(f"one class only: no {'negative' if tp + fn else 'positive'} labels")
        if values and (reason := exclusion(values, facts["rows"], self.size, self.settings)):
            facts["excluded"] = reason
        return facts


def exclusion(values: Slice, rows: int, all_rows: int, settings: AuditSettings) -> str | None:
    """Why the settings keep a slice of this many rows out of gaps, if they do."""
    if settings.exclude_missing and MISSING in values.values():
        return "its attribute is unknown (exclude_missing)"
    if any(value in settings.exclude.get(name, ()) for name, value in values.items()):
        return "it is shown but not compared (exclude)"
    if rows < settings.min_size:
        return f"it has fewer than {settings.min_size:,} rows (min_size)"
    if rows / all_rows < settings.min_share:
        return f"it has under {100 * settings.min_share:g}% of the rows (min_share)"
    return None
