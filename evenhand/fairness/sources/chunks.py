"""Auditing predictions that don't fit in memory. Counts are exact, and AUCs come with a bound on their error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.parallel import spread
from evenhand.data.columns.conditions import filtered, rows_meeting
from evenhand.data.copies import identifier_columns
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import Chunk, file_hashes, joint_digest, read_chunk
from evenhand.data.io.joining import join_tables
from evenhand.data.table import Table, table_of
from evenhand.fairness.analysis import AuditRows, analyses_of, counted_as_categories
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.fairness.inputs.columns import label_columns, with_defaults
from evenhand.fairness.inputs.copies import traced_copies, who_recurs
from evenhand.fairness.inputs.counts import read_steps
from evenhand.fairness.inputs.layouts import laid_out
from evenhand.fairness.inputs.reading import read_people, read_predictions
from evenhand.fairness.inputs.sums import SMALL_TABLE
from evenhand.fairness.inputs.totals import find_totals
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.table import AsRead, doubts_about_table
from evenhand.fairness.readings.unread import unread_rows
from evenhand.fairness.results import Audit, Report, RequirementResult
from evenhand.fairness.sources import bands
from evenhand.fairness.sources.bands import auc_error
from evenhand.fairness.sources.counting import SCORE, WEIGHT, Layout, Totals, add_up, count_chunk, score_quantiles
from evenhand.fairness.sources.table import Origin, as_report
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.moments import Moments
from evenhand.fairness.verdict import Doubt, always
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


@dataclass(frozen=True)
class ChunkSource:
    """`first` is the first chunk, and `name` is the path that the user gave."""

    chunks: list[Chunk]
    first: Table
    name: str
    origin: Origin

    def read(self, spec: AuditSpec) -> tuple[AuditRows, AuditSpec]:
        found = with_defaults(self.first, spec)
        predictions, rule, totals, bound = _count_all(self.chunks, found, self.first)
        table, copies = totals.table, None
        if not spec.distinct_people:
            copies = traced_copies(totals.traces, table, predictions, totals.entries) or self.origin.copies
        as_read = AsRead(replace(self.first, notes=table.notes), spec, found, predictions, self._read_again)
        doubts = [] if copies else [_recurring(self.chunks, self.first, found)]
        files = {self.name: joint_digest(table.hashes)} | file_hashes(table)
        origin = replace(self.origin, files=files, auc_error_bound=bound, header=self.first.take(np.arange(0)))
        return _CountedRows(predictions, None, rule, copies, doubts, as_read=as_read, kinds=table, origin=origin), found

    def _read_again(self, spec: AuditSpec) -> Predictions:
        sample = replace(self.first, notes=[])
        return _count_all(self.chunks, with_defaults(sample, spec), sample).predictions


@dataclass(frozen=True, kw_only=True)
class _CountedRows(AuditRows):
    """`kinds` has a row for each entry of the predictions."""

    as_read: AsRead
    kinds: Table
    origin: Origin

    def table(self) -> Table:
        return self.kinds

    def doubts_about(self, audit: Audit, spec: AuditSpec) -> list[Doubt]:
        unread = always(*unread_rows(self.kinds.notes, spec))
        return [*self.doubts, *doubts_about_table(self.as_read, audit), *self.origin.doubts, unread]

    def report(self, audit: Audit, spec: AuditSpec) -> Report:
        return as_report(audit, [self.kinds], spec, self.origin, is_cut=self.as_read.is_cut)


def _count_all(chunks: list[Chunk], spec: AuditSpec, first: Table) -> _Counted:
    header = first.take(np.arange(0))
    used = spec.used(header)
    layout = Layout(
        header=header,
        needed=spec.needed(),
        identifiers=[column for column in identifier_columns(header) if column not in used],
        kinds=_kinds(header, spec),
        spec=spec,
        edges=np.zeros(0),
    )
    merged = spec.changed(score=SCORE if layout.score else spec.score, weight=spec.weight and WEIGHT)

    # Bands that are too wide for an AUC or a quota are split, and the rows are counted again.
    layout, totals = _first_count(layout, chunks, spec)
    for passes in range(1, MOST_PASSES + 1):
        table, entries = totals.table, totals.entries
        predictions, rule = read_predictions(table, merged)
        predictions = replace(predictions, squares=entries["squares"].to_numpy())
        if totals.moments:
            predictions = _with_moments(predictions, totals.moments)
        bound, is_too_wide = auc_error(predictions, entries)
        if spec.top_k or spec.approval_rate:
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


def _recurring(chunks: list[Chunk], first: Table, spec: AuditSpec) -> Doubt:
    """People who recur in the first chunk, or from it to the last. A figure for them would need all rows at once."""

    def test(_: RequirementResult) -> Iterator[Notice]:
        if spec.distinct_people or spec.counts:
            return
        try:
            rows, _kept = filtered(join_tables([first, read_chunk(chunks[-1], spec)], spec.needed()), spec.filter)
            people = read_people(replace(rows, notes=[]), spec)
        except InputError:
            return
        if who := who_recurs(rows, people, spec):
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


def _kinds(header: Table, spec: AuditSpec) -> dict[str, list[float] | None]:
    outcomes = [spec.label, spec.decision] if spec.task == "classification" else []
    uses = counted_as_categories([*outcomes, *spec.sensitive], header, spec)
    uses += [one for _, analysis in analyses_of(spec) for one in analysis.counted_by(header, spec) or ()]
    if spec.task == "regression":
        # With no cuts, a number tells rows apart only by whether they have it.
        uses += [(name, []) for name in (spec.label, spec.score) if name]
    kinds: dict[str, list[float] | None] = {}
    for name, cuts in uses:
        known = kinds.get(header.column(name), [])
        kinds[header.column(name)] = None if known is None or cuts is None else known + cuts
    return kinds


def _count(layout: Layout, chunks: list[Chunk]) -> Totals:
    return add_up(spread(count_chunk, layout, chunks), layout, len(chunks))


def _first_count(layout: Layout, chunks: list[Chunk], spec: AuditSpec) -> tuple[Layout, Totals]:
    """The bands come from a few of the chunks. Only if those prove unlike the rest is every chunk asked."""
    if not layout.score:
        return layout, _count(layout, chunks)
    threshold = DEFAULT_THRESHOLD if spec.threshold is None else spec.threshold
    few = chunks[:: max(math.ceil(len(chunks) / SAMPLED_CHUNKS), LEAST_STRIDE)]
    for asked in (few, chunks):
        sampling = replace(layout, quantiles=max(16 * bands.BANDS // len(asked), 64))
        samples = [sample for sample in spread(score_quantiles, sampling, asked) if sample is not None]
        layout = replace(layout, edges=bands.first_edges(samples, threshold) if samples else np.array([threshold]))
        totals = _count(layout, chunks)
        if len(asked) == len(chunks) or totals.fullest_band() <= UNEVEN / bands.BANDS:
            break
    return layout, totals


# Tables of counts that can't be added up chunk by chunk, because a row's meaning depends on other rows.

TOTALS = "Looking for rows of totals"


class _Question(NamedTuple):
    spec: AuditSpec
    labels: list[str]


def irregularity(chunks: Sequence[Chunk], first: Table, spec: AuditSpec) -> str | None:
    """What, if anything, needs all rows at once. Counts take one more pass, and amounts a look at both ends."""
    if laid_out(replace(first, notes=[]), spec)[0].cells is not first.cells:
        return "The layout of a pivot table"
    if not spec.counts:
        if spec.task != "regression" or spec.totals == "keep":
            return None
        ends = (replace(first, notes=[]), read_chunk(chunks[-1], spec))
        return TOTALS if any(find_totals(table, spec) for table in ends) else None
    labels = [name for name in label_columns(first, spec) if first.cells[name].nunique() <= SMALL_TABLE]
    sums = list(spread(_sums_by_label, _Question(spec, labels), chunks))
    if any(one is None for one in sums):
        return "A count that is withheld or comes from a rate"
    if spec.totals == "keep" or not labels:
        return None
    summed = pd.concat(sums).groupby(labels, sort=False, as_index=False).sum()
    return TOTALS if len(summed) and find_totals(table_of(summed, first.name), spec) else None


def _sums_by_label(question: _Question, chunk: Chunk) -> pd.DataFrame | None:
    """None if a count is not exact."""
    spec, labels = question
    table = read_chunk(chunk, spec)
    table = table.take(np.flatnonzero(rows_meeting(table, spec.filter, strict=False)))
    if not len(table):
        return pd.DataFrame()
    steps = read_steps(table, spec)
    if not all(one.are_exact for one in steps):
        return None
    texts = {name: table.cells[found].astype(TEXT).fillna("") if (found := table.find(name)) else "" for name in labels}
    frame = pd.DataFrame(texts | {name: one.value for name, one in zip(spec.counts, steps, strict=True)})
    return frame.groupby(labels, sort=False, as_index=False).sum() if labels else frame[:0]
