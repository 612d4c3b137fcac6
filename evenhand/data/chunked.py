"""A first look at every chunk of a data set, after which any chunk can be read as a part of the whole."""

from dataclasses import dataclass
from pathlib import Path

from evenhand.core.parallel import spread
from evenhand.data.io.chunks import Chunk, are_small, find_chunks, read_chunk
from evenhand.data.io.joining import join_tables
from evenhand.data.io.witnesses import refuse_different_readings, typed_like, witnesses
from evenhand.data.spec import SourceSpec, data_files
from evenhand.data.table import Table


@dataclass(frozen=True)
class ChunkedTable:
    """`sizes` are the chunks' numbers of rows, and `witnesses` a few rows in the types that suit every chunk."""

    spec: SourceSpec
    chunks: list[Chunk]
    sizes: list[int]
    witnesses: Table

    def read(self, number: int) -> Table:
        return typed_like(read_chunk(self.chunks[number], self.spec), self.witnesses)

    def rows_before(self, number: int) -> int:
        return sum(self.sizes[:number])


def is_large_folder(spec: SourceSpec, folder: Path) -> bool:
    """Whether the data set has a folder of partitions, and is worth reading chunk by chunk."""
    paths = data_files(spec, folder)
    return any(path.is_dir() for path in paths) and not are_small(find_chunks(paths, spec))


def open_chunks(spec: SourceSpec, folder: Path) -> ChunkedTable:
    """Refuses chunks that can't be one table."""
    chunks = find_chunks(data_files(spec, folder), spec)
    sizes, samples = zip(*spread(_look_at, spec, chunks), strict=True)
    joined = join_tables(samples)
    refuse_different_readings(samples, _bounded(spec))
    return ChunkedTable(spec, chunks, list(sizes), witnesses(joined, list(joined.cells)))


def _bounded(spec: SourceSpec) -> list[str]:
    return [name for name, condition in spec.filter.items() if condition.has_bounds]


def _look_at(spec: SourceSpec, chunk: Chunk) -> tuple[int, Table]:
    table = read_chunk(chunk, spec)
    return len(table), witnesses(table, [name for name in _bounded(spec) if table.find(name)])
