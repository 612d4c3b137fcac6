"""A command replaces only what Evenhand wrote and nobody has edited since, and never another run's decisions.

It knows by a record of hashes, which lies beside the outputs and so moves with them. A command claims its paths before
it starts to work, writes drafts, and replaces all its outputs together at the end, when it looks at them once more.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from evenhand.core import out_of_git, storage
from evenhand.core.errors import InputError, listing
from evenhand.core.streams import is_stream

RECORD_FORMAT = 1
FILES_RECORD = ".evenhand-outputs.json"
# Two kinds of single file that hold people's rows. Any other word names a kind that holds none.
DECISIONS, EXCERPTS = "decisions", "excerpts"
# Gives a hash of the model and the rows behind some decisions, once they are written.
RunKey = Callable[[], str]


class _Version(TypedDict):
    kind: str
    sha256: str
    run: NotRequired[str]


class _FilesRecord(storage.Versioned):
    """Each file as it was last written, and as it was before, in case a kill came between the record and the file."""

    files: dict[str, list[_Version]]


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
    """

    name: str
    files: Collection[str]
    rows: Collection[str] = ()
    are_decisions: bool = False

    @property
    def record(self) -> str:
        return f".evenhand-{self.name}.json"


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
            if not is_stream(output.path):
                _earlier_version(output, drafts.force)


@contextmanager
def draft(output: Output, run: RunKey | None = None) -> Iterator[Path]:
    """Yield the path to write in the output's stead. A stream can't wait, and is written at once."""
    if is_stream(output.path):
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
        scratch = drafts.cleanup.enter_context(storage.scratch_for(out))
        _earlier_files(out, kind, [], inputs, drafts.force)
        yield scratch
        hashes = {name: storage.file_digest(scratch / name) for name in storage.file_names(scratch)}
        record = _FolderRecord(format=RECORD_FORMAT, files=hashes)
        if run:
            record["run"] = run()
        storage.write_json(scratch / kind.record, record)
        drafts.folders.append(_FolderDraft(out, kind, inputs, scratch, record))


def _replace_all(drafts: _Drafts) -> None:
    """Anything may have changed during the work, so all is looked at again before the first file moves."""
    leftovers = [_check_folder(one, drafts.force) for one in drafts.folders]
    places = sorted({one.target.parent for one in drafts.files})
    for place in places:
        drafts.cleanup.enter_context(storage.locked(place / f"{FILES_RECORD}.lock", wait=True))
    records = {place: _present_files(place) for place in places}
    for one in drafts.files:
        records[one.target.parent][one.target.name] = _check_file(one, drafts.force)

    for one in drafts.files:
        if one.output.kind in (DECISIONS, EXCERPTS):
            out_of_git.ignore(one.target.parent, out_of_git.literal(one.target.name), [one.target.name])
    for folder in drafts.folders:
        for pattern in folder.kind.rows:
            out_of_git.ignore(folder.out.resolve(), pattern, list(_matching(folder.record["files"], [pattern])))
    for place, files in records.items():
        storage.write_json(place / FILES_RECORD, _FilesRecord(format=RECORD_FORMAT, files=dict(sorted(files.items()))))

    with ExitStack() as undo:
        # The largest goes last, since the last needs no way back.
        files_by_size = sorted(drafts.files, key=lambda one: one.scratch.stat().st_size)
        for one in files_by_size:
            with storage.faults_named(one.output.path):
                _replace_file(one, undo if drafts.folders or one is not files_by_size[-1] else None)
        for folder, names in zip(drafts.folders, leftovers, strict=True):
            storage.move_in(folder.scratch, folder.out, names)
        undo.pop_all()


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
    earlier = _earlier_version(new.output, force)
    if earlier is None or earlier["sha256"] == new.version["sha256"]:
        return [new.version]
    if earlier["kind"] == DECISIONS and not (force or _is_same_run(earlier, new.version)):
        raise _another_runs(new.output.path)
    return [new.version, earlier]


