"""One table of predictions as the source of an audit, alone or against another model's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.options import names_in
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.core.results import provenance
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.numbers import parse_numbers
from evenhand.data.copies import ROW_COLUMN, Copies, Recurring, identifier_columns
from evenhand.data.features.screening import SAMPLE_ROWS, screened
from evenhand.data.frames import TEXT
from evenhand.data.table import Table
from evenhand.fairness.analyses.estimated.dependence import ModelInputs
from evenhand.fairness.analyses.ranked_lists import columns_of_items
from evenhand.fairness.analysis import AuditRows
from evenhand.fairness.disclosure.redaction import without_identifiers, without_small_figures
from evenhand.fairness.inputs.columns import WEIGHT_COLUMN, with_defaults
from evenhand.fairness.inputs.copies import find_copies, who_recurs
from evenhand.fairness.inputs.counts import with_counts
from evenhand.fairness.inputs.layouts import audited_rows, laid_out
from evenhand.fairness.inputs.matching import note_matched_sets
from evenhand.fairness.inputs.reading import read_predictions
from evenhand.fairness.inputs.repaired import (
    MARK_COLUMN,
    marked_as_repaired,
    remembered_as_repaired,
    without_marks,
    written_by_predict,
)
from evenhand.fairness.measuring.incomplete import lacking, without
from evenhand.fairness.metrics.rates import median
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.assumptions import recurring
from evenhand.fairness.readings.table import AsRead, doubts_about_counts, doubts_about_table, warning_signs
from evenhand.fairness.readings.unread import emptied_by_filter, tally, unread_rows
from evenhand.fairness.results import Audit, Repaired, Report
from evenhand.fairness.slicing import strata
from evenhand.fairness.sources.held_out import contradicted_trust
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.fairness.verdict import Doubt, always
from evenhand.messages.notice import Notice, as_stored

# Among more columns, some will do as features.
FEW_COLUMNS = 5
_OF_THE_PEOPLE = ("attributes", "named", "person", "stratum", "period", "adjusting", "case", "name")


@dataclass(frozen=True)
class Origin:
    """What a report says of its input besides what the tables do: the files' hashes, notes, known copies and doubts.

    `header` has the file's columns, where the audited table lacks some or sums it up. `repaired` is known where
    the table itself does not show it, and so are the `features` that such a model goes by.
    """

    files: dict[str, str] = field(default_factory=dict)
    notes: Sequence[Notice] = ()
    auc_error_bound: float | None = None
    copies: Copies | None = None
    header: Table | None = None
    doubts: Sequence[Doubt] = ()
    repaired: Repaired | None = None
    features: ModelInputs = field(default_factory=ModelInputs)


@dataclass(frozen=True)
class TableSource:
    """`against` has an earlier model's predictions for the same rows."""

    table: Table
    against: Table | None = None
    origin: Origin = field(default_factory=Origin)

    def read(self, spec: AuditSpec) -> tuple[AuditRows, AuditSpec]:
        against = None if self.against is None else _in_same_order(self.against, self.table)
        asked = spec
        rows, spec, kept = audited_rows(self.table, asked)
        if spec.filter and spec.period:
            whole, _ = laid_out(replace(self.table, notes=[]), asked)
            for note in emptied_by_filter([tally(whole, [spec.filter], spec.period)], spec.period, spec.every):
                rows.note(note)
        table = _counted(without_marks(rows, spec.needed()), spec)
        found = with_defaults(table, spec)
        predictions, rule = read_predictions(table, found)
        as_read = AsRead(table, spec, found, predictions, partial(read_again, self.table))
        copies = None
        if predictions.person is None and not spec.distinct_people:
            used = found.used(table) | columns_of_items(table, predictions, found)
            copies = find_copies(table, predictions, used) or self.origin.copies
        note_matched_sets(table, predictions, found)
        tables, earlier = [table], None
        if against is not None:
            against, earlier = _read_earlier(
                against, table, kept, spec.changed(weight=found.weight, person=found.person, match=[], name_column="")
            )
            predictions = _absent_from_either(predictions, earlier)
            earlier = _same_people(earlier, against, predictions, table)
            tables.append(against)
        origin = replace(
            self.origin,
            header=rows if rows.find(MARK_COLUMN) else self.origin.header,
            repaired=_repaired(self.table, rows, found, self.origin),
            features=self.origin.features.among(kept),
        )
        find_people = cache(partial(who_recurs, table, predictions, found))
        audited = _TableRows(
            predictions,
            earlier,
            rule,
            copies,
            origin.doubts,
            as_read=as_read,
            as_saved=rows,
            tables=tables,
            origin=origin,
            find_people=find_people,
        )
        return audited, found


