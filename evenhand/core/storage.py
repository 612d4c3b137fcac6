"""Atomic writes, and JSON files that carry a format number."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO

from evenhand import __version__
from evenhand.core.decoding import read_bytes
from evenhand.core.errors import InputError
from evenhand.core.streams import is_stream, open_stream

_INCOMING = ".incoming"


def _partial_name() -> str:
    return f".{uuid.uuid4().hex[:12]}.partial"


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
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(data, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A JSON file that Evenhand wrote in format `newest` or an earlier one."""
    finish_moving_in(path.parent)
    raw = read_bytes(path)
    try:
        data: dict[str, Any] = json.loads(raw)
        too_new = data["format"] > newest
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or was not written by Evenhand.") from None
    if too_new:
        raise InputError(f"{path} has format {data['format']}; this Evenhand reads {newest}. Upgrade it.")
    return data


@contextmanager
def output_folder(path: Path, replaces: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `path` only once all are written.

    Other files in `path` stay, except those named in `replaces`: an earlier run's leftovers.
    """
    refuse_file_as_folder(path)
    finish_moving_in(path)
    existed = path.exists()
    scratch = (path if existed else path.parent) / _partial_name()
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if not existed:
            scratch.rename(path)
            return
        leftovers = set(replaces).difference(file.name for file in scratch.iterdir())
        scratch.rename(path / _INCOMING)
        finish_moving_in(path)
        for name in leftovers:
            (path / name).unlink(missing_ok=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def finish_moving_in(folder: Path) -> None:
    """Files move into an existing folder one by one. If a kill came between two, the next to look moves the rest."""
    if (folder / _INCOMING).is_dir():
        shutil.copytree(folder / _INCOMING, folder, copy_function=os.replace, dirs_exist_ok=True)
        shutil.rmtree(folder / _INCOMING)


def checkpoint_of(out: Path) -> Path:
    """Beside the output, not in it: DVC removes a stage's outputs before it runs."""
    return out.resolve().with_name(f"{out.resolve().name}.checkpoint")


def refuse_file_as_folder(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, where a folder is needed.")


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path], partitions: Path | None = None) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if partitions and partitions.is_dir() and path.resolve().is_relative_to(partitions.resolve()):
            raise InputError(f"{path} is inside {partitions}, where it would be read as a partition.")
        if path.resolve() in taken:
            raise InputError(f"{path} is already an input or another output, and would be overwritten.")
        taken.add(path.resolve())


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_altered(path: Path, digest: object, manifest: str) -> None:
    if sha256(read_bytes(path)) != digest:
        raise InputError(f"{path} is damaged, or is not the file that {manifest} describes.")


def versions(*libraries: str) -> dict[str, str]:
    return {"evenhand": __version__} | {name: metadata.version(name) for name in libraries}
