"""Numbers far from those that a model was trained on, which usually means that their unit changed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import counted

USUAL_SHARE = 0.98
# Fewer rows than this say nothing about where a whole column lies.
FEWEST_ROWS = 10


class Range(NamedTuple):
    """The usual values are the middle 98%."""

    lowest: float
    lowest_usual: float
    highest_usual: float
    highest: float


def describe_ranges(training_features: pd.DataFrame) -> dict[str, list[float]]:
    tail = (1 - USUAL_SHARE) / 2
    numbers = training_features.select_dtypes("number").dropna(axis=1, how="all")
    return {name: column.quantile([0, tail, 1 - tail, 1]).tolist() for name, column in numbers.items()}


def range_warnings(features: pd.DataFrame, ranges: Mapping[str, Range], dates: list[str]) -> Iterator[str]:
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
        if far.any():
            where = f"is far outside its training range, {low} to {high}, in {counted(far.sum(), 'row')}"
        else:
            where = f"is mostly far from its usual values, near or outside its training range of {low} to {high}"
        yield f"{name!r} {where}, as with {example}. Has its unit or decimal mark changed? Don't trust those decisions."


def _are_far(values: np.ndarray, known: Range) -> np.ndarray:
    """Beyond the range by more than its width, or a tenth of its lowest value."""
    width = known.highest - known.lowest
    is_tiny = (values > 0) & (values < known.lowest / 10) & (known.lowest > width / 1000)
    return (values < known.lowest - width) | (values > known.highest + width) | is_tiny


def _show(value: float, is_date: bool) -> str:
    return str(np.datetime64(int(value), "D")) if is_date else f"{value:.6g}"
