"""Each slice against a chosen reference group, with a significance test."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.columns.categories import value_key
from evenhand.data.table import column_key
from evenhand.fairness.measurement import Measured
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.stats.gaps import difference_floors, ratio_floors
from evenhand.fairness.stats.intervals import Estimates, figure, no_figure

# Below this many events the score test is poor, and counts get Fisher's exact test.
EXACT_BELOW = 1_000


def find_attribute(name: str, attributes: Mapping[str, Any]) -> str:
    for known in sorted(attributes, key=lambda known: known != name):
        if column_key(known) == column_key(name):
            return known
    raise InputError(f"{name!r} is not one of the sensitive attributes. {did_you_mean(name, attributes)}")


def find_reference(
    wanted: Mapping[str, str], attributes: Mapping[str, pd.Categorical], key: str = "reference"
) -> dict[str, str]:
    """The reference as the data spells it."""
    reference = {}
    for name, value in wanted.items():
        attribute = find_attribute(name, attributes)
        present = {value_key(known): known for known in attributes[attribute].categories}
        if value_key(value) not in present:
            hint = did_you_mean(value, present.values())
            raise InputError(f"{key}: {attribute!r} has no value {value!r}. {hint}")
        reference[attribute] = present[value_key(value)]
    return reference


def against_reference(measured: Measured, settings: AuditSettings) -> dict[int, dict[str, Any]]:
    """Tests by slice number and metric. Holm's adjustment is over the slices of one grouping and metric."""
    wanted = {name: settings.reference.get(name, "") for name in measured.by}
    if not wanted or wanted not in measured.slices:
        return {}
    base = measured.slices.index(wanted)
    tests: dict[int, dict[str, Any]] = {}
    for name, found in measured.found.items():
        others = [index for index, one in enumerate(found) if index != base and not one.reason]
        if found[base].reason:
            continue
        estimates = measured.estimates(name)
        results = [_compare(estimates[[index, base]], name, settings.alpha) for index in others]
        adjusted = holm(np.array([result["p_value"] for result in results]))
        for index, result, p_holm in zip(others, results, adjusted, strict=True):
            verdict = {"p_holm": float(p_holm), "significant": bool(p_holm < settings.alpha)}
            tests.setdefault(index, {})[name] = result | verdict
    return tests


def _compare(pair: Estimates, name: str, alpha: float) -> dict[str, Any]:
    low, high = pair.tail_limits(special.ndtri(1 - alpha / 2))
    (own, base), scale = pair.value, 1 - METRICS[name].floor
    floors, ratios = scale * difference_floors(pair.value, low, high), ratio_floors(pair.value, low, high)
    ratio = no_figure("the reference's value is 0, or can be negative")
    if scale == 1 and ratios[1, 0] > 0:
        ratio = figure(own / base, ratios[0, 1], 1 / ratios[1, 0])
    return {
        "difference": figure(scale * (own - base), floors[0, 1], -floors[1, 0]),
        "ratio": ratio,
        **significance(pair),
    }


def significance(pair: Estimates) -> dict[str, Any]:
    """A two-sided test that two slices have the same rate."""
    counts = np.column_stack([pair.value, 1 - pair.value]) * pair.size[:, None]
    if counts.min() < EXACT_BELOW and np.allclose(counts, counts.round(), rtol=0, atol=1e-6):
        from scipy.stats import fisher_exact  # Slow to import, and needed only here.

        return {"test": "fisher", "p_value": float(fisher_exact(counts.round().astype(int)).pvalue)}
    pooled = counts[:, 0].sum() / counts.sum()
    error = np.sqrt(pooled * (1 - pooled) * (1 / pair.size).sum())
    return {"test": "score", "p_value": float(2 * special.ndtr(-np.ptp(pair.value) / error)) if error else 1.0}


def holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
