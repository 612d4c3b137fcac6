"""A measurement as the report's `overall`, `slices`, `gaps` and `parity`."""

from typing import Any

import numpy as np

from evenhand.fairness.measurement import Measured, Measurement
from evenhand.fairness.metrics.catalogue import AUCS, CRITERIA, IMPACT_RATIOS, METRICS, NEED_A_BACKGROUND
from evenhand.fairness.metrics.rates import BELOW_MEDIAN
from evenhand.fairness.reference import against_reference
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import Slice
from evenhand.fairness.stats.gaps import TOO_FEW, Pairs, joint_gap
from evenhand.fairness.stats.intervals import Estimates, Figure, figure, no_figure

COMPOSITE_POWER = -5


def summarise(measurement: Measurement, settings: AuditSettings) -> dict[str, Any]:
    everyone = _slices(measurement.everyone, measurement, settings)[0]
    groupings = measurement.groupings
    return {
        "rows": measurement.rows,
        "counts": everyone["counts"],
        "overall": {name: everyone["metrics"][name] for name in measurement.names if name not in NEED_A_BACKGROUND},
        "slices": [entry for measured in groupings for entry in _slices(measured, measurement, settings)],
        "gaps": [_gap(measured, name, settings) for measured in groupings for name in measurement.metrics],
        "parity": [_parity(measured, measurement, settings) for measured in groupings],
    }


def compared(measured: Measured, metric: str, flip: bool = False) -> Estimates:
    """The slices that count, as rates of not being selected, or of scoring below the median, if `flip`."""
    if flip and metric == "above_median_rate":
        return measured.estimates(BELOW_MEDIAN)[measured.counted(metric)]
    estimates = measured.estimates(metric)[measured.counted(metric)]
    return estimates.complement() if flip else estimates


def _slices(measured: Measured, measurement: Measurement, settings: AuditSettings) -> list[dict[str, Any]]:
    count = len(measured.slices)
    figures = {
        name: [no_figure(measurement.unavailable[name])] * count
        if name in measurement.unavailable
        else measured.figures(name, settings.alpha)
        for name in measurement.names
    }
    for name, metric in IMPACT_RATIOS.items():
        figures[name] = figures[metric] if metric not in measured.found else _impact(measured, metric, settings)
    entries = [
        {"slice": values, **facts, "metrics": {name: dict(column[index]) for name, column in figures.items()}}
        for index, (values, facts) in enumerate(zip(measured.slices, measured.facts, strict=True))
    ]
    for index, tests in against_reference(measured, settings).items():
        entries[index]["against_reference"] = tests
    return entries


def _impact(measured: Measured, metric: str, settings: AuditSettings) -> list[Figure]:
    figures = [
        no_figure(facts.get("excluded") or one.reason or TOO_FEW)
        for facts, one in zip(measured.facts, measured.found[metric], strict=True)
    ]
    if len(counted := measured.counted(metric)) > 1:
        ratios = Pairs(compared(measured, metric, not settings.favoured), settings.alpha).ratios_to_highest()
        for index, ratio in zip(counted, ratios, strict=True):
            figures[index] = ratio
    return figures


def _gap(measured: Measured, name: str, settings: AuditSettings) -> dict[str, Any]:
    metric, counted = METRICS[name], measured.counted(name)
    entry: dict[str, Any] = {"by": measured.by, "metric": name}
    if len(counted) < 2:
        entry |= {"range": no_figure(TOO_FEW), "std": None, "var": None, "reason": TOO_FEW}
        return entry | {"left_out": measured.left_out(name)}
    pairs = Pairs(compared(measured, name), settings.alpha, 1 - metric.floor)
    variance = pairs.variance()
    lowest, highest = (measured.slices[counted[end]] for end in (pairs.value.argmin(), pairs.value.argmax()))
    benefit = metric.benefit(settings.favoured) if np.ptp(pairs.value) else 0
    return entry | {
        "range": pairs.range(),
        "std": variance["value"] ** 0.5,
        "var": variance["value"],
        "std_interval": [variance["low"] ** 0.5, variance["high"] ** 0.5],
        "var_interval": [variance["low"], variance["high"]],
        "ratio": no_figure("the metric can be negative") if metric.floor else pairs.ratio(),
        "lowest": lowest,
        "highest": highest,
        "worst_off": {1: lowest, -1: highest, 0: None}[benefit],
        "best_off": {1: highest, -1: lowest, 0: None}[benefit],
        "clearest": _clearest(pairs, [measured.slices[index] for index in counted]),
        "left_out": measured.left_out(name),
    }


def _clearest(pairs: Pairs, slices: list[Slice]) -> dict[str, Any] | None:
    """The pair that most surely differs. The extremes themselves are often the smallest, noisiest slices."""
    floors = pairs.floors()
    higher, lower = np.unravel_index(floors.argmax(), floors.shape)
    if higher == lower or floors[higher, lower] <= 0:
        return None
    value = pairs.scale * (pairs.value[higher] - pairs.value[lower])
    difference = figure(value, floors[higher, lower], -floors[lower, higher])
    return {"higher": slices[higher], "lower": slices[lower], "difference": difference}


def _parity(measured: Measured, measurement: Measurement, settings: AuditSettings) -> dict[str, Any]:
    def gap(metrics: tuple[str, ...], is_ratio: bool, flip: bool = False) -> Figure:
        if metrics[0] in measurement.unavailable:
            return no_figure(measurement.unavailable[metrics[0]])
        parts = [compared(measured, metric, flip) for metric in metrics]
        return joint_gap(parts, settings.alpha, is_ratio=is_ratio)

    return {
        "by": measured.by,
        **{name: {"difference": gap(of, False), "ratio": gap(of, True)} for name, of in CRITERIA.items()},
        **{name: gap((metric,), True, not settings.favoured) for name, metric in IMPACT_RATIOS.items()},
        "composite": _composite(measured, measurement, settings.alpha),
    }


def _composite(measured: Measured, measurement: Measurement, alpha: float) -> Figure:
    """Borkan's score rises with every AUC in it, so joint limits for those give limits for the score."""
    if "auc" in measurement.unavailable:
        return no_figure(measurement.unavailable["auc"])
    terms = [compared(measurement.everyone, "auc"), *(compared(measured, name) for name in AUCS)]
    if not all(map(len, terms)):
        return no_figure("no slice has all three AUCs")
    share = alpha / sum(map(len, terms))
    with np.errstate(divide="ignore", over="ignore"):
        means = [
            np.mean(np.array([term.value, *term.limits(share)]) ** COMPOSITE_POWER, axis=1) ** (1 / COMPOSITE_POWER)
            for term in terms
        ]
    return figure(*np.mean(means, axis=0))
