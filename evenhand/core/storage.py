"""Storing files safely: atomic writes, JSON with a format number, hashes, and the format that a name promises."""

import hashlib
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from evenhand import __version__
from evenhand.core.console import is_stream, open_stream
from evenhand.core.decoding import read_bytes
from evenhand.core.errors import InputError

COMPRESSIONS = (".gz", ".bz2", ".xz")
_SYNONYMS = {".tab": ".tsv", ".ndjson": ".jsonl", ".pq": ".parquet", ".parq": ".parquet", ".arrow": ".feather"}
_SYNONYMS |= {".ipc": ".feather", ".htm": ".html", ".yml": ".yaml", ".gzip": ".gz"}
_PROMISING = {
    *(".csv", ".tsv", ".psv", ".json", ".jsonl", ".yaml", ".toml", ".xml", ".html", ".md", ".arff", ".sql"),
    *(".xlsx", ".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".docx", ".doc", ".pdf", ".png", ".jpg", ".svg"),
    *(".parquet", ".feather", ".orc", ".avro", ".h5", ".hdf5", ".npy", ".npz", ".pkl", ".pickle", ".joblib"),
    *(".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt", ".rds", ".rda", ".rdata", ".mat"),
    *(".db", ".sqlite", ".sqlite3", ".duckdb", ".dbf"),
    *(*COMPRESSIONS, ".zip", ".zst", ".zstd", ".lz4", ".lzma", ".br", ".snappy", ".7z", ".rar", ".tar", ".tgz"),
}
_INCOMING = ".evenhand-incoming"
_PARTIAL = re.compile(r"\.[0-9a-f]{12}\.partial")
# A journal's title, or the archive in which torch keeps a training's state.
_CHECKPOINT = re.compile(rb"evenhand journal |PK\x03\x04(?>.*?steps)(?>.*?probes)(?>.*?optimizer).*?scaler", re.DOTALL)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Replace `path` in one step, at the end: a reader sees the old file or the new, never a part."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file name is needed.")
    if is_stream(path):
        with open_stream(path) as stream:
            yield stream
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(_partial_name())
    try:
        with faults_named(path), partial.open("wb") as file:
            keep_mode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        with faults_named(path):
            partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, data: Mapping[str, object]) -> None:
    write_text(path, json.dumps(data, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


@contextmanager
def faults_named(path: Path) -> Iterator[None]:
    """A failure to write speaks of `path`, and not of the temporary name that stood for it."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and not _PARTIAL.search(str(error.filename)):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def keep_mode(old: Path, new: Path) -> None:
    if old.is_file() and old.stat().st_mode != new.stat().st_mode:
        shutil.copymode(old, new)


def _partial_name() -> str:
    return f".{uuid.uuid4().hex[:12]}.partial"


class Versioned(TypedDict):
    """What every JSON file that Evenhand reads back has."""

    format: int


V = TypeVar("V", bound=Versioned)


def read_versioned(path: Path, newest: int, kind: type[V]) -> V:
    """A JSON file that Evenhand wrote in format `newest` or an earlier one. Keys that `kind` lacks are kept."""
    finish_moving_in(path.parent)
    raw = read_bytes(path)
    try:
        data: V = json.loads(raw)
        too_new = data["format"] > newest
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is damaged, or was not written by Evenhand.") from None
    if too_new:
        raise InputError(f"{path} has format {data['format']}; this Evenhand reads {newest}. Upgrade it.")
    return of_kind(data, kind, path)


def json_in(path: Path) -> dict[str, Any]:
    """Empty unless the file holds a JSON object with a format number, as all of ours do."""
    if not path.is_file() or not opening(path, 1000).lstrip().startswith(b"{"):
        return {}
    try:
        data: dict[str, Any] = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data.get("format"), int) else {}


def of_kind(data: Any, kind: type[V], path: Path) -> V:
    """What was read from `path`, once its keys are checked."""
    try:
        TypeAdapter(kind).validate_python(data, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} is damaged at {'.'.join(map(str, first['loc']))!r}: {first['msg']}.") from None
    return data


@contextmanager
def output_folder(path: Path, replaces: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `path` only once all are written.

    Other files in `path` stay, except those named in `replaces`: an earlier run's leftovers. This does not ask
    whose files it replaces, which suits a stage. A command uses `ownership.claim_folder`.
    """
    with scratch_for(path) as scratch:
        yield scratch
        move_in(scratch, path, replaces)


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """An empty folder on the same disk as `path`. Meanwhile no other run can write `path` or its checkpoint."""
    refuse_file_as_folder(path)
    target = path.resolve()
    with _alone_in(target):
        finish_moving_in(target)
        with scratch_in(target if target.exists() else target.parent) as scratch:
            yield scratch


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """An empty, hidden folder. If a kill leaves it behind, git still does not take in its rows."""
    hidden = folder / _partial_name()
    try:
        (hidden / "new").mkdir(parents=True)
        (hidden / ".gitignore").write_text("*\n")
        yield hidden / "new"
    finally:
        shutil.rmtree(hidden, ignore_errors=True)


def is_scratch(path: Path) -> bool:
    return any(map(_PARTIAL.fullmatch, path.parts))


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    # Beside the folder, which may not exist yet. One that is mounted in a container often has a closed parent.
    is_parent_closed = folder.exists() and not os.access(folder.parent, os.W_OK)
    marker = (folder if is_parent_closed else folder.parent) / f".{folder.name}.evenhand-lock"
    marker.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(marker).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is writing to {folder}. Wait for it, or give another folder.") from None
    with held:
        try:
            yield
        finally:
            # Windows can't remove an open file, and filelock does it there.
            with suppress(OSError):
                marker.unlink()


def move_in(scratch: Path, folder: Path, replaces: Iterable[str] = ()) -> None:
    if not folder.exists():
        scratch.rename(folder.resolve())
        return
    leftovers = [name for name in replaces if not (scratch / name).exists()]
    scratch.rename(folder / _INCOMING)
    for name in leftovers:
        (folder / name).unlink(missing_ok=True)
    finish_moving_in(folder)


def finish_moving_in(folder: Path) -> None:
    """Files move into an existing folder one by one. If a kill came between two, the next to look moves the rest."""
    incoming = folder / _INCOMING
    if not incoming.is_dir():
        return
    for name in file_names(incoming):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        # A reader may be finishing the same move.
        with suppress(FileNotFoundError):
            keep_mode(folder / name, incoming / name)
            (incoming / name).replace(folder / name)
    shutil.rmtree(incoming, ignore_errors=True)


def file_names(folder: Path) -> list[str]:
    """Of all files under `folder`, relative to it."""
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def checkpoint_of(out: Path) -> Path:
    """Beside the output, not in it: DVC removes a stage's outputs before it runs. A name that is taken is passed by."""
    target = out.resolve()
    for number in itertools.count(1):
        path = target.with_name(f"{target.name}{f'.{number}' if number > 1 else ''}.checkpoint")
        if not os.path.lexists(path) or _is_checkpoint(path):
            break
    return path


def _is_checkpoint(path: Path) -> bool:
    return not path.is_symlink() and path.is_file() and bool(_CHECKPOINT.match(opening(path, 2**24)))


def opening(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def refuse_file_as_folder(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, where a folder is needed.")


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path], partitions: Path | None = None) -> None:
    """No output may be an input or another output, under any name, or lie among `partitions` if that is a folder."""
    taken = set(map(_identity, inputs))
    read = set(_identities_under(partitions)) if partitions and partitions.is_dir() else set()
    for path in itertools.filterfalse(is_stream, outputs):
        identity = _identity(path)
        if identity in read or read.intersection(map(_identity, [path.parent, *path.resolve().parents])):
            raise InputError(f"{path} is inside {partitions}, where it would be read as a partition.")
        if identity in taken:
            raise InputError(f"{path} is already an input or another output, and would be overwritten.")
        taken.add(identity)


def _identity(path: Path) -> Hashable:
    """The same for every link to a file, and for every spelling of its name."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return path.resolve()
    return status.st_dev, status.st_ino


def _identities_under(folder: Path) -> Iterator[Hashable]:
    seen = set()
    for place, folders, files in os.walk(folder, followlinks=True):
        seen.add(_identity(Path(place)))
        folders[:] = [name for name in folders if _identity(Path(place, name)) not in seen]
        yield from (_identity(Path(place, name)) for name in [".", *files])


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def path_digest(path: Path) -> str:
    """Of a file, or of a folder's files and their names. Hidden ones have no part in it."""
    if not path.is_dir():
        return file_digest(path)
    names = [name for name in file_names(path) if "/." not in f"/{name}"]
    return sha256(json.dumps({name: file_digest(path / name) for name in names}).encode())


def refuse_altered(path: Path, digest: object, manifest: str) -> None:
    if sha256(read_bytes(path)) != digest:
        raise InputError(f"{path} is damaged, or is not the file that {manifest} describes.")


def versions(*libraries: str) -> dict[str, str]:
    return {"evenhand": __version__} | {name: _installed_version(name) for name in libraries}


# Reading a package's metadata is a sixth of a small audit's time.
_installed_version = cache(metadata.version)


def promised_format(path: Path) -> str | None:
    """The format that an output's name promises, as a suffix in its usual spelling. `out.txt` promises none."""
    suffix = _SYNONYMS.get(path.suffix.lower(), path.suffix.lower())
    return suffix if suffix in _PROMISING else None


def refuse_other_format(path: Path, *suffixes: str) -> None:
    if promised_format(path) not in (None, *suffixes):
        raise InputError(f"{path} can't be written as {path.suffix}. End its name in {suffixes[0]}.")
