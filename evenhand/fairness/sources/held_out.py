"""A model's predictions for held-out rows, as the source of an audit.

They stand for the whole table, so the audit must not lose sight of any of that table's slices.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.columns.attributes import read_attributes
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.copies import Copies
from evenhand.data.dataset import Dataset
from evenhand.data.features.screening import without_people
from evenhand.data.spec import SourceSpec
from evenhand.data.table import Table, column_key
from evenhand.fairness.analyses.estimated.dependence import ModelInputs, evidence_in
from evenhand.fairness.analysis import AuditRows, with_analyses
from evenhand.fairness.inputs.matching import with_default_names
from evenhand.fairness.measuring.measurement import exclusion
from evenhand.fairness.measuring.reference import in_the_datas_spelling
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.in_full import rejudge_in_full
from evenhand.fairness.results import Audit, Filtered, RequirementResult, Slice
from evenhand.fairness.slicing import groupings, rows_by_stratum, slice_name
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import UNLESS_FAILED, Doubt, always
from evenhand.messages.doubts import (
    data_set_may_have_weights,
    estimates_contradicted,
    rows_without_features,
    slices_not_held_out,
)
from evenhand.messages.notice import Notice, as_stored, option, restored
from evenhand.messages.reading import sheets_not_read


@dataclass(frozen=True)
class Population:
    """All the rows that some are held out from.

    Attributes:
        people: Their groups, with what the spec's analyses read. They may have no outcomes.
        spec: It names the table's columns.
        table: The same rows as their file has them. Only an analysis needs it.
        unread: The notes on rows that were meant for the table, and are not in it.
    """

    people: Predictions
    spec: AuditSpec
    table: Table | None = None
    copies: Copies | None = None
    unread: Sequence[Notice] = ()

    @classmethod
    def of(cls, dataset: Dataset[Any], spec: AuditSpec, people: Predictions | None = None) -> Self:
        """A track gives `people` if it knows more of them than their attributes, weights and identities."""
        if people is None and dataset.sensitive.columns.empty and not spec.estimated:
            raise InputError(
                "there are no groups to compare. List the attributes under `sensitive` in the data set, or their "
                "probabilities under `audit.estimated`."
            )
        if people is None:
            people = Predictions(dataset.attributes(), weight=dataset.weight, person=dataset.person)
        unread = sheets_not_read.among(restored(dataset.about.get("notes", []), dataset.about.get("notices", [])))
        if not spec.reads_columns:
            return cls(people, spec, copies=dataset.copies, unread=unread)
        table = dataset.table()
        regrouped = spec.regrouped_columns(table)
        spec = _with_roles(spec, dataset.source_spec(), table)
        spec = with_default_names(table, spec)
        _refuse_conditions_that_list_people(spec, table)
        names = [name for name in spec.sensitive if name in people.attributes and table.column(name) in regrouped]
        people = replace(people, attributes=people.attributes | read_attributes(table, names, spec))
        if spec.filter:
            people = replace(people, is_judged=rows_meeting(table, spec.filter))
        return cls(with_analyses(people, table, spec), spec, table, dataset.copies, unread)

    def part(self, is_member: np.ndarray) -> Predictions:
        """With only the groups, strata and periods that these rows have."""
        people = self.people.take(np.flatnonzero(is_member)).with_own_groups()
        if people.is_judged is not None and not people.is_judged.any():
            raise InputError(
                f"the audit's `filter` keeps {self.people.judged().size():,} rows, and leaves a split none."
            )
        return people


def _with_roles(spec: AuditSpec, source: SourceSpec, table: Table) -> AuditSpec:
    """What the data set says of its columns holds for an analysis too, but for those that the audit regroups."""
    roles = source.model_dump(include={"sensitive", "task"})
    own = spec.regrouped_columns(table)
    grouping = [*roles.get("sensitive", []), *spec.within, *spec.adjust_for, *spec.search]
    if idle := sorted(own - set(map(table.find, grouping))):
        raise InputError(
            f"the audit groups nobody by {listing(idle)}, so its `merge` or `bins` would do nothing. To regroup a "
            "feature or the label, set that in dataset.yaml."
        )
    for key in ("merge", "bins"):
        kept = {name: one for name, one in getattr(source, key).items() if table.column(name) not in own}
        roles[key] = kept | getattr(spec, key)
    if isinstance(label := getattr(source, "label", None), str):
        roles["label"] = label
    typed = set(map(column_key, (*spec.adjust_for, *spec.search)))
    coded = [name for name in getattr(source, "categorical", []) if column_key(name) in typed]
    return spec.changed(**roles, categorical=[*spec.categorical, *coded])


def _refuse_conditions_that_list_people(spec: AuditSpec, table: Table) -> None:
    named = {f"the named group {name!r}": one for name, one in spec.groups.items()} | {"`filter`": spec.filter}
    for name, conditions in () if spec.show_small else named.items():
        if without_people(conditions, table) != conditions:
            raise InputError(
                f"{name} picks out single people, and a track's settings are stored with its "
                f"results. Mark them in a column of the data, or give {option('show_small', True)}."
            )


@dataclass(frozen=True, kw_only=True)
class HeldOut(AuditRows):
    """The predictions are for those of the `population` that `is_held_out` marks."""

    population: Population
    is_held_out: np.ndarray

    def read(self, spec: AuditSpec) -> tuple[Self, AuditSpec]:
        kept = self.population.people.is_judged
        judged = replace(
            self,
            predictions=self.predictions.judged(),
            against=self.against and self.against.judged(),
            is_held_out=self.is_held_out if kept is None else self.is_held_out & kept,
            copies=self.population.copies,
        )
        if kept is None:
            return judged, spec
        conditions: Any = {name: one.model_dump(exclude_none=True) for name, one in spec.filter.items()}
        return replace(
            judged, findings={**self.findings, "filter": Filtered(conditions=conditions, of=len(self.predictions))}
        ), spec

    def table(self) -> Table:
        assert self.population.table is not None
        return self.population.table.take(np.flatnonzero(self.is_held_out))

    def doubts_about(self, audit: Audit, spec: AuditSpec) -> list[Doubt]:
        population = self.population
        return [unseen(audit, population.people.judged(), population.spec), *self.doubts, always(*population.unread)]

    def report(self, audit: Audit, spec: AuditSpec) -> Audit:
        """What an analysis noted of its columns is among the remarks, since a track's notes are its data set's."""
        if (table := self.population.table) is None or not (notes := table.notes):
            return audit
        remarks = [*audit.get("remarks", []), *map(str, notes)]
        return {**audit, "remarks": remarks, "notices": [*audit["notices"], *as_stored(notes)]}


class _Counted(NamedTuple):
    stratum: str | None
    values: Slice
    rows: np.ndarray


def _counted_slices(everyone: Predictions, spec: AuditSpec) -> Iterator[_Counted]:
    """Those that the settings would count in an audit of the whole table."""
    spec = in_the_datas_spelling(spec, everyone.groups)
    for name, among in rows_by_stratum(everyone).items():
        for grouping in groupings(everyone.take(among)):
            for values, rows in zip(grouping.slices, grouping.rows, strict=True):
                if not exclusion(values, len(rows), len(among), spec):
                    yield _Counted(name, values, among[rows])


def unseen(audit: Audit, everyone: Predictions, spec: AuditSpec) -> Doubt:
    """A slice with no held-out row was not compared, like one for which the metric has no value."""

    def test(requirement: RequirementResult) -> Iterator[Notice]:
        if spec.exclude_undefined:
            return
        seen: dict[str | None, list[Slice]] = {None: [entry["slice"] for entry in audit["slices"]]}
        seen |= {part["stratum"]: [entry["slice"] for entry in part["slices"]] for part in audit.get("strata", [])}
        judged = [check["by"] for check in requirement["checks"]]
        counted = [one for one in _counted_slices(everyone, spec) if list(one.values) in judged]
        if names := [_named(one) for one in counted if one.values not in seen.get(one.stratum, [])]:
            yield slices_not_held_out(names)

    return Doubt(test, UNLESS_FAILED)


def are_blank(features: pd.DataFrame) -> np.ndarray:
    return features.isna().all(axis=1).to_numpy() & (features.shape[1] > 0)


def without_features(rows: Predictions, is_blank: np.ndarray, spec: AuditSpec) -> Doubt:
    """`predict` gives such rows no decision, so the ones that the model gave them here can't earn a pass."""

    def test(first: RequirementResult) -> Iterator[Notice]:
        if is_blank.any():
            absent = rows.absent | dict.fromkeys(["decision", "score"], is_blank)
            verdict, found = rejudge_in_full(first, replace(rows, absent=absent), spec)
            if verdict != "pass":
                yield rows_without_features(int(is_blank.sum()), found)

    return Doubt(test)


