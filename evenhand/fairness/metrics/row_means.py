"""The families for the mean of a value that each row has, such as a plug-in's or a text's chance of a flip."""

from collections.abc import Sequence

import numpy as np

from evenhand.fairness.metrics.averages import Averages
from evenhand.fairness.metrics.family import BySlice, Family, Findings
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.ratios import Ratio, RatiosOfSums

_VALUE, _COUNTS = np.eye(2)
NO_ROW_COUNTS = "no row of it counts"


class RowMean(Family):
    """One metric from 0 to 1. `values` has NaN for a row that does not count."""

    def __init__(self, name: str, values: np.ndarray, predictions: Predictions) -> None:
        super().__init__(predictions)
        self._name = name
        self._values = values
        columns = np.column_stack([np.nan_to_num(values), ~np.isnan(values)]).astype(float)
        self._sums = RatiosOfSums(columns, {name: Ratio(_VALUE, _COUNTS, NO_ROW_COUNTS)}, predictions)

    def measure(self, slices: Sequence[np.ndarray], alpha: float) -> Findings:
        return Findings({self._name: BySlice.of([self._sums.measure(rows).ratios[self._name] for rows in slices])})

    def averaged(self, name: str) -> Averaged | None:
        return row_average(self._values, is_yes_or_no=True) if name == self._name else None

    def influences(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self._sums.influences(rows)


class RowAmount(Averages):
    """One metric in any unit. `values` has NaN for a row that does not count."""

    if_empty = NO_ROW_COUNTS

    def __init__(self, name: str, values: np.ndarray, predictions: Predictions, *, is_share: bool) -> None:
        super().__init__(predictions)
        self._quantities = {name: row_average(values, is_yes_or_no=is_share)}

    def quantities(self) -> dict[str, Averaged]:
        return self._quantities


def row_average(values: np.ndarray, *, is_yes_or_no: bool) -> Averaged:
    return Averaged(np.nan_to_num(values), 1.0 * ~np.isnan(values), is_yes_or_no=is_yes_or_no)
