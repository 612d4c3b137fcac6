"""Auditing predictions that don't fit in memory. Counts are exact, and AUCs come with a bound on their error."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.parallel import spread
from evenhand.core.progress import progress
from evenhand.data.copies import identifier_columns
from evenhand.data.joining import join_tables
from evenhand.data.pieces import Piece, are_small, file_hashes, find_pieces, joint_digest, read_piece, read_whole
from evenhand.data.table import Table
from evenhand.data.witnesses import refuse_different_readings
from evenhand.fairness.calibration import EDGES
from evenhand.fairness.columns import DEFAULT_COLUMNS, Columns, with_defaults
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.fairness.engine import Report, run_audit
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.reading import read_predictions
from evenhand.fairness.settings import Groups
from evenhand.fairness.slicing import groupings, rows_by_code
from evenhand.fairness.tables import audit_table, with_provenance
from evenhand.fairness.tallies import BAND_BITS, SUMS, Layout, Tally, refuse_too_many_kinds, score_quantiles, tally
from evenhand.fairness.traces import Traces, join_traces, traced_copies

BANDS = 16_384
AUC_ERROR = 1e-4
MOST_PASSES = 8
# A single file is read whole, and so audited exactly, up to this size.
WHOLE_BYTES = 2**30
_SCORE, _WEIGHT = "(score)", "(weight)"


def audit_files(
    path: Path, columns: Columns, groups: Groups, against: Path | None, *, in_pieces: bool = False
) -> Report:
    """Audit a file or a folder: in memory if it is small, and otherwise piece by piece."""
    may_be_large = path.is_dir() or (path.is_file() and (in_pieces or path.stat().st_size > WHOLE_BYTES))
    pieces = find_pieces([path], groups) if may_be_large else []
    notes = []
    if len(pieces) > 1 and not are_small(pieces):
        first = read_piece(pieces[0], groups)
        found = with_defaults(first, columns, groups)
        if not (against or found.person or _class_scores(first)):
            return _audit_pieces(pieces, found, groups, first.take(np.arange(0)), str(path))
        notes = ["--person, --against and scores for each class need all rows at once, so they were read into memory."]
    table = _in_memory(path, columns, groups)
    table.notes += notes
    earlier = _in_memory(against, columns, groups) if against else None
    report = audit_table(table, columns, groups, earlier)
    if len(pieces) > 1:
        report["auc_error_bound"] = 0.0
        report["provenance"]["files"][str(path)] = joint_digest(table.hashes)
    report["provenance"]["files"] |= file_hashes(table) | ({} if earlier is None else file_hashes(earlier))
    return report


def _in_memory(path: Path, columns: Columns, groups: Groups) -> Table:
    if not path.is_dir():
        return read_whole([path], groups)
    tables = [read_piece(piece, groups) for piece in find_pieces([path], groups)]
    class_scores = [name for table in tables for name in _class_scores(table)]
    return join_tables(tables, [*_needed(columns, groups), *class_scores])


def _class_scores(table: Table) -> list[str]:
    return [name for name in table.cells if name.startswith("y_score_")]


def _needed(columns: Columns, groups: Groups) -> list[str]:
    """The columns that the audit reads if they are there, and which therefore all files or none must have."""
    outcomes = [getattr(columns, role) or default for role, default in DEFAULT_COLUMNS.items()]
    conditions = [name for conditions in groups.groups.values() for name in conditions]
    return [*outcomes, *groups.sensitive, *conditions, *filter(None, [columns.weight, columns.person, columns.within])]


def _audit_pieces(pieces: list[Piece], columns: Columns, groups: Groups, header: Table, name: str) -> Report:
    kinds = _kinds(header, columns, groups)
    needed, used = _needed(columns, groups), columns.used(header, groups)
    identifiers = [column for column in identifier_columns(header) if column not in used]
    layout = Layout(header, needed, identifiers, kinds, columns.score, columns.weight, groups, np.zeros(0))
    if columns.score:
        layout = replace(layout, edges=_first_edges(layout, pieces, groups))
    merged_columns = replace(columns, score=columns.score and _SCORE, weight=columns.weight and _WEIGHT)
    for _ in range(MOST_PASSES):
        table, entries, traces = _merge(spread(tally, layout, pieces), layout, len(pieces))
        predictions, rule = read_predictions(table, merged_columns, groups)
        predictions = replace(predictions, squares=entries["squares"].to_numpy())
        bound, coarse = _auc_error(predictions, entries)
        if groups.top_k or groups.approval_rate:
            assert predictions.decision is not None
            coarse |= (predictions.decision % 1 > 0) & entries["is_wide"].to_numpy()
        if not coarse.any():
            break
        layout = replace(layout, edges=_finer(layout.edges, entries[coarse]))
    table.notes = list(dict.fromkeys([*header.notes, *table.notes]))
    if bound:
        table.note(
            f"scores were counted in {len(layout.edges):,} bands, so each AUC is within {bound:.1e} of the exact one."
        )
    copies = traced_copies(traces, table, predictions, entries.index)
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


def _first_edges(layout: Layout, pieces: list[Piece], groups: Groups) -> np.ndarray:
    """Bands of about equal size, which also part at the threshold and at the calibration curve's edges."""
    found = list(spread(score_quantiles, replace(layout, quantiles=max(16 * BANDS // len(pieces), 64)), pieces))
    scores, shares = (
        np.concatenate([one for one, _ in found]),
        np.concatenate([np.full(len(one), rows / len(one)) for one, rows in found]),
    )
    edges = np.quantile(
        scores, np.linspace(0, 1, 2 * BANDS if len(scores) < BANDS else BANDS), weights=shares, method="inverted_cdf"
    )
    values, repeats = np.unique(edges, return_counts=True)
    # A score that many rows share gets a band of its own.
    above = np.nextafter([*values[repeats > 1], *EDGES], np.inf)
    return np.unique([*values, *above, 0.0, DEFAULT_THRESHOLD if groups.threshold is None else groups.threshold])


def _merge(tallies: Iterable[Tally], layout: Layout, count: int) -> tuple[Table, pd.DataFrame, Traces]:
    """A table with one row an entry, and the entries' sums. A row's score is the mean of its band."""
    numbers: dict[tuple[str, ...], int] = {}
    kinds, frames, witnesses = [], [], []
    traces: Traces = {}
    with progress("counting, pieces", count) as advance:
        for one in tallies:
            known = len(numbers)
            spelled = one.kinds.cells.astype("str").fillna("").itertuples(index=False, name=None)
            number = np.array([numbers.setdefault(kind, len(numbers)) for kind in spelled])
            refuse_too_many_kinds(len(numbers), layout)
            distinct, first = np.unique(number, return_index=True)
            kinds.append(one.kinds.take(first[distinct >= known]))
            frames.append(one.entries.set_axis(_renumbered(one.entries.index.to_numpy(), number)))
            traced = {
                name: rows.assign(entry=_renumbered(rows["entry"].to_numpy(), number))
                for name, rows in one.traces.items()
            }
            traces = join_traces(traces, traced)
            if sum(map(len, frames)) > 3 * len(frames[0]):
                frames = [pd.concat(frames).groupby(level=0).agg(SUMS)]
            witnesses.append(one.witnesses)
            advance()
    refuse_different_readings(witnesses, layout.numbers)
    entries = pd.concat(frames).groupby(level=0).agg(SUMS)
    kind, entries["band"] = np.divmod(entries.index.to_numpy(), 1 << BAND_BITS)
    bands = entries.groupby("band").agg(SUMS).loc[entries["band"]].set_axis(entries.index)
    entries["is_wide"] = bands["low"] < bands["high"]
    table = join_tables(kinds).take(kind)
    table.counts = entries["count"].to_numpy()
    table.cells[_SCORE] = (
        (bands["mass"] / bands["weight"]).fillna(bands["low"]).clip(bands["low"], bands["high"]).to_numpy()
    )
    table.cells[_WEIGHT] = entries["weight"].to_numpy()
    return table, entries, traces


def _renumbered(keys: np.ndarray, number: np.ndarray) -> np.ndarray:
    """A piece's keys, with its own numbers for the kinds replaced by the shared ones."""
    kind, band = np.divmod(keys, 1 << BAND_BITS)
    return (number[kind] << BAND_BITS) + band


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


def _finer(edges: np.ndarray, entries: pd.DataFrame) -> np.ndarray:
    low, high = entries["low"].to_numpy(), entries["high"].to_numpy()
    between = np.linspace(low, high, int(np.clip(4 * BANDS // len(entries), 3, 4_096))).ravel()
    return np.unique(np.concatenate([edges, between, np.nextafter(low, np.inf), np.nextafter(high, np.inf)]))
