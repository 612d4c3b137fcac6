"""How far each of a batch of regressors is from passing. The agent and the shift both steer by it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.fairness.forecast import Compared
from evenhand.fairness.metrics.numbers import row_values
from evenhand.mitigate.classification.forecast import BREACH_WEIGHT
from evenhand.mitigate.harm import Limits
from evenhand.mitigate.rows import Rows

DISTRIBUTION = "distribution_gap"
MEANS = ("mean_prediction", "mean_error", "mae", "rmse")
# Each with the mean that is of the same values.
MEDIANS = {"median_prediction": "mean_prediction", "median_error": "mean_error"}
STEERABLE = {*MEANS, *MEDIANS, DISTRIBUTION}
# Few bins make a distribution smooth, so that no search chases single rows. Many make it nearly exact.
SOFT_BINS, FINE_BINS = 64, 1024
# A pair's distribution functions give a shortfall for each of this many stretches.
STRETCHES = 8


class Forecast:
    """For the `compared` slices of these `rows`. A row whose outcome is NaN counts only where none is needed."""

    def __init__(self, compared: Sequence[Compared], rows: Rows) -> None:
        self._outcome = np.nan_to_num(rows.outcome)
        self._compared = [(one, _shares(one, rows)) for one in compared if one.metric in STEERABLE]

    def shortfalls(self, amounts: np.ndarray, margin: float, *, is_soft: bool = True) -> np.ndarray:
        """By candidate and pair. All are at most 0 where a candidate has the `margin`."""
        needed = {MEDIANS.get(one.metric, one.metric) for one, _ in self._compared}
        values = row_values(None if needed <= {"mean_prediction", DISTRIBUTION} else self._outcome, amounts)
        binned: dict[str, _Binned] = {}
        found = [np.zeros((len(amounts), 0))]
        for one, shares in self._compared:
            if one.metric in MEANS:
                mean = values[one.metric] @ shares
                value = np.sqrt(mean.clip(min=0)) if one.metric == "rmse" else mean
            else:
                name = MEDIANS.get(one.metric, "mean_prediction")
                if name not in binned:
                    binned[name] = _Binned.of(values[name], SOFT_BINS if is_soft else FINE_BINS)
                below = binned[name].distributions(shares)
                value = binned[name].medians(below) if one.metric in MEDIANS else _distances(below, one)
            found.append(one.shortfalls(value, margin).reshape(len(amounts), -1))
        return np.concatenate(found, axis=1)


def _shares(one: Compared, rows: Rows) -> np.ndarray:
    """By row and slice: the row's share of that slice's mean."""
    shares = np.zeros((len(rows), len(one.rows)))
    for place, members in enumerate(one.rows):
        shares[members, place] = rows.weight[members] / rows.weight[members].sum()
    return shares


class _Binned(NamedTuple):
    """Each value is shared between the bin `below` it and the next. Each candidate's bins follow its own spread."""

    below: np.ndarray
    in_next: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    bins: int

    @classmethod
    def of(cls, values: np.ndarray, bins: int) -> "_Binned":
        centre = values.mean(axis=1, keepdims=True)
        distance = abs(values - centre)
        spread = distance.mean(axis=1, keepdims=True) + 1e-12
        places = ((values - centre) / (distance + spread) + 1) * ((bins - 1) / 2 - 1e-6)
        below = places.astype(np.intp)
        return cls(below, places - below, centre, spread, bins)

    def distributions(self, shares: np.ndarray) -> np.ndarray:
        """By candidate, slice and bin: the share of the slice up to halfway to the next bin."""
        candidates = len(self.below)
        places = self.below + self.bins * np.arange(candidates)[:, None]
        found = []
        for share in shares.T:
            rows = np.flatnonzero(share)
            own, weight = places[:, rows].ravel(), share[rows]
            whole, moved = (
                np.bincount(own, part.ravel(), candidates * self.bins).reshape(candidates, -1)
                for part in (np.broadcast_to(weight, (candidates, len(rows))), self.in_next[:, rows] * weight)
            )
            found.append(whole.cumsum(axis=1) - moved)
        return np.stack(found, axis=1)

    def medians(self, distributions: np.ndarray) -> np.ndarray:
        places = np.arange(self.bins) + 0.5
        place = np.array([[np.interp(0.5, one, places) for one in slices] for slices in distributions])
        squashed = (2 * place / (self.bins - 1) - 1).clip(-0.999, 0.999)
        return self.centre + self.spread * squashed / (1 - abs(squashed))


def _distances(distributions: np.ndarray, one: Compared) -> np.ndarray:
    """By candidate, stretch and ordered pair: the most by which the first's function is above the second's."""
    first, second = one.pairs
    apart = distributions[:, first] - distributions[:, second]
    return apart.reshape(len(apart), len(first), STRETCHES, -1).max(axis=-1).swapaxes(1, 2)


class Shortfall:
    """One row for each candidate: its R², its largest shortfall from a pass with `margin`, and R² as its skill."""

    def __init__(self, rows: Rows, compared: Sequence[Compared], margin: float, limits: Limits | None = None) -> None:
        self._rows = rows
        self._forecast = Forecast(compared, rows)
        self._margin = margin
        self._limits = limits

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        amounts = logits.astype(float)
        shortfall = self._forecast.shortfalls(amounts, self._margin).max(axis=1, initial=-1.0)
        breach = breaches(self._limits, amounts, self._rows).max(axis=1, initial=0.0)
        shortfall = np.where(breach > 0, shortfall.clip(min=0) + BREACH_WEIGHT * breach, shortfall)
        fit = r_squared(amounts, self._rows.outcome, self._rows.weight)
        return np.column_stack([fit, shortfall, fit])


def breaches(limits: Limits | None, amounts: np.ndarray, rows: Rows) -> np.ndarray:
    if limits is None:
        return np.zeros((len(amounts), 0))
    by_slice = rows.membership * rows.weight[:, None]
    return limits.breaches(amounts @ by_slice, by_slice.sum(axis=0))


def r_squared(amounts: np.ndarray, outcome: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The last axis has the rows."""
    variance = np.average((outcome - np.average(outcome, weights=weight)) ** 2, weights=weight)
    return np.asarray(1 - np.average((amounts - outcome) ** 2, axis=-1, weights=weight) / max(variance, 1e-300))
