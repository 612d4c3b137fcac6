"""A command replaces its own earlier outputs and nothing else. It finds that out before it starts to work.

A single file is known by its content. A folder has a record of the files that were written, with their hashes.
One without a record, as a stage or an earlier release leaves it, is known by content too.
"""

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evenhand.core import storage
from evenhand.core.errors import InputError
from evenhand.core.streams import is_stream

RECORD_FORMAT = 1
Recogniser = Callable[[Path], bool]


class _Record(storage.Versioned):
    files: dict[str, str]


@dataclass(frozen=True)
class FolderKind:
    """What a command leaves in a folder. `files` maps the pattern of a name to the test of its content.

    Without a record, no file is ours unless `manifest` is. `unwritten` are patterns that this run only clears away.
    """

    name: str
    manifest: str
    files: Mapping[str, Recogniser]
    unwritten: Collection[str] = ()

    @property
    def record(self) -> str:
        return f".evenhand-{self.name}.json"


def protect_inputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """An input that is a folder stands for all that is in it, or will be."""
    storage.refuse_overwriting(outputs, inputs)
    for folder in filter(Path.is_dir, inputs):
        storage.refuse_overwriting(outputs, [], folder)


def claim_files(outputs: Sequence[tuple[Path, Recogniser]], inputs: Sequence[Path], *, force: bool = False) -> None:
    """Each output must be new, empty, or recognised as an earlier one of its kind."""
    protect_inputs([path for path, _ in outputs], inputs)
    for path, is_earlier in outputs:
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file name is needed.")
        _refuse_file_as_parent(path)
        if path.exists() and not is_stream(path) and not (force or _is_empty(path) or is_earlier(path)):
            raise _not_ours(path)


@contextmanager
def claim_folder(out: Path, kind: FolderKind, inputs: Sequence[Path]) -> Iterator[Path]:
    """Yield a scratch folder, whose files then take the place of all that an earlier run left in `out`."""
    protect_inputs([out], inputs)
    _refuse_file_as_parent(out)
    with storage.scratch_for(out) as scratch:
        expected = _names_matching(out, (pattern for pattern in kind.files if pattern not in kind.unwritten))
        _replaceable(out, kind, expected, inputs)
        yield scratch
        # Only now are all the names known, and the folder may have changed during the work.
        hashes = {name: storage.file_digest(scratch / name) for name in storage.file_names(scratch)}
        earlier = _replaceable(out, kind, list(hashes), inputs)
        storage.write_json(scratch / kind.record, _Record(format=RECORD_FORMAT, files=hashes))
        storage.move_in(scratch, out, earlier)


def _replaceable(out: Path, kind: FolderKind, needed: list[str], inputs: Sequence[Path]) -> list[str]:
    """The names of an earlier run's files, once it is sure that nothing else is in the way of those `needed`."""
    earlier = _recorded(out, kind) if (out / kind.record).exists() else _recognised(out, kind)
    # One at a time: two of a folder's files may be links to the same content, as in DVC's cache.
    for name in {*needed, *earlier}:
        protect_inputs([out / name], [path for path in inputs if not path.is_dir()])
    for name in needed:
        _refuse_file_as_parent(out / name)
        if name not in earlier and os.path.lexists(out / name) and not _is_empty(out / name):
            raise _not_ours(out / name)
    return earlier


def _recorded(out: Path, kind: FolderKind) -> list[str]:
    hashes = storage.read_versioned(out / kind.record, RECORD_FORMAT, _Record)["files"]
    inside = [name for name in hashes if not Path(name).is_absolute() and ".." not in Path(name).parts]
    return [name for name in inside if (out / name).is_file() and storage.file_digest(out / name) == hashes[name]]


def _recognised(out: Path, kind: FolderKind) -> list[str]:
    names = [
        name
        for pattern, is_ours in kind.files.items()
        for name in _names_matching(out, [pattern])
        if (out / name).is_file() and is_ours(out / name)
    ]
    return names if kind.manifest in names else []


def _names_matching(folder: Path, patterns: Iterable[str]) -> list[str]:
    return [path.relative_to(folder).as_posix() for pattern in patterns for path in sorted(folder.glob(pattern))]


def _is_empty(path: Path) -> bool:
    """As `mktemp` leaves it: there is nothing to lose."""
    return path.is_file() and path.stat().st_size == 0


def _refuse_file_as_parent(path: Path) -> None:
    for parent in path.parents:
        storage.refuse_file_as_folder(parent)


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} would be overwritten, but it is not an earlier output of this command, or was changed since. "
        "Move or delete it, or write somewhere else."
    )


def json_in(path: Path) -> dict[str, object]:
    """Empty unless the file holds a JSON object with a format number, as all of ours do."""
    if not path.is_file() or not storage.opening(path, 1000).lstrip().startswith(b"{"):
        return {}
    try:
        data: dict[str, object] = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data.get("format"), int) else {}


def json_with(*keys: str) -> Recogniser:
    return lambda path: json_in(path).keys() >= set(keys)


def is_manifest(path: Path) -> bool:
    versions = json_in(path).get("versions")
    return isinstance(versions, dict) and "evenhand" in versions


def is_page(path: Path, title: str = "Fairness report") -> bool:
    opening = storage.opening(path, 1000)
    return b"img-src data:" in opening and f"<title>{title}</title>".encode() in opening


def sealed(markdown: str) -> str:
    """With a last line that shows whether someone has since added to it, as people do to a model card."""
    return f"{markdown}\n<!-- Written by Evenhand: {storage.sha256(markdown.encode())[:16]} -->\n"


def is_unedited(path: Path) -> bool:
    text = storage.opening(path, 2**22).decode(errors="replace").replace("\r\n", "\n")
    return text == sealed(text.rpartition("\n<!--")[0])


def is_figure(path: Path) -> bool:
    """A PNG of 130 dots an inch whose pixels come straight after that fact, with no maker's name between."""
    opening = storage.opening(path, 62)
    return (
        opening.startswith(b"\x89PNG") and opening[37:49] == b"pHYs" + b"\0\0\x13\xfe" * 2 and opening[58:] == b"IDAT"
    )
