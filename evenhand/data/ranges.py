"""Numbers far from those that a model was trained on, which usually means that their unit changed."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.messages import features as said
from evenhand.messages.notice import Notice

USUAL_SHARE = 0.98
# Fewer rows than this say nothing about where a whole column lies.
FEWEST_ROWS = 10


class Range(NamedTuple):
    """The usual values are the middle 98%. All four are rounded outwards, and leave out the few people at each end."""

    lowest: float
    lowest_usual: float
    highest_usual: float
    highest: float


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


def range_warnings(features: pd.DataFrame, ranges: Mapping[str, Range], dates: list[str]) -> Iterator[Notice]:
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
