"""Reading new rows for a stored model, by what its manifest says of the training rows."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Literal, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, model_validator

from evenhand.core.errors import InputError, listing
from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.data.about import Input, Inputs
from evenhand.data.chunked import refuse_different_readings
from evenhand.data.columns.numbers import parse_numbers
from evenhand.data.features.inputs import are_unusable, count_unseen, read_inputs
from evenhand.data.io.chunks import find_chunks, read_chunk
from evenhand.data.io.reader import refuse_idle_options
from evenhand.data.table import FOR_FILES, ReadOptions, Table, table_of
from evenhand.messages import features as said
from evenhand.messages.notice import Notice

USUAL_SHARE = 0.98
# Fewer rows than this say nothing about where a whole column lies.
FEWEST_ROWS = 10
# Set wrongly, these still give a table, but with categories that training never saw.
_QUIETLY_WRONG = {"columns", "encoding"}


class Range(NamedTuple):
    """The usual values are the middle 98%. All four are rounded outwards, and leave out the few people at each end."""

    lowest: float
    lowest_usual: float
    highest_usual: float
    highest: float


class _Input(BaseModel):
    type: Literal["number", "date", "category"]
    values: list[str] | None = None
    has_rare: bool | None = None
    missing: list[str] | None = None
    merge: dict[str, list[str]] | None = None
    bins: list[float] | None = None

    @model_validator(mode="after")
    def _lists_its_categories(self) -> Self:
        if self.type == "category" and self.values is None:
            raise ValueError("a category needs its values.")
        return self

    def for_column(self, column: pd.Series) -> Self:
        if self.type == "date" and pd.api.types.is_numeric_dtype(column):
            return self.model_copy(update={"type": "number"})
        if not (self.merge or self.bins):
            return self
        is_known = column.dropna().astype(object).isin(self.values or [])
        # A band's name can't be a raw number, but a merged value's name can be one of the raw values.
        is_grouped = is_known.any() if self.bins else is_known.all()
        return self.model_copy(update={"merge": None, "bins": None}) if is_grouped else self


class TrainingRows(BaseModel):
    """Reads new rows by a manifest's keys about the training rows. The defaults upgrade a manifest of format 1."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    inputs: dict[str, _Input]
    ranges: dict[str, Range] = {}
    reading: ReadOptions = ReadOptions()

    @model_validator(mode="after")
    def _has_ranges_of_numbers(self) -> Self:
        if any(name not in self.inputs or self.inputs[name].type == "category" for name in self.ranges):
            raise ValueError("`ranges` names a column that is not a number among the inputs.")
        return self

    def features(self, table: Table) -> pd.DataFrame:
        """The model's features. Whatever looks unlike the training rows becomes one of the table's notes."""
        features = self.read(table)
        dates = [name for name, about in self.inputs.items() if about.type == "date"]
        for warning in _range_warnings(features, self.ranges, dates):
            table.note(warning)
        return features

    def read(self, table: Table) -> pd.DataFrame:
        return read_inputs(table, self._inputs())

    def are_unusable(self, features: pd.DataFrame) -> np.ndarray:
        inputs = self._inputs()
        return are_unusable(features, {name: inputs[name] for name in self.deciding_inputs()})

    def undecidable(self, table: Table, features: pd.DataFrame) -> np.ndarray:
        """The rows that get no decision, since the model knows nothing of them. The table gets a note on those."""
        rows = self.are_unusable(features)
        if rows.any():
            table.note(said.rows_without_features(int(rows.sum()), table.place(int(rows.argmax()))))
        return rows

    def deciding_inputs(self) -> list[str]:
        """Those of which a row needs at least one."""
        return list(self.inputs)

    def table_of_frame(self, rows: pd.DataFrame) -> Table:
        """A Python caller's rows. Only the reading options for figures and dates apply; the rest are for files."""
        table = table_of(rows.rename(columns=str), "the rows")
        table.options = ReadOptions(decimal=self.reading.decimal, dates=self.reading.dates)
        return table

    def without_steps_taken(self, table: Table) -> Self:
        """A caller may already have merged or banded a column, or counted a date's days, as the encoder needs."""
        inputs = {name: about.for_column(table.cells[table.column(name)]) for name, about in self.inputs.items()}
        return self.model_copy(update={"inputs": inputs})

    def options_for(self, source: Path, given: ReadOptions) -> tuple[ReadOptions, list[Notice]]:
        """The `given` options, and as many of training's as suit this file or folder, with notes on that.

        New rows may have been saved in another way. A file that can be read in either is read as in training.
        """
        stored = {name: value for name, value in options_set(self.reading).items() if name not in options_set(given)}
        # Each input has its own codes for a missing value.
        stored.pop("missing", None)
        # A pipe can be read only once.
        if not stored or not (source.is_file() or source.is_dir()):
            _refuse_idle(source, given, given)
            return given.model_copy(update=stored), []
        unseen: dict[tuple[str, ...], int] = {}
        errors = []
        for kept in _largest_first(list(stored)):
            options = given.model_copy(update={name: stored[name] for name in kept})
            try:
                table = read_chunk(find_chunks([source], options)[0], options)
                unseen[kept] = count_unseen(read_inputs(table, self._inputs()), self._inputs())
            except InputError as error:
                errors.append(error)
                continue
            if not (unseen[kept] and _QUIETLY_WRONG.intersection(kept)):
                break
        if not unseen:
            raise InputError(f"{errors[0]} It was read with training's {_described(stored)}.")
        kept = min(unseen, key=unseen.__getitem__)
        dropped = {name: value for name, value in stored.items() if name not in kept}
        notes = [said.reading_options_set_aside(_described(dropped))]
        options = given.model_copy(update={name: stored[name] for name in kept})
        _refuse_idle(source, options, given)
        return options, notes if dropped else []

    def refuse_different_readings(self, witnesses: list[Table]) -> None:
        """Chunks that were read apart must have taken their figures and dates as one file would."""
        dates = [name for name, about in self.inputs.items() if about.type == "date"]
        numbers = [name for name, about in self.inputs.items() if about.type == "number" or about.bins]
        # Codes for no value, and yes or no for 1 or 0, mean the same in any chunk.
        readable = [name for name in numbers if not any(parse_numbers(one, name).unreadable.any() for one in witnesses)]
        refuse_different_readings(witnesses, readable, [name for name in dates if not self.inputs[name].missing])

    def _inputs(self) -> Inputs:
        return {name: cast(Input, about.model_dump(exclude_none=True)) for name, about in self.inputs.items()}