@dataclass(frozen=True, kw_only=True)
class _TableRows(AuditRows):
    """`as_saved` are the audited rows before any counts were unfolded, and `tables` has each model's after that."""

    as_read: AsRead
    as_saved: Table
    tables: list[Table]
    origin: Origin
    find_people: Callable[[], Recurring | None]

    def table(self) -> Table:
        return self.tables[0]

    def independent(self, spec: AuditSpec) -> Predictions:
        if self.copies:
            return super().independent(spec)
        return replace(self.predictions, person=who.person) if (who := self.find_people()) else self.predictions

    def doubts_about(self, audit: Audit, spec: AuditSpec) -> list[Doubt]:
        return [
            *doubts_about_counts(self.as_read, self.as_saved),
            recurring(self.find_people, self.predictions, spec, self.copies),
            *doubts_about_table(self.as_read, audit),
            *self.doubts,
            *([contradicted_trust(self.predictions, self._repairs_inputs(), spec)] if self.origin.repaired else []),
            always(*unread_rows((note for table in self.tables for note in table.notes), spec)),
        ]

    def _repairs_inputs(self) -> ModelInputs:
        """Which columns a repair went by is not known here, but what it added to each score shows them."""
        table, people = replace(self.table(), notes=[]), self.predictions
        if not (people.estimated and people.score is not None and (name := table.find("original_y_score"))):
            return self.origin.features
        return ModelInputs(pd.DataFrame({"the repair's change": people.score - parse_numbers(table, name).values}))

    def report(self, audit: Audit, spec: AuditSpec) -> Report:
        people, is_cut = self.predictions, self.as_read.is_cut
        if spec.task == "classification" and (is_cut or people.decision is None):
            _add_medians(audit, people)
        if spec.task == "regression" and not spec.show_small and (who := self.find_people()):
            audit = without_small_figures(audit, spec, replace(people, person=who.person))
        stated = self.as_read.asked.changed(weight=spec.weight, person=spec.person, name_column=spec.name_column)
        return as_report(audit, self.tables, stated, self.origin, is_cut=is_cut)


def _read_earlier(against: Table, table: Table, kept: np.ndarray, spec: AuditSpec) -> tuple[Table, Predictions]:
    if spec.total:
        raise InputError("a comparison needs each person's two decisions, which totals don't give. Use --count.")
    against, _ = laid_out(against, spec)
    against = _counted(against if len(kept) == len(against) else against.take(kept), spec)
    if len(against) != len(table):
        raise InputError(f"{table.name} and {against.name} differ in their counts. A comparison needs the same rows.")
    if not (spec.top_k or spec.approval_rate):
        # They describe the people, so one file may have them for both. Only a quota needs them to decide.
        named = {key: names_in(getattr(spec, key) or []) for key in ("within", "adjust_for", "period")}
        absent = [key for key, names in named.items() if not all(map(against.find, filter(None, names)))]
        spec = spec.changed(**{key: AuditSpec.model_fields[key].default for key in absent})
        spec = spec.changed(categorical=list(filter(against.find, spec.categorical))) if absent else spec
    return against, read_predictions(against, with_defaults(against, spec))[0]


def _repaired(as_given: Table, rows: Table, spec: AuditSpec, origin: Origin) -> Repaired | None:
    """`rows` are those that were audited. What this process remembers has no bearing on a file."""
    if not all(as_given.find(name) for name in (spec.decision, spec.score) if name):
        return None
    marked = marked_as_repaired(replace(rows, notes=[]), spec) or origin.repaired
    return marked if marked or origin.files else remembered_as_repaired(replace(as_given, notes=[]), spec)


def _add_medians(audit: Audit, predictions: Predictions) -> None:
    """A Local Law 144 summary states them. That of a few people would give away their scores."""
    if predictions.score is None or predictions.query is not None:
        return
    complete = without(predictions, lacking(predictions)) if predictions.absent else predictions
    inner = dict(strata(complete))
    for part, rows in [(audit, complete), *((one, inner[one["stratum"]]) for one in audit.get("strata", []))]:
        people = rows.size() if rows.person is None else len(np.unique(rows.person))
        if rows.score is not None and people >= 2 * FEWEST_PEOPLE:
            part["median_score"] = median(rows.score, rows.weights)


def read_again(table: Table, spec: AuditSpec) -> Predictions:
    """Under another reading, whose notes are not kept."""
    options = table.options.model_copy(update={"missing": spec.missing})
    table, spec, _ = audited_rows(replace(table, notes=[], options=options), spec)
    table = _counted(table, spec)
    return read_predictions(table, with_defaults(table, spec))[0]


def _counted(table: Table, spec: AuditSpec) -> Table:
    table = with_counts(table, spec)
    if not len(table):
        raise InputError(f"every count in {table.name} is 0.")
    return table


