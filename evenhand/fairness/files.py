"""Auditing a file or a folder: in memory if it is small, and otherwise chunk by chunk."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.data.columns.conditions import filtered
from evenhand.data.columns.numbers import with_floats
from evenhand.data.io.chunks import Chunk, are_small, file_hashes, find_chunks, joint_digest, read_chunk, read_whole
from evenhand.data.io.joining import join_tables
from evenhand.data.io.reader import refuse_idle_options
from evenhand.data.table import Table
from evenhand.fairness.inputs.columns import DEFAULT_COLUMNS, Columns, with_defaults
from evenhand.fairness.inputs.repaired import MARK_COLUMN, marked_as_repaired
from evenhand.fairness.inputs.trained import read_trained, repaired_beside, with_trained_favourable
from evenhand.fairness.results import Repaired, Report
from evenhand.fairness.settings import Groups
from evenhand.fairness.streaming.audit import audit_chunks
from evenhand.fairness.streaming.irregular import irregularity
from evenhand.fairness.tables import Origin, audit_table
from evenhand.fairness.verdict import always
from evenhand.messages.audits import needs_all_rows

# A single file is read whole, and so audited exactly, up to this size.
WHOLE_BYTES = 2**30
# Reading a file whole takes about four times its size, so a search reads a larger one than this chunk by chunk.
SEARCHED_WHOLE_BYTES = 2**27


def audit_files(
    path: Path, columns: Columns, groups: Groups, against: Path | None, *, in_chunks: bool = False
) -> Report:
    trained = read_trained(path)
    if trained.task == "regression" and "task" not in groups.model_fields_set and not groups.decision_rules:
        groups = groups.model_copy(update={"task": trained.task})
    groups, notes = with_trained_favourable(path, trained, columns, groups)
    origin = Origin(notes=notes, copies=trained.copies, doubts=[always(*trained.doubts(columns))])
    origin = replace(origin, repaired=repaired_beside(path, columns, groups))
    return _audit_files(path, columns, groups, against, origin, in_chunks)


def _audit_files(
    path: Path, columns: Columns, groups: Groups, against: Path | None, origin: Origin, in_chunks: bool
) -> Report:
    may_be_large = path.is_dir() or (path.is_file() and (in_chunks or path.stat().st_size > WHOLE_BYTES))
    chunks = find_chunks([path], groups) if may_be_large else []
    is_large = len(chunks) > 1 and not are_small(chunks)
    need = None
    if is_large:
        first = read_chunk(chunks[0], groups)
        refuse_idle_options(first)
        need = _need_for_all_rows(columns, groups, against, first) or irregularity(chunks, first, columns, groups)
        if not need:
            need = _need_for_all_rows(with_defaults(first, columns, groups), groups, against, first)
        if not need:
            origin = replace(origin, repaired=origin.repaired or _marked_chunks(chunks, first, columns, groups))
            return audit_chunks(chunks, columns, groups, first, str(path), origin)

    table = refuse_idle_options(_in_memory(path, columns, groups))
    if need:
        table.note(needs_all_rows(need))
    earlier = _in_memory(against, columns, groups) if against else None
    files = _hashes([table] if earlier is None else [table, earlier])
    if len(chunks) <= 1:
        return audit_table(table, columns, groups, earlier, replace(origin, files=files))
    # The same keys as when the rows are not read into memory.
    files = {str(path): joint_digest(table.hashes)} | files
    return audit_table(table, columns, groups, earlier, replace(origin, files=files, auc_error_bound=0.0))


def _marked_chunks(chunks: list[Chunk], first: Table, columns: Columns, groups: Groups) -> Repaired | None:
    """By the first chunk and the last, which have the oldest model's predictions and the newest's."""
    for table in (first, read_chunk(chunks[-1], groups)):
        if table.find(MARK_COLUMN):
            with suppress(InputError):
                rows = filtered(replace(table, notes=[]), groups.filter)[0]
                if found := marked_as_repaired(rows, with_defaults(rows, columns, groups), is_whole=False):
                    return found
    return None


def _need_for_all_rows(columns: Columns, groups: Groups, against: Path | None, first: Table) -> str | None:
    """What, if anything, can't be added up chunk by chunk."""
    needs = {
        "--against": against,
        "--person": columns.person,
        "--query": columns.query,
        "--adjust-for": columns.adjust_for,
        "--search": columns.search,
        "--period": columns.period,
        "--estimated": columns.estimated,
        "a score for each class": _class_scores(first),
        "a plug-in metric of numbers": groups.task == "regression" and groups.plug_in_metrics,
    }
    return next((name for name, is_asked in needs.items() if is_asked), None)


def _in_memory(path: Path, columns: Columns, groups: Groups) -> Table:
    is_wide = columns.search and path.is_file() and path.stat().st_size > SEARCHED_WHOLE_BYTES
    if not (path.is_dir() or is_wide):
        return read_whole([path], groups)
    # Parsing lets go of the interpreter, so two chunks can be read at once.
    with ThreadPoolExecutor(2) as readers:
        tables = list(readers.map(partial(_read_compactly, columns, groups), find_chunks([path], groups)))
    class_scores = [name for table in tables for name in _class_scores(table)]
    needed = [*columns.needed(groups), *class_scores]
    if columns.period:
        # The latest partitions may have no column of labels yet.
        needed.remove(columns.label or DEFAULT_COLUMNS["label"])
    return join_tables(tables, needed)


def _read_compactly(columns: Columns, groups: Groups, chunk: Chunk) -> Table:
    table = read_chunk(chunk, groups)
    others = {table.find(name) for name in (*replace(columns, search=[]).needed(groups), *columns.categorical)}
    return with_floats(table, [name for name in map(table.find, columns.search) if name and name not in others])


def _class_scores(table: Table) -> list[str]:
    return [name for name in table.cells if name.startswith("y_score_")]


def _hashes(tables: list[Table]) -> dict[str, str]:
    """Each table's hash, and then each file's."""
    hashes = {one.name: one.hashes[0] if len(one.hashes) == 1 else joint_digest(one.hashes) for one in tables}
    for table in tables:
        hashes |= file_hashes(table)
    return hashes
