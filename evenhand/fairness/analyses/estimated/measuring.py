"""Every metric that is a mean over rows, for every estimated slice and by every estimator."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.data.columns.categories import MISSING
from evenhand.fairness.analyses.estimated.estimators import (
    NO_CASES,
    TOO_ALIKE,
    Cell,
    EstimatedGrouping,
    SharedMeans,
    Weighting,
    estimated_groupings,
)
from evenhand.fairness.measuring.measurement import SMALL_SLICE, Answers, Measured, Measurement, exclusion
from evenhand.fairness.metrics.family import BySlice
from evenhand.fairness.metrics.plug_ins import AskedMetrics
from evenhand.fairness.metrics.rates import MIRRORS
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Estimator, SliceFacts
from evenhand.fairness.slicing import NAMED
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.changes import correlation
from evenhand.fairness.stats.means import FEWEST_CASES

NO_MEAN = "it is no mean over rows, so it can't be estimated from probabilities"
FEW_KNOWN = f"under {FEWEST_CASES} of its rows have the true value"
# A metric that is no mean over rows has None.
AsMeans = Mapping[str, Averaged | None]


def with_estimated(measurement: Measurement, people: Predictions, spec: AuditSpec) -> Measurement:
    """`measurement` has the groupings of the known attributes."""
    if not people.estimated:
        return measurement
    as_means = AskedMetrics(spec, people.task).as_means(measurement.available, people)
    shown, others = list(measurement.groupings), list[Measured]()
    for grouping in estimated_groupings(people):
        first, *rest = (_measure(grouping, one, as_means, people, spec) for one in grouping.estimators)
        shown.append(first)
        others += rest
    shown.sort(key=lambda measured: (measured.by == [NAMED], len(measured.by)))
    return replace(measurement, groupings=shown, other_estimates=others)


def _measure(
    grouping: EstimatedGrouping, estimator: Estimator, as_means: AsMeans, people: Predictions, spec: AuditSpec
) -> Measured:
    fits = [cell.estimating(estimator, people) for cell in grouping.cells]
    obstacles = [
        one for cell, fit in zip(grouping.cells, fits, strict=True) for one in _obstacles(cell, fit, estimator, people)
    ]
    found: dict[str, BySlice] = {}
    for name, averaged in as_means.items():
        if (mirror := found.get(MIRRORS.get(name, ""))) and mirror.opposite is not None:
            found[name] = BySlice(mirror.opposite, mirror.reasons, mirror.estimates)
        else:
            found[name] = _by_slice(name, averaged, fits, obstacles)

    answers = Answers(people)
    slices = [values for cell in grouping.cells for values in cell.slices]
    spans = [answers.span(cell.rows[chance > 0]) for cell in grouping.cells for chance in cell.membership.chances.T]
    facts = list(_facts(grouping, estimator, found, people, spec))
    return Measured(grouping.by, slices, facts, found, spans, [], estimator)


def _obstacles(cell: Cell, fit: Weighting, estimator: Estimator, people: Predictions) -> Iterator[str | None]:
    """For each slice, why it has no figure in any metric."""
    if estimator != "corrected":
        yield from (None if is_determined else TOO_ALIKE for is_determined in fit.is_determined)
        return
    for group, is_member in zip(cell.membership.groups, cell.membership.truth.T, strict=True):
        is_enough = group == MISSING or people.size(cell.rows[is_member > 0]) >= FEWEST_CASES
        yield None if is_enough else FEW_KNOWN


def _by_slice(name: str, averaged: Averaged | None, fits: Sequence[Weighting], obstacles: list[str | None]) -> BySlice:
    if averaged is None:
        return BySlice.without_values([NO_MEAN] * len(obstacles))
    means = _joined([fit.means(averaged) for fit in fits])
    reasons = [
        one or (NO_CASES if np.isnan(value) else None) for one, value in zip(obstacles, means.value, strict=True)
    ]
    means = replace(means, value=np.where([reason is None for reason in reasons], means.value, np.nan))
    if name == "above_median_rate" and averaged.opposite is not None:
        # Scores at the median are on neither side.
        below = replace(averaged, values=averaged.opposite)
        return BySlice(means, reasons, _joined([fit.means(below) for fit in fits]))
    return BySlice(means, reasons, means.complement() if averaged.is_yes_or_no else None)


def _joined(cells: Sequence[SharedMeans]) -> SharedMeans:
    return SharedMeans(**{field: np.concatenate([vars(one)[field] for one in cells]) for field in vars(cells[0])})


def _facts(
    grouping: EstimatedGrouping,
    estimator: Estimator,
    found: Mapping[str, BySlice],
    people: Predictions,
    spec: AuditSpec,
) -> Iterator[SliceFacts]:
    """Sizes and counts are expected ones."""
    sizes, weights = (
        np.concatenate([by_row[cell.rows] @ cell.belonging for cell in grouping.cells]).clip(min=0)
        for by_row in (people.sizes, people.weights)
    )
    rates = {name: np.nan_to_num(one.estimates.value) for name, one in found.items()}
    shares = {"selected": rates["selection_rate"]} if "selection_rate" in rates else {}
    shares |= {"positives": rates["base_rate"], "negatives": 1 - rates["base_rate"]} if "base_rate" in rates else {}
    # A metric of all rows has the most evidence.
    worth = np.max([np.nan_to_num(one.estimates.size) for one in found.values()] or [sizes], axis=0)

    for index, values in enumerate(values for cell in grouping.cells for values in cell.slices):
        counts = {name: float(share[index] * weights[index]) for name, share in shares.items()}
        facts = SliceFacts(rows=round(sizes[index]), counts=counts, flags=[], estimated=estimator)
        if worth[index] < SMALL_SLICE:
            facts["flags"].append(f"too small to judge: its probabilities are worth {worth[index]:.0f} known rows")
        if reason := exclusion(values, facts["rows"], people.size(), spec):
            facts["excluded"] = reason
        yield facts


def estimated_correlations(
    models: tuple[Predictions, Predictions], metrics: Sequence[str], spec: AuditSpec
) -> Iterator[tuple[list[str], dict[str, np.ndarray]]]:
    """For each estimated grouping: how two models' errors go together in each slice."""
    if not models[0].estimated:
        return
    earlier, later = (AskedMetrics(spec, model.task).as_means(metrics, model) for model in models)
    for grouping in estimated_groupings(models[0]):
        found: dict[str, list[float]] = {name: [] for name in metrics}
        for cell in grouping.cells:
            fit = cell.estimating(grouping.estimators[0], models[0])
            for name in metrics:
                if (old := earlier[name]) and (new := later[name]):
                    found[name] += map(correlation, fit.influences(old).T, fit.influences(new).T)
                else:
                    found[name] += [0.0] * len(cell.slices)
        yield grouping.by, {name: np.array(values) for name, values in found.items()}
