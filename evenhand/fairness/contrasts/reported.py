"""The report's `pooled` and `adjusted`: each slice against the reference, or else against the largest."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.data.columns.categories import MISSING, is_no_answer
from evenhand.fairness.contrasts.pairs import (
    MAX_CONTRASTED,
    NO_SHARED_STRATUM,
    TOLD_APART,
    Adjustment,
    Contrasts,
    on_log_scale,
    on_other_side,
)
from evenhand.fairness.measuring.measurement import Measured, Measurement
from evenhand.fairness.measuring.reference import difference_and_ratio, reference_slice
from evenhand.fairness.metrics.family import Metric, by_slice
from evenhand.fairness.results import AdjustedGap, Decomposition, Figure, PairName, PooledGap, figure, no_figure
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.means import GeometricMeans, Means

# The first of these that an audit has is always reported.
_HEADLINES = ("selection_rate", "mean_outcome", "mean_prediction", "exposure", "above_median_rate")
_ENTANGLED = "its part can't be told from another column's"


class _Compared(NamedTuple):
    """One metric in one grouping. `change` is this model's values less an earlier one's."""

    name: str
    metric: Metric
    averaged: Averaged
    change: Averaged | None
    measured: Measured
    counted: list[int]
    base: int

    def pairs(self) -> Iterator[tuple[int, PairName]]:
        slices = self.measured.slices
        for index in self.counted:
            if index != self.base:
                yield index, PairName(slice=slices[index], against=slices[self.base], metric=self.name)


def pooled_gaps(
    measurement: Measurement, contrasts: Contrasts, earlier: Contrasts | None, spec: AuditSpec
) -> Iterator[PooledGap]:
    for one in _compared(measurement, contrasts, earlier, spec):
        for index, names in one.pairs():
            yield _pooled_gap(one, index, names, contrasts, spec)


def _pooled_gap(one: _Compared, index: int, names: PairName, contrasts: Contrasts, spec: AuditSpec) -> PooledGap:
    def figures(averaged: Averaged) -> tuple[Figure, Figure]:
        found = pooled if averaged is one.averaged else contrasts.pooled(averaged, one.measured, index, one.base)
        assert found is not None
        return difference_and_ratio(found.means, one.metric, spec.alpha)

    if (pooled := contrasts.pooled(one.averaged, one.measured, index, one.base)) is None:
        absent = no_figure(NO_SHARED_STRATUM)
        return PooledGap(**names, difference=absent, ratio=absent, strata=0, rows=0)
    difference, ratio = figures(one.averaged)
    rows = contrasts.predictions.size(pooled.rows)
    entry = PooledGap(**names, difference=difference, ratio=ratio, strata=pooled.strata, rows=rows)
    if one.name == "selection_rate":
        entry["impact_ratio"] = ratio if spec.favoured else figures(on_other_side(one.averaged))[1]
    if one.change is not None:
        entry["change"] = figures(one.change)[0]
    return entry


def adjusted_gaps(
    measurement: Measurement, contrasts: Contrasts, earlier: Contrasts | None, spec: AuditSpec
) -> Iterator[AdjustedGap]:
    for one in _compared(measurement, contrasts, earlier, spec):
        in_units = _Fit(one, one.averaged, contrasts, spec.alpha)
        logged = on_log_scale(one.averaged) if one.metric.task == "regression" else None
        on_logs = None if logged is None else _Fit(one, logged, contrasts, spec.alpha)
        of_change = None if one.change is None else _Fit(one, one.change, contrasts, spec.alpha)
        for index, names in one.pairs():
            entry = AdjustedGap(**names, **in_units.decomposition(index))
            if (unexplained := in_units.unexplained(index)) is not None:
                entry["ratio"] = difference_and_ratio(unexplained, one.metric, spec.alpha)[1]
            if on_logs is not None:
                entry["log"] = on_logs.decomposition(index)
                entry["percent"] = on_logs.percent(index)
            if of_change is not None:
                entry["change"] = of_change.difference(of_change.unexplained(index))
            yield entry


class _Fit:
    """One adjustment's figures, for any slice against the base."""

    def __init__(self, compared: _Compared, averaged: Averaged, contrasts: Contrasts, alpha: float) -> None:
        self._compared = compared
        self._alpha = alpha
        self._adjustment: Adjustment = contrasts.adjustment(averaged, compared.measured, compared.counted)
        self._columns = list(contrasts.predictions.adjusting)
        self._raw = by_slice(averaged, contrasts.predictions, contrasts.rows(compared.measured), "").estimates

    def _pair(self, index: int) -> tuple[int, int]:
        return self._compared.counted.index(index), self._compared.counted.index(self._compared.base)

    def unexplained(self, index: int) -> Means | None:
        return self._adjustment.unexplained(*self._pair(index))

    def difference(self, pair: Estimates | None) -> Figure:
        return (
            no_figure(TOLD_APART) if pair is None else difference_and_ratio(pair, self._compared.metric, self._alpha)[0]
        )

    def decomposition(self, index: int) -> Decomposition:
        unexplained = self.unexplained(index)
        explained = {}
        # In an intersection, the attributes' own entries have said this already.
        if unexplained is not None and len(self._compared.measured.by) == 1:
            explained = {name: self._adjustment.explained(name, *self._pair(index)) for name in self._columns}
        return Decomposition(
            raw=self.difference(self._raw[[index, self._compared.base]]),
            difference=self.difference(unexplained),
            standard_error=None if unexplained is None else math.sqrt(sum(unexplained.variance / unexplained.size)),
            explained={
                name: no_figure(_ENTANGLED) if part is None else part.figures(self._alpha)[0]
                for name, part in explained.items()
            },
        )

    def percent(self, index: int) -> Figure:
        """For a fit on the log scale: how many per cent higher the slice is, other things being equal."""
        if (unexplained := self.unexplained(index)) is None:
            return no_figure(TOLD_APART)
        ratio = difference_and_ratio(GeometricMeans.of(unexplained), self._compared.metric, self._alpha)[1]
        if ratio["value"] is None:
            return ratio
        return figure(*(100 * (end - 1) for end in (ratio["value"], ratio["low"], ratio["high"])))


