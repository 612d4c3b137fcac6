"""The families that go by the order of a numeric outcome or prediction: medians, and the distribution gap."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.fairness.metrics.family import Averages, BySlice, Family, Findings, Metric, influences_by_unit
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.distances import Distances
from evenhand.fairness.stats.distributions import Distribution, distributions
from evenhand.fairness.stats.medians import Medians

DISTRIBUTION_GAP = "distribution_gap"
_WILD, _CUTS = 0.02, (0.2, 0.5, 0.8)
_median = partial(Metric, high_means="selected more", unit="own", task="regression")
MEDIANS = {
    "median_outcome": _median("median outcome", "Half the group's outcomes are below it.", ("label",)),
    "median_prediction": _median("median prediction", "Half the group's predictions are below it.", ("score",)),
    "median_error": _median(
        "median error",
        "The prediction less the outcome, for the middle row. Below 0: the predictions understate most of the group.",
        ("label", "score"),
        can_be_negative=True,
    ),
}


class Quantiles(Family):
    allows_for = ("count", "weight", "person")
    needs_rows = True
    metrics = MEDIANS | {
        DISTRIBUTION_GAP: Metric(
            "distribution gap",
            "The largest difference between two groups' shares above any one amount (Kolmogorov-Smirnov): of the "
            "predictions or, without them, of the outcome. 0: they are spread alike. 1: they don't overlap.",
            ("score",),
            "selected more",
            unit="index",
            needs_other_rows=True,
            task="regression",
            is_of_pairs=True,
        )
    }

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        label, score = self.predictions.label, self.predictions.score
        error = None if label is None or score is None else score - label
        given = dict(zip(MEDIANS, (label, score, error), strict=True))
        return {name: column for name, column in given.items() if column is not None}

    @property
    def _compared(self) -> str:
        """The median of the column that the distribution gap is of."""
        return "median_outcome" if self.predictions.score is None else "median_prediction"

    @cached_property
    def _spans(self) -> dict[str, np.ndarray]:
        spans = {}
        for name, column in self._columns.items():
            inner = min(FEWEST_PEOPLE, len(column)) - 1
            spans[name] = np.partition(column, places := [0, inner, len(column) - 1 - inner])[places]
        return spans

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        people, found = self.predictions, {}
        for name, column in self._columns.items():
            has_median, has_distances = self.is_asked(name), name == self._compared and self.is_asked(DISTRIBUTION_GAP)
            if not (has_median or has_distances):
                continue
            curves = distributions(column, people, slices)
            reasons = [None if len(one) else Averages.if_empty for one in curves]
            if has_median:
                found[name] = BySlice(Medians.of(curves, people, self._spans[name], is_exact=self.shows_small), reasons)
            if has_distances:
                found[DISTRIBUTION_GAP] = BySlice(Distances.of(curves, people), reasons)
        return Findings(found)

    def signs(self, name: str, cells: np.ndarray) -> list[Averaged]:
        """Means whose gap in a cell is a sign of this metric's there, and can be tested for differing between cells.

        A distribution gap is at least the gap in the share above any one amount. A shift in a median shows in the mean
        once the wild values are drawn in.
        """
        if name != DISTRIBUTION_GAP:
            column = self._columns[name]
            return [Averaged(column.clip(*np.quantile(column, [_WILD, 1 - _WILD])))]
        places = pd.Series(self._columns[self._compared]).groupby(cells).rank(pct=True).to_numpy()
        return [Averaged(1.0 * (places > cut), is_yes_or_no=True) for cut in _CUTS]

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """A row pulls a median only by the side that it is on."""
        people, found = self.predictions, {}
        for name, column in self._columns.items():
            (curve,) = distributions(column, people, [rows])
            found[name] = influences_by_unit(people.weights[rows] * _sides(curve, column[rows]), people, rows)
        return found


def _sides(curve: Distribution, values: np.ndarray) -> np.ndarray:
    if not len(curve):
        return np.zeros(len(values))
    middle = abs(curve.shares - 0.5).round(12).argmin()
    return np.asarray(curve.shares[middle] - (values <= curve.values[middle]))
