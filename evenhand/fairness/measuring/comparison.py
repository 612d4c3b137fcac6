"""Two models on the same rows: paired intervals for each change, and who lost by it."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from evenhand.fairness.analyses.estimated.measuring import estimated_correlations
from evenhand.fairness.measuring.measurement import Measured, Measurement
from evenhand.fairness.metrics.catalogue import is_felt
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Changes, Figure, GapChange, GapName, Loss, Slice, SliceChange, excludes_zero
from evenhand.fairness.slicing import everyone, groupings
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.changes import Change, correlation

NO_CHANGE = 1e-12


def compare(
    rows: tuple[Predictions, Predictions], measurements: tuple[Measurement, Measurement], spec: AuditSpec
) -> Changes:
    """Every change is the second model's figure minus the first's."""
    before, after = measurements
    metrics = [name for name in after.available if name in before.available and after.metrics[name].is_about_the_model]
    correlations = {tuple(by): found for by, found in _correlations(rows, metrics, spec)}
    result = Changes(overall={}, slices=[], gaps=[], worse=[], levelling_down=[])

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
            result["gaps"].append(GapChange(by=new.by, metric=name, range=change.of_range(counted, spec.alpha)))
            if not is_felt(name, spec.favoured):
                continue
            benefit = after.metrics[name].benefit(spec.favoured)
            losses = list(_losses(name, benefit, new.slices, figures[name]))
            result["worse"] += losses
            was, now = (benefit * model.found[name].estimates.value[counted] for model in (old, new))
            if _levels_down(was, now) and any(loss["sure"] for loss in losses):
                result["levelling_down"].append(GapName(by=new.by, metric=name))
    return result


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
