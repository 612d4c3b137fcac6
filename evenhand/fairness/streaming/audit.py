"""Auditing predictions that don't fit in memory. Counts are exact, and AUCs come with a bound on their error."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.parallel import spread
from evenhand.data.copies import identifier_columns
from evenhand.data.io.chunks import Chunk, are_small, file_hashes, find_chunks, joint_digest, read_chunk, read_whole
from evenhand.data.io.joining import join_tables
from evenhand.data.table import Table
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.fairness.engine import Report, run_audit
from evenhand.fairness.inputs.columns import DEFAULT_COLUMNS, Columns, with_defaults
from evenhand.fairness.inputs.reading import read_predictions
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import Groups
from evenhand.fairness.slicing import groupings, rows_by_code
from evenhand.fairness.streaming import bands
from evenhand.fairness.streaming.counts import Layout, count_chunk, score_quantiles
from evenhand.fairness.streaming.totals import SCORE, WEIGHT, Totals, add_up
from evenhand.fairness.streaming.traces import traced_copies
from evenhand.fairness.tables import audit_table, with_provenance

SAMPLED_CHUNKS = 8
# The sample has misled if a band of different scores holds this many times its share of the rows.
UNEVEN = 4
AUC_ERROR = 1e-4
MOST_PASSES = 8
# A single file is read whole, and so audited exactly, up to this size.
WHOLE_BYTES = 2**30


def audit_files(
    path: Path, columns: Columns, groups: Groups, against: Path | None, *, in_chunks: bool = False
) -> Report:
    """Audit a file or a folder: in memory if it is small, and otherwise chunk by chunk."""
    may_be_large = path.is_dir() or (path.is_file() and (in_chunks or path.stat().st_size > WHOLE_BYTES))
    chunks = find_chunks([path], groups) if may_be_large else []
    notes = []
    if len(chunks) > 1 and not are_small(chunks):
        first = read_chunk(chunks[0], groups)
        found = with_defaults(first, columns, groups)
        if not (against or found.person or _class_scores(first)):
            return _audit_chunks(chunks, found, groups, first.take(np.arange(0)), str(path))
        notes = ["--person, --against and scores for each class need all rows at once, so they were read into memory."]
    table = _in_memory(path, columns, groups)
    table.notes += notes
    earlier = _in_memory(against, columns, groups) if against else None
    report = audit_table(table, columns, groups, earlier)
    if len(chunks) > 1:
        report["auc_error_bound"] = 0.0
        report["provenance"]["files"][str(path)] = joint_digest(table.hashes)
    report["provenance"]["files"] |= file_hashes(table) | ({} if earlier is None else file_hashes(earlier))
    return report


def _in_memory(path: Path, columns: Columns, groups: Groups) -> Table:
    if not path.is_dir():
        return read_whole([path], groups)
    tables = [read_chunk(chunk, groups) for chunk in find_chunks([path], groups)]
    class_scores = [name for table in tables for name in _class_scores(table)]
    return join_tables(tables, [*_needed(columns, groups), *class_scores])


def _class_scores(table: Table) -> list[str]:
    return [name for name in table.cells if name.startswith("y_score_")]


def _needed(columns: Columns, groups: Groups) -> list[str]:
    """The columns that the audit reads if they are there, and which therefore all files or none must have."""
    outcomes = [getattr(columns, role) or default for role, default in DEFAULT_COLUMNS.items()]
    conditions = [name for conditions in groups.groups.values() for name in conditions]
    return [*outcomes, *groups.sensitive, *conditions, *filter(None, [columns.weight, columns.person, columns.within])]


def _audit_chunks(chunks: list[Chunk], columns: Columns, groups: Groups, header: Table, name: str) -> Report:
    kinds = _kinds(header, columns, groups)
    needed, used = _needed(columns, groups), columns.used(header, groups)
    identifiers = [column for column in identifier_columns(header) if column not in used]
    layout = Layout(header, needed, identifiers, kinds, columns.score, columns.weight, groups, np.zeros(0))
    merged_columns = replace(columns, score=columns.score and SCORE, weight=columns.weight and WEIGHT)
    layout, totals = _first_count(layout, chunks, groups)
    for passes in range(1, MOST_PASSES + 1):
        table, entries = totals.table, totals.entries
        predictions, rule = read_predictions(table, merged_columns, groups)
        predictions = replace(predictions, squares=entries["squares"].to_numpy())
        bound, coarse = _auc_error(predictions, entries)
        if groups.top_k or groups.approval_rate:
            assert predictions.decision is not None
            coarse |= (predictions.decision % 1 > 0) & entries["is_wide"].to_numpy()
        if not coarse.any() or passes == MOST_PASSES:
            break
        split = entries[coarse].drop_duplicates("band")
        edges = bands.finer_edges(layout.edges, split["low"].to_numpy(), split["high"].to_numpy())
        layout = replace(layout, edges=edges)
        totals = _count(layout, chunks)
    table.notes = list(dict.fromkeys([*header.notes, *table.notes]))
    if bound:
        table.note(
            f"scores were counted in {len(layout.edges):,} bands, so each AUC is within {bound:.1e} of the exact one."
        )
    copies = traced_copies(totals.traces, table, predictions, entries)
    report = run_audit(predictions, groups, copies=copies) | {"selected": rule, "auc_error_bound": bound}
    return with_provenance(report, {name: joint_digest(table.hashes)} | file_hashes(table), [table], columns, groups)


def _kinds(header: Table, columns: Columns, groups: Groups) -> dict[str, list[float] | None]:
    bins = {header.column(name): edges for name, edges in groups.bins.items()}
    names = (columns.label, columns.decision, *groups.sensitive, columns.within)
    uses = [(name, bins.get(header.column(name))) for name in names if name]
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
    few = chunks[:: math.ceil(len(chunks) / SAMPLED_CHUNKS)]
    for asked in (few, chunks):
        sampling = replace(layout, quantiles=max(16 * bands.BANDS // len(asked), 64))
        layout = replace(layout, edges=bands.first_edges(list(spread(score_quantiles, sampling, asked)), threshold))
        totals = _count(layout, chunks)
        if len(asked) == len(chunks) or totals.fullest_band() <= UNEVEN / bands.BANDS:
            break
    return layout, totals


def _auc_error(predictions: Predictions, entries: pd.DataFrame) -> tuple[float, np.ndarray]:
    """The most that any AUC can be off, and the entries to blame where that is too much.

    A positive and a negative in one band count as a tie, which is wrong by half at most.
    """
    worst, coarse = 0.0, np.zeros(len(entries), dtype=bool)
    if predictions.score is None or predictions.label is None:
        return worst, coarse
    band, is_wide = pd.factorize(entries["band"])[0], entries["is_wide"].to_numpy()
    scopes = [np.arange(len(entries))]
    if predictions.stratum is not None:
        scopes += rows_by_code(predictions.stratum.codes, len(predictions.stratum.categories))
    for scope in scopes:
        part = predictions.take(scope)
        cell, weight = 2 * band[scope] + part.label, part.weights
        everyone = np.bincount(cell, weight, 2 * band.max() + 2)
        for rows in (np.arange(len(scope)), *(rows for grouping in groupings(part) for rows in grouping.rows)):
            inside = np.bincount(cell[rows], weight[rows], len(everyone))
            own, label = weight[rows] * is_wide[scope[rows]], cell[rows] % 2
            for rivals, side in ((inside, 0), (everyone - inside, 0), (everyone - inside, 1)):
                pairs = inside[side::2].sum() * rivals[1 - side :: 2].sum()
                doubt = own * (label == side) * rivals[cell[rows] ^ 1] / (2 * pairs) if pairs > 0 else 0 * own
                worst = max(worst, float(doubt.sum()))
                if doubt.sum() >= AUC_ERROR:
                    coarse[scope[rows[doubt > AUC_ERROR / (2 * np.count_nonzero(doubt))]]] = True
    return worst, coarse
