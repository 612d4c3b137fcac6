"""Numbers that surveys and payroll systems write for "no value", such as -1 and 999999, where nobody said so."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evenhand.data.columns.conditions import Condition
from evenhand.data.table import Table

_LOW = [*range(-9, 0), *(1 - 10**digits + less for digits in range(2, 10) for less in range(3))]
_HIGH = [10**digits - less for digits in range(3, 11) for less in (0.01, 1, 2, 3)]
# Amounts under this may be points on a scale, where 0 and -1 are ordinary.
SMALLEST_SUM = 100
# A few values under this share of the usual amount are next to nothing.
TINY_SHARE, MOST_TINY = 0.01, 5


class Sentinel(NamedTuple):
    """It `is_high` if it lies above the other amounts. One that `is_tiny` may well be what someone really got."""

    value: float
    is_high: bool
    is_tiny: bool

    @property
    def text(self) -> str:
        return f"{self.value:.12g}"


def sentinels(amounts: np.ndarray) -> list[Sentinel]:
    """Those that stand apart from the other amounts, the commonest first."""
    if not len(amounts := amounts[~np.isnan(amounts)]):
        return []
    usual = np.median(amounts)
    is_tiny = (amounts >= 0) & (amounts < TINY_SHARE * usual) & (usual >= SMALLEST_SUM)
    # Many of them are people who got next to nothing.
    is_tiny &= is_tiny.mean() < 0.2 and len(np.unique(amounts[is_tiny])) <= MOST_TINY
    is_suspect = is_tiny | np.isin(amounts, [*_LOW, *_HIGH])
    if not is_suspect.any() or is_suspect.all():
        return []
    others, tiny = amounts[~is_suspect], set(np.unique(amounts[is_tiny]))
    low, high = np.quantile(others, [0.01, 0.9])

    def stands_apart(value: float, rows: int) -> bool:
        if value in tiny:
            return bool(low > usual / 5)
        if value > 0:
            return bool(value > 1.5 * others.max() or (value > 1.25 * high and rows > 1))
        return bool(rows > (others < 0).sum() and (value < -9 or np.median(others) >= SMALLEST_SUM))

    values, rows = np.unique(amounts[is_suspect], return_counts=True)
    apart = [float(values[at]) for at in np.argsort(-rows, kind="stable") if stands_apart(values[at], rows[at])]
    return [Sentinel(value, value > 0 and value not in tiny, value in tiny) for value in apart]


def unstated_sentinels(
    amounts: np.ndarray, table: Table, name: str, conditions: Mapping[str, Condition]
) -> list[Sentinel]:
    """A filter's bound on a sentinel's side says that what it lets through are amounts."""
    own = [one for column, one in conditions.items() if table.find(column) == table.find(name)]
    has_min, has_max = (any(getattr(one, end) is not None for one in own) for end in ("min", "max"))
    return [one for one in sentinels(amounts) if not (has_max if one.is_high else has_min)]
