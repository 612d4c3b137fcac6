"""Numbers that surveys and payroll systems write for "no value", such as -1 and 999999, where nobody said so."""

from collections.abc import Mapping

import numpy as np

from evenhand.data.columns.conditions import Condition
from evenhand.data.table import Table

_LOW = [*range(-9, 0), *(1 - 10**digits + less for digits in range(2, 10) for less in range(3))]
_HIGH = [10**digits - less for digits in range(3, 11) for less in (0.01, 1, 2, 3)]
# Placeholders, which may also be what someone really got.
NEXT_TO_NOTHING = (0, 0.01, 1)
# Amounts under this may be points on a scale, where 0 and -1 are ordinary.
SMALLEST_SUM = 100


def sentinels(amounts: np.ndarray) -> list[float]:
    """Those that stand apart from the other amounts, the commonest first."""
    amounts = amounts[~np.isnan(amounts)]
    is_listed = np.isin(amounts, [*_LOW, *NEXT_TO_NOTHING, *_HIGH])
    if not is_listed.any() or is_listed.all():
        return []
    others = amounts[~is_listed]
    low, usual, high = np.quantile(others, [0.01, 0.5, 0.9])

    def stands_apart(value: float, rows: int) -> bool:
        if value > 1:
            return bool(value > 1.5 * others.max() or (value > 1.25 * high and rows > 1))
        if value >= 0:
            # Many zeros are people who got nothing.
            return bool(usual >= SMALLEST_SUM and low > usual / 5 and rows < len(amounts) / 5)
        return bool(rows > (others < 0).sum() and (value < -9 or usual >= SMALLEST_SUM))

    values, rows = np.unique(amounts[is_listed], return_counts=True)
    return [float(values[at]) for at in np.argsort(-rows, kind="stable") if stands_apart(values[at], rows[at])]


def unstated_sentinels(amounts: np.ndarray, table: Table, name: str, conditions: Mapping[str, Condition]) -> list[str]:
    """As text. A filter's bound on a sentinel's side says that what it lets through are amounts."""
    own = [one for column, one in conditions.items() if table.find(column) == table.find(name)]
    has_min, has_max = (any(getattr(one, end) is not None for one in own) for end in ("min", "max"))
    return [f"{value:.12g}" for value in sentinels(amounts) if not (has_max if value > 1 else has_min)]
