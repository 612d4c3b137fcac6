"""Rows that the last commit's data had and the workspace lacks. DVC takes a folder as it finds it, so a month that
was never pulled would leave the watch, and its alarm with it."""

import hashlib
import json
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML

from evenhand.core import storage
from evenhand.core.errors import InputError, listing
from evenhand.core.version_control import as_committed
from evenhand.data.columns.periods import natural_length, read_periods
from evenhand.data.io.folders import is_bookkeeping
from evenhand.data.io.reader import read_table
from evenhand.data.table import ReadOptions, Table
from evenhand.project.dvc_state import cache_places


def refuse_lost_rows(data: Path, options: ReadOptions, date: str | None) -> None:
    """Rows are counted by the period of their `date`, or else by file, so they may be corrected or get their labels."""
    for pointer in _pointers(data):
        if not (committed := as_committed(pointer)):
            continue
        before, now = (YAML(typ="safe").load(text)["outs"][0] for text in (committed, pointer))
        path = pointer.parent / before["path"]
        gone = _gone(path, before.get("md5", ""))
        if gone is None and before.get("md5") != now.get("md5"):
            cause, verb = f"The last commit's {path} was never fetched here, so earlier rows are missing.", "pull"
        elif gone and (lost := _lost(*gone, options, date)):
            cause = f"{path} lacks rows that the last commit had, so earlier rows are missing: {listing(lost)}."
            verb = "checkout" if all(file.is_file() for file in gone[0].values()) else "pull"
        else:
            continue
        # DVC has just recorded the loss there, and the next `git add .` would make it final.
        storage.write_text(pointer, committed)
        raise InputError(f"{cause} {_remedies(path, pointer, verb)}")


def _pointers(data: Path) -> Iterator[Path]:
    """The .dvc files of the data, of a folder above it, and of what lies in it."""
    above = (Path(f"{place}.dvc") for place in (data, *data.parents) if place.name)
    return filter(Path.is_file, (*above, *data.glob("*.dvc")))


def _remedies(path: Path, pointer: Path, verb: str) -> str:
    data, record = (shlex.quote(os.path.relpath(one)) for one in (path, pointer))
    return (
        f"Copy any new rows aside, run `dvc {verb} --force {record}`, and add them again. "
        f"To remove rows on purpose, run `dvc add {data} && git commit -m 'Remove rows' {record}`."
    )


def _md5(file: Path, first_bytes: int | None = None) -> str:
    digest, left = hashlib.md5(usedforsecurity=False), file.stat().st_size if first_bytes is None else first_bytes
    with file.open("rb") as stream:
        while block := stream.read(min(left, 2**20)):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest()


def _gone(path: Path, md5: str) -> tuple[dict[str, Path], dict[str, Path]] | None:
    """By name: the committed files that are no longer there, as the cache has them, and those that have come.

    A file that was only renamed or appended to is not gone. None if the cache lacks the list of files.
    """
    place_of = cache_places()
    if not md5.endswith(".dir"):
        old, files = {path.name: md5}, {path.name: path} if path.is_file() else {}
    elif place_of(md5).is_file():
        old = {one["relpath"]: one["md5"] for one in json.loads(place_of(md5).read_bytes())}
        files = {name: path / name for name in storage.file_names(path)}
    else:
        return None
    now = {name: _md5(file) for name, file in files.items()}
    present, earlier = set(now.values()), set(old.values())
    gone = {name: place_of(one) for name, one in old.items() if one not in present and not is_bookkeeping(name)}
    has_grown = (
        name in files and cached.is_file() and _md5(files[name], cached.stat().st_size) == old[name]
        for name, cached in gone.items()
    )
    if all(has_grown):
        return {}, {}
    return gone, {name: file for name, file in files.items() if now[name] not in earlier}


def _lost(gone: Mapping[str, Path], come: Mapping[str, Path], options: ReadOptions, date: str | None) -> list[str]:
    """The periods or the files that have fewer rows now."""
    if unfetched := [name for name, cached in gone.items() if not cached.is_file()]:
        return unfetched
    if not gone:
        return []
    before, now = ({name: _read(file, options) for name, file in files.items()} for files in (gone, come))
    if date and any(before.values()):
        with suppress(InputError):
            return sorted(_by_period(before, date) - _by_period(now, date))
    return [name for name, table in before.items() if name not in now or len(table or ()) > len(now[name] or ())]


def _read(file: Path, options: ReadOptions) -> Table | None:
    try:
        return read_table(file, options)
    except InputError:
        return None


def _by_period(tables: Mapping[str, Table | None], date: str) -> Counter[str]:
    rows: Counter[str] = Counter()
    for table in filter(None, tables.values()):
        rows.update(read_periods(table, date, natural_length(table, date)).value_counts().to_dict())
    return rows
