"""Copies among rows that are never in memory together.

Rows are sampled by the hash of an identifier, or of their score. So a row that is in the sample has all its copies
there too, whichever chunks they lie in.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.core.blocks import by_blocks
from evenhand.data.columns.texts import TEXT
from evenhand.data.copies import Copies
from evenhand.data.table import Table, table_of
from evenhand.fairness.inputs.copies import find_copies
from evenhand.fairness.predictions import Predictions
from evenhand.messages import audits as notices

TRACED_ROWS = 20_000
# By identifier column, or None for the score: the `hash`, `score`, `kind` and `band` of the lowest-hashed rows.
Traces = dict[str | None, pd.DataFrame]


def trace(table: Table, identifiers: list[str], score: np.ndarray | None, kind: np.ndarray, band: np.ndarray) -> Traces:
    def sample(hashes: np.ndarray, rows: np.ndarray | None = None) -> pd.DataFrame:
        lowest = _lowest(hashes)
        chosen = lowest if rows is None else rows[lowest]
        scores = 0.0 if score is None else score[chosen]
        return pd.DataFrame({"kind": kind[chosen], "band": band[chosen], "score": scores, "hash": hashes[lowest]})

    traces: Traces = {} if score is None else {None: sample(by_blocks(pd.util.hash_array, score))}
    for name in identifiers:
        if found := table.find(name):
            column = table.cells[found]
            known = (column.notna() & (column != "")).to_numpy(dtype=bool)
            traces[name] = sample(_hashes(column[known]), np.flatnonzero(known))
    return traces


def _hashes(identifier: pd.Series) -> np.ndarray:
    """The same for a whole number in every type that a file may hold it in."""
    try:
        return pd.util.hash_array(pa.array(identifier).cast(pa.int64()).to_numpy())
    except pa.ArrowException:
        return pd.util.hash_array(identifier.astype(TEXT).to_numpy(dtype=object), categorize=False)


def _lowest(hashes: np.ndarray) -> np.ndarray:
    """The positions of the lowest hashes."""
    if len(hashes) <= TRACED_ROWS:
        return np.arange(len(hashes))
    # Hashes are spread evenly, so enough of them nearly always lie under this limit.
    limit = min(2**64 * 2 * TRACED_ROWS // len(hashes), 2**64 - 1)
    candidates = np.flatnonzero(hashes <= np.uint64(limit))
    if len(candidates) <= TRACED_ROWS:
        candidates = np.arange(len(hashes))
    return candidates[np.argpartition(hashes[candidates], TRACED_ROWS)[:TRACED_ROWS]]


def join_traces(one: Traces, other: Traces) -> Traces:
    joined = {name: pd.concat([one.get(name), rows], ignore_index=True) for name, rows in other.items()}
    return one | {name: rows.iloc[_lowest(rows["hash"].to_numpy())] for name, rows in joined.items()}


def _entry_keys(rows: pd.DataFrame) -> np.ndarray:
    return (rows["kind"].to_numpy(dtype=np.int64) << 32) + rows["band"].to_numpy()


def traced_copies(traces: Traces, table: Table, predictions: Predictions, entries: pd.DataFrame) -> Copies | None:
    """`predictions` has one row for each of the `entries`. What is found is noted on `table`."""
    found = []
    keys = pd.Index(_entry_keys(entries))
    for name, rows in traces.items():
        if len(rows) == TRACED_ROWS:
            # Some rows with the highest hash may have been left out.
            rows = rows[rows["hash"] < rows["hash"].max()]
        if rows.empty:
            continue
        sample = replace(predictions.take(keys.get_indexer(_entry_keys(rows))), count=None)
        if sample.figures is not None:
            sample = replace(sample, score=rows["score"].to_numpy())
        identifier = pd.DataFrame({} if name is None else {name: rows["hash"].to_numpy()})
        if copies := find_copies(table_of(identifier, table.name), sample, set()):
            found.append(Copies(copies.most, f"in a sample, {copies.evidence}"))
    copies = max(found, default=None)
    if copies:
        table.note(notices.copied_rows(copies.evidence))
    return copies
