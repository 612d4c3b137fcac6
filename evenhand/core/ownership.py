"""A command replaces only what Evenhand wrote and nobody has edited since, and never another run's decisions.

It knows by a record of hashes, which lies beside the outputs and so moves with them. A command claims its paths before
it starts to work, writes drafts, and replaces all its outputs together at the end, when it looks at them once more.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from evenhand.core import storage, version_control
from evenhand.core.console import is_stream
from evenhand.core.errors import InputError, listing

RECORD_FORMAT = 1
# Beside single files, with a record for each. Git is told to ignore it, by a rule within it.
RECORDS = ".evenhand"
# Two kinds of single file that hold people's rows. Any other word names a kind that holds none.
DECISIONS, EXCERPTS = "decisions", "excerpts"
# Gives a hash of the model and the rows behind some decisions, once they are written.
RunKey = Callable[[], str]


class _Version(TypedDict):
    kind: str
    sha256: str
    run: NotRequired[str]


class _FileRecord(storage.Versioned):
    """The file as it was last written, and as it was before, in case a kill came between the record and the file."""

    versions: list[_Version]


class _FolderRecord(storage.Versioned):
    files: dict[str, str]
    run: NotRequired[str]


class Output(NamedTuple):
    """A single file, which only another of the same `kind` replaces."""

    path: Path
    kind: str


@dataclass(frozen=True)
class FolderKind:
    """What a command leaves in a folder, as patterns of names.

    Those with people's `rows` are kept out of git. If they `are_decisions`, another run's don't replace them.
    A folder that `is_one_table` gets no file but its parts, since a reader may take every one.
    """

    name: str
    files: Collection[str]
    rows: Collection[str] = ()
    are_decisions: bool = False
    is_one_table: bool = False

    def record_of(self, out: Path) -> Path:
        return _record_of(out) if self.is_one_table else out / f".evenhand-{self.name}.json"


class _FileDraft(NamedTuple):
    output: Output
    scratch: Path
    version: _Version

    @property
    def target(self) -> Path:
        return self.output.path.resolve()


class _FolderDraft(NamedTuple):
    out: Path
    kind: FolderKind
    inputs: Sequence[Path]
    scratch: Path
    record: _FolderRecord


@dataclass
class _Drafts:
    force: bool
    cleanup: ExitStack
    files: list[_FileDraft] = field(default_factory=list)
    folders: list[_FolderDraft] = field(default_factory=list)


_DRAFTS: ContextVar[_Drafts | None] = ContextVar("drafts", default=None)


@contextmanager
def together(*, force: bool = False) -> Iterator[None]:
    """All that is drafted within takes its place at the end, or none of it does. An inner block joins the outer."""
    with _drafts(force):
        yield


@contextmanager
def apart() -> Iterator[None]:
    """What is drafted within takes its place at the end of this block, and stays even if an outer one fails."""
    outer = _DRAFTS.get()
    with ExitStack() as stack:
        stack.callback(_DRAFTS.reset, _DRAFTS.set(None))
        stack.enter_context(_drafts(bool(outer and outer.force)))
        yield


@contextmanager
def _drafts(force: bool = False) -> Iterator[_Drafts]:
    if outer := _DRAFTS.get():
        yield outer
        return
    with ExitStack() as cleanup:
        drafts = _Drafts(force, cleanup)
        cleanup.callback(_DRAFTS.reset, _DRAFTS.set(drafts))
        yield drafts
        _replace_all(drafts)


def protect_inputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """An input that is a folder stands for all that is in it, or will be."""
    storage.refuse_overwriting(outputs, inputs)
    for folder in filter(Path.is_dir, inputs):
        storage.refuse_overwriting(outputs, [], folder)


def claim_files(outputs: Sequence[Output], inputs: Sequence[Path], *, force: bool = False) -> None:
    """Refuse now whatever is sure to be refused at the end. Whose decisions these are is known only then."""
    protect_inputs([output.path for output in outputs], inputs)
    with _drafts(force) as drafts:
        for output in outputs:
            if is_stream(output.path) or storage.is_scratch(output.path):
                continue
            _refuse_place(output.path, drafts.force)
            if drafts.force:
                continue
            # A clone has a committed output without its record, and may be about to write the very same.
            if (earlier := _earlier_version(output.path)) or not _is_committed(output.path):
                _refuse_loss(output, earlier)


def is_unedited(path: Path) -> bool:
    """Whether Evenhand wrote this single file as it is."""
    return _earlier_version(path) is not None


def is_as_written(path: Path, name: str) -> bool:
    """Whether this file is, unedited, what a command wrote into the same folder under that name."""
    records = (storage.json_in(record).get("files") for record in path.parent.glob(".evenhand-*.json"))
    hashes = {files.get(name) for files in records if isinstance(files, dict)} - {None}
    return bool(hashes) and path.is_file() and storage.file_digest(path) in hashes


def record_written(output: Output) -> None:
    """For a file that a stage has just written."""
    version = _Version(kind=output.kind, sha256=storage.file_digest(output.path))
    _write_record(output.path, _FileRecord(format=RECORD_FORMAT, versions=[version]))


@contextmanager
def draft(output: Output, run: RunKey | None = None) -> Iterator[Path]:
    """Yield the path to write in the output's stead. A stream can't wait, and a scratch folder is a draft already."""
    if is_stream(output.path) or storage.is_scratch(output.path):
        yield output.path
        return
    with _drafts() as drafts, storage.faults_named(output.path):
        nearest = next(filter(Path.is_dir, output.path.resolve().parents))
        scratch = drafts.cleanup.enter_context(storage.scratch_in(nearest)) / output.path.name
        yield scratch
        version = _Version(kind=output.kind, sha256=storage.file_digest(scratch))
        if run:
            version["run"] = run()
        drafts.files.append(_FileDraft(output, scratch, version))


def write_text(output: Output, text: str) -> None:
    with draft(output) as path:
        storage.write_text(path, text)


@contextmanager
def claim_folder(out: Path, kind: FolderKind, inputs: Sequence[Path], run: RunKey | None = None) -> Iterator[Path]:
    """Yield a scratch folder, whose files then take the place of all that an earlier run left in `out`."""
    protect_inputs([out], inputs)
    _refuse_file_as_parent(out)
    with _drafts() as drafts:
        _refuse_stage_output(out, drafts.force)
        scratch = drafts.cleanup.enter_context(storage.scratch_for(out))
        _earlier_files(out, kind, [], inputs, drafts.force)
        yield scratch
        hashes = {name: storage.file_digest(scratch / name) for name in storage.file_names(scratch)}
        record = _FolderRecord(format=RECORD_FORMAT, files=hashes)
        if run:
            record["run"] = run()
        if not kind.is_one_table:
            storage.write_json(kind.record_of(scratch), record)
        drafts.folders.append(_FolderDraft(out, kind, inputs, scratch, record))


def _replace_all(drafts: _Drafts) -> None:
    """Anything may have changed during the work, so all is looked at again before the first file moves."""
    leftovers = [_check_folder(one, drafts.force) for one in drafts.folders]
    records = {one.target: _check_file(one, drafts.force) for one in drafts.files}

    for one in drafts.files:
        if one.output.kind in (DECISIONS, EXCERPTS):
            version_control.keep_out_of_git(
                one.target.parent, version_control.git_pattern(one.target.name), [one.target.name]
            )
    for folder in drafts.folders:
        _ignore_rows(folder)
    for target, versions in records.items():
        _write_record(target, _FileRecord(format=RECORD_FORMAT, versions=versions))

    with ExitStack() as undo:
        # The largest goes last, since the last needs no way back.
        files_by_size = sorted(drafts.files, key=lambda one: one.scratch.stat().st_size)
        for one in files_by_size:
            with storage.faults_named(one.output.path):
                _replace_file(one, undo if drafts.folders or one is not files_by_size[-1] else None)
        for folder, names in zip(drafts.folders, leftovers, strict=True):
            storage.move_in(folder.scratch, folder.out, names)
            if folder.kind.is_one_table:
                _write_record(folder.out, folder.record)
        undo.pop_all()


def _ignore_rows(folder: _FolderDraft) -> None:
    out = folder.out.resolve()
    place, prefix = (out.parent, f"{out.name}/") if folder.kind.is_one_table else (out, "")
    for pattern in folder.kind.rows:
        names = [prefix + name for name in _matching(folder.record["files"], [pattern])]
        version_control.keep_out_of_git(place, version_control.git_pattern(prefix) + pattern, names)


def _record_of(path: Path) -> Path:
    target = path.resolve()
    return target.parent / RECORDS / f"{storage.sha256(os.fsencode(target.name))[:16]}.json"


def _write_record(path: Path, content: storage.Versioned) -> None:
    """It is this copy's own: neither git nor a stage's dependency sees it."""
    record = _record_of(path)
    with suppress(FileExistsError):
        record.parent.mkdir(parents=True)
        # Whoever may write outputs here may record them. Some file systems have no modes.
        with suppress(OSError):
            shutil.copymode(record.parent.parent, record.parent)
    version_control.add_ignore_rules(record.with_name(".gitignore"), ["*"])
    if (project := version_control.project_around(record)) and version_control.is_read_by_a_stage(record):
        version_control.add_ignore_rules(project / ".dvcignore", [f"{RECORDS}/"])
    storage.write_json(record, content)


def _replace_file(new: _FileDraft, undo: ExitStack | None) -> None:
    if undo and new.target.exists():
        earlier = new.scratch.with_name(".earlier")
        shutil.copy2(new.target, earlier)
        undo.callback(earlier.replace, new.target)
    elif undo:
        undo.callback(new.target.unlink, missing_ok=True)
    storage.keep_mode(new.target, new.scratch)
    new.scratch.replace(new.target)


def _check_file(new: _FileDraft, force: bool) -> list[_Version]:
    """The versions to record."""
    output, target = new.output, new.target
    _refuse_place(output.path, force)
    if target.is_file() and storage.file_digest(target) == new.version["sha256"]:
        return [new.version]
    earlier = _earlier_version(target)
    if not force:
        _refuse_loss(output, earlier)
        if earlier and earlier["kind"] == DECISIONS and not _is_same_run(earlier, new.version):
            raise _another_runs(output.path)
        if output.kind in (DECISIONS, EXCERPTS):
            version_control.refuse_tracked(target.parent, target.name)
    return [new.version, earlier] if earlier else [new.version]


def _recorded_versions(path: Path) -> list[_Version]:
    return _read_record(_record_of(path), _FileRecord)["versions"] if path.is_file() else []


def _earlier_version(path: Path) -> _Version | None:
    """What is at the path, if that is ours and unedited."""
    versions = _recorded_versions(path)
    digest = storage.file_digest(path) if versions else None
    return next((one for one in versions if one["sha256"] == digest), None)


def _refuse_loss(output: Output, earlier: _Version | None) -> None:
    path = output.path
    if not path.exists() or _is_empty(path):
        return
    if earlier is None:
        raise _would_lose(path, _EDITED if _recorded_versions(path) else _UNKNOWN)
    if earlier["kind"] != output.kind:
        raise _would_lose(path, f"it is an output of another kind ({earlier['kind']})")


def _is_committed(path: Path) -> bool:
    target = path.resolve()
    return target.is_file() and bool(version_control.tracked(target.parent, version_control.git_pattern(target.name)))


def _check_folder(new: _FolderDraft, force: bool) -> list[str]:
    """The names that the new files replace or clear away."""
    out, kind = new.out, new.kind
    earlier = _earlier_files(out, kind, new.record["files"], new.inputs, force)
    record = _read_record(kind.record_of(out), _FolderRecord)
    if force or not kind.are_decisions or _hashes_of_rows(record, kind) == _hashes_of_rows(new.record, kind):
        return earlier
    at_stake = next(_matching(earlier, kind.rows), None)
    if at_stake and not _is_same_run(record, new.record):
        raise _another_runs(out / at_stake)
    for name in _matching(new.record["files"], kind.rows):
        version_control.refuse_tracked(out.resolve(), name)
    return earlier


def _earlier_files(
    out: Path, kind: FolderKind, written: Iterable[str], inputs: Sequence[Path], force: bool
) -> list[str]:
    """The names of an earlier run's files, once it is sure that nothing else is in the way of the new ones."""
    hashes = _read_record(kind.record_of(out), _FolderRecord)["files"]
    inside = [name for name in hashes if not Path(name).is_absolute() and ".." not in Path(name).parts]
    earlier = {name for name in inside if (out / name).is_file() and storage.file_digest(out / name) == hashes[name]}
    present = (path.relative_to(out).as_posix() for pattern in kind.files for path in out.glob(pattern))
    needed = sorted({*present, *written})
    # One at a time: two of a folder's files may be links to the same content, as in DVC's cache.
    for name in {*needed, *earlier}:
        protect_inputs([out / name], [path for path in inputs if not path.is_dir()])
    for name in needed:
        _refuse_impossible(out / name)
    theirs = [name for name in needed if name not in earlier and os.path.lexists(out / name)]
    if not force and (lost := [name for name in theirs if not _is_empty(out / name)]):
        first, *others = lost
        reason = _EDITED if first in hashes else _UNKNOWN
        raise _would_lose(out / first, f"{reason}. So would {listing(others)}" if others else reason)
    return sorted({*earlier, *theirs})


