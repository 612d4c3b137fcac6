"""Auditing predictions that don't fit in memory. Counts are exact, and AUCs come with a bound on their error."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.core.errors import InputError
from evenhand.core.parallel import spread
from evenhand.data.columns.conditions import filtered
from evenhand.data.copies import identifier_columns
from evenhand.data.io.chunks import Chunk, file_hashes, joint_digest, read_chunk
from evenhand.data.io.joining import join_tables
from evenhand.data.table import Table
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.fairness.engine import examine
from evenhand.fairness.inputs.columns import Columns, with_defaults
from evenhand.fairness.inputs.copies import who_recurs
from evenhand.fairness.inputs.reading import read_people, read_predictions
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.table import AsRead, doubts_about_table
from evenhand.fairness.results import Report, RequirementResult
from evenhand.fairness.settings import Groups
from evenhand.fairness.stats.moments import Moments
from evenhand.fairness.streaming import bands
from evenhand.fairness.streaming.auc_error import auc_error
from evenhand.fairness.streaming.counts import Layout, count_chunk, score_quantiles
from evenhand.fairness.streaming.totals import SCORE, WEIGHT, Totals, add_up
from evenhand.fairness.streaming.traces import traced_copies
from evenhand.fairness.tables import Origin, as_report
from evenhand.fairness.verdict import Doubt, conclude
from evenhand.messages.audits import scores_in_bands
from evenhand.messages.doubts import Finding, people_recur, rows_are_copied
from evenhand.messages.notice import Notice

# The chunks that set the bands are read twice, so they are at most this many, and at most one in four.
SAMPLED_CHUNKS, LEAST_STRIDE = 8, 4
# The sample has misled if a band of different scores holds this many times its share of the rows.
UNEVEN = 4
MOST_PASSES = 8


class _Counted(NamedTuple):
    """`bound` is the most by which an AUC can be off."""

    predictions: Predictions
    rule: str | None
    totals: Totals
    bound: float


def audit_chunks(
    chunks: list[Chunk], asked: Columns, groups: Groups, first: Table, name: str, origin: Origin
) -> Report:
    """`first` is the first chunk, and `name` is the path that the user gave."""

    def read_again(columns: Columns, groups: Groups) -> Predictions:
        sample = replace(first, notes=[])
        return _count_all(chunks, with_defaults(sample, columns, groups), groups, sample).predictions

    columns = with_defaults(first, asked, groups)
    predictions, rule, totals, bound = _count_all(chunks, columns, groups, first)
    table, copies = totals.table, None
    if not groups.distinct_people:
        copies = traced_copies(totals.traces, table, predictions, totals.entries) or origin.copies
    audit, doubts = examine(predictions, groups, copies=copies, selected=rule)
    as_read = AsRead(replace(first, notes=table.notes), asked, columns, groups, predictions, read_again)
    doubts += [] if copies else [_recurring(chunks, first, columns, groups)]
    doubts += [*doubts_about_table(as_read, audit), *origin.doubts]
    files = {name: joint_digest(table.hashes)} | file_hashes(table)
    origin = replace(origin, files=files, auc_error_bound=bound, header=first.take(np.arange(0)))
    return as_report(conclude(audit, doubts), [table], columns, groups, origin, is_cut=as_read.is_cut)


def _count_all(chunks: list[Chunk], columns: Columns, groups: Groups, first: Table) -> _Counted:
    header = first.take(np.arange(0))
    used = columns.used(header, groups)
    layout = Layout(
        header=header,
        needed=columns.needed(groups),
        identifiers=[column for column in identifier_columns(header) if column not in used],
        kinds=_kinds(header, columns, groups),
        columns=columns,
        options=groups,
        edges=np.zeros(0),
    )
    merged_columns = replace(columns, score=SCORE if layout.score else columns.score, weight=columns.weight and WEIGHT)

    # Bands that are too wide for an AUC or a quota are split, and the rows are counted again.
    layout, totals = _first_count(layout, chunks, groups)
    for passes in range(1, MOST_PASSES + 1):
        table, entries = totals.table, totals.entries
        predictions, rule = read_predictions(table, merged_columns, groups)
        predictions = replace(predictions, squares=entries["squares"].to_numpy())
        if totals.moments:
            predictions = _with_moments(predictions, totals.moments)
        bound, is_too_wide = auc_error(predictions, entries)
        if groups.top_k or groups.approval_rate:
            assert predictions.decision is not None
            shares_last_places = predictions.decision % 1 > 0
            is_too_wide |= shares_last_places & entries["is_wide"].to_numpy()
        if not is_too_wide.any() or passes == MOST_PASSES:
            break
        split = entries[is_too_wide].drop_duplicates("band")
        edges = bands.finer_edges(layout.edges, split["low"].to_numpy(), split["high"].to_numpy())
        layout = replace(layout, edges=edges)
        totals = _count(layout, chunks)

    table.notes = list(dict.fromkeys([*header.notes, *table.notes]))
    if bound:
        table.note(scores_in_bands(len(layout.edges), bound))
    return _Counted(predictions, rule, totals, bound)


def _recurring(chunks: list[Chunk], first: Table, columns: Columns, groups: Groups) -> Doubt:
    """People who recur in the first chunk, or from it to the last. A figure for them would need all rows at once."""

    def test(_: RequirementResult) -> Iterator[Notice]:
        if groups.distinct_people or columns.counts:
            return
        try:
            rows, _kept = filtered(
                join_tables([first, read_chunk(chunks[-1], groups)], columns.needed(groups)), groups.filter
            )
            people = read_people(replace(rows, notes=[]), columns, groups)
        except InputError:
            return
        if who := who_recurs(rows, people, columns, groups):
            yield people_recur(who.column, None, Finding()) if who.column else rows_are_copied(None, Finding())

    return Doubt(test)


def _with_moments(predictions: Predictions, moments: dict[str, Moments]) -> Predictions:
    """An entry's label and score only show whether the rows differ at all. Its metrics come from the moments."""

    def midway(metric: str) -> np.ndarray | None:
        if metric not in moments:
            return None
        low, high = (np.nan_to_num(end, posinf=0, neginf=0) for end in (moments[metric].low, moments[metric].high))
        return (low + high) / 2

    return replace(predictions, label=midway("mean_outcome"), score=midway("mean_prediction"), moments=moments)


