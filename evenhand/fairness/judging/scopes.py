"""Measuring all rows and each stage, stratum and class, which are the scopes in which rules are then judged."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from evenhand.core.errors import InputError
from evenhand.fairness.analyses.estimated.correction import with_own_corrections
from evenhand.fairness.analyses.estimated.measuring import with_estimated
from evenhand.fairness.contrasts.judged import contrasted
from evenhand.fairness.contrasts.pairs import Contrasts
from evenhand.fairness.contrasts.reported import adjusted_gaps, pooled_gaps
from evenhand.fairness.judging.checks import Comparisons, raw_comparisons
from evenhand.fairness.measuring.comparison import compare
from evenhand.fairness.measuring.incomplete import ROLES, lacking, with_stand_ins, without
from evenhand.fairness.measuring.measurement import Measured, Measurement, measure
from evenhand.fairness.measuring.summaries import summarise, summarise_estimates
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Part, Place
from evenhand.fairness.rules import Basis, Rule
from evenhand.fairness.slicing import rows_by_stratum
from evenhand.fairness.spec import AuditSpec


@dataclass(frozen=True)
class Scope:
    """One such part.

    Attributes:
        settings: They say what is favourable here.
        contrasts: If there are strata or adjusting columns.
        has_impact: An impact ratio is about getting any good class. Where those are known, only that scope has one.
    """

    place: Place
    people: Predictions
    measurement: Measurement
    spec: AuditSpec
    contrasts: Contrasts | None = None
    has_impact: bool = True

    @property
    def bases(self) -> list[Basis]:
        """The kinds of rule that are judged here. With strata, raw gaps are judged inside them only."""
        if self.contrasts is None or "stratum" in self.place:
            return ["raw"]
        bases: list[Basis] = ["raw" if self.people.stratum is None else "pooled"]
        return [*bases, "adjusted"] if self.people.adjusting else bases

    def comparisons(self, rule: Rule, measured: Measured) -> Comparisons:
        if rule.basis == "raw":
            return raw_comparisons(rule, measured, self.spec)
        if measured.estimator:
            raise InputError(
                f"gaps between estimated groups can't be {rule.basis}. Leave that word out of the rule, or limit the "
                "rule to the known attributes with `attributes`."
            )
        assert self.contrasts is not None
        return contrasted(rule, measured, self.contrasts, self.spec)


# An audit's figures for all rows, and for each stage, stratum and class, with the scopes that are then judged.

# Where a rule is only judged again: its metrics. The parts then have no figures.
Only = Collection[str] | None


def empty_part() -> Part:
    return Part(rows=0, counts={}, overall={}, slices=[], gaps=[], parity=[])


def measure_rows(
    people: Predictions, against: Predictions | None, spec: AuditSpec, only: Only = None, needs: Iterable[str] = ROLES
) -> tuple[Part, list[Scope]]:
    """On the rows that have what it `needs`. The first scope is that of them all."""
    whole = with_stand_ins(people)
    if against is not None:
        against = replace(against, estimated=whole.estimated, weight=whole.weight, squares=whole.squares)
    if whole.absent:
        dropped = lacking(whole, needs)
        whole, against = without(whole, dropped), None if against is None else without(against, dropped)
    part, scopes = _measure_with_strata(whole, against, spec, Place(), only)
    if people.stages:
        # Someone without a last result still counts in the stages before.
        part["stages"], of_stages = _measure_stages(people, spec, only)
        scopes += of_stages
    return part, scopes


def _measure_stages(predictions: Predictions, spec: AuditSpec, only: Only) -> tuple[list[Part], list[Scope]]:
    parts: list[Part] = []
    scopes = []
    for name in predictions.stages:
        if len(reached := predictions.of_stage(name)):
            part, of_stage = _measure_with_strata(reached, None, spec, Place(stage=name), only)
            parts.append({"stage": name, **part})
            scopes += of_stage
    return parts, scopes


def _measure_with_strata(
    predictions: Predictions, against: Predictions | None, spec: AuditSpec, place: Place, only: Only
) -> tuple[Part, list[Scope]]:
    """The figures for all rows and for each stratum, and the scopes to judge."""
    whole, scopes = _measure_with_classes(predictions, against, spec, place, only)
    if predictions.stratum is None:
        return whole, scopes
    whole["strata"] = []
    for name, among in rows_by_stratum(predictions).items():
        rows = with_own_corrections(predictions.take(among), spec.alpha)
        earlier = None if against is None else replace(against.take(among), estimated=rows.estimated)
        part, part_scopes = _measure_with_classes(rows, earlier, spec, {**place, "stratum": str(name)}, only)
        whole["strata"].append({"stratum": str(name), **part})
        scopes += part_scopes
    return whole, scopes


def _measure_with_classes(
    predictions: Predictions, against: Predictions | None, spec: AuditSpec, place: Place, only: Only
) -> tuple[Part, list[Scope]]:
    of_known = measure(predictions, spec, only)
    measurement = with_estimated(of_known, predictions, spec)
    part: Part = empty_part() if only else {**summarise(measurement, spec)}
    if predictions.estimated and not only:
        part["estimates"] = summarise_estimates(measurement, spec)
    contrasts = None
    if predictions.stratum is not None or predictions.adjusting:
        contrasts = Contrasts(predictions, spec)
    if contrasts is not None and "stratum" not in place and not only:
        _add_contrasts(part, of_known, contrasts, against, spec)
    scopes = [Scope(place, predictions, measurement, spec, contrasts)]
    if against is not None:
        before = with_estimated(measure(against, spec), against, spec)
        part["against"] = summarise(before, spec)
        part["changes"] = compare((against, predictions), (before, measurement), spec)
    for name in predictions.classes:
        earlier = None if against is None else against.of_class(name)
        of_class, (scope,) = _measure_with_classes(
            predictions.of_class(name), earlier, _for_class(name, predictions, spec), {**place, "class": name}, only
        )
        part.setdefault("classes", []).append({"class": name, **of_class})
        # Accuracy is judged over all classes, and everything else class by class.
        scope.measurement.unavailable.setdefault("accuracy", "it is judged over all classes")
        scopes.append(replace(scope, has_impact=predictions.any_good_class in (None, name)))
    return part, scopes


def _add_contrasts(
    part: Part, measurement: Measurement, contrasts: Contrasts, against: Predictions | None, spec: AuditSpec
) -> None:
    earlier = None if against is None else Contrasts(against, spec)
    if contrasts.predictions.stratum is not None:
        part["pooled"] = list(pooled_gaps(measurement, contrasts, earlier, spec))
    if contrasts.predictions.adjusting:
        part["adjusted"] = list(adjusted_gaps(measurement, contrasts, earlier, spec))


def _for_class(name: str, predictions: Predictions, spec: AuditSpec) -> AuditSpec:
    if not predictions.good_classes:
        return spec
    is_good = name in predictions.good_classes or name == predictions.any_good_class
    return spec.changed(favourable=int(is_good))
