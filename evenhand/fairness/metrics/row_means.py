"""The family of means over rows of a value between 0 and 1, such as a plug-in's or a text's chance of a flip."""

from collections.abc import Sequence

import numpy as np

from evenhand.fairness.metrics.family import BySlice, Family, Findings
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.ratios import Ratio, RatiosOfSums

_VALUE, _COUNTS = np.eye(2)


class RowMean(Family):
    """One metric. `values` has NaN for a row that does not count."""

    def __init__(self, name: str, values: np.ndarray, predictions: Predictions) -> None:
        super().__init__(predictions)
        self._name = name
        columns = np.column_stack([np.nan_to_num(values), ~np.isnan(values)]).astype(float)
        self._sums = RatiosOfSums(columns, {name: Ratio(_VALUE, _COUNTS, "no row of it counts")}, predictions)

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        return Findings({self._name: BySlice.of([self._sums.measure(rows).ratios[self._name] for rows in slices])})

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self._sums.influences(rows)
