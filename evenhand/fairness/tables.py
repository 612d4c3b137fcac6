"""Auditing one table of predictions, alone or against another model's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.core.results import provenance
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.texts import TEXT
from evenhand.data.copies import ROW_COLUMN, Copies, identifier_columns
from evenhand.data.screening import SAMPLE_ROWS, screened
from evenhand.data.table import Table
from evenhand.fairness.disclosure import without_identifiers, without_small_figures
from evenhand.fairness.engine import examine
from evenhand.fairness.incomplete import ROLES, lacking, without
from evenhand.fairness.inputs.columns import DEFAULT_COLUMNS, WEIGHT_COLUMN, Columns, with_defaults
from evenhand.fairness.inputs.copies import find_copies, telling_cells, who_recurs, with_copies_as_one
from evenhand.fairness.inputs.counts import with_counts
from evenhand.fairness.inputs.reading import read_predictions
from evenhand.fairness.inputs.repaired import (
    MARK_COLUMN,
    marked_as_repaired,
    remembered_as_repaired,
    without_marks,
    written_by_predict,
)
from evenhand.fairness.inputs.rows import audited_rows, laid_out
from evenhand.fairness.inputs.searching import read_searched
from evenhand.fairness.metrics.catalogue import METRICS
from evenhand.fairness.metrics.rates import median
from evenhand.fairness.monitoring.labels import examine_all_periods
from evenhand.fairness.monitoring.watching import with_periods
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.counts import doubts_about_counts
from evenhand.fairness.readings.people import recurring
from evenhand.fairness.readings.table import AsRead, doubts_about_table
from evenhand.fairness.results import Audit, Repaired, Report, SearchResults
from evenhand.fairness.search.finding import search, search_metric
from evenhand.fairness.settings import Groups
from evenhand.fairness.slicing import strata
from evenhand.fairness.verdict import Doubt, conclude
from evenhand.fairness.warning_signs import warning_signs
from evenhand.messages.notice import Notice, as_stored

# Among more columns, some will do as features.
FEW_COLUMNS = 5


@dataclass(frozen=True)
class Origin:
    """What a report says of its input besides what the tables do: the files' hashes, notes, known copies and doubts.

    `header` has the file's columns, where the audited table lacks some or sums it up. `repaired` is known where
    the table itself does not show it.
    """

    files: dict[str, str] = field(default_factory=dict)
    notes: Sequence[Notice] = ()
    auc_error_bound: float | None = None
    copies: Copies | None = None
    header: Table | None = None
    doubts: Sequence[Doubt] = ()
    repaired: Repaired | None = None


def audit_table(table: Table, columns: Columns, groups: Groups, against: Table | None, origin: Origin) -> Report:
    if against is not None:
        against = _in_same_order(against, table)
    as_given = table
    rows, groups, kept = audited_rows(table, columns, groups)
    table = _counted(without_marks(rows, columns.needed(groups)), columns, groups)
    origin = replace(origin, header=rows) if rows.find(MARK_COLUMN) else origin
    found = with_defaults(table, columns, groups)
    predictions, rule = read_predictions(table, found, groups)
    as_read = AsRead(table, columns, found, groups, predictions, partial(read_again, as_given))
    copies = None
    if predictions.person is None and not groups.distinct_people:
        copies = find_copies(table, predictions, found.used(table, groups)) or origin.copies
    columns = replace(columns, weight=found.weight, person=found.person)
    tables, earlier = [table], None
    if against is not None:
        if columns.total:
            raise InputError("a comparison needs each person's two decisions, which totals don't give. Use --count.")
        against, _ = laid_out(against, columns, groups)
        against = _counted(against if len(kept) == len(against) else against.take(kept), columns, groups)
        if len(against) != len(table):
            raise InputError(
                f"{table.name} and {against.name} differ in their counts. A comparison needs the same rows."
            )
        tables.append(against)
        earlier, _ = read_predictions(against, with_defaults(against, columns, groups), groups)
        predictions = _absent_from_either(predictions, earlier)
        earlier = _same_people(earlier, against, predictions, table)

    find_people = cache(partial(who_recurs, table, predictions, found, groups))
    # A copy would confirm whatever its original had suggested, to an alarm or to a search.
    distinct = predictions
    if copies and (columns.period or columns.search):
        distinct = with_copies_as_one(predictions, telling_cells(table, found.used(table, groups)))
    elif (columns.period or columns.search) and (who := find_people()):
        distinct = replace(predictions, person=who.person)
    audit, doubts = (examine_all_periods if columns.period else examine)(predictions, groups, earlier, copies, rule)
    if columns.period:
        audit, of_periods = with_periods(audit, distinct, groups)
        doubts = [*of_periods, *doubts]
    if columns.search:
        audit = {**audit, **_search(table, found, groups, distinct, earlier)}
    doubts += doubts_about_counts(as_read, rows)
    doubts += [recurring(find_people, predictions, groups, copies), *doubts_about_table(as_read, audit), *origin.doubts]
    audit = conclude(audit, doubts)
    if groups.task == "classification" and (as_read.is_cut or predictions.decision is None):
        _add_medians(audit, predictions)
    if groups.task == "regression" and not groups.show_small and (who := find_people()):
        audit = without_small_figures(audit, groups, replace(predictions, person=who.person))
    origin = replace(origin, repaired=_repaired(as_given, rows, found, origin))
    return as_report(audit, tables, columns, groups, origin, is_cut=as_read.is_cut)


def _repaired(as_given: Table, rows: Table, columns: Columns, origin: Origin) -> Repaired | None:
    """`rows` are those that were audited. What this process remembers has no bearing on a file."""
    if not all(as_given.find(name) for name in (columns.decision, columns.score) if name):
        return None
    marked = marked_as_repaired(replace(rows, notes=[]), columns) or origin.repaired
    return marked if marked or origin.files else remembered_as_repaired(replace(as_given, notes=[]), columns)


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


def read_again(table: Table, columns: Columns, groups: Groups) -> Predictions:
    """Under another reading, whose notes are not kept."""
    options = table.options.model_copy(update={"missing": groups.missing})
    table, groups, _ = audited_rows(replace(table, notes=[], options=options), columns, groups)
    table = _counted(table, columns, groups)
    return read_predictions(table, with_defaults(table, columns, groups), groups)[0]


def _search(
    table: Table, columns: Columns, groups: Groups, predictions: Predictions, earlier: Predictions | None
) -> SearchResults:
    """On every row that has what the metric needs."""
    metric = search_metric(groups.search_metric, predictions)
    unusable = lacking(predictions, METRICS[metric].needs or ROLES)
    searched = read_searched(table, columns, np.flatnonzero(~unusable))
    earlier = None if earlier is None else without(earlier, unusable)
    return search(searched, without(predictions, unusable), metric, groups, earlier)


def _counted(table: Table, columns: Columns, groups: Groups) -> Table:
    table = with_counts(table, columns, groups)
    if not len(table):
        raise InputError(f"every count in {table.name} is 0.")
    return table


def as_report(
    audit: Audit, tables: list[Table], columns: Columns, groups: Groups, origin: Origin, *, is_cut: bool = False
) -> Report:
    for sign in warning_signs(audit):
        tables[0].note(sign)
    notes = [*(note for table in tables for note in table.notes), *origin.notes]
    named = without_identifiers(groups, tables[0] if origin.header is None else origin.header)
    parameters = columns.as_keys() | named.model_dump(exclude_defaults=True)
    audit = without_small_figures(audit, groups)
    report: Report = {
        **audit,
        "within": " × ".join(columns.within) or None,
        "threshold_assumed": is_cut,
        "notes": list(map(str, notes)),
        "notices": [*audit.get("notices", []), *as_stored(notes)],
        "provenance": provenance(origin.files, parameters),
    }
    if origin.files:
        header = tables[0] if origin.header is None else origin.header
        outputs = (columns.score, columns.decision, DEFAULT_COLUMNS["score"], DEFAULT_COLUMNS["decision"])
        found = filter(None, map(header.find, filter(None, outputs)))
        report["provenance"]["model_columns"] = list(dict.fromkeys([*found, *written_by_predict(header)]))
        report["provenance"]["other_columns"] = _count_other_columns(header, columns, groups)
    if origin.repaired:
        report["repaired"] = origin.repaired
    if origin.auc_error_bound is not None:
        report["auc_error_bound"] = origin.auc_error_bound
    return report


def _count_other_columns(table: Table, columns: Columns, groups: Groups) -> int:
    """Those that a repair or a new model could take for features."""
    read = {table.find(name) for name in replace(columns, search=[]).needed(groups)}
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
    return replace(earlier, attributes=predictions.attributes, named=predictions.named, person=predictions.person)


def _value_keys(values: pd.Categorical) -> np.ndarray:
    return np.array([value_key(value) for value in values.categories], dtype=object)[values.codes]
