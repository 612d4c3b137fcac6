"""How far each of a batch of regressors is from passing. The agent and the shift both steer by it."""

from collections.abc import Sequence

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
# A quantile is the mean of the values within this share of it. That is smooth, so that no search chases single rows.
WINDOW = 0.025
LEVELS = np.linspace(0, 1, 81)
COMPARED_LEVELS = 16
# About the share of a distribution that lies within one standard deviation.
DENSITY = 0.3
# To close a gap of one standard deviation can cost this much R², so the agent must be paid as much.
FIRMNESS = 2.0


class Forecast:
    """For the `compared` slices of these `rows`. A row whose outcome is NaN counts only where none is needed."""

    def __init__(self, compared: Sequence[Compared], rows: Rows) -> None:
        self._outcome = np.nan_to_num(rows.outcome)
        self._compared = [(one, _shares(one, rows)) for one in compared if one.metric in STEERABLE]

    def shortfalls(self, amounts: np.ndarray, margin: float) -> np.ndarray:
        """By candidate and pair. All are at most 0 where a candidate has the `margin`."""
        needed = {MEDIANS.get(one.metric, one.metric) for one, _ in self._compared}
        values = row_values(None if needed <= {"mean_prediction", DISTRIBUTION} else self._outcome, amounts)
        found = [np.zeros((len(amounts), 0))]
        for one, shares in self._compared:
            if one.metric == DISTRIBUTION:
                spread = amounts.std(axis=1, keepdims=True) + 1e-300
                found.append(_beyond_the_limit(_Quantiles(amounts, shares), one, margin) * DENSITY / spread)
            elif one.metric in MEDIANS:
                medians = _Quantiles(values[MEDIANS[one.metric]], shares).at(np.arange(shares.shape[1]), 0.5)
                found.append(self._of_levels(one, medians, margin))
            else:
                mean = values[one.metric] @ shares
                found.append(self._of_levels(one, np.sqrt(mean.clip(min=0)) if one.metric == "rmse" else mean, margin))
        return np.concatenate(found, axis=1)

    @staticmethod
    def _of_levels(one: Compared, value: np.ndarray, margin: float) -> np.ndarray:
        """In standard deviations. A ratio's is a share of the usual level, which may be many of those."""
        return one.shortfalls(value, margin) * (abs(one.estimates.value.mean()) / one.unit if one.rule.is_ratio else 1)


def _shares(one: Compared, rows: Rows) -> np.ndarray:
    """By row and slice: the row's share of that slice's mean."""
    shares = np.zeros((len(rows), len(one.rows)))
    for place, members in enumerate(one.rows):
        weight = rows.weight[members] * (1.0 if one.factors is None else one.factors[place])
        shares[members, place] = weight / weight.sum()
    return shares


class _Quantiles:
    """Of each candidate's `values` in each slice."""

    def __init__(self, values: np.ndarray, shares: np.ndarray) -> None:
        # By candidate, slice and level: the integral of the quantile function up to there.
        self._integrals = np.zeros((len(values), shares.shape[1], len(LEVELS)))
        for place, share in enumerate(shares.T):
            rows = np.flatnonzero(share)
            for integral, own in zip(self._integrals[:, place], values[:, rows], strict=True):
                order = np.argsort(own)
                weight = share[rows[order]]
                levels, sums = (np.append(0, one.cumsum()) for one in (weight, weight * own[order]))
                integral[:] = np.interp(LEVELS, levels, sums)

    def at(self, slices: np.ndarray, levels: np.ndarray | float) -> np.ndarray:
        return (self._up_to(slices, levels + WINDOW) - self._up_to(slices, levels - WINDOW)) / (2 * WINDOW)

    def _up_to(self, slices: np.ndarray, levels: np.ndarray | float) -> np.ndarray:
        in_next, below = np.modf(np.clip(levels, 0, 1 - 1e-12) * (len(LEVELS) - 1))
        lower, upper = (self._integrals[:, slices, below.astype(int) + step] for step in (0, 1))
        return np.asarray(lower + in_next * (upper - lower))


def _beyond_the_limit(quantiles: _Quantiles, one: Compared, margin: float) -> np.ndarray:
    """Two distribution functions are within d of each other if neither's quantile at u is above the other's at u + d.

    Unlike the distance itself, that is nearly linear in a shift, and so has no false optimum.
    """
    first, second = one.pairs
    # To ask for much less than chance gives would only fit the shift to these rows' noise.
    by_chance = one.rule.bound - one.if_equal.room
    allowed = np.maximum(-one.shortfalls(np.zeros(len(first)), margin), by_chance / 2).clip(max=1 - 2 * WINDOW)
    levels = np.linspace(WINDOW, 1 - WINDOW - allowed, COMPARED_LEVELS)
    beyond = quantiles.at(first, levels) - quantiles.at(second, levels + allowed)
    return beyond.reshape(len(beyond), -1)


class Shortfall:
    """One row for each candidate: its R², its largest shortfall from a pass with `margin`, and R² as its skill."""

    def __init__(self, rows: Rows, compared: Sequence[Compared], margin: float, limits: Limits | None = None) -> None:
        self._rows = rows
        self._forecast = Forecast(compared, rows)
        self._margin = margin
        self._limits = limits

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        amounts = logits.astype(float)
        shortfall = FIRMNESS * self._forecast.shortfalls(amounts, self._margin).max(axis=1, initial=-1.0)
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
