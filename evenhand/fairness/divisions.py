"""An audit's figures for all rows, and for each stage, stratum and class, with the scopes that are then judged."""

from collections.abc import Collection
from dataclasses import replace

from evenhand.fairness.comparison import compare
from evenhand.fairness.contrasts.pairs import Contrasts
from evenhand.fairness.contrasts.reported import adjusted_gaps, pooled_gaps
from evenhand.fairness.estimated.correction import with_own_corrections
from evenhand.fairness.estimated.measuring import with_estimated
from evenhand.fairness.measurement import Measurement, measure
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Part, Place
from evenhand.fairness.scopes import Scope
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import strata
from evenhand.fairness.summaries import summarise, summarise_estimates

# Where a rule is only judged again: its metrics. The parts then have no figures.
Only = Collection[str] | None


def empty_part() -> Part:
    return Part(rows=0, counts={}, overall={}, slices=[], gaps=[], parity=[])


def measure_stages(
    predictions: Predictions, settings: AuditSettings, only: Only = None
) -> tuple[list[Part], list[Scope]]:
    parts: list[Part] = []
    scopes = []
    for name in predictions.stages:
        if len(reached := predictions.of_stage(name)):
            part, of_stage = measure_parts(reached, None, settings, Place(stage=name), only)
            parts.append({"stage": name, **part})
            scopes += of_stage
    return parts, scopes


def measure_parts(
    predictions: Predictions, against: Predictions | None, settings: AuditSettings, place: Place, only: Only = None
) -> tuple[Part, list[Scope]]:
    """The figures for all rows and for each stratum, and the scopes to judge."""
    whole, scopes = _measure_with_classes(predictions, against, settings, place, only)
    if predictions.stratum is None:
        return whole, scopes
    whole["strata"] = []
    for name, rows in strata(predictions):
        rows = with_own_corrections(rows, settings.alpha)
        part, part_scopes = _measure_with_classes(rows, None, settings, {**place, "stratum": name}, only)
        whole["strata"].append({"stratum": name, **part})
        scopes += part_scopes
    return whole, scopes


def _measure_with_classes(
    predictions: Predictions, against: Predictions | None, settings: AuditSettings, place: Place, only: Only
) -> tuple[Part, list[Scope]]:
    of_known = measure(predictions, settings, only)
    measurement = with_estimated(of_known, predictions, settings)
    part: Part = empty_part() if only else {**summarise(measurement, settings)}
    if predictions.estimated and not only:
        part["estimates"] = summarise_estimates(measurement, settings)
    contrasts = None
    if predictions.stratum is not None or predictions.adjusting:
        contrasts = Contrasts(predictions, settings)
    if contrasts is not None and "stratum" not in place and not only:
        _add_contrasts(part, of_known, contrasts, against, settings)
    scopes = [Scope(place, predictions, measurement, settings, contrasts)]
    if against is not None:
        before = with_estimated(measure(against, settings), against, settings)
        part["against"] = summarise(before, settings)
        part["changes"] = compare((against, predictions), (before, measurement), settings)
    for name in predictions.classes:
        earlier = None if against is None else against.of_class(name)
        of_class, (scope,) = _measure_with_classes(
            predictions.of_class(name), earlier, _for_class(name, predictions, settings), {**place, "class": name}, only
        )
        part.setdefault("classes", []).append({"class": name, **of_class})
        # Accuracy is judged over all classes, and everything else class by class.
        scope.measurement.unavailable.setdefault("accuracy", "it is judged over all classes")
        scopes.append(replace(scope, has_impact=predictions.any_good_class in (None, name)))
    return part, scopes


def _add_contrasts(
    part: Part, measurement: Measurement, contrasts: Contrasts, against: Predictions | None, settings: AuditSettings
) -> None:
    earlier = None if against is None else Contrasts(against, settings)
    if contrasts.predictions.stratum is not None:
        part["pooled"] = list(pooled_gaps(measurement, contrasts, earlier, settings))
    if contrasts.predictions.adjusting:
        part["adjusted"] = list(adjusted_gaps(measurement, contrasts, earlier, settings))


def _for_class(name: str, predictions: Predictions, settings: AuditSettings) -> AuditSettings:
    if not predictions.good_classes:
        return settings
    is_good = name in predictions.good_classes or name == predictions.any_good_class
    return settings.model_copy(update={"favourable": int(is_good)})
