"""What a rule that ends in `pooled` or `adjusted` compares."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from evenhand.core.errors import InputError
from evenhand.fairness.contrasts.pairs import NO_SHARED_STRATUM, TOLD_APART, Contrasts, on_other_side, refuse_too_many
from evenhand.fairness.judging.checks import Comparisons, counted_reference, takes_other_side
from evenhand.fairness.measuring.measurement import Measured
from evenhand.fairness.results import LeftOut
from evenhand.fairness.rules import Rule
from evenhand.fairness.slicing import slice_name
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged
from evenhand.fairness.stats.deciding import ComparedPairs
from evenhand.fairness.stats.estimates import Estimates

# From the positions of two slices to their estimates, if they can be compared.
_PairEstimator = Callable[[int, int], Estimates | None]


def contrasted(rule: Rule, measured: Measured, contrasts: Contrasts, spec: AuditSpec) -> Comparisons:
    """Each pair of slices has estimates of its own, since it has its own strata or overlap."""
    reference = counted_reference(rule, measured, spec)
    comparisons = Comparisons(measured, [], [], [], measured.left_out(*rule.metrics), reference)
    is_compared = np.zeros(len(contrasts.predictions), dtype=bool)
    overlap = 1.0
    for metric in rule.metrics:
        averaged = rule_averaged(rule, metric, contrasts, spec)
        counted = measured.counted(metric).tolist()
        refuse_too_many(measured, counted, rule.basis)
        if len(counted) < 2:
            continue
        if rule.basis == "pooled":
            estimate, reason = _pooling(averaged, measured, contrasts, is_compared), NO_SHARED_STRATUM
        else:
            estimate, reason = _adjusting(averaged, measured, contrasts, counted), TOLD_APART
        for pair in combinations(counted, 2):
            if reference is not None and reference not in pair:
                continue
            first, second = (measured.slices[index] for index in pair)
            if (estimates := estimate(*pair)) is None:
                against = f"against {slice_name(second)}, {reason}"
                comparisons.left_out.append(LeftOut(slice=first, reason=against, by_setting=False))
            else:
                comparisons.parts.append(ComparedPairs(estimates))
                comparisons.slices.append([first, second])
                comparisons.metrics.append(metric)
                raw_sizes = measured.found[metric].estimates.size[list(pair)]
                overlap = min(overlap, float(np.sum(1 / raw_sizes) / np.sum(1 / estimates.size)))
    if rule.basis == "adjusted":
        return comparisons._replace(overlap=overlap)
    return comparisons._replace(rows_compared=contrasts.predictions.size(np.flatnonzero(is_compared)))


def rule_averaged(rule: Rule, metric: str, contrasts: Contrasts, spec: AuditSpec) -> Averaged:
    averaged = contrasts.averaged(metric)
    if averaged is None:
        raise InputError(f"{metric} is no mean over rows, so its gaps can't be {rule.basis}.")
    return on_other_side(averaged) if takes_other_side(rule, spec) else averaged


def _pooling(averaged: Averaged, measured: Measured, contrasts: Contrasts, is_compared: np.ndarray) -> _PairEstimator:
    """It marks the rows that it uses in `is_compared`."""

    def estimate(first: int, second: int) -> Estimates | None:
        if (pooled := contrasts.pooled(averaged, measured, first, second)) is None:
            return None
        is_compared[pooled.rows] = True
        return pooled.means

    return estimate


def _adjusting(averaged: Averaged, measured: Measured, contrasts: Contrasts, counted: list[int]) -> _PairEstimator:
    adjustment = contrasts.adjustment(averaged, measured, counted)
    return lambda first, second: adjustment.unexplained(counted.index(first), counted.index(second))
