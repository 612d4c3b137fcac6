"""Two models on the same rows: paired intervals for each change, and who lost by it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from evenhand.fairness.analyses.estimated.measuring import estimated_correlations
from evenhand.fairness.contrasts.pairs import Contrasts
from evenhand.fairness.measuring.measurement import Measured, Measurement
from evenhand.fairness.metrics.catalogue import is_felt
from evenhand.fairness.metrics.family import by_slice
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import (
    Changes,
    Figure,
    GapChange,
    GapName,
    Loss,
    Slice,
    SliceChange,
    excludes_zero,
    figure,
)
from evenhand.fairness.slicing import everyone, groupings
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.changes import Change, change_in_distance, correlation
from evenhand.fairness.stats.names import Names
from evenhand.fairness.stats.pairing import Pairing
from evenhand.fairness.stats.range_change import paired_rise, paired_z

NO_CHANGE = 1e-12


def compare(
    rows: tuple[Predictions, Predictions], measurements: tuple[Measurement, Measurement], spec: AuditSpec
) -> Changes:
    """Every change is the second model's figure minus the first's."""
    before, after = measurements
    shared = [
        name
        for name in after.available
        if name in before.available and all(one.metrics[name].is_about_the_model for one in measurements)
    ]
    metrics = [name for name in shared if not after.metrics[name].is_of_pairs]
    correlations = {tuple(by): found for by, found in _correlations(rows, metrics, spec)}
    result = Changes(overall={}, slices=[], gaps=[], worse=[], levelling_down=[])
    matched = None if rows[1].case is None else _MatchedChanges(rows, spec)

    for name, change in _changes(before.everyone, after.everyone, correlations[()]).items():
        if not after.metrics[name].needs_other_rows:
            (result["overall"][name],) = change.figures(spec.alpha)

    for old, new in zip(before.groupings, after.groupings, strict=True):
        changes = _changes(old, new, correlations[tuple(new.by)])
        figures = {name: change.figures(spec.alpha) for name, change in changes.items()}
        for index, values in enumerate(new.slices):
            result["slices"].append(SliceChange(slice=values, metrics={name: figures[name][index] for name in metrics}))
        for name, change in changes.items():
            counted = np.intersect1d(old.counted(name), new.counted(name))
            of_range = matched.of_range(name, old, new, counted) if matched else None
            result["gaps"].append(
                GapChange(by=new.by, metric=name, range=of_range or change.of_range(counted, spec.alpha))
            )
            if not is_felt(name, spec.favoured):
                continue
            benefit = after.metrics[name].benefit(spec.favoured)
            losses = list(_losses(name, benefit, new.slices, figures[name]))
            result["worse"] += losses
            was, now = (benefit * model.found[name].estimates.value[counted] for model in (old, new))
            if _levels_down(was, now) and any(loss["sure"] for loss in losses):
                result["levelling_down"].append(GapName(by=new.by, metric=name))
        result["gaps"] += [_of_distance(name, old, new, spec.alpha) for name in shared if name not in metrics]
    return result


def _of_distance(metric: str, old: Measured, new: Measured, alpha: float) -> GapChange:
    counted = np.intersect1d(old.counted(metric), new.counted(metric))
    before, after = (model.found[metric].estimates[counted] for model in (old, new))
    return GapChange(by=new.by, metric=metric, range=change_in_distance(before, after, alpha))


class _MatchedChanges:
    """In matched cases, a gap's change is a difference of differences within each case."""

    def __init__(self, rows: tuple[Predictions, Predictions], spec: AuditSpec) -> None:
        self._people, self._alpha = rows[1], spec.alpha
        self._models = [Contrasts(one, spec) for one in rows]
        self._names = None if self._people.name is None else Names(self._people)

    def of_range(self, metric: str, old: Measured, new: Measured, counted: np.ndarray) -> Figure | None:
        """None for a metric that is no mean over rows."""
        before, after = (model.averaged(metric) for model in self._models)
        if before is None or after is None or len(counted) < 2:
            return None
        was, now = (model.found[metric].estimates[counted] for model in (old, new))
        floors = self._floors(before, after, [self._models[1].rows(new)[index] for index in counted])
        ranges = [one.distances(is_ratio=False).max() for one in (was, now)]
        fall, rise = paired_rise(now, was, -floors, self._alpha), paired_rise(was, now, -floors.T, self._alpha)
        return figure(ranges[1] - ranges[0], -fall, rise)

    def _floors(self, before: Averaged, after: Averaged, slices: list[np.ndarray]) -> np.ndarray:
        """Of each pair's change. A metric such as precision counts other rows in each model, and has none."""
        old_share, new_share = (np.ones(len(one.values)) if one.share is None else one.share for one in (before, after))
        if (old_share != new_share).any():
            return np.full((len(slices), len(slices)), -np.inf)
        # Half a change in a share, moved up by a half, is a share again.
        halved = replace(after, values=(after.values - before.values + after.is_yes_or_no) / 2, opposite=None)
        own = by_slice(halved, self._people, slices, "").estimates
        paired = Pairing(self._people, slices, self._names).paired(own, halved)
        return 2 * paired.difference_floors(paired_z(self._alpha))


def _changes(old: Measured, new: Measured, correlations: dict[str, np.ndarray]) -> dict[str, Change]:
    return {
        name: Change(old.found[name].estimates.alone, new.found[name].estimates.alone, by_slice)
        for name, by_slice in correlations.items()
    }


def _losses(metric: str, benefit: int, slices: list[Slice], changes: list[Figure]) -> Iterator[Loss]:
    for values, change in zip(slices, changes, strict=True):
        if change["value"] is not None and benefit * change["value"] < -NO_CHANGE:
            yield Loss(slice=values, metric=metric, change=change, sure=excludes_zero(change))


def _levels_down(was: np.ndarray, now: np.ndarray) -> bool:
    """Whether the gap narrowed while the worst-off slice gained nothing. Here a high value is a good one."""
    if len(was) < 2:
        return False
    has_narrowed = np.ptp(now) < np.ptp(was) - NO_CHANGE
    return bool(has_narrowed and now.min() <= was.min() + NO_CHANGE)


def _correlations(
    models: tuple[Predictions, Predictions], metrics: list[str], spec: AuditSpec
) -> Iterator[tuple[list[str], dict[str, np.ndarray]]]:
    """For everyone and for each grouping: how the two models' errors go together in each slice."""
    asked = AskedMetrics(spec, models[0].task)
    earlier, later = (asked.families(metrics, model) for model in models)
    for grouping in chain([everyone(len(models[0]))], groupings(models[0])):
        found: dict[str, list[float]] = {name: [] for name in metrics}
        for rows in grouping.rows:
            for old_family, new_family in zip(earlier, later, strict=True):
                old = old_family.influences(rows)
                new = new_family.influences(rows)
                for name in old.keys() & found.keys():
                    found[name].append(correlation(old[name], new[name]))
        yield grouping.by, {name: np.array(values) for name, values in found.items()}
    yield from estimated_correlations(models, metrics, spec)
