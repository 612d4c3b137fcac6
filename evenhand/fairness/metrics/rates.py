"""The family of rates: shares of a slice's rows, such as of those selected or of those missed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.fairness.metrics.family import BySlice, Family, Findings, Metric, by_slice, influences_on_mean
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Curve, CurvePoint
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.blocks import BLOCK
from evenhand.fairness.stats.means import Means
from evenhand.fairness.stats.proportions import Proportion, Proportions, SignedProportions, estimate
from evenhand.fairness.stats.ratios import Ratio, RatiosOfSums

_TP, _FP, _FN, _TN, _SCORE, _ABOVE_MEDIAN, _BELOW_MEDIAN = np.eye(7)
_ALL = _TP + _FP + _FN + _TN
_EMPTY = "its weights are all zero"
_NO_POSITIVES, _NO_NEGATIVES = "it has no positive labels", "it has no negative labels"

_RATIOS = {
    "selection_rate": Ratio(_TP + _FP, _ALL, _EMPTY),
    "tpr": Ratio(_TP, _TP + _FN, _NO_POSITIVES),
    "fpr": Ratio(_FP, _FP + _TN, _NO_NEGATIVES),
    "tnr": Ratio(_TN, _FP + _TN, _NO_NEGATIVES),
    "fnr": Ratio(_FN, _TP + _FN, _NO_POSITIVES),
    "precision": Ratio(_TP, _TP + _FP, "nobody in it is selected"),
    "accuracy": Ratio(_TP + _TN, _ALL, _EMPTY),
    # Label minus score, moved from [-1, 1] to [0, 1].
    "calibration_gap": Ratio((_TP + _FN - _SCORE + _ALL) / 2, _ALL, _EMPTY),
    "above_median_rate": Ratio(_ABOVE_MEDIAN, _ALL, _EMPTY),
    # Not one less the above: scores at the median are on neither side.
    "below_median_rate": Ratio(_BELOW_MEDIAN, _ALL, _EMPTY),
    "base_rate": Ratio(_TP + _FN, _ALL, _EMPTY),
}
# Each of these is one less the other.
MIRRORS = {"tnr": "fpr", "fnr": "tpr"}


class Rates(Family):
    allows_for = ("count", "weight", "person", "query", "crossing")
    metrics = {
        "selection_rate": Metric(
            "selection rate", "The share of the group that is selected.", ("decision",), "selected more"
        ),
        "tpr": Metric(
            "true positive rate",
            "Of those whose true outcome is positive, the share selected.",
            ("label", "decision"),
            "selected more",
        ),
        "fpr": Metric(
            "false positive rate",
            "Of those whose true outcome is negative, the share selected all the same.",
            ("label", "decision"),
            "selected more",
        ),
        "tnr": Metric(
            "true negative rate",
            "Of those whose true outcome is negative, the share not selected.",
            ("label", "decision"),
            "selected less",
        ),
        "fnr": Metric(
            "false negative rate",
            "Of those whose true outcome is positive, the share missed.",
            ("label", "decision"),
            "selected less",
        ),
        "precision": Metric(
            "precision",
            "Of those selected, the share whose true outcome is positive.",
            ("label", "decision"),
            "selected less",
        ),
        "accuracy": Metric(
            "accuracy", "The share of decisions that match the true outcome.", ("label", "decision"), "better"
        ),
        "calibration_gap": Metric(
            "calibration gap",
            "The true rate of positives less the mean score. Above 0: the scores understate the group.",
            ("label", "score", "probability"),
            "selected less",
            can_be_negative=True,
        ),
        "above_median_rate": Metric(
            "share scoring above the median",
            "The share of the group that scores above the median of everyone.",
            ("score",),
            "selected more",
        ),
        "base_rate": Metric(
            "base rate", "The share of the group whose true outcome is positive.", ("label",), "nothing"
        ),
    }

    @cached_property
    def _sums(self) -> RatiosOfSums:
        return RatiosOfSums(_columns(self.predictions), _RATIOS, self.predictions)

    @cached_property
    def _unweighted_columns(self) -> np.ndarray:
        return _columns(self.predictions)

    @cached_property
    def _in_lists(self) -> dict[str, Averaged]:
        """Those that don't compare one list's scores with another's."""
        given = {need for need in ("label", "decision") if getattr(self.predictions, need) is not None}
        return {name: self._as_mean(name) for name, metric in self.metrics.items() if set(metric.needs) <= given}

    def averaged(self, name: str) -> Averaged | None:
        return self._as_mean(name) if name in self.metrics else None

    def _as_mean(self, name: str) -> Averaged:
        columns = self._unweighted_columns
        numerator, share = columns @ _RATIOS[name].numerator, columns @ _RATIOS[name].denominator
        values = numerator / np.where(share > 0, share, 1)
        if name == "calibration_gap":
            return Averaged(2 * values - 1)
        opposite = columns @ _BELOW_MEDIAN if name == "above_median_rate" else 1 - values
        return Averaged(values, None if (share == 1).all() else share, is_yes_or_no=True, opposite=opposite)

    def _measure_in_lists(self, slices: Sequence[np.ndarray]) -> Findings:
        """Places in a list go to one group or another, which the intervals for plain rates don't allow for."""
        people, found = self.predictions, dict[str, BySlice]()
        for name, averaged in self._in_lists.items():
            if mirror := found.get(MIRRORS.get(name, "")):
                found[name] = _mirrored(mirror)
            else:
                one = by_slice(averaged, people, slices, _RATIOS[name].if_empty)
                found[name] = replace(one, opposite=_mirrored(one).estimates)
        sums = (people.weights[rows] @ self._unweighted_columns[rows, :4] for rows in slices)
        return Findings(found, [self._counts(*one) for one in sums])

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        if self.predictions.query is not None:
            return self._measure_in_lists(slices)
        measured = [self._sums.measure(rows) for rows in slices]
        by_ratio = {name: [one.ratios[name] for one in measured] for name in _RATIOS}
        found = {name: BySlice.of(by_ratio[name]) for name in self.metrics}

        calibration_gap = SignedProportions.stretching(Proportions.of(by_ratio["calibration_gap"]))
        found["calibration_gap"] = replace(found["calibration_gap"], estimates=calibration_gap)
        not_selected = Proportions.of(by_ratio["selection_rate"]).complement()
        found["selection_rate"] = replace(found["selection_rate"], opposite=not_selected)
        below_median = Proportions.of(by_ratio["below_median_rate"])
        found["above_median_rate"] = replace(found["above_median_rate"], opposite=below_median)

        counts = [self._counts(*one.column_sums[:4]) for one in measured]
        has_curves = self.predictions.label is not None and self.predictions.has_probabilities
        return Findings(found, counts, reliability_curves(self.predictions, slices, alpha) if has_curves else ())

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        if self.predictions.query is None:
            return self._sums.influences(rows)
        return {name: influences_on_mean(one, self.predictions, rows) for name, one in self._in_lists.items()}

    def _counts(self, tp: float, fp: float, fn: float, tn: float) -> dict[str, float]:
        has_decisions = self.predictions.decision is not None
        has_labels = self.predictions.label is not None
        counts: dict[str, float] = {}
        if has_decisions:
            counts |= {"selected": tp + fp}
        if has_labels:
            counts |= {"positives": tp + fn, "negatives": fp + tn}
        if has_decisions and has_labels:
            counts |= {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
        return {name: int(count) if count.is_integer() else float(count) for name, count in counts.items()}


def _mirrored(rate: BySlice) -> BySlice:
    assert isinstance(rate.estimates, Means)
    return BySlice(rate.estimates.complement(), rate.reasons)


def median(score: np.ndarray, weight: np.ndarray) -> float:
    order = np.argsort(score, kind="stable")
    reached = np.cumsum(weight[order])
    lower = np.searchsorted(reached, reached[-1] / 2, "left")
    upper = np.searchsorted(reached, reached[-1] / 2, "right")
    return float(score[order.take([lower, upper], mode="clip")].mean())


def _columns(predictions: Predictions) -> np.ndarray:
    """What each row adds to each of the sums in `_RATIOS`."""
    labels, scores = predictions.label, predictions.score
    # With several classes there is only accuracy, for which a right answer stands in as a true positive.
    decisions = predictions.correct if predictions.classes else predictions.decision
    middle = 0.0 if scores is None else median(scores, predictions.weights)

    columns = np.zeros((len(predictions), len(_ALL)))
    for start in range(0, len(predictions), BLOCK):
        block = slice(start, start + BLOCK)
        tp, fp, fn, tn, probability, above_median, below_median = columns[block].T
        decision = 0.0 if decisions is None else decisions[block].astype(float)
        label = 1.0 if labels is None else labels[block].astype(float)
        tp[:] = label * decision
        fp[:] = (1 - label) * decision
        fn[:] = label * (1 - decision)
        tn[:] = (1 - label) * (1 - decision)
        if scores is not None:
            probability[:] = scores[block].clip(0, 1)
            above_median[:] = scores[block] > middle
            below_median[:] = scores[block] < middle
    return columns


# Reliability curves: do people with a score of 0.7 turn out positive 70% of the time?

BINS = 10
EDGES = np.linspace(0, 1, BINS + 1)


class _Bin(NamedTuple):
    rows: int
    mean_score: float
    rate: Proportion


def reliability_curves(predictions: Predictions, slices: Sequence[np.ndarray], alpha: float) -> list[Curve]:
    """Each slice's curve over ten equal bands of score. A slice's rows must be in score order."""
    binned = [_bins(predictions, rows) for rows in slices]
    rates = [one.rate for bins in binned for one in bins]
    # All the intervals are computed at once, since with many slices the calls cost more than the rows.
    observed = iter(Proportions.of(rates).figures(alpha))
    return [
        Curve(bins=[CurvePoint(rows=one.rows, score=one.mean_score, observed=next(observed)) for one in bins])
        for bins in binned
    ]


def _bins(predictions: Predictions, rows: np.ndarray) -> list[_Bin]:
    """The bands in which the slice has any weight."""
    assert predictions.score is not None
    assert predictions.label is not None
    score, label = predictions.score[rows], predictions.label[rows]
    weight = np.ones(len(rows)) if predictions.is_plain else predictions.weights[rows]
    cuts = np.unique([0, *np.searchsorted(score, EDGES[1:-1], side="right"), len(rows)])
    starts = cuts[:-1]
    lengths = np.diff(cuts)

    totals = np.add.reduceat(weight, starts)
    divisors = np.where(totals > 0, totals, 1)
    mean_scores = np.add.reduceat(weight * score, starts) / divisors
    rates = np.add.reduceat(weight * label, starts) / divisors
    if predictions.person is None:
        row_squares = weight**2 if predictions.squares is None else predictions.squares[rows]
        squares = np.add.reduceat(row_squares, starts)
        positive_squares = np.add.reduceat(row_squares * label, starts)
        spreads = positive_squares * (1 - rates) ** 2 + (squares - positive_squares) * rates**2
    else:
        band = np.repeat(np.arange(len(starts)), lengths)
        spreads, squares = _squares_by_person(predictions.person[rows], band, weight * (label - rates[band]), weight)

    counts = lengths if predictions.count is None else np.add.reduceat(predictions.count[rows], starts)
    columns = (one.tolist() for one in (counts, totals, mean_scores, rates, spreads, squares))
    return [
        _Bin(int(count), mean_score, estimate(rate, spread / total**2, total**2 / square))
        for count, total, mean_score, rate, spread, square in zip(*columns, strict=True)
        if total
    ]


def _squares_by_person(person: np.ndarray, band: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """For each column and band: the sum over people of the square of their own sum."""
    unit, person_and_band = pd.factorize(person * BINS + band)
    return [np.bincount(person_and_band % BINS, np.bincount(unit, column) ** 2) for column in columns]
