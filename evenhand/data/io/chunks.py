"""Data too large for memory, as chunks that any process can read by itself."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from evenhand.core.errors import InputError
from evenhand.core.storage import file_digest, sha256
from evenhand.data.columns.categories import distinct
from evenhand.data.frames import to_pandas
from evenhand.data.io.folders import Contents, DataFile, folder_contents, refuse_repeats
from evenhand.data.io.joining import join_tables
from evenhand.data.io.layout import typed_table
from evenhand.data.io.reader import read_table, table_from_bytes
from evenhand.data.table import ReadOptions, Table, column_key
from evenhand.messages import reading
from evenhand.messages.notice import Notice

CHUNK_BYTES = 16 * 2**20
CHUNK_ROWS = 500_000
# Up to this many chunks' worth of data is read into memory.
SMALL_CHUNKS = 1
_PLAIN_HEADER = re.compile(rb"(\xef\xbb\xbf)?[^\x00-\x08\n{\[#]*[,;\t|][^\x00-\x08\n]*\n")
# Signs that a file's only line is more than a header: an old Mac's line ends, or a cell that is a number.
_DATA = re.compile(rb'\r\S|(^|[,;\t|])"?-?[\d.]+"?([,;\t|]|\s*$)')
# How Spark, Dask, Arrow and Hive name the files over which they spread rows. Some of those may get none.
_SHARD = re.compile(r"(part|data)[-._]\d{1,3}\b|part[-._]\d{5}|\d{6}_\d")


@dataclass(frozen=True)
class Chunk:
    """A whole file, or the rows (Parquet) or bytes (CSV) from `start` to `stop` of one.

    `constants` are columns that folder names such as year=2024 stand for. A file's first chunk brings its hash.
    """

    path: Path
    name: str
    constants: tuple[tuple[str, str], ...] = ()
    kind: str = "file"
    start: int = 0
    stop: int = 0
    lines_before: int = 0
    is_first: bool = True
    notes: tuple[Notice, ...] = ()


def find_chunks(paths: Sequence[Path], options: ReadOptions) -> list[Chunk]:
    files, notes = list[DataFile](), list[Notice]()
    for path in paths:
        contents = folder_contents(path) if path.is_dir() else Contents([DataFile(path)], [])
        files += contents.files
        notes += contents.notes
    refuse_repeats(files)
    chunks, empty = list[Chunk](), list[Path]()
    for file in files:
        cut = _cut(
            Chunk(file.path.resolve(), str(file.path), file.constants), options, in_folder=file.path not in paths
        )
        chunks += [replace(chunk, is_first=number == 0) for number, chunk in enumerate(cut)]
        empty += [] if cut else [file.path]
    if not chunks:
        raise InputError(f"{paths[0]} has no rows.")
    filled = {Path(chunk.name).parent for chunk in chunks}
    shards = [path for path in empty if _SHARD.match(path.name) and path.parent in filled]
    if shards:
        notes.append(reading.files_without_rows([path.name for path in shards]))
    if exports := [str(path) for path in empty if path not in shards]:
        notes.append(reading.exports_without_rows(exports))
    return [replace(chunks[0], notes=tuple(notes)), *chunks[1:]]


def are_small(chunks: Sequence[Chunk]) -> bool:
    """Whether all together are so small that nothing is gained by reading them apart."""

    def share(chunk: Chunk) -> float:
        if chunk.kind == "file":
            return chunk.path.stat().st_size / CHUNK_BYTES
        return (chunk.stop - chunk.start) / (CHUNK_ROWS if chunk.kind == "parquet" else CHUNK_BYTES)

    return sum(map(share, chunks)) <= SMALL_CHUNKS


def _cut(whole: Chunk, options: ReadOptions, *, in_folder: bool) -> list[Chunk]:
    if not whole.path.is_file():
        return [replace(whole, path=Path(whole.name))]
    with whole.path.open("rb") as file:
        head = file.read(2**16)
    if head.startswith(b"PAR1"):
        return list(_cut_parquet(whole))
    header = _PLAIN_HEADER.match(head)
    size = whole.path.stat().st_size
    # Writers leave empty partitions behind.
    is_header_only = header and not options.columns and not head[header.end() :].strip() and not _DATA.search(head)
    if in_folder and size == len(head) and (is_header_only or not head.strip()):
        return []
    if header and size > CHUNK_BYTES and _has_header_first(head, header[0], options):
        return list(_cut_csv(whole, 0 if options.columns else header.end()))
    return [whole]


def _has_header_first(head: bytes, header: bytes, options: ReadOptions) -> bool:
    try:
        table = table_from_bytes(head[: head.rindex(b"\n")], "", options)
    except InputError:
        return False
    return bool(options.columns) or (table.lines[0] == 2 and header.count(b'"') % 2 == 0)


def _cut_parquet(whole: Chunk) -> Iterator[Chunk]:
    try:
        rows = parquet.read_metadata(whole.path).num_rows
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{whole.name} is a damaged Parquet file: {error}") from None
    for start in range(0, rows, CHUNK_ROWS):
        yield replace(whole, kind="parquet", start=start, stop=min(start + CHUNK_ROWS, rows))


def _cut_csv(whole: Chunk, start: int) -> Iterator[Chunk]:
    """Cuts fall at line ends outside quotation marks."""
    lines = 0
    with whole.path.open("rb") as file:
        file.seek(start)
        while block := file.read(CHUNK_BYTES) + file.readline():
            quotes, ends = block.count(b'"'), block.count(b"\n")
            while quotes % 2 and file.tell() - start < 2 * CHUNK_BYTES and (line := file.readline()):
                quotes, ends = quotes + line.count(b'"'), ends + 1
            if block.strip():
                yield replace(whole, kind="csv", start=start, stop=file.tell(), lines_before=lines)
            start, lines = file.tell(), lines + ends


def read_chunk(
    chunk: Chunk, options: ReadOptions, wanted: Sequence[str] | None = None, repetitive: Sequence[str] = ()
) -> Table:
    """Where the format allows it, only the `wanted` columns are read, and `repetitive` text stays packed."""
    if not chunk.path.exists():
        raise InputError(f"{chunk.name} does not exist. Every worker must see it at the same path.")
    if chunk.kind == "parquet":
        table = _read_rows(chunk, wanted, repetitive)
        table.options = options
        table.lines = np.arange(-chunk.start - 1, -chunk.stop - 1, -1)
    elif chunk.kind == "csv":
        with chunk.path.open("rb") as file:
            header = b"" if options.columns else file.readline()
            file.seek(chunk.start)
            table = table_from_bytes(
                header + file.read(chunk.stop - chunk.start), chunk.name, options, chunk.lines_before
            )
    else:
        table = read_table(chunk.path, options, chunk.name)
    if chunk.kind != "file":
        table.hashes = [file_digest(chunk.path) if chunk.is_first else ""]
    for name, value in chunk.constants:
        if not table.find(name):
            table.cells[name] = value
        elif len(distinct(table, name)[1]) > 1:
            table.note(reading.folder_name_overruled(name))
    table.notes = [*chunk.notes, *table.notes]
    return table


def _read_rows(chunk: Chunk, wanted: Sequence[str] | None, repetitive: Sequence[str]) -> Table:
    try:
        schema = parquet.read_schema(chunk.path)
        columns = _named(schema, wanted or []) or None
        texts = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
        packed = [name for name in _named(schema, repetitive) if name in texts and name in (columns or texts)]
        with parquet.ParquetFile(chunk.path, buffer_size=2**20, pre_buffer=False, read_dictionary=packed) as file:
            ends = np.cumsum([file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)])
            first, last = np.searchsorted(ends, [chunk.start, chunk.stop - 1], side="right")
            position = int(ends[first - 1]) if first else 0
            batches = []
            groups = range(first, last + 1)
            for batch in file.iter_batches(CHUNK_ROWS, row_groups=groups, columns=columns, use_threads=False):
                skipped = max(chunk.start - position, 0)
                if skipped < len(batch):
                    batches.append(batch.slice(skipped, chunk.stop - position - skipped))
                if (position := position + len(batch)) >= chunk.stop:
                    break
            frame = to_pandas(pa.Table.from_batches(batches))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{chunk.name} is a damaged Parquet file: {error}") from None
    table = typed_table(frame, chunk.name)
    return replace(table, packed=[table.column(name) for name in packed])


def _named(schema: pa.Schema, names: Sequence[str]) -> list[str]:
    """The columns that these names mean, as the file spells them."""
    keys = set(map(column_key, names))
    return [name for name in schema.names if column_key(name) in keys]


def joint_digest(hashes: Sequence[str]) -> str:
    return sha256("".join(hashes).encode())


def file_hashes(table: Table) -> dict[str, str]:
    """Each file's own hash, by the name that it was read under."""
    return {source: digest for source, digest in zip(table.sources, table.hashes, strict=False) if digest}


def read_whole(paths: Sequence[Path], options: ReadOptions) -> Table:
    """Files and folders of partitions, in memory."""
    if not any(path.is_dir() for path in paths):
        return join_tables([read_table(path, options) for path in paths])
    return join_tables([read_chunk(chunk, options) for chunk in find_chunks(paths, options)])
