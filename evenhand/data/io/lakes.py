"""Table formats whose folders keep overwritten and deleted rows, so that only a log says which files count."""

import json
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from evenhand.core.errors import InputError

_DELTA_LOG, _DELETED_ROWS = "_delta_log", "deletion_vector.cardinality"
_EXPORT_IT = "Export its current rows as Parquet or CSV."
# What gives each format away, as a pattern below the table's folder.
_UNREAD_FORMATS = {
    "an Iceberg table": "metadata/*.metadata.json*",
    "a Hudi table": ".hoodie",
    "a Paimon table": "snapshot/snapshot-*",
    "a Lance table": "_versions/*.manifest",
    "a DuckLake table": "ducklake-*.parquet",
    "a transactional Hive table": "*_" + 7 * "[0-9]" + "_" + 7 * "[0-9]" + "*/bucket_*",
    "the output of a Spark stream": "_spark_metadata",
}


class DataFile(NamedTuple):
    """`constants` are columns that the file lacks because all its rows share one value, such as year=2024."""

    path: Path
    constants: tuple[tuple[str, str], ...] = ()


def is_delta_table(folder: Path) -> bool:
    return (folder / _DELTA_LOG).is_dir()


def refuse_unread_format(folder: Path) -> None:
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


def refuse_part_of_table(folder: Path) -> None:
    """A subfolder such as table/year=2024 or table/data has the stale files without the log."""
    inner = folder.resolve()
    while re.fullmatch(r"data|.+=.*", inner.name):
        if is_delta_table(inner.parent):
            raise InputError(f"{folder} is part of the Delta table {inner.parent}. Name the table's own folder.")
        inner = inner.parent
        refuse_unread_format(inner)


def live_delta_files(folder: Path) -> list[DataFile]:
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