def _kinds(header: Table, columns: Columns, groups: Groups) -> dict[str, list[float] | None]:
    bins = {header.column(name): edges for name, edges in groups.bins.items()}
    outcomes = [columns.label, columns.decision, *columns.stages] if groups.task == "classification" else []
    uses = [(name, bins.get(header.column(name))) for name in (*outcomes, *groups.sensitive, *columns.within) if name]
    if groups.task == "regression":
        # With no cuts, a number tells rows apart only by whether they have it.
        uses += [(name, []) for name in (columns.label, columns.score) if name]
    for name, condition in (pair for conditions in groups.groups.values() for pair in conditions.items()):
        bounds = [bound for bound in (condition.min, condition.max) if bound is not None]
        uses.append((name, bounds if bounds and condition.one_of is None and condition.none_of is None else None))
    kinds: dict[str, list[float] | None] = {}
    for name, cuts in uses:
        known = kinds.get(header.column(name), [])
        kinds[header.column(name)] = None if known is None or cuts is None else known + cuts
    return kinds


def _count(layout: Layout, chunks: list[Chunk]) -> Totals:
    return add_up(spread(count_chunk, layout, chunks), layout, len(chunks))


def _first_count(layout: Layout, chunks: list[Chunk], groups: Groups) -> tuple[Layout, Totals]:
    """The bands come from a few of the chunks. Only if those prove unlike the rest is every chunk asked."""
    if not layout.score:
        return layout, _count(layout, chunks)
    threshold = DEFAULT_THRESHOLD if groups.threshold is None else groups.threshold
    few = chunks[:: max(math.ceil(len(chunks) / SAMPLED_CHUNKS), LEAST_STRIDE)]
    for asked in (few, chunks):
        sampling = replace(layout, quantiles=max(16 * bands.BANDS // len(asked), 64))
        samples = [sample for sample in spread(score_quantiles, sampling, asked) if sample is not None]
        layout = replace(layout, edges=bands.first_edges(samples, threshold) if samples else np.array([threshold]))
        totals = _count(layout, chunks)
        if len(asked) == len(chunks) or totals.fullest_band() <= UNEVEN / bands.BANDS:
            break
    return layout, totals
