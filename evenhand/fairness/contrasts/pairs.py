"""Pooled and adjusted gaps for any pair of slices, for the report and for the rules alike."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from evenhand.core.errors import InputError
from evenhand.fairness.contrasts.adjusting import Adjustment
from evenhand.fairness.contrasts.pooling import Pooled, pool
from evenhand.fairness.measurement import Measured
from evenhand.fairness.metrics.asked import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import AuditSpec
from evenhand.fairness.slicing import groupings
from evenhand.fairness.stats.averages import Averaged

# Every pair of slices costs a pass over the rows.
MAX_CONTRASTED = 60
NO_SHARED_STRATUM = "no stratum has both groups"
TOLD_APART = "the adjusting columns tell the two groups apart completely"


class Contrasts:
    """One model's, on one set of rows. Slices are given by their positions in a grouping."""

    def __init__(self, predictions: Predictions, spec: AuditSpec) -> None:
        self.predictions = predictions
        self._spec = spec
        self._averaged: dict[str, Averaged | None] = {}

    def averaged(self, metric: str) -> Averaged | None:
        """None for a metric that is no mean over rows, such as an AUC."""
        if metric not in self._averaged:
            (family,) = AskedMetrics(self._spec, self.predictions.task).families([metric], self.predictions)
            self._averaged[metric] = family.averaged(metric)
        return self._averaged[metric]

    def pooled(self, averaged: Averaged, measured: Measured, first: int, second: int) -> Pooled | None:
        rows = self.rows(measured)
        return pool(averaged, self.predictions, (rows[first], rows[second]))

    def adjustment(self, averaged: Averaged, measured: Measured, counted: list[int]) -> Adjustment:
        """Slices that don't count have no say in the fit. Its own slices are numbered as in `counted`."""
        rows = self.rows(measured)
        return Adjustment(averaged, self.predictions, [rows[index] for index in counted], self._spec.shape)

    def rows(self, measured: Measured) -> list[np.ndarray]:
        return self._rows[tuple(measured.by)]

    @cached_property
    def _rows(self) -> dict[tuple[str, ...], list[np.ndarray]]:
        return {tuple(grouping.by): grouping.rows for grouping in groupings(self.predictions)}


def on_other_side(averaged: Averaged) -> Averaged:
    assert averaged.opposite is not None
    return replace(averaged, values=averaged.opposite, opposite=averaged.values)


def on_log_scale(averaged: Averaged) -> Averaged | None:
    """None unless every value is above 0."""
    if averaged.is_yes_or_no or averaged.values.min() <= 0:
        return None
    return replace(averaged, values=np.log(averaged.values))


def refuse_too_many(measured: Measured, counted: list[int], basis: str) -> None:
    if len(counted) > MAX_CONTRASTED:
        raise InputError(
            f"{' × '.join(measured.by)} has {len(counted):,} slices; the limit for {basis} gaps is {MAX_CONTRASTED}. "
            "Leave out small ones with min_size, or name the rule's `attributes`."
        )
