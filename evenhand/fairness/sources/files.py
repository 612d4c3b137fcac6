"""A file or a folder as the source of an audit: read whole if it is small, and otherwise chunk by chunk."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from evenhand.core import config, ownership, storage
from evenhand.core.errors import InputError
from evenhand.core.model_store import MANIFEST_FILE, PREDICTIONS_FILE
from evenhand.core.options import names_in
from evenhand.data.columns.conditions import filtered
from evenhand.data.columns.labels import Task
from evenhand.data.columns.numbers import with_floats
from evenhand.data.copies import Copies
from evenhand.data.frames import TEXT
from evenhand.data.io.chunks import Chunk, are_small, file_hashes, find_chunks, joint_digest, read_chunk, read_whole
from evenhand.data.io.joining import join_tables
from evenhand.data.io.reader import refuse_idle_options
from evenhand.data.repeats import refuse_repeated_files
from evenhand.data.table import Table
from evenhand.fairness.analysis import AuditRows, analyses_of
from evenhand.fairness.inputs.columns import with_defaults
from evenhand.fairness.inputs.repaired import MARK_COLUMN, as_repaired, marked_as_repaired
from evenhand.fairness.metrics.catalogue import OF_ROWS
from evenhand.fairness.results import Repaired
from evenhand.fairness.rules import parse_rule
from evenhand.fairness.sources.chunks import ChunkSource, irregularity
from evenhand.fairness.sources.table import Origin, TableSource
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.fairness.verdict import always
from evenhand.messages.audits import divided_as_trained, favourable_as_trained, needs_all_rows
from evenhand.messages.doubts import named_groups_left_behind, no_success, weights_left_behind
from evenhand.messages.notice import Notice, option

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
        spec, notes = as_trained(path, trained, spec)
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
        required = [name for one in spec.require for name in parse_rule(one.rule).metrics]
        needs = {
            "--against": self.against,
            option("person"): spec.person,
            **{option(key): analysis.counted_by(first, spec) is None for key, analysis in analyses_of(spec)},
            "a score for each class": _class_scores(first),
            "a plug-in metric of numbers": spec.task == "regression" and spec.plug_in_metrics,
            **{name: spec.task == "regression" for name in (*spec.metrics, *required) if name in OF_ROWS},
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
    table = join_tables(tables, needed)
    if path.is_dir() and spec.period:
        refuse_repeated_files(table, _telling_columns(table, tables, spec))
    return table


def _telling_columns(whole: Table, parts: list[Table], spec: AuditSpec) -> list[str]:
    """Those that a row keeps when it is exported again. It may get its label, and the export's own stamp."""
    common = [name for name in whole.cells if all(part.find(name) for part in parts)]
    read, label = set(map(whole.find, (*spec.needed(), "year"))), whole.find(spec.label or DEFAULT_COLUMNS["label"])

    def varies(name: str) -> bool:
        return any(part.cells[part.column(name)].astype(TEXT).nunique() > 1 for part in parts)

    return [name for name in common if name != label and (name in read or varies(name))]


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


# What the model beside a preds.csv says about auditing it.

BESIDE_PREDICTIONS = (MANIFEST_FILE, "report.json", "search.json")


class _Repair(BaseModel):
    warning: str | None = None


class Trained(BaseModel):
    """These keys of model.json. preds.csv has too few columns to show the `copies`, or those `like_weights`."""

    task: Task = "classification"
    favourable: int | None = None
    copies: Copies | None = None
    like_weights: list[str] = []
    repair: _Repair | None = None
    divided_by: dict[Literal["within", "period", "every", "dates"], Any] = {}
    has_named_groups: bool = False

    def groups_left_behind(self, spec: AuditSpec) -> list[Notice]:
        return (
            [named_groups_left_behind()]
            if self.has_named_groups and not (spec.columns_of_named_groups or spec.exclude_undefined)
            else []
        )

    def doubts(self, spec: AuditSpec) -> list[Notice]:
        found = [no_success(self.repair.warning)] if self.repair and self.repair.warning else []
        found += self.groups_left_behind(spec)
        return found + [weights_left_behind(name) for name in self.like_weights if spec.weight is None]


def is_of_a_model(path: Path) -> bool:
    stored = storage.json_in(path.with_name(MANIFEST_FILE)) if path.name == PREDICTIONS_FILE else {}
    return isinstance(versions := stored.get("versions"), dict) and "evenhand" in versions


def read_trained(path: Path) -> Trained:
    if not is_of_a_model(path):
        return Trained()
    manifest = path.with_name(MANIFEST_FILE)
    return config.parse(Trained, storage.json_in(manifest), f"{manifest} is damaged")


def repaired_beside(path: Path, spec: AuditSpec) -> Repaired | None:
    """For a preds.csv, under any name, in the folder of a model that `repair` or the search corrected."""
    audited = spec.decision or (spec.score if spec.decision_rules or spec.task == "regression" else None)
    if audited not in (None, "y_pred", "y_score") or not (path.is_file() and path.with_name(MANIFEST_FILE).is_file()):
        return None
    record = storage.json_in(path.with_name("report.json")).get("repair") or {}
    is_repaired = (
        record.get("statement") or storage.json_in(path.with_name("search.json")).get("delivered") == "repaired"
    )
    if record.get("caveat") == "" or not (is_repaired and ownership.is_as_written(path, PREDICTIONS_FILE)):
        return None
    return as_repaired(bool(record.get("uses_attribute")))


def record_divisions(folder: Path, spec: AuditSpec, table: Table) -> None:
    """Add to a model's manifest how its audit divided the rows of the preds.csv beside it."""
    divided_by = spec.model_dump(include={"within", "period", "every"}, exclude_defaults=True)
    divided_by |= {"dates": table.options.dates} if spec.period and table.options.dates else {}
    if divided_by or spec.groups:
        added = {"divided_by": divided_by, "has_named_groups": bool(spec.groups)}
        storage.write_json(folder / MANIFEST_FILE, storage.json_in(folder / MANIFEST_FILE) | added)


def as_trained(path: Path, trained: Trained, spec: AuditSpec) -> tuple[AuditSpec, list[Notice]]:
    """The spec with what training stated and it leaves open, and a note on each such thing."""
    return _with_trained_divisions(path, trained, *_with_trained_favourable(path, trained, spec))


def _with_trained_favourable(path: Path, trained: Trained, spec: AuditSpec) -> tuple[AuditSpec, list[Notice]]:
    """The settings with training's `favourable` where they leave it open, and a note if that changed them."""
    # With another positive value, a decision of 1 no longer means what it did.
    is_open = spec.favourable is None and spec.positive is None and spec.positive_decision is None
    if not is_open or trained.favourable not in (0, 1):
        return spec, []
    note = favourable_as_trained(trained.favourable, str(path.with_name(MANIFEST_FILE)))
    return spec.changed(favourable=trained.favourable), [note]


def _with_trained_divisions(
    path: Path, trained: Trained, spec: AuditSpec, notes: list[Notice]
) -> tuple[AuditSpec, list[Notice]]:
    """With training's strata and periods, unless the user names others or none. Their total could hide a breach."""
    stated = spec.model_fields_set | ({"every"} if "period" in spec.model_fields_set else set())
    keys = {str(key): value for key, value in trained.divided_by.items() if key not in stated}
    manifest = str(path.with_name(MANIFEST_FILE))
    taken = [
        divided_as_trained(key, names_in(value), manifest) for key, value in keys.items() if key in ("within", "period")
    ]
    return spec.changed(**keys), [*notes, *taken]
