"""A file or a folder as the source of an audit: read whole if it is small, and otherwise chunk by chunk."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.data.columns.conditions import filtered
from evenhand.data.columns.numbers import with_floats
from evenhand.data.io.chunks import Chunk, are_small, file_hashes, find_chunks, joint_digest, read_chunk, read_whole
from evenhand.data.io.joining import join_tables
from evenhand.data.io.reader import refuse_idle_options
from evenhand.data.table import Table
from evenhand.fairness.analysis import AuditRows, analyses_of
from evenhand.fairness.inputs.columns import with_defaults
from evenhand.fairness.inputs.repaired import MARK_COLUMN, marked_as_repaired
from evenhand.fairness.inputs.trained import read_trained, repaired_beside, with_trained_favourable
from evenhand.fairness.results import Repaired
from evenhand.fairness.settings import DEFAULT_COLUMNS, AuditSpec
from evenhand.fairness.streaming.audit import ChunkSource
from evenhand.fairness.streaming.irregular import irregularity
from evenhand.fairness.tables import Origin, TableSource
from evenhand.fairness.verdict import always
from evenhand.messages.audits import needs_all_rows
from evenhand.messages.notice import option

# A single file is read whole, and so audited exactly, up to this size.
WHOLE_BYTES = 2**30
# Reading a file whole takes about four times its size, so a search reads a larger one than this chunk by chunk.
SEARCHED_WHOLE_BYTES = 2**27


@dataclass(frozen=True)
class FileSource:
    """`against` has an earlier model's predictions. With `in_chunks`, a single file is not read whole either."""

    path: Path
    against: Path | None = None
    in_chunks: bool = False

    def read(self, spec: AuditSpec) -> tuple[AuditRows, AuditSpec]:
        path, trained = self.path, read_trained(self.path)
        if trained.task == "regression" and "task" not in spec.model_fields_set and not spec.decision_rules:
            spec = spec.changed(task=trained.task).checked()
        spec, notes = with_trained_favourable(path, trained, spec)
        doubts = [always(*trained.doubts(spec))]
        origin = Origin(notes=notes, copies=trained.copies, doubts=doubts, repaired=repaired_beside(path, spec))

        may_be_large = path.is_dir() or (path.is_file() and (self.in_chunks or path.stat().st_size > WHOLE_BYTES))
        chunks = find_chunks([path], spec) if may_be_large else []
        need = None
        if len(chunks) > 1 and not are_small(chunks):
            first = refuse_idle_options(read_chunk(chunks[0], spec))
            need = (
                self._need_for_all_rows(spec, first)
                or irregularity(chunks, first, spec)
                or self._need_for_all_rows(with_defaults(first, spec), first)
            )
            if not need:
                origin = replace(origin, repaired=origin.repaired or _marked_chunks(chunks, first, spec))
                return ChunkSource(chunks, first, str(path), origin).read(spec)

        table = refuse_idle_options(_in_memory(path, spec))
        if need:
            table.note(needs_all_rows(need))
        earlier = _in_memory(self.against, spec) if self.against else None
        origin = replace(origin, files=_hashes([table] if earlier is None else [table, earlier]))
        if len(chunks) > 1:
            # The same keys as when the rows are not read into memory.
            origin = replace(origin, files={str(path): joint_digest(table.hashes)} | origin.files, auc_error_bound=0.0)
        return TableSource(table, earlier, origin).read(spec)

    def _need_for_all_rows(self, spec: AuditSpec, first: Table) -> str | None:
        """What, if anything, can't be added up chunk by chunk."""
        needs = {
            "--against": self.against,
            option("person"): spec.person,
            **{option(key): analysis.counted_by(first, spec) is None for key, analysis in analyses_of(spec)},
            "a score for each class": _class_scores(first),
            "a plug-in metric of numbers": spec.task == "regression" and spec.plug_in_metrics,
        }
        return next((name for name, is_asked in needs.items() if is_asked), None)


def _marked_chunks(chunks: list[Chunk], first: Table, spec: AuditSpec) -> Repaired | None:
    """By the first chunk and the last, which have the oldest model's predictions and the newest's."""
    for table in (first, read_chunk(chunks[-1], spec)):
        if table.find(MARK_COLUMN):
            with suppress(InputError):
                rows = filtered(replace(table, notes=[]), spec.filter)[0]
                if found := marked_as_repaired(rows, with_defaults(rows, spec), is_whole=False):
                    return found
    return None


def _in_memory(path: Path, spec: AuditSpec) -> Table:
    is_wide = spec.search and path.is_file() and path.stat().st_size > SEARCHED_WHOLE_BYTES
    if not (path.is_dir() or is_wide):
        return read_whole([path], spec)
    # Parsing lets go of the interpreter, so two chunks can be read at once.
    with ThreadPoolExecutor(2) as readers:
        tables = list(readers.map(partial(_read_compactly, spec), find_chunks([path], spec)))
    class_scores = [name for table in tables for name in _class_scores(table)]
    needed = [*spec.needed(), *class_scores]
    if spec.period:
        # The latest partitions may have no column of labels yet.
        needed.remove(spec.label or DEFAULT_COLUMNS["label"])
    return join_tables(tables, needed)


def _read_compactly(spec: AuditSpec, chunk: Chunk) -> Table:
    table = read_chunk(chunk, spec)
    others = {table.find(name) for name in (*spec.changed(search=[]).needed(), *spec.categorical)}
    return with_floats(table, [name for name in map(table.find, spec.search) if name and name not in others])


def _class_scores(table: Table) -> list[str]:
    return [name for name in table.cells if name.startswith("y_score_")]


def _hashes(tables: list[Table]) -> dict[str, str]:
    """Each table's hash, and then each file's."""
    hashes = {one.name: one.hashes[0] if len(one.hashes) == 1 else joint_digest(one.hashes) for one in tables}
    for table in tables:
        hashes |= file_hashes(table)
    return hashes