def _earlier_version(output: Output, force: bool) -> _Version | None:
    """What is at the path, if that is ours and unedited. Anything else that would be lost is refused."""
    path, target = output.path, output.path.resolve()
    _refuse_impossible(path)
    if output.kind in (DECISIONS, EXCERPTS):
        out_of_git.refuse_tracked(target.parent, out_of_git.literal(target.name))
    versions = _present_files(target.parent).get(target.name, [])
    if not path.exists() or _is_empty(path):
        return None
    digest = storage.file_digest(path) if versions else None
    earlier = next((one for one in versions if one["sha256"] == digest), None)
    if not force and earlier is None:
        raise _would_lose(path, _EDITED if versions else _UNKNOWN)
    if not force and earlier and earlier["kind"] != output.kind:
        raise _would_lose(path, f"it is an output of another kind ({earlier['kind']})")
    return earlier


def _check_folder(new: _FolderDraft, force: bool) -> list[str]:
    """The names that the new files replace or clear away."""
    out, kind = new.out, new.kind
    earlier = _earlier_files(out, kind, new.record["files"], new.inputs, force)
    if kind.are_decisions and not force and (at_stake := list(_matching(earlier, kind.rows))):
        record = _read_record(out / kind.record, _FolderRecord)
        has_changed = _hashes_of_rows(record, kind) != _hashes_of_rows(new.record, kind)
        if has_changed and not _is_same_run(record, new.record):
            raise _another_runs(out / at_stake[0])
    return earlier


def _earlier_files(
    out: Path, kind: FolderKind, written: Iterable[str], inputs: Sequence[Path], force: bool
) -> list[str]:
    """The names of an earlier run's files, once it is sure that nothing else is in the way of the new ones."""
    hashes = _read_record(out / kind.record, _FolderRecord)["files"]
    inside = [name for name in hashes if not Path(name).is_absolute() and ".." not in Path(name).parts]
    earlier = {name for name in inside if (out / name).is_file() and storage.file_digest(out / name) == hashes[name]}
    present = (path.relative_to(out).as_posix() for pattern in kind.files for path in out.glob(pattern))
    needed = sorted({*present, *written})
    # One at a time: two of a folder's files may be links to the same content, as in DVC's cache.
    for name in {*needed, *earlier}:
        protect_inputs([out / name], [path for path in inputs if not path.is_dir()])
    for name in needed:
        _refuse_impossible(out / name)
    for pattern in kind.rows:
        out_of_git.refuse_tracked(out.resolve(), pattern)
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


def _present_files(folder: Path) -> dict[str, list[_Version]]:
    """A file that has gone leaves no trace in the next record."""
    files = _read_record(folder / FILES_RECORD, _FilesRecord)["files"]
    return {name: versions for name, versions in files.items() if (folder / name).is_file()}


def _read_record(path: Path, kind: type[storage.V]) -> storage.V:
    """One that is damaged, as by a conflict in git, vouches for nothing. One from a later release is refused."""
    try:
        return storage.read_versioned(path, RECORD_FORMAT, kind)
    except InputError:
        if storage.json_in(path).get("format", RECORD_FORMAT) > RECORD_FORMAT:
            raise
        return storage.of_kind({"format": RECORD_FORMAT, "files": {}}, kind, path)


def _is_empty(path: Path) -> bool:
    """As `mktemp` leaves it: there is nothing to lose."""
    return path.is_file() and path.stat().st_size == 0


def _refuse_impossible(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file name is needed.")
    _refuse_file_as_parent(path)


def _refuse_file_as_parent(path: Path) -> None:
    for parent in path.parents:
        storage.refuse_file_as_folder(parent)


_EDITED = "it was edited after Evenhand wrote it"
_UNKNOWN = "by Evenhand's record it is not an earlier output of this command"


def _another_runs(path: Path) -> InputError:
    return _would_lose(path, "it holds another run's decisions, from other rows, another model or other settings")


def _would_lose(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} would be overwritten, but {reason}. Write somewhere else, or give --force (in Python, force=True)."
    )
