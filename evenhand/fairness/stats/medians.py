"""Intervals for medians, which assume no shape and so hold with skew, heavy ties and in small slices.

An amount can be the median if the share up to it is within chance of a half (the sign test; with weights or several
rows from one person, Woodruff 1952). A pair's limits are the extremes over all ways in which its two slices can divide
one z between them. On smooth data that is the usual root of summed squares, which with ties would be too short.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Significance
from evenhand.fairness.stats.distributions import Distribution, OfDistributions
from evenhand.fairness.stats.estimates import Limits, normal_p_value

# Among more people, an amount in the middle does not say whose it is.
MOST_BLURRED = 100
# A blurred limit's distance from the median is rounded up to one of so many steps for each doubling.
_STEPS = 8
# A quarter circle as a staircase that lies outside it: each step's part of z for the one slice. Reversed, the other's.
_DIVISIONS = np.cos(np.linspace(0, np.pi / 2, 16, endpoint=False))
_FURTHEST_Z = 8.0
_TINY = 1e-9
# So many people changing sides are taken off the agreement between two models.
_UNSEEN_CROSSINGS = 3.0


def exact_median(curve: Distribution) -> float:
    """Midway between two values where exactly half the weight lies on each side."""
    if not len(curve):
        return np.nan
    return float(curve.values[np.searchsorted(curve.shares, [0.5 - 1e-12, 0.5 + 1e-12])].mean())


def blurred_median(curve: Distribution) -> float:
    """Among few people, the mean of the middle five, unless five share the median. It is then nobody's own amount."""
    median = exact_median(curve)
    if not len(curve) or curve.people > MOST_BLURRED:
        return median
    if (curve.holders[np.searchsorted(curve.shares, [0.5 - 1e-12, 0.5 + 1e-12])] >= FEWEST_PEOPLE).all():
        return median
    # One heavy person is at most two fifths of it.
    half = min(FEWEST_PEOPLE / 2 * max(1 / curve.people, curve.heaviest / 2), 0.5)
    inside = np.diff(curve.shares.clip(0.5 - half, 0.5 + half), prepend=0.5 - half)
    return median + float(inside @ (curve.values - median) / inside.sum())


