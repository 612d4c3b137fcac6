"""Which files of a folder hold its rows. No file that may be data is left out silently, and none counts twice."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from evenhand.core.errors import InputError
from evenhand.messages import reading
from evenhand.messages.notice import Notice

_DELTA_LOG, _DELETED_ROWS = "_delta_log", "deletion_vector.cardinality"
_EXPORT_IT = "Export its current rows as Parquet or CSV."
# Formats whose folders keep overwritten and deleted rows, each with what gives it away below the table's folder.
_UNREAD_FORMATS = {
    "an Iceberg table": "metadata/*.metadata.json*",
    "a Hudi table": ".hoodie",
    "a Paimon table": "snapshot/snapshot-*",
    "a Lance table": "_versions/*.manifest",
    "a DuckLake table": "ducklake-*.parquet",
    "a transactional Hive table": "*_" + 7 * "[0-9]" + "_" + 7 * "[0-9]" + "*/bucket_*",
    "the output of a Spark stream": "_spark_metadata",
}
# What Spark, Dask, editors, version control and file managers keep beside the data.
_BOOKKEEPING = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|.*\.crc|.*_\$folder\$|\._.*|~\$.*|\.~lock\..*"
    r"|\.git.*|\.dvc.*|\.evenhand.*|\.ipynb_checkpoints|\.DS_Store|__MACOSX|Thumbs\.db|desktop\.ini"
)
TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".feather", ".arrow", ".jsonl", ".ndjson", ".xlsx", ".xls", ".gz"}
_BACKUP = re.compile(r".*(~|\.(bak|backup|old|orig|tmp|temp|part|partial|crdownload))", re.IGNORECASE)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class DataFile(NamedTuple):
    """`constants` are columns that the file lacks because all its rows share one value, such as year=2024."""

    path: Path
    constants: tuple[tuple[str, str], ...] = ()


class Contents(NamedTuple):
    files: list[DataFile]
    notes: list[Notice]


def folder_contents(folder: Path) -> Contents:
    """The data files, with part-2 before part-10."""
    _refuse_part_of_table(folder)
    files, hidden = list[DataFile](), list[Path]()
    for file in _walk(DataFile(folder), {}):
        if not any(map(_is_hidden, _names_below(file.path, folder))):
            files.append(file)
        elif file.path.stat().st_size:
            hidden.append(file.path)
    suffixes = TABLE_SUFFIXES | {file.path.suffix.lower() for file in files}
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


def refuse_repeats(files: list[DataFile]) -> None:
    """Equal partitions under different values may well be links to one file, as in DVC's cache."""
    names: dict[DataFile, Path] = {}
    for file in files:
        target = DataFile(file.path.resolve(), file.constants)
        if target in names:
            raise InputError(f"{file.path} and {names[target]} are one file, whose rows would count twice.")
        names[target] = file.path


def is_bookkeeping(name: str) -> bool:
    """Whether a file, by its path below a folder, is one of those that hold no rows."""
    return any(_BOOKKEEPING.fullmatch(part) or _is_hidden(part) for part in Path(name).parts)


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
        _refuse_part_of_table(path)
    if _is_delta_table(path):
        yield from (DataFile(file.path, constants + file.constants) for file in _live_delta_files(path))
        return
    _refuse_unread_format(path)
    for child in sorted(path.iterdir()):
        if not _BOOKKEEPING.fullmatch(child.name):
            yield from _walk(DataFile(child, constants + _partition_value(child)), visited)


def _partition_value(path: Path) -> tuple[tuple[str, str], ...]:
    """The value stays text. pyarrow's Hive partitioning would make 1234 of zip=01234."""
    name, sign, value = path.name.partition("=")
    if not (name and sign and path.is_dir()):
        return ()
    return ((unquote(name), "" if value == _HIVE_NULL else unquote(value)),)


def _is_delta_table(folder: Path) -> bool:
    return (folder / _DELTA_LOG).is_dir()


def _live_delta_files(folder: Path) -> list[DataFile]:
    """The files of the table's latest version. Their partition values are in the log, not always in their paths."""
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        table = DeltaTable(folder.resolve())
        metadata = table.metadata()
        features = table.protocol().reader_features or []
        actions = pa.table(table.get_add_actions(flatten=True))
    except (DeltaError, OSError) as error:
        raise InputError(f"{folder} is a Delta table whose log can't be read: {error}") from None
    if metadata.configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        raise InputError(f"{folder} is a Delta table whose files name columns by code (column mapping). {_EXPORT_IT}")
    if "deletionVectors" in features and len(actions) and any(actions[_DELETED_ROWS].to_pylist()):
        raise InputError(f"{folder} is a Delta table whose files hold deleted rows (deletion vectors). {_EXPORT_IT}")
    values = {name: actions[f"partition.{name}"].to_pylist() for name in metadata.partition_columns if len(actions)}
    files = []
    for number, location in enumerate(actions["path"].to_pylist()):
        path = folder / unquote(location).removeprefix("file://")
        if not path.is_file():
            raise InputError(f"the Delta table {folder} needs {unquote(location)}, which is not on this machine.")
        constants = tuple((name, "" if one[number] is None else str(one[number])) for name, one in values.items())
        files.append(DataFile(path, constants))
    return files


def _refuse_part_of_table(folder: Path) -> None:
    """A subfolder such as table/year=2024 or table/data has the stale files without the log."""
    inner = folder.resolve()
    while re.fullmatch(r"data|.+=.*", inner.name):
        if _is_delta_table(inner.parent):
            raise InputError(f"{folder} is part of the Delta table {inner.parent}. Name the table's own folder.")
        inner = inner.parent
        _refuse_unread_format(inner)


def _refuse_unread_format(folder: Path) -> None:
    for kind, pattern in _UNREAD_FORMATS.items():
        if any(folder.glob(pattern)):
            raise InputError(f"{folder} is {kind}, whose files may hold rows that no longer count. {_EXPORT_IT}")
    for commit in folder.glob("_committed_*"):
        if stale := [name for name in _removed_by(commit) if (folder / name).exists()]:
            raise InputError(
                f"{folder / stale[0]} was overwritten, as {commit.name} says, but is still there. {_EXPORT_IT}"
            )


def _removed_by(commit: Path) -> list[str]:
    """Databricks lists the files that a write replaced, and deletes them only later."""
    try:
        return [str(name) for name in json.loads(commit.read_bytes() or b"{}").get("removed", [])]
    except (ValueError, AttributeError, TypeError):
        raise InputError(f"{commit} should list the files that a write replaced, but is damaged.") from None