def _hashes_of_rows(record: _FolderRecord, kind: FolderKind) -> dict[str, str]:
    return {name: record["files"][name] for name in _matching(record["files"], kind.rows)}


def _matching(names: Iterable[str], patterns: Collection[str]) -> Iterator[str]:
    return (name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))


def _is_same_run(one: Mapping[str, object], other: Mapping[str, object]) -> bool:
    return "run" in one and one["run"] == other.get("run")


def _read_record(path: Path, kind: type[storage.V]) -> storage.V:
    """One that is damaged, as by a conflict in git, vouches for nothing. One from a later release is refused."""
    try:
        return storage.read_versioned(path, RECORD_FORMAT, kind)
    except InputError:
        if storage.json_in(path).get("format", RECORD_FORMAT) > RECORD_FORMAT:
            raise
        return storage.of_kind({"format": RECORD_FORMAT, "files": {}, "versions": []}, kind, path)


def _is_empty(path: Path) -> bool:
    """As `mktemp` leaves it: there is nothing to lose."""
    return path.is_file() and path.stat().st_size == 0


def _refuse_place(path: Path, force: bool) -> None:
    _refuse_impossible(path)
    _refuse_stage_output(path, force)


def _refuse_stage_output(path: Path, force: bool) -> None:
    if not force and (stage := version_control.stage_writing(path)):
        raise InputError(
            f"{path} is among the outputs of the stage {stage}, and would be lost when that next runs. {_WAYS_OUT}"
        )


def _refuse_impossible(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file name is needed.")
    _refuse_file_as_parent(path)


def _refuse_file_as_parent(path: Path) -> None:
    for parent in path.parents:
        storage.refuse_file_as_folder(parent)


_EDITED = "it was edited after Evenhand wrote it"
_UNKNOWN = "by Evenhand's record it is not an earlier output of this command"
_WAYS_OUT = "Write somewhere else, or give --force (in Python, force=True)."


def _another_runs(path: Path) -> InputError:
    return _would_lose(path, "it holds another run's decisions, from other rows, another model or other settings")


def _would_lose(path: Path, reason: str) -> InputError:
    return InputError(f"{path} would be overwritten, but {reason}. {_WAYS_OUT}")
