"""A measurement as the report's `overall`, `slices`, `gaps` and `parity`."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from evenhand.fairness.measuring.measurement import Measured, Measurement
from evenhand.fairness.measuring.reference import against_reference
from evenhand.fairness.metrics.aucs import COMPOSITE_POWER, Aucs
from evenhand.fairness.metrics.catalogue import CRITERIA, IMPACT_RATIOS
from evenhand.fairness.metrics.family import Metric
from evenhand.fairness.results import (
    ClearestPair,
    Criterion,
    CriterionName,
    Estimator,
    Figure,
    Gap,
    ImpactRatioName,
    Parity,
    Slice,
    SliceResult,
    Summary,
    figure,
    no_figure,
)
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.gaps import TOO_FEW, Pairs, joint_gap

_Entry = TypeVar("_Entry", Gap, Parity)
OF_PAIRS = "it is a distance between two groups, and is among the gaps"


def summarise(measurement: Measurement, spec: AuditSpec) -> Summary:
    (everyone,) = _slices(measurement.everyone, measurement, spec)
    overall = [name for name, metric in measurement.metrics.items() if not metric.needs_other_rows]
    groupings = measurement.groupings
    return Summary(
        rows=measurement.rows,
        counts=everyone["counts"],
        overall={name: everyone["metrics"][name] for name in overall},
        slices=[entry for measured in groupings for entry in _slices(measured, measurement, spec)],
        gaps=[
            _marked(_gap(measured, name, measurement.metrics[name], spec), measured)
            for measured in groupings
            for name in measurement.available
        ],
        parity=[_marked(_parity(measured, measurement, spec), measured) for measured in groupings],
    )


def summarise_estimates(measurement: Measurement, spec: AuditSpec) -> dict[Estimator, Summary]:
    """The estimated groupings by each estimator."""
    by_estimator: dict[Estimator, list[Measured]] = {}
    for measured in (*measurement.groupings, *measurement.other_estimates):
        if measured.estimator:
            by_estimator.setdefault(measured.estimator, []).append(measured)
    return {name: summarise(replace(measurement, groupings=own), spec) for name, own in by_estimator.items()}


def _marked(entry: _Entry, measured: Measured) -> _Entry:
    if measured.estimator:
        entry["estimated"] = measured.estimator
    return entry


def _slices(measured: Measured, measurement: Measurement, spec: AuditSpec) -> list[SliceResult]:
    figures: dict[str, list[Figure]] = {}
    for name, about in measurement.metrics.items():
        if reason := measurement.unavailable.get(name, OF_PAIRS if about.is_of_pairs else None):
            figures[name] = [no_figure(reason) for _ in measured.slices]
        else:
            figures[name] = measured.figures(name, spec.alpha)
    for name, metric in IMPACT_RATIOS.items():
        if metric in figures:
            figures[name] = _impact(measured, metric, spec) if metric in measured.found else figures[metric]

    tests = against_reference(measured, spec)
    entries = []
    for index, (values, facts) in enumerate(zip(measured.slices, measured.facts, strict=True)):
        metrics = {name: column[index].copy() for name, column in figures.items()}
        entry: SliceResult = {"slice": values, **facts, "metrics": metrics}
        if index in tests:
            entry["against_reference"] = tests[index]
        entries.append(entry)
    return entries


def _impact(measured: Measured, metric: str, spec: AuditSpec) -> list[Figure]:
    figures: list[Figure] = [
        no_figure(facts.get("excluded") or reason or TOO_FEW)
        for facts, reason in zip(measured.facts, measured.found[metric].reasons, strict=True)
    ]
    counted = measured.counted(metric)
    if len(counted) > 1:
        favourable_rates = measured.compared(metric, opposite=not spec.favoured)
        for index, ratio in zip(counted, Pairs(favourable_rates, spec.alpha).ratios_to_highest(), strict=True):
            figures[index] = ratio
    return figures


def _gap(measured: Measured, name: str, metric: Metric, spec: AuditSpec) -> Gap:
    slices = [measured.slices[index] for index in measured.counted(name)]
    left_out = measured.left_out(name)
    if len(slices) < 2:
        undefined = no_figure(TOO_FEW)
        return Gap(by=measured.by, metric=name, range=undefined, std=None, var=None, reason=TOO_FEW, left_out=left_out)

    estimates = measured.compared(name)
    pairs = Pairs(estimates, spec.alpha)
    variance = pairs.variance()
    ends = estimates.furthest_apart(None, is_ratio=False)
    lowest, highest = (slices[index] for index in ends)
    benefit = metric.benefit(spec.favoured) if np.ptp(estimates[ends].value) else 0
    gap = Gap(
        by=measured.by,
        metric=name,
        range=pairs.range(),
        std=variance["value"] ** 0.5,
        var=variance["value"],
        std_interval=[variance["low"] ** 0.5, variance["high"] ** 0.5],
        var_interval=[variance["low"], variance["high"]],
        ratio=no_figure(metric.why_no_ratio) if metric.why_no_ratio else pairs.ratio(),
        lowest=lowest,
        highest=highest,
        worst_off={1: lowest, -1: highest, 0: None}[benefit],
        best_off={1: highest, -1: lowest, 0: None}[benefit],
        clearest=_clearest(pairs, estimates, slices),
        left_out=left_out,
    )
    own = measured.found[name].estimates.value[measured.counted(name)]
    if metric.is_of_pairs or pairs.is_uneven or (estimates.value != own).any():
        gap["values"] = estimates[ends].value.tolist()
        if pair := gap["clearest"]:
            pair["values"] = estimates[[slices.index(pair["lower"]), slices.index(pair["higher"])]].value.tolist()
    return gap


def _clearest(pairs: Pairs, estimates: Estimates, slices: list[Slice]) -> ClearestPair | None:
    """The pair that most surely differs. The extremes themselves are often the smallest, noisiest slices."""
    is_thin = estimates.is_thin
    floors = np.where(is_thin[:, None] | is_thin, 0, pairs.floors) if is_thin.any() else pairs.floors
    higher, lower = np.unravel_index(floors.argmax(), floors.shape)
    if floors[higher, lower] <= 0:
        return None
    value = estimates.levels[higher, lower] - estimates.levels[lower, higher]
    difference = figure(value, pairs.floors[higher, lower], pairs.ceilings[higher, lower])
    return ClearestPair(higher=slices[higher], lower=slices[lower], difference=difference)


def _parity(measured: Measured, measurement: Measurement, spec: AuditSpec) -> Parity:
    def gap(metrics: tuple[str, ...], *, is_ratio: bool, opposite: bool = False) -> Figure:
        if metrics[0] in measurement.unavailable:
            return no_figure(measurement.unavailable[metrics[0]])
        parts = [measured.compared(metric, opposite=opposite) for metric in metrics]
        return joint_gap(parts, spec.alpha, is_ratio=is_ratio)

    def criterion(name: CriterionName) -> Criterion:
        return Criterion(difference=gap(CRITERIA[name], is_ratio=False), ratio=gap(CRITERIA[name], is_ratio=True))

    def impact_ratio(name: ImpactRatioName) -> Figure:
        return gap((IMPACT_RATIOS[name],), is_ratio=True, opposite=not spec.favoured)

    return Parity(
        by=measured.by,
        demographic_parity=criterion("demographic_parity"),
        equal_opportunity=criterion("equal_opportunity"),
        equalised_odds=criterion("equalised_odds"),
        predictive_parity=criterion("predictive_parity"),
        impact_ratio=impact_ratio("impact_ratio"),
        scoring_ratio=impact_ratio("scoring_ratio"),
        composite=_composite(measured, measurement, spec.alpha),
    )


def _composite(measured: Measured, measurement: Measurement, alpha: float) -> Figure:
    """Borkan's score rises with every AUC in it, so joint limits for those give limits for the score."""
    if "auc" in measurement.unavailable:
        return no_figure(measurement.unavailable["auc"])
    terms = [measurement.everyone.compared("auc"), *map(measured.compared, Aucs.metrics)]
    if not all(map(len, terms)):
        return no_figure("no slice has all three AUCs")
    alpha_each = alpha / sum(map(len, terms))
    power_means = []
    for term in terms:
        value_and_limits = np.array([term.value, *term.limits(alpha_each)])
        with np.errstate(divide="ignore", over="ignore"):
            power_means.append(np.mean(value_and_limits**COMPOSITE_POWER, axis=1) ** (1 / COMPOSITE_POWER))
    return figure(*np.mean(power_means, axis=0))
