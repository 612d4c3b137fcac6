"""The audit track's data in a project: rows that were meant for it but are not in it.

`init` copies a file or a folder. What the user then adds to the original, or beside the copy, DVC does not see.
"""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evenhand.core import storage
from evenhand.core.params import load_params
from evenhand.core.tracks import AUDIT, DATA
from evenhand.messages.notice import Notice
from evenhand.messages.projects import rows_not_in_the_project

ORIGINAL_FORMAT = 1


class Original(storage.Versioned):
    """Where the copy came from, with the size and time of each file there. It stays on this machine.

    A single file's copy may have another `name`.
    """

    path: str
    name: str
    files: dict[str, list[int]]


def record_of(data: Path) -> Path:
    return data.with_name(f"{data.name}.original.json")


def describe_original(path: Path, name_of_copy: str) -> Original:
    return Original(format=ORIGINAL_FORMAT, path=str(path.absolute()), name=name_of_copy, files=_stamps(path))


def _stamps(path: Path) -> dict[str, list[int]]:
    return {name: [file.stat().st_size, file.stat().st_mtime_ns] for name, file in _files(path).items()}


def _keys() -> dict[str, Any]:
    return {key: value for key, value in (getattr(load_params(), AUDIT.name) or {}).items() if value is not None}


def digests_of_keys() -> dict[str, str]:
    """The report's own settings can't show a change in params.yaml, since it withholds any that list people."""
    return {key: storage.sha256(json.dumps(value).encode())[:8] for key, value in _keys().items()}


def changed_keys(details: Mapping[str, Any]) -> list[str]:
    earlier, now = details["settings"], digests_of_keys()
    return [f"{AUDIT.name}.{key}" for key in earlier | now if earlier.get(key) != now.get(key)]


def rows_left_out(going_there: str) -> Notice | None:
    data, *others = (Path(str(_keys().get(key))) for key in ("data", "against"))
    if not data.is_dir():
        return None
    new = list(_new_at_the_original(data))
    if not (left_out := new or list(_strays(data, others))):
        return None
    record = str(record_of(data)) if new else None
    command = going_there + " && ".join([*(step for _, step in left_out), "dvc repro"])
    return rows_not_in_the_project([str(file) for file, _ in left_out], str(data), command, record)


def _files(path: Path) -> dict[str, Path]:
    if not path.is_dir():
        return {path.name: path} if path.is_file() else {}
    return {name: path / name for name in storage.file_names(path) if not Path(name).name.startswith((".", "_", "~$"))}


def _new_at_the_original(data: Path) -> Iterator[tuple[Path, str]]:
    """Each file that was added or changed there, unless the copy has it under any name, with the command to copy it."""
    if not record_of(data).is_file():
        return
    original = storage.read_versioned(record_of(data), ORIGINAL_FORMAT, Original)
    path, copies = Path(original["path"]), _files(data)
    now = _stamps(path)
    for name, file in _files(path).items():
        if now[name] == original["files"].get(name):
            continue
        alike = (copy for copy in copies.values() if copy.stat().st_size == now[name][0])
        if storage.file_digest(file) not in map(storage.file_digest, alike):
            place = data / (name if path.is_dir() else original["name"])
            making = "" if place.parent.is_dir() else f"mkdir -p {shlex.quote(str(place.parent))} && "
            # With -i, nothing that was added to the copy is lost unasked.
            yield file, making + shlex.join(["cp", "-i", str(file), str(place)])


def _strays(data: Path, others: list[Path]) -> Iterator[tuple[Path, str]]:
    """Files of the same kind that lie in data/ itself."""
    suffixes = {file.suffix for file in _files(data).values()}
    known = {record_of(data), *others, *map(record_of, others)}
    if record_of(data).is_file():
        known.add(Path(os.path.relpath(storage.json_in(record_of(data)).get("path", "."))))
    for file in sorted(DATA.glob("[!.]*")) if data.parent == DATA else ():
        if file.is_file() and file.suffix in suffixes and file not in known:
            yield file, shlex.join(["mv", "-i", str(file), f"{data}/"])