def contradicted_trust(rows: Predictions, features: ModelInputs, spec: AuditSpec) -> Doubt:
    """Nobody can vouch for estimates if the model goes by what the probabilities were made from, such as an address."""

    @cache
    def following(attribute: str) -> list[str]:
        own = {"the model's scores": rows.score, "the model's decisions": rows.decision}
        outputs = pd.DataFrame({name: values for name, values in own.items() if values is not None})
        found = (
            features.evidence(attribute, rows).joined(evidence_in(outputs, rows.estimated[attribute], rows)).following()
        )
        return [name for name in found if name not in own] or found[:1]

    def test(first: RequirementResult) -> Iterator[Notice]:
        estimates = {(name, check.get("estimate")) for check in first["checks"] for name in check["by"]}
        # Without trust, a pass holds in the worst case. More rows would not settle any other answer.
        for name in rows.estimated if spec.trust_estimates or first["verdict"] != "pass" else ():
            if (name, "regression") in estimates and (name, "corrected") not in estimates and following(name):
                yield estimates_contradicted(name, following(name))

    return Doubt(test, UNLESS_FAILED)


def weighted_by(rows: Predictions, columns: pd.DataFrame, spec: AuditSpec) -> Doubt:
    """Each of these columns may be the rows' survey weights."""

    def test(first: RequirementResult) -> Iterator[Notice]:
        for name, column in columns.items():
            verdict, found = rejudge_in_full(first, replace(rows, weight=column.to_numpy(dtype=float)), spec)
            if verdict != "pass":
                yield data_set_may_have_weights(str(name), found)

    return Doubt(test)


def _named(one: _Counted) -> str:
    return slice_name(one.values) + ("" if one.stratum is None else f" within {one.stratum}")


def min_size_among(is_held_out: np.ndarray, everyone: Predictions, spec: AuditSpec) -> int:
    """A `min_size` for the held-out rows that leaves out no slice which the user's would count in the whole table."""
    sizes = [int(is_held_out[one.rows].sum()) for one in _counted_slices(everyone, spec)]
    return min([spec.min_size, *filter(None, sizes)])
