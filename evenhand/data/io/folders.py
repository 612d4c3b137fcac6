"""Which files of a folder hold its rows. No file that may be data is left out silently, and none counts twice."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from evenhand.core.errors import InputError
from evenhand.data.io.lakes import (
    DataFile,
    is_delta_table,
    live_delta_files,
    refuse_part_of_table,
    refuse_unread_format,
)
from evenhand.messages import reading
from evenhand.messages.notice import Notice

# What Spark, Dask, editors, version control and file managers keep beside the data.
_BOOKKEEPING = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|.*\.crc|.*_\$folder\$|\._.*|~\$.*|\.~lock\..*"
    r"|\.git.*|\.dvc.*|\.evenhand.*|\.ipynb_checkpoints|\.DS_Store|__MACOSX|Thumbs\.db|desktop\.ini"
)
_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".feather", ".arrow", ".jsonl", ".ndjson", ".xlsx", ".xls", ".gz"}
_BACKUP = re.compile(r".*(~|\.(bak|backup|old|orig|tmp|temp|part|partial|crdownload))", re.IGNORECASE)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Contents(NamedTuple):
    files: list[DataFile]
    notes: list[Notice]


def folder_contents(folder: Path) -> Contents:
    """The data files, with part-2 before part-10."""
    refuse_part_of_table(folder)
    files, hidden = list[DataFile](), list[Path]()
    for file in _walk(DataFile(folder), {}):
        if not any(map(_is_hidden, _names_below(file.path, folder))):
            files.append(file)
        elif file.path.stat().st_size:
            hidden.append(file.path)
    suffixes = _TABLE_SUFFIXES | {file.path.suffix.lower() for file in files}
    if doubtful := [path for path in hidden if path.suffix.lower() in suffixes]:
        raise InputError(
            f"{doubtful[0]} looks like data, but a name that starts with '_' or '.' marks a file or folder as "
            f"unfinished or hidden. Rename it to have it read, or move it out of {folder}."
        )
    if backups := [file.path for file in files if _BACKUP.fullmatch(file.path.name)]:
        raise InputError(
            f"{backups[0]} is named like a backup or an unfinished copy, whose rows may count twice. "
            f"Rename it to have it read, or move it out of {folder}."
        )
    if not files:
        raise InputError(f"the folder {folder} holds no data files.")
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(18), str(file.path)))
    skipped = [str(path.relative_to(folder)) for path in hidden]
    return Contents(files, [reading.hidden_files(str(folder), skipped)] if hidden else [])


def _names_below(path: Path, folder: Path) -> tuple[str, ...]:
    # A Delta log may point outside its table.
    return path.relative_to(folder).parts if path.is_relative_to(folder) else ()


def _is_hidden(name: str) -> bool:
    """As in Spark, _year=2024 is a partition all the same."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _walk(entry: DataFile, visited: dict[Path, Path]) -> Iterator[DataFile]:
    """Every file at or below the entry, through links too. `visited` has the name by which each folder was reached."""
    path, constants = entry
    if path.is_file():
        yield entry
        return
    if not path.is_dir():
        raise InputError(f"{path} is a broken link, or neither a file nor a folder. Mend or remove it.")
    if (earlier := visited.setdefault(path.resolve(), path)) != path:
        raise InputError(f"{path} and {earlier} are one folder, whose rows would count twice. Remove the link.")
    if path.is_symlink():
        refuse_part_of_table(path)
    if is_delta_table(path):
        yield from (DataFile(file.path, constants + file.constants) for file in live_delta_files(path))
        return
    refuse_unread_format(path)
    for child in sorted(path.iterdir()):
        if not _BOOKKEEPING.fullmatch(child.name):
            yield from _walk(DataFile(child, constants + _partition_value(child)), visited)


def _partition_value(path: Path) -> tuple[tuple[str, str], ...]:
    name, sign, value = path.name.partition("=")
    if not (name and sign and path.is_dir()):
        return ()
    return ((unquote(name), "" if value == _HIVE_NULL else unquote(value)),)


def refuse_repeats(files: list[DataFile]) -> None:
    """Equal partitions under different values may well be links to one file, as in DVC's cache."""
    names: dict[DataFile, Path] = {}
    for file in files:
        target = DataFile(file.path.resolve(), file.constants)
        if target in names:
            raise InputError(f"{file.path} and {names[target]} are one file, whose rows would count twice.")
        names[target] = file.path