def _compared(
    measurement: Measurement, contrasts: Contrasts, earlier: Contrasts | None, spec: AuditSpec
) -> Iterator[_Compared]:
    available = measurement.available
    headline = [name for name in _HEADLINES if name in available][:1]
    required = [name for one in spec.require for name in parse_rule(one.rule).metrics]
    for name in dict.fromkeys([*headline, *required, *spec.metrics]):
        if name not in available or (averaged := contrasts.averaged(name)) is None:
            continue
        metric = measurement.metrics[name]
        change = _change(name, metric, averaged, earlier)
        for measured in measurement.groupings:
            counted = measured.counted(name).tolist()
            if 2 <= len(counted) <= MAX_CONTRASTED:
                yield _Compared(name, metric, averaged, change, measured, counted, _base(measured, counted, spec))


def _change(name: str, metric: Metric, after: Averaged, earlier: Contrasts | None) -> Averaged | None:
    """None unless both models have the metric, and the same rows count in it."""
    if earlier is None or not metric.is_about_the_model or not earlier.predictions.has(metric.needs):
        return None
    before = earlier.averaged(name)
    if before is None or not np.array_equal(np.asarray(before.share), np.asarray(after.share)):
        return None
    return replace(after, values=after.values - before.values, is_yes_or_no=False, opposite=None)


def _base(measured: Measured, counted: list[int], spec: AuditSpec) -> int:
    reference = reference_slice(measured.by, measured.slices, spec)
    if reference in counted:
        return reference

    def fitness(index: int) -> tuple[bool, int]:
        is_known = not any(value == MISSING or is_no_answer(value) for value in measured.slices[index].values())
        return is_known, measured.facts[index]["rows"]

    return max(counted, key=fitness)
