"""What every track does with a data set's files: read them, filter them, and split the rows."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core import plugins
from evenhand.core.errors import InputError, counted, listing
from evenhand.core.storage import sha256
from evenhand.data.about import SourceAbout
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.conditions import filtered
from evenhand.data.columns.dates import holds_dates, read_moments
from evenhand.data.columns.labels import read_complete
from evenhand.data.columns.numbers import numbers_if_numeric
from evenhand.data.columns.periods import PERIODS_A_YEAR, natural_length, read_periods
from evenhand.data.features.screening import without_people
from evenhand.data.frames import to_pandas
from evenhand.data.io.chunks import file_hashes, read_whole
from evenhand.data.io.layout import typed_table
from evenhand.data.io.reader import refuse_idle_options
from evenhand.data.spec import SourceSpec, SplitSettings, data_files
from evenhand.data.splits import SPLITS, split_by_date, split_rows
from evenhand.data.table import ReadOptions, Table
from evenhand.messages import features as said
from evenhand.messages.notice import as_stored

_SPLIT_OF_NAME = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "dev": 1, "test": 2, "testing": 2}


def files(paths: list[Path], **options: object) -> Table:
    """The built-in source: files in any format that the reader knows, and folders of them."""
    return refuse_idle_options(read_whole(paths, ReadOptions.model_validate(options)))


def read_source(spec: SourceSpec, folder: Path) -> tuple[Table, np.ndarray]:
    """The rows that `filter` keeps, and their places in the input."""
    return with_filter(read_unfiltered(spec, folder), spec)


def read_unfiltered(spec: SourceSpec, folder: Path) -> Table:
    paths = data_files(spec, folder)
    reader = plugins.find("sources", spec.reader)
    with plugins.blamed(spec.reader):
        table = to_pandas(reader(paths, **spec.reader_arguments))
    if isinstance(table, pd.DataFrame):
        table = typed_table(table, paths[0].name)
        table.options = spec
        table.hashes = [sha256(table.cells.to_csv().encode())]
    elif not isinstance(table, Table):
        raise InputError(f"the reader {spec.reader!r} gave a {type(table).__name__}, not a pandas DataFrame.")
    return table


def with_filter(table: Table, spec: SourceSpec) -> tuple[Table, np.ndarray]:
    return filtered(replace(table, filter=without_people(spec.filter, table)), spec.filter)


def assign_splits(
    table: Table, spec: SourceSpec, strata: np.ndarray, units: np.ndarray, shares: SplitSettings, seed: int
) -> np.ndarray:
    """Each row's split: as a column says, by date, or at random within strata. The rows of a unit stay together."""
    if spec.split_column:
        named = _with_validation(table, named_splits(table, spec.split_column), units, shares, seed)
        split = _together(table, named, units)
    elif spec.split_date:
        days = read_times(table, spec.split_date)
        split = split_by_date(days, shares)
        firsts = pd.Series(days).groupby(split).idxmin()
        cells = table.cells[table.column(spec.split_date)]
        starts = {name: str(cells.iloc[firsts[name]]) for name in SPLITS if name in firsts}
        table.note(said.split_by_dates(spec.split_date, starts))
        split = _together(table, split, units, latest=True)
    else:
        split = split_rows(strata, units, shares, seed)
    if absent := [name for name in SPLITS if name not in split]:
        size = counted(len(np.unique(units)), "person" if spec.person else "row")
        if spec.split_column or spec.split_date:
            raise InputError(f"splitting by {spec.split_column or spec.split_date!r} leaves no {absent[0]} rows.")
        raise InputError(f"{table.name} has {size}: too few for training, validation and test splits.")
    return split


def read_times(table: Table, name: str) -> np.ndarray:
    """Whole periods, such as 2024-03 or a month beside its year, put rows in order as dates do."""
    if not holds_dates(table, name):
        with suppress(InputError):
            aside = replace(table, notes=[])
            numbers = numbers_if_numeric(aside, name)
            is_part_of_a_year = name.casefold() in PERIODS_A_YEAR and table.find("year")
            # Numbers such as 20240131 have their own order, which is finer than any period's.
            if numbers is None or (is_part_of_a_year and np.nanmax(numbers) < 1000):
                return read_periods(aside, name, natural_length(aside, name)).codes
    return read_moments(table, name)


def named_splits(table: Table, name: str) -> np.ndarray:
    values = read_complete(table, name)
    if unknown := [value for value in values.categories if value_key(value) not in _SPLIT_OF_NAME]:
        raise InputError(f"{name!r} should hold train, validation (or dev) and test, but has {listing(unknown)}.")
    return np.array(SPLITS)[[_SPLIT_OF_NAME[value_key(value)] for value in values.categories]][values.codes]


def _with_validation(
    table: Table, split: np.ndarray, units: np.ndarray, shares: SplitSettings, seed: int
) -> np.ndarray:
    if "validation" not in split:
        table.note(said.validation_rows_drawn())
        drawn = split_rows(np.zeros(len(split), dtype=int), units, shares, seed)
        split[(split == "train") & (drawn == "validation")] = "validation"
    return split


def _together(table: Table, split: np.ndarray, units: np.ndarray, *, latest: bool = False) -> np.ndarray:
    """A unit that spans splits joins its first, or by date its last, so that training never sees the future."""
    place = pd.Series(pd.Index(SPLITS).get_indexer(split))
    joined = np.array(SPLITS)[place.groupby(units).transform("max" if latest else "min")]
    if moved := int((joined != split).sum()):
        table.note(said.rows_moved_to_a_split(moved))
    return joined


def describe_source(table: Table, spec: SourceSpec, folder: Path, split: np.ndarray) -> SourceAbout:
    about: SourceAbout = {
        "name": folder.name,
        "description": spec.description.strip(),
        "synthetic": spec.synthetic,
        "files": source_hashes(table, folder),
        "rows": {name: int((split == name).sum()) for name in SPLITS},
        "notes": list(table.notes),
        "notices": as_stored(table.notes),
    }
    if conditions := table.filter or without_people(spec.filter, table):
        about["filter"] = {name: one.model_dump(exclude_none=True) for name, one in conditions.items()}
    return about


def source_hashes(table: Table, folder: Path) -> dict[str, str]:
    """Each file's hash by its name and, where files in different folders share a name, by its path as well."""
    hashes = {Path(source): digest for source, digest in file_hashes(table).items()}
    namesakes = Counter(path.name for path in hashes)
    by_path = {os.path.relpath(path, folder): digest for path, digest in hashes.items() if namesakes[path.name] > 1}
    return {path.name: digest for path, digest in hashes.items()} | by_path