def as_report(audit: Audit, tables: list[Table], spec: AuditSpec, origin: Origin, *, is_cut: bool = False) -> Report:
    for sign in warning_signs(audit):
        tables[0].note(sign)
    notes = [*(note for table in tables for note in table.notes), *origin.notes]
    named = without_identifiers(spec, tables[0] if origin.header is None else origin.header)
    parameters = named.as_keys()
    report: Report = {
        "within": None,
        **audit,
        "threshold_assumed": is_cut,
        "notes": list(map(str, notes)),
        "notices": [*audit["notices"], *as_stored(notes)],
        "provenance": provenance(origin.files, parameters),
    }
    if origin.files:
        header = tables[0] if origin.header is None else origin.header
        outputs = (spec.score, spec.decision, DEFAULT_COLUMNS["score"], DEFAULT_COLUMNS["decision"])
        found = filter(None, map(header.find, filter(None, outputs)))
        report["provenance"]["model_columns"] = list(dict.fromkeys([*found, *written_by_predict(header)]))
        report["provenance"]["other_columns"] = _count_other_columns(header, spec)
    if origin.repaired:
        report["repaired"] = origin.repaired
    if origin.auc_error_bound is not None:
        report["auc_error_bound"] = origin.auc_error_bound
    return report


def _count_other_columns(table: Table, spec: AuditSpec) -> int:
    """Those that a repair or a new model could take for features."""
    read = {table.find(name) for name in spec.changed(search=[]).needed()}
    others = set(table.cells) - read - {WEIGHT_COLUMN, *written_by_predict(table), *identifier_columns(table)}
    if len(others) > FEW_COLUMNS:
        return len(others)
    return len(screened(replace(table.take(np.arange(min(len(table), SAMPLE_ROWS))), notes=[]), others, "features"))


def _in_same_order(other: Table, table: Table) -> Table:
    """Match rows by their `row` column where both files have one, and otherwise by position."""
    if len(other) != len(table):
        raise InputError(
            f"{table.name} has {len(table):,} rows and {other.name} has {len(other):,}. "
            "A comparison needs both models on the same rows."
        )
    if not (table.find(ROW_COLUMN) and other.find(ROW_COLUMN)):
        return other
    own, theirs = (pd.Index(one.cells[one.column(ROW_COLUMN)].astype(TEXT)) for one in (table, other))
    if not (own.is_unique and theirs.is_unique):
        return other
    positions = theirs.map(value_key).get_indexer(own.map(value_key)) if not own.equals(theirs) else None
    if positions is not None and (positions < 0).any():
        place = table.place(int(positions.argmin()))
        raise InputError(f"{place}: this `row` is not in {other.name}. A comparison needs the same rows.")
    return other if positions is None else other.take(positions)


def _absent_from_either(predictions: Predictions, earlier: Predictions) -> Predictions:
    roles = predictions.absent | earlier.absent
    return replace(
        predictions, absent={role: lacking(predictions, [role]) | lacking(earlier, [role]) for role in roles}
    )


def _same_people(earlier: Predictions, other: Table, predictions: Predictions, table: Table) -> Predictions:
    """The earlier model's outputs on the later one's groups and labels, which must agree."""
    shared = {"label": (earlier.label, predictions.label), "weight": (earlier.weight, predictions.weight)}
    shared |= {role: (getattr(earlier, role), getattr(predictions, role)) for role in ("count", "query", "relevance")}
    for name, values in predictions.attributes.items():
        shared[name] = (_value_keys(earlier.attributes[name]), _value_keys(values))
    for name in predictions.estimated:
        before, after = (model.estimated[name].chances[:, 0].round(4) for model in (earlier, predictions))
        shared[f"probabilities of {name}"] = (before, after)
    for name, arrays in predictions.classes.items():
        shared[f"label {name}"] = (earlier.classes.get(name, {}).get("label"), arrays.get("label"))
    complete = ~lacking(predictions)
    for name, (theirs, own) in shared.items():
        if theirs is not None and own is not None and (differs := (theirs != own) & complete).any():
            row = int(differs.argmax())
            raise InputError(
                f"{table.place(row)} and {other.place(row)} differ in their {name}. A comparison needs the same "
                f"rows, in the same order or with a `{ROW_COLUMN}` column in both files."
            )
    if bool(earlier.classes) != bool(predictions.classes) or (earlier.label is None) != (predictions.label is None):
        raise InputError(f"{table.name} and {other.name} don't have the same kind of labels and decisions.")
    # A class that one model never chooses is still a class.
    for one, another in ((earlier, predictions), (predictions, earlier)):
        for name, arrays in another.classes.items():
            never = {role: np.zeros(len(table), dtype=bool) for role in arrays if role != "score"}
            one.classes.setdefault(name, never)
    return replace(earlier, **{name: getattr(predictions, name) for name in _OF_THE_PEOPLE})


def _value_keys(values: pd.Categorical) -> np.ndarray:
    return np.array([value_key(value) for value in values.categories], dtype=object)[values.codes]
