"""Copies among an audit's rows."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from evenhand.data.arrays import INDEX_COLUMN
from evenhand.data.copies import (
    FEWEST_PATTERNS,
    ROW_COLUMN,
    Copies,
    Recurring,
    Roles,
    find_recurring,
    fingerprints,
    identifier_columns,
    repeated_identifier,
    repeated_throughout,
)
from evenhand.data.frames import TEXT
from evenhand.data.table import Table, column_key, table_of
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.blocks import by_blocks
from evenhand.messages import audits as notices


def find_copies(table: Table, predictions: Predictions, used: set[str]) -> Copies | None:
    """`used` names the columns that the audit reads, none of which identifies a row."""
    if predictions.person is not None:
        return None
    found = [_of_identifier(table, name, predictions) for name in _repeating_identifiers(table, used)]
    figures = predictions.figures
    if figures is not None and _are_repeated_scores(figures, predictions.count):
        found.append(repeated_throughout(fingerprints(_answers(predictions), figures), predictions.count))
    copies = max(filter(None, found), key=lambda one: one.most, default=None)
    if copies:
        table.note(notices.copied_rows(copies.evidence))
    return copies


def _repeats(column: pd.Series) -> bool:
    # A cell that holds a list can't be hashed, and is no identifier.
    if pd.api.types.infer_dtype(column) == "mixed":
        return False
    return not (_are_distinct_whole_numbers(column) or column.is_unique)


def _are_distinct_whole_numbers(column: pd.Series) -> bool:
    """Most identifiers are, and as numbers that takes a tenth of the time to see."""
    if not isinstance(column.dtype, pd.StringDtype) or column.hasnans:
        return False
    try:
        return bool(pd.Index(pa.array(column).cast(pa.int64()).to_numpy()).is_unique)
    except pa.ArrowInvalid:
        return False


def _of_identifier(table: Table, name: str, predictions: Predictions) -> Copies | None:
    identifier = table.cells[name]
    answers = _answers(predictions)
    if column_key(name) == ROW_COLUMN:
        # One person's row may have been scored several times, so only what describes the person must agree.
        outcomes = [predictions.label] if predictions.task == "regression" and predictions.label is not None else []
        copies = repeated_identifier(repr(name), identifier, fingerprints(_people(predictions), *outcomes))
        copies = copies or repeated_throughout(fingerprints(identifier, answers))
        if not copies:
            table.note(notices.row_numbers_repeat(name))
        return copies
    # A table of counts, expanded, has one identifier for each kind of row, and its rows are different people.
    if 2 * len(pd.unique(answers)) > identifier.nunique():
        return None
    content = answers if predictions.figures is None else fingerprints(answers, predictions.figures)
    if predictions.query is not None or predictions.task == "regression":
        # One person has another score in each list, and other pay in each year, and is no further evidence for that.
        content = fingerprints(*_groups(predictions))
    return repeated_identifier(name if name == INDEX_COLUMN else repr(name), identifier, content)


def _are_repeated_scores(score: np.ndarray, count: np.ndarray | None) -> bool:
    """A quick look that rules out nearly every table: the highest and lowest scores occur only once."""
    ends = [score == end for end in (score.min(), score.max())]
    occurrences = [int(at_end.sum() if count is None else count[at_end].sum()) for at_end in ends]
    return math.gcd(*occurrences) > 1 and len(pd.unique(score)) >= FEWEST_PATTERNS


def _groups(predictions: Predictions) -> list[np.ndarray]:
    known = [values.codes for values in predictions.attributes.values()]
    likeliest = [one.chances.argmax(axis=1) for one in predictions.estimated.values()]
    return [*known, *likeliest] or [np.zeros(len(predictions))]


def _people(predictions: Predictions) -> np.ndarray:
    strata = [] if predictions.stratum is None else [predictions.stratum.codes]
    labels = [predictions.label, *(arrays.get("label") for arrays in predictions.classes.values())]
    kinds = [one for one in labels if one is not None and predictions.task == "classification"]
    return fingerprints(*_groups(predictions), *strata, *kinds)


def _answers(predictions: Predictions) -> np.ndarray:
    decisions = [predictions.decision, *(arrays.get("decision") for arrays in predictions.classes.values())]
    return fingerprints(_people(predictions), *(one for one in decisions if one is not None))


def with_copies_as_one(predictions: Predictions, cells: pd.DataFrame) -> Predictions:
    """Rows with the same `cells` as one person. A copy would otherwise confirm whatever its original had suggested."""
    content = fingerprints(*(cells[name].astype(TEXT) for name in sorted(cells)))
    return replace(predictions, person=pd.factorize(content, sort=True)[0])


def telling_cells(table: Table, used: set[str]) -> pd.DataFrame:
    """The columns by which copies are known: the identifiers that repeat, or else all."""
    return table.cells[_repeating_identifiers(table, used) or list(table.cells)]


def _repeating_identifiers(table: Table, used: set[str]) -> list[str]:
    return [name for name in identifier_columns(table) if name not in used and _repeats(table.cells[name])]


def roles_in(table: Table, people: Predictions, spec: AuditSpec) -> Roles:
    """What it takes to tell whether people recur."""
    probabilities = [name for one in spec.estimated.values() for names in one.values() for name in names]
    conditions = [name for one in spec.groups.values() for name in one]
    codes = {name: values.codes for name, values in people.attributes.items()}
    codes |= {name: one.chances.argmax(axis=1) for name, one in people.estimated.items()}
    codes |= {name: members.astype(int) for name, members in people.named.items()}
    outcomes = (people.label, people.decision, people.correct, people.score)
    return Roles(
        groups=codes,
        group_columns=set(map(table.find, (*spec.sensitive, *probabilities, *conditions))),
        outcome=next((one for one in outcomes if one is not None), None),
        outcome_columns=(spec.label, spec.score, spec.decision),
        class_label=spec.label if people.task == "classification" else None,
        used=spec.used(table),
    )


def who_recurs(table: Table, people: Predictions, spec: AuditSpec) -> Recurring | None:
    """Unless the user has said who is who, or the rows are counts or items."""
    if spec.distinct_people or spec.categories_in or people.person is not None or people.count is not None:
        return None
    roles = roles_in(table, people, spec)
    return find_recurring(table, roles) if roles.groups or roles.outcome is not None else None


# Copies among rows that are never in memory together.
#
# Rows are sampled by the hash of an identifier, or of their score. So a row that is in the sample has all its copies
# there too, whichever chunks they lie in.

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