def _refuse_idle(source: Path, options: ReadOptions, given: ReadOptions) -> None:
    """Training's options may be for another format, but not those that were `given` for this file."""
    if source.is_file() and (own := FOR_FILES.keys() & options_set(given).keys()):
        table = read_chunk(find_chunks([source], options)[0], options)
        refuse_idle_options(replace(table, idle_options=table.idle_options & own))


def options_set(options: ReadOptions) -> dict[str, object]:
    return options.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)


def _largest_first(names: list[str]) -> Iterator[tuple[str, ...]]:
    for size in range(len(names), -1, -1):
        yield from combinations(names, size)


def _described(options: dict[str, object]) -> str:
    return " and ".join(
        f"`{name}` {listing(value if isinstance(value, list) else [value], most=3)}" for name, value in options.items()
    )


def blanked(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """With NaN, or for anything but numbers None, in these rows. Without such rows the type stays as it is."""
    if not rows.any():
        return values
    is_numeric = values.dtype.kind in "iuf"
    values = values.astype(float if is_numeric else object)
    values[rows] = np.nan if is_numeric else None
    return values


def describe_ranges(training_features: pd.DataFrame, person: np.ndarray | None = None) -> dict[str, list[float]]:
    ranges = {}
    tail = (1 - USUAL_SHARE) / 2
    for name, column in training_features.select_dtypes("number").items():
        lows, highs = (column, column) if person is None else map(column.groupby(person).agg, ("min", "max"))
        if lows.count() < 2 * FEWEST_PEOPLE:
            continue
        lowest, highest = lows.nsmallest(FEWEST_PEOPLE).iloc[-1], highs.nlargest(FEWEST_PEOPLE).iloc[-1]
        if lowest == highest and column.min() < column.max():
            # Without the few who differ there is no width, and any other value would be far.
            continue
        ends = [lowest, *column.quantile([tail, 1 - tail]).clip(lowest, highest), highest]
        ways = (math.floor, math.floor, math.ceil, math.ceil)
        ranges[str(name)] = [_rounded(end, highest - lowest, way) for end, way in zip(ends, ways, strict=True)]
    return ranges


def _rounded(value: float, width: float, way: Callable[[float], int]) -> float:
    """To two digits of the value or, if that is finer, of the range's width."""
    if not (scale := min(abs(value), width)):
        return float(value)
    digits = 1 - math.floor(math.log10(scale))
    return round(way(round(value * 10.0**digits, 6)) / 10.0**digits, digits)


def _range_warnings(features: pd.DataFrame, ranges: Mapping[str, Range], dates: list[str]) -> Iterator[Notice]:
    """Notes on numbers far from those of training, which usually means that their unit changed."""
    for name, known in ranges.items():
        values = features[name].dropna().to_numpy()
        far = _are_far(values, known)
        # New rows are always later than the old ones.
        has_moved = name not in dates and len(values) >= FEWEST_ROWS
        has_moved = has_moved and not known.lowest_usual <= np.median(values) <= known.highest_usual
        if not (far.any() or has_moved):
            continue
        example = np.quantile(values if has_moved else values[far], 0.5, method="lower")
        low, high, example = (_show(value, name in dates) for value in (known.lowest, known.highest, example))
        yield said.outside_training_range(name, low, high, example, int(far.sum()))


def _are_far(values: np.ndarray, known: Range) -> np.ndarray:
    """Beyond the range by more than its width, or a tenth of its lowest value."""
    width = known.highest - known.lowest
    is_tiny = (values > 0) & (values < known.lowest / 10) & (known.lowest > width / 1000)
    return (values < known.lowest - width) | (values > known.highest + width) | is_tiny


def _show(value: float, is_date: bool) -> str:
    return str(np.datetime64(int(value), "D")) if is_date else f"{value:.6g}"