@dataclass(frozen=True)
class Medians(OfDistributions):
    """If `value` is moved from what was `measured`, the limits move with it.

    Attributes:
        centre: The blurred median, from which limits are rounded outward.
        scale: The unit in which they are rounded, so that the data's own unit changes nothing.
        lowest: What stands for the lower limit where a slice has too few cases for one, and `highest` for the upper.
        floor: The least that a median can be.
    """

    measured: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    floor: np.ndarray

    @classmethod
    def of(cls, found: Sequence[Distribution], people: Predictions, span: np.ndarray, *, is_exact: bool) -> Self:
        """`span` has the least of all rows' values, and then their range without the few people at each end."""
        centre = np.array([blurred_median(one) for one in found])
        value = np.array([exact_median(one) for one in found]) if is_exact else centre
        first, last = np.array([one.values[[0, -1]] if len(one) else (np.nan, np.nan) for one in found]).T
        least, low, high = span
        scale = np.array([_spread(one, middle) for one, middle in zip(found, centre, strict=True)])
        return cls(
            value=value,
            measured=value,
            centre=centre,
            scale=scale,
            lowest=centre - 2 * _rounded_up(centre - np.minimum(first, low), scale, 1),
            highest=centre + 2 * _rounded_up(np.maximum(last, high) - centre, scale, 1),
            floor=np.full(len(found), 0.0 if least >= 0 else -np.inf),
            **cls.fields_of(found, people),
        )

    def tail_limits(self, z: float) -> Limits:
        low, high = (ends[..., 0] for ends in self._limits(self.critical(z)[:, None]))
        return np.minimum(low, self.value), np.maximum(high, self.value)

    def difference_floors(self, z: float) -> np.ndarray:
        floors = np.full((len(self), len(self)), np.inf)
        for low, high in zip(*self._divided(z), strict=True):
            np.minimum(floors, low[:, None] - high, out=floors)
        np.fill_diagonal(floors, 0)
        return floors

    def ratio_floors(self, z: float) -> np.ndarray:
        floors = np.full((len(self), len(self)), np.inf)
        for low, high in zip(*self._divided(z), strict=True):
            # Over a median that is surely 0, a ratio has no bound, and a very large one stands for that.
            next_to_nothing = _TINY * np.nanmax(low, initial=_TINY)
            np.minimum(floors, low.clip(min=0)[:, None] / high.clip(min=next_to_nothing), out=floors)
        np.fill_diagonal(floors, 1)
        return floors

    def test_pair(self) -> Significance:
        """The level at which the pair's interval just reaches 0, so that the two agree."""
        if self.is_thin.any():
            return Significance(test="none", p_value=1.0)
        inside, step = 0.0, _FURTHEST_Z
        for _ in range(3):
            step /= 16
            tried = inside + step * np.arange(1, 16)
            critical = np.array([self.critical(z) for z in tried]).T
            low, high = (
                ends.reshape(2, len(tried), -1)
                for ends in self._limits((critical[..., None] * _DIVISIONS).reshape(2, -1))
            )
            inside += step * ((low - high[::-1, :, ::-1]).min(axis=2).max(axis=0) > 0).sum()
        return Significance(test="median", p_value=normal_p_value(inside, 1.0))

    def trusted_correlation(self, other: Self, measured: np.ndarray) -> np.ndarray:
        """A median among heavy ties moves by jumps, so then the two models' reaches are simply added."""
        trusted = np.where(measured > 0, (measured - 2 * _UNSEEN_CROSSINGS / self.size).clip(min=0), measured)
        return np.where(self._jumps | other._jumps, -1.0, trusted)

    @property
    def _jumps(self) -> np.ndarray:
        """Marks the slices in which one value near the middle has more weight than a share's standard error."""
        errors = 0.5 / np.sqrt(self.answers)
        heaviest = []
        for one, error in zip(self.curves, errors, strict=True):
            near = np.diff(one.shares.clip(0.5 - 3 * error, 0.5 + 3 * error), prepend=0.5 - 3 * error)
            heaviest.append(near.max(initial=0, where=one.holders > 1))
        return np.asarray(heaviest > errors)

    def _divided(self, z: float) -> Limits:
        """For each way to divide `z`: the slices' lower limits at the one part, and their upper ones at the other."""
        low, high = self._limits(self.critical(z)[:, None] * _DIVISIONS)
        return np.ascontiguousarray(low.T), np.ascontiguousarray(high.T[::-1])

    def _limits(self, z: np.ndarray) -> Limits:
        """`z` has a row for each slice."""
        answers, unknown = self.answers[:, None], self.unknown[:, None]
        # With half an answer for continuity, as in the exact sign test.
        level = (0.5 - unknown) / (1 - unknown) - (z / np.sqrt(answers) + 1 / answers) / 2
        low, high = np.full((2, *z.shape), np.nan)
        for index, one in enumerate(self.curves):
            if len(one):
                low[index], high[index] = _ends(one, level[index].clip(min=0), self.centre[index], self.scale[index])
        low, high = np.where(level < 0, self.lowest[:, None], low), np.where(level < 0, self.highest[:, None], high)
        moved = (self.value - self.measured)[..., None]
        return np.maximum(low + moved, self.floor[:, None]), high + moved


def _ends(curve: Distribution, level: np.ndarray, centre: float, scale: float) -> Limits:
    """The first and the last value that have more than `level` of the weight at or beyond them.

    Each is rounded outward where it would give away someone's own amount, and among the outermost five coarsely.
    """
    first = np.searchsorted(curve.shares, level + 1e-12)
    last = np.searchsorted(curve.shares, 1 - level - 1e-12)
    from_below, from_above = (np.cumsum(some[:FEWEST_PEOPLE]) for some in (curve.holders, curve.holders[::-1]))
    outer_low, outer_high = ((some < FEWEST_PEOPLE).sum() for some in (from_below, from_above))

    def end(at: np.ndarray, is_outer: np.ndarray, sign: int) -> np.ndarray:
        amount = curve.values[at]
        is_own = is_outer | ((curve.holders[at] < FEWEST_PEOPLE) & (curve.people <= MOST_BLURRED))
        if not is_own.any():
            return amount
        reach = _rounded_up(sign * (amount - centre), scale, np.where(is_outer, 1, _STEPS))
        return np.where(is_own, centre + sign * reach, amount)

    return end(first, first < outer_low, -1), end(last, last >= len(curve) - outer_high, 1)


def _spread(curve: Distribution, centre: float) -> float:
    """The mean distance from the centre, without the outer tenths. Where ties leave none, any unit will do."""
    inside = np.diff(curve.shares.clip(0.1, 0.9), prepend=0.1)
    return float(inside @ abs(curve.values - centre)) or abs(centre) or 1.0


def _rounded_up(reach: np.ndarray, scale: np.ndarray | float, steps: np.ndarray | int) -> np.ndarray:
    """To `scale` times a power of two, or to one of so many `steps` between two of them. It is never below 0."""
    with np.errstate(divide="ignore"):
        return np.asarray(scale * 2 ** (np.ceil(np.log2(reach.clip(min=0) / scale) * steps - _TINY) / steps))
