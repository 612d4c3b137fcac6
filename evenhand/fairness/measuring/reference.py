"""Each slice against a chosen reference group, with a significance test."""

from collections.abc import Collection, Mapping
from typing import TypeVar

import numpy as np
from scipy import special

from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.columns.categories import value_key
from evenhand.data.table import column_key
from evenhand.fairness.measuring.measurement import Measured
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.metrics.family import Metric
from evenhand.fairness.results import Figure, Interval, ReferenceTest, Slice, figure, no_figure
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.multiplicity import holm

_Settings = TypeVar("_Settings", bound=AuditSpec)


def find_attribute(name: str, attributes: Collection[str]) -> str:
    for known in sorted(attributes, key=lambda known: known != name):
        if column_key(known) == column_key(name):
            return known
    raise InputError(f"{name!r} is not one of the sensitive attributes. {did_you_mean(name, attributes)}")


def find_reference(
    wanted: Mapping[str, str], attributes: Mapping[str, Collection[str]], key: str = "reference"
) -> dict[str, str]:
    """The reference as the data spells it."""
    reference = {}
    for name, value in wanted.items():
        attribute = find_attribute(name, attributes)
        present = {value_key(known): known for known in attributes[attribute]}
        if value_key(value) not in present:
            hint = did_you_mean(value, present.values())
            raise InputError(f"{key}: {attribute!r} has no value {value!r}. {hint}")
        reference[attribute] = present[value_key(value)]
    return reference


def in_the_datas_spelling(settings: _Settings, attributes: dict[str, list[str]]) -> _Settings:
    reference = find_reference(settings.reference, attributes)
    exclude: dict[str, list[str]] = {}
    for name, values in settings.exclude.items():
        for value in values:
            ((attribute, found),) = find_reference({name: value}, attributes, "exclude").items()
            exclude.setdefault(attribute, []).append(found)
    return settings.model_copy(update={"reference": reference, "exclude": exclude})


def reference_slice(by: list[str], slices: list[Slice], spec: AuditSpec) -> int | None:
    """The position of the slice that has the reference's value in every attribute of `by`, if there is one.

    `settings.reference` must be in the data's spelling, as `find_reference` gives it.
    """
    if not by or not set(by) <= spec.reference.keys():
        return None
    wanted = {name: spec.reference[name] for name in by}
    return slices.index(wanted) if wanted in slices else None


def against_reference(measured: Measured, spec: AuditSpec) -> dict[int, dict[str, ReferenceTest]]:
    """Tests by slice number and metric. Holm's adjustment is over the slices of one grouping and metric."""
    base = reference_slice(measured.by, measured.slices, spec)
    if base is None:
        return {}
    tests: dict[int, dict[str, ReferenceTest]] = {}
    for name, found in measured.found.items():
        if found.reasons[base]:
            continue
        others = [index for index, reason in enumerate(found.reasons) if index != base and not reason]
        pairs = [found.estimates[[index, base]] for index in others]
        significances = [pair.test_pair() for pair in pairs]
        adjusted = holm(np.array([one["p_value"] for one in significances])).tolist()
        for index, pair, significance, p_holm in zip(others, pairs, significances, adjusted, strict=True):
            difference, ratio = difference_and_ratio(pair, METRICS[name], spec.alpha)
            tests.setdefault(index, {})[name] = ReferenceTest(
                difference=difference, ratio=ratio, **significance, p_holm=p_holm, significant=p_holm < spec.alpha
            )
    return tests


def difference_and_ratio(pair: Estimates, metric: Metric, alpha: float) -> tuple[Interval, Figure]:
    """Of the first slice, against the second."""
    own, base = pair.value
    z = special.ndtri(1 - alpha / 2)
    differences = pair.difference_floors(z)
    if metric.is_of_pairs:
        distance = figure(pair.distances(is_ratio=False).max(), differences.max(), -differences.min())
        return distance, no_figure(str(metric.why_no_ratio))
    difference = figure(own - base, differences[0, 1], -differences[1, 0])
    ratios = pair.ratio_floors(z)
    if metric.can_be_negative or pair.value.min() < 0 or ratios[1, 0] <= 0:
        return difference, no_figure("the reference's value is 0, or can be negative")
    return difference, figure(own / base, ratios[0, 1], 1 / ratios[1, 0])
