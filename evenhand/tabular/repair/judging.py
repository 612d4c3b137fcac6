"""What every kind of repair shares: its folder, the rows that it holds out, and their verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from evenhand.core import ownership, storage
from evenhand.core.errors import InputError
from evenhand.data.features.encoder import fit_encoder
from evenhand.data.io.chunks import file_hashes, joint_digest, read_whole
from evenhand.data.io.reader import refuse_idle_options
from evenhand.data.source import read_times
from evenhand.data.spec import SplitSettings
from evenhand.data.splits import held_out_rows, split_by_date
from evenhand.data.table import Table
from evenhand.fairness.analyses.estimated.dependence import ModelInputs
from evenhand.fairness.forecast import unforeseen
from evenhand.fairness.inputs.reading import NO_ATTRIBUTES
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Audit
from evenhand.fairness.run import run
from evenhand.fairness.sources.files import as_trained, read_trained, record_divisions
from evenhand.fairness.sources.held_out import (
    HeldOut,
    Population,
    are_blank,
    contradicted_trust,
    min_size_among,
    without_features,
)
from evenhand.fairness.sources.table import Origin, as_report
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.verdict import always, withhold
from evenhand.messages import features as said
from evenhand.messages.audits import unused_weights
from evenhand.messages.doubts import no_success, weights_not_stated
from evenhand.mitigate.repair.learning import without_idle_scores
from evenhand.mitigate.results import RepairRecord, RepairReport
from evenhand.mitigate.sequence import Walk, as_selected
from evenhand.mitigate.slices import finest_slices
from evenhand.tabular.outputs import REPAIR_FOLDER, REPORT_FILE
from evenhand.tabular.repair.reading import Scored
from evenhand.tabular.repair.request import Request

# It writes the model and preds.csv to the folder, and returns the report.
Repairer = Callable[[Request, Table, Path], RepairReport]


def repair_into(out: Path, request: Request, other_inputs: list[Path], repairer: Repairer) -> RepairReport:
    if not request.spec.require:
        raise InputError("a repair needs a rule to meet, such as --require 'impact_ratio>=0.8'.")
    if not (request.spec.sensitive or request.spec.estimated or request.spec.columns_of_named_groups):
        raise InputError(NO_ATTRIBUTES)
    inputs, trained = [request.path, *other_inputs], read_trained(request.path)
    spec, notes = as_trained(request.path, trained, request.spec)
    # Other settings on the same rows are another try at one repair, and replace it.
    with ownership.claim_folder(out, REPAIR_FOLDER, inputs, lambda: joint_digest(table.hashes)) as folder:
        table = refuse_idle_options(read_whole([request.path], spec))
        table.notes += notes
        report = repairer(replace(request, spec=spec), table, folder)
        for doubt in trained.groups_left_behind(spec):
            report = withhold(report, doubt)
        record_divisions(folder, spec, table)
        storage.write_json(folder / REPORT_FILE, report)
    return report


@dataclass(frozen=True)
class Judging:
    """The rows that `is_held_out` marks give the verdict, by the `spec`. The others teach the correction."""

    scored: Scored
    request: Request
    is_held_out: np.ndarray
    spec: AuditSpec

    @classmethod
    def of(cls, scored: Scored, request: Request, band: np.ndarray, unit: np.ndarray | None) -> Self:
        """Each slice and `band` of the outcome gives its share of the rows. Those of one `unit` stay together."""
        if not (scored.features.shape[1] or request.settings.use_attribute):
            raise InputError(
                f"{scored.table.name} has no features, so a correction has nothing to go by but the score. Add the "
                "model's features as columns, or give --use-attribute to decide by each person's group. A column that "
                "looks like an identifier or a protected attribute is a feature only if --features lists it."
            )
        settings = request.settings
        if request.date:
            is_held_out = _newest(scored.table, request.date, unit, settings.held_out)
        else:
            strata = finest_slices(scored.predictions)[0] * (band.max() + 1) + band
            is_held_out = held_out_rows(strata, unit, settings.held_out, settings.seed)
        if is_held_out.all() or not is_held_out.any():
            raise InputError(f"{scored.table.name} has too few rows, or people, to hold some out.")
        return cls.on(scored, request, is_held_out)

    @classmethod
    def on(cls, scored: Scored, request: Request, is_held_out: np.ndarray) -> Self:
        """For rows that are already divided. The user's `min_size` is about the table that they gave."""
        spec = scored.spec
        min_size = min_size_among(is_held_out, scored.predictions, spec) if spec.min_size else 0
        if min_size < spec.min_size:
            scored.table.note(said.min_size_in_held_out_rows(spec.min_size, min_size))
        for note in unforeseen(spec):
            scored.table.note(note)
        return cls(scored, request, is_held_out, spec.changed(min_size=min_size))

    @cached_property
    def encoder(self) -> Any:
        """None where there are no features."""
        features = self.scored.features
        return fit_encoder(features[~self.is_held_out]) if features.shape[1] else None

    @cached_property
    def encoded(self) -> np.ndarray | None:
        """Every row's features."""
        return None if self.encoder is None else self.encoder.transform(self.scored.features)

    @cached_property
    def _inputs(self) -> ModelInputs:
        return ModelInputs(self.scored.features[self.is_held_out])

    def passes(self, after: Predictions) -> bool:
        """For a step of the sequence."""
        return self._audit(without_idle_scores(after, self.spec), self.spec.changed(search=[]))["verdict"] == "pass"

    def report(
        self, before: Predictions, after: Predictions, record: RepairRecord, walk: Walk | None, selected: str | None
    ) -> RepairReport:
        """The record's warning withholds any pass. `selected` is the decision rule, in words."""
        warnings = list(filter(None, [record["warning"]]))
        audit = as_selected(self._audit(after, self.spec, before, selected, warnings), walk)
        table, spec = self.scored.table, self.scored.spec
        # A threshold that was found behind a column of decisions stands in its place.
        stated = spec.changed(decision=None, positive_decision=None) if spec.decision_rules else spec
        report = as_report(audit, [table], stated, Origin(file_hashes(table)))
        return {**report, "repair": record if walk is None else {**record, "path": walk.record()}}

    def _audit(
        self,
        after: Predictions,
        spec: AuditSpec,
        before: Predictions | None = None,
        selected: str | None = None,
        warnings: Sequence[str] = (),
    ) -> Audit:
        scored, doubts = self.scored, []
        if not self.request.settings.use_attribute:
            inputs = self._inputs
            doubts += [
                without_features(after, are_blank(inputs.columns), spec),
                contradicted_trust(after, inputs, spec),
            ]
        for note in unused_weights.among(scored.table.notes):
            doubts.append(always(*map(weights_not_stated, note.fields["columns"])))
        doubts += [always(no_success(warning)) for warning in warnings]
        population = Population(scored.predictions, scored.spec, replace(scored.table, notes=[]), scored.copies)
        rows = HeldOut(after, before, selected, doubts=doubts, population=population, is_held_out=self.is_held_out)
        audit: Audit = run(rows, spec)
        return audit


def _newest(table: Table, date: str, unit: np.ndarray | None, share: float) -> np.ndarray:
    """As in a data set, a person joins the side of their latest row, so the repair never learns from the future."""
    times = read_times(table, date)
    is_new = split_by_date(times, SplitSettings(validation=share / 2, test=share / 2)) != "train"
    is_held_out = is_new if unit is None else np.isin(unit, unit[is_new])
    if is_held_out.all() or not is_held_out.any():
        why = "everyone has one of the newest rows" if 0 < is_new.mean() < 1 else "too many rows have one date"
        raise InputError(f"holding out by {date!r} leaves no rows to learn from, or none to judge: {why}.")
    first = table.cells[table.column(date)].iloc[np.flatnonzero(is_new)[times[is_new].argmin()]]
    table.note(said.held_out_by_date(table.column(date), str(first), int((is_held_out & ~is_new).sum())))
    return is_held_out
