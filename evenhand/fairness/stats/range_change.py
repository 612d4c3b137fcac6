"""How much the range over slices can have risen from one model to another on the same rows.

The rise is the difference of the pair that is truly widest now, less the old range. The old range is no less than any
old pair's difference, so every old pair gives a bound, and the tightest is kept. Which pair is widest now is unknown,
so the largest of the new pairs' bounds is the answer. Only the bound of that one true pair has to hold, so z need not
allow for the number of new pairs. It does allow for the old pairs, because one of them is picked for looking widest.
"""

import numpy as np
from scipy import special

from evenhand.fairness.stats.estimates import Estimates
from evenhand.fairness.stats.multiplicity import all_pairs_z, bonferroni_z

# In matched cases, the share of the error rate that goes to a pair's own change, which is mostly the tighter bound.
_OWN_PAIR = 0.8


def most_rise(old: Estimates, new: Estimates, correlations: np.ndarray, alpha: float) -> float:
    """The upper end of a two-sided interval. With the models swapped, it is the most that the range can have fallen.

    `correlations` says how the two models' errors go together in each slice.
    """
    # Each contender gets an equal part of the error rate, and so does the other end of the interval. That end is
    # seldom near the truth when there are several contenders.
    z = special.ndtri(1 - alpha / (_contenders(old, alpha) + 1))
    old_down, old_up = _reaches(old, z)
    new_down, new_up = _reaches(new, z)
    # Rounded, so that the order of the rows can't decide a tie.
    lowest, highest = np.argsort(old.value.round(12), kind="stable")[[0, -1]]
    is_lowest, is_highest = (np.arange(len(old)) == extreme for extreme in (lowest, highest))
    trusted = old.trusted_correlation(new, correlations)

    # A term is a value and a squared reach for each slice. A new pair's top slice is set against its own old value or
    # against the old highest, and its bottom slice against its own or the old lowest.
    top_own = new.value - old.value, _squared_reach(new_up, old_down, trusted)
    bottom_own = old.value - new.value, _squared_reach(new_down, old_up, trusted)
    top_highest = new.value - old.value[highest], _squared_reach(new_up, old_down[highest], trusted * is_highest)
    bottom_lowest = old.value[lowest] - new.value, _squared_reach(new_down, old_up[lowest], trusted * is_lowest)

    # The same pair as before, and no old pair at all, since a range is never under 0.
    bounds = _ceilings(top_own, bottom_own)
    np.minimum(bounds, _ceilings((new.value, new_up**2), (-new.value, new_down**2)), out=bounds)
    # One of its slices with an old extreme. That is no pair if the slice is that extreme.
    np.minimum(bounds, _ceilings(top_own, bottom_lowest), out=bounds, where=~is_lowest[:, None])
    np.minimum(bounds, _ceilings(top_highest, bottom_own), out=bounds, where=~is_highest)
    # Both old extremes. Where one has changed ends, its two errors add up instead of cancelling.
    top_turned = 2 * correlations * new_up * old_up * is_lowest
    bottom_turned = 2 * correlations * new_down * old_down * is_highest
    top, bottom = (top_highest[0], top_highest[1] + top_turned), (bottom_lowest[0], bottom_lowest[1] + bottom_turned)
    np.minimum(bounds, _ceilings(top, bottom), out=bounds)

    np.fill_diagonal(bounds, -np.inf)
    return float(bounds.max())


def paired_rise(old: Estimates, new: Estimates, changes: np.ndarray, alpha: float) -> float:
    """The same for matched cases. `changes` has the upper limits of each pair's own change, at `paired_z`.

    The pair that is truly widest now is set against its own old difference, and against the least that the old range
    can be.
    """
    spare = (1 - _OWN_PAIR) * alpha / 2
    least_before = old.difference_floors(all_pairs_z(len(old), spare / 2)).max()
    bounds = np.minimum(changes, -new.difference_floors(bonferroni_z(1, spare)).T - least_before)
    return float(bounds[new.ordered_pairs(None)].max())


def paired_z(alpha: float) -> float:
    return bonferroni_z(1, _OWN_PAIR * alpha)


def _contenders(estimates: Estimates, alpha: float) -> int:
    """How many pairs could be the widest, by the slices that aren't clearly below the top or above the bottom."""
    value = estimates.value
    down, up = _reaches(estimates, special.ndtri(1 - alpha / 2))
    surest_top, surest_bottom = (value - down).argmax(), (value + up).argmin()
    could_be_highest = value[surest_top] - value <= np.hypot(down[surest_top], up)
    could_be_lowest = value - value[surest_bottom] <= np.hypot(down, up[surest_bottom])
    return int(could_be_highest.sum() * could_be_lowest.sum() - (could_be_highest & could_be_lowest).sum())


def _reaches(estimates: Estimates, z: float) -> tuple[np.ndarray, np.ndarray]:
    """How far each slice's limits lie below and above its value."""
    low, high = estimates.tail_limits(z)
    return estimates.value - low, high - estimates.value


def _squared_reach(one: np.ndarray, other: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """Of a difference between two estimates, from the reach of each."""
    return one**2 + other**2 - 2 * correlations * one * other


def _ceilings(top: tuple[np.ndarray, np.ndarray], bottom: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Entry [i, j] is the upper limit of slice i's `top` term plus slice j's `bottom` term (MOVER)."""
    (top_value, top_squares), (bottom_value, bottom_squares) = top, bottom
    # In place, since there can be millions of pairs.
    ceilings = top_squares[:, None] + bottom_squares
    np.sqrt(np.maximum(ceilings, 0, out=ceilings), out=ceilings)
    ceilings += top_value[:, None]
    ceilings += bottom_value
    return ceilings
