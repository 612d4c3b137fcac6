"""A first look at every piece of a data set, after which any piece can be read as a part of the whole."""

from dataclasses import dataclass
from pathlib import Path

from evenhand.core.parallel import spread
from evenhand.data.io.chunks import Piece, are_small, find_pieces, read_piece
from evenhand.data.io.joining import join_tables
from evenhand.data.io.witnesses import refuse_different_readings, typed_like, witnesses
from evenhand.data.spec import SourceSpec, data_files
from evenhand.data.table import Table


@dataclass(frozen=True)
class Survey:
    """`sizes` are the pieces' numbers of rows, and `witnesses` a few rows in the types that suit every piece."""

    spec: SourceSpec
    pieces: list[Piece]
    sizes: list[int]
    witnesses: Table

    def read(self, number: int) -> Table:
        return typed_like(read_piece(self.pieces[number], self.spec), self.witnesses)

    def rows_before(self, number: int) -> int:
        return sum(self.sizes[:number])


def is_large_folder(spec: SourceSpec, folder: Path) -> bool:
    """Whether the data set has a folder of partitions, and is worth reading piece by piece."""
    paths = data_files(spec, folder)
    return any(path.is_dir() for path in paths) and not are_small(find_pieces(paths, spec))


def survey(spec: SourceSpec, folder: Path) -> Survey:
    """Refuses pieces that can't be one table."""
    pieces = find_pieces(data_files(spec, folder), spec)
    sizes, samples = zip(*spread(_look_at, spec, pieces), strict=True)
    joined = join_tables(samples)
    refuse_different_readings(samples, _bounded(spec))
    return Survey(spec, pieces, list(sizes), witnesses(joined, list(joined.cells)))


def _bounded(spec: SourceSpec) -> list[str]:
    return [name for name, condition in spec.filter.items() if condition.has_bounds]


def _look_at(spec: SourceSpec, piece: Piece) -> tuple[int, Table]:
    table = read_piece(piece, spec)
    return len(table), witnesses(table, [name for name in _bounded(spec) if table.find(name)])
