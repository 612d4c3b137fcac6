"""Intervals for medians, which assume no shape and so hold with skew, heavy ties and in small slices.

An amount can be the median if the share up to it is within chance of a half (the sign test; with weights or several
rows from one person, Woodruff 1952). A pair's limits are the extremes over all ways in which its two slices can divide
one z between them. On smooth data that is the usual root of summed squares, which with ties would be too short.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Significance
from evenhand.fairness.stats.blocks import BLOCK
from evenhand.fairness.stats.distributions import Distribution, OfDistributions
from evenhand.fairness.stats.estimates import Limits, normal_p_value

# Among more people, an amount in the middle does not say whose it is.
MOST_BLURRED = 100
# A blurred limit's distance from the median is rounded up to one of so many steps for each doubling.
_STEPS = 8
# A quarter circle as a staircase that lies outside it: each step's part of z for the one slice. Reversed, the other's.
_DIVISIONS = np.cos(np.linspace(0, np.pi / 2, 16, endpoint=False))
# How far from the middle the values lie that are kept for limits: all at first, and then ever fewer.
_KEPT = np.unique(np.append(np.arange(1000), np.geomspace(1000, 1e10, 4000).astype(int)))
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


@dataclass(frozen=True, eq=False)
class _Side:
    """A slice's values from one end inward, as they may stand in a limit. `beyond` is the weight further out than each.

    The first is for where a slice has too few cases for any limit.
    """

    beyond: np.ndarray
    ends: np.ndarray

    def at(self, level: np.ndarray) -> np.ndarray:
        """The first value that has more than `level` of the weight at or beyond it."""
        return np.asarray(self.ends[self.beyond.searchsorted(level + 1e-12, side="right") - 1])


def _side(curve: Distribution, centre: float, furthest: float, sign: int) -> _Side:
    """Below the median if `sign` is -1. A value is rounded outward where it would be someone's own amount."""
    if not len(curve):
        return _Side(np.array([-np.inf]), np.array([np.nan]))
    middle = int(np.searchsorted(curve.shares, 0.5 - sign * 1e-12))
    count = len(curve) - middle if sign > 0 else middle + 1
    places = middle + sign * np.append(count - 1, _KEPT[: _KEPT.searchsorted(count - 1)][::-1])
    beyond = 1 - curve.shares[places] if sign > 0 else np.where(places > 0, curve.shares[places - 1], 0)

    outermost = (np.cumsum(curve.holders[::-sign][:FEWEST_PEOPLE]) < FEWEST_PEOPLE).sum()
    is_outer = abs(places - places[0]) < outermost
    is_own = is_outer | ((curve.holders[places] < FEWEST_PEOPLE) & (curve.people <= MOST_BLURRED))
    ends = curve.values[places]
    scale = _spread(curve, centre)
    reach = _rounded_up(sign * (ends - centre), scale, np.where(is_outer, 1, _STEPS))
    unbounded = 2 * _rounded_up((sign * (np.array([ends[0], furthest]) - centre)).max(keepdims=True), scale, 1)
    ends = np.append(centre + sign * unbounded, np.where(is_own, centre + sign * reach, ends))
    # Coarser rounding further out must not leave a limit inside one that is further in.
    return _Side(np.append(-np.inf, beyond), sign * np.maximum.accumulate(sign * ends[::-1])[::-1])


@dataclass(frozen=True)
class Medians(OfDistributions):
    """If `value` is moved from what was `measured`, the limits move with it.

    Attributes:
        below: Each slice's lower side, and `above` its upper one.
        floor: The least that a median can be.
        jumps: Whether it lies among heavy ties.
        unknown: The share of the slice that has no value.
    """

    measured: np.ndarray
    below: np.ndarray
    above: np.ndarray
    floor: np.ndarray
    jumps: np.ndarray
    unknown: np.ndarray

    @classmethod
    def of(cls, found: Sequence[Distribution], people: Predictions, span: np.ndarray, *, is_exact: bool) -> Self:
        """`span` has the least of all rows' values, and then their range without the few people at each end."""
        centres = np.array([blurred_median(one) for one in found])
        value = np.array([exact_median(one) for one in found]) if is_exact else centres
        least, low, high = span
        return cls(
            value=value,
            measured=value,
            below=np.array([_side(one, centre, low, -1) for one, centre in zip(found, centres, strict=True)]),
            above=np.array([_side(one, centre, high, 1) for one, centre in zip(found, centres, strict=True)]),
            floor=np.full(len(found), 0.0 if least >= 0 else -np.inf),
            jumps=np.array([_has_heavy_ties(one) for one in found]),
            unknown=np.zeros(len(found)),
            **cls.fields_of(found, people),
        )

    def with_unknown(self, share: np.ndarray) -> Self:
        return replace(self, unknown=share)

    def tail_limits(self, z: float) -> Limits:
        low, high = (ends[..., 0] for ends in self._limits(self.critical(z)[:, None]))
        return np.minimum(low, self.value), np.maximum(high, self.value)

    def difference_floors(self, z: float) -> np.ndarray:
        return _least(np.subtract, *self._divided(z), of_itself=0)

    def ratio_floors(self, z: float) -> np.ndarray:
        low, high = self._divided(z)
        # Over a median that is surely 0, a ratio has no bound, and a very large one stands for that.
        next_to_nothing = _TINY * np.nanmax(low, initial=_TINY**3)
        return _least(np.divide, low.clip(min=0), high.clip(min=next_to_nothing), of_itself=1)

    def test_pair(self) -> Significance:
        """The level at which the pair's interval just reaches 0, so that the two agree."""
        if self.is_thin.any():
            return Significance(test="none", p_value=1.0)
        inside, step = 0.0, _FURTHEST_Z
        for _ in range(3):
            step /= 16
            tried = inside + step * np.arange(1, 16)
            critical = self._for_pairs(tried[:, None]).T
            low, high = (
                ends.reshape(2, len(tried), -1)
                for ends in self._limits((critical[..., None] * _DIVISIONS).reshape(2, -1))
            )
            inside += step * ((low - high[::-1, :, ::-1]).min(axis=2).max(axis=0) > 0).sum()
        return Significance(test="median", p_value=normal_p_value(inside, 1.0))

    def trusted_correlation(self, other: Self, measured: np.ndarray) -> np.ndarray:
        """A median among heavy ties moves by jumps, so then the two models' reaches are simply added."""
        trusted = np.where(measured > 0, (measured - 2 * _UNSEEN_CROSSINGS / self.size).clip(min=0), measured)
        return np.where(self.jumps | other.jumps, -1.0, trusted)

    def _for_pairs(self, z: np.ndarray | float) -> np.ndarray:
        """Where two medians lie on the edges of ties, either may jump, which adds to the tail (chi-bar-squared)."""
        excess = np.exp(-z * z / 2 - special.log_ndtr(-z)) / 4
        return np.where(self.jumps, self.critical(np.sqrt(z * z + 2 * np.log1p(excess))), self.critical(z))

    def _divided(self, z: float) -> Limits:
        """For each way to divide `z`: the slices' lower limits at the one part, and their upper ones at the other."""
        low, high = self._limits(self._for_pairs(z)[:, None] * _DIVISIONS)
        return np.ascontiguousarray(low.T), np.ascontiguousarray(high.T[::-1])

    def _limits(self, z: np.ndarray) -> Limits:
        """`z` has a row for each slice."""
        answers, unknown = self.answers[:, None], self.unknown[:, None]
        # With half an answer for continuity, as in the exact sign test.
        level = (0.5 - unknown) / (1 - unknown) - (z / np.sqrt(answers) + 1 / answers) / 2
        low, high = (
            np.array([side.at(own) for side, own in zip(sides, level, strict=True)]).reshape(z.shape)
            for sides in (self.below, self.above)
        )
        moved = (self.value - self.measured)[..., None]
        return np.maximum(low + moved, self.floor[:, None]), high + moved


def _has_heavy_ties(curve: Distribution) -> bool:
    """Whether one value near the middle has more of the weight than a share's standard error."""
    error = 0.5 * np.sqrt(curve.design / curve.cases)
    start, stop = np.searchsorted(curve.shares, [0.5 - 3 * error, 0.5 + 3 * error])
    near = np.diff(curve.shares[start : stop + 1].clip(max=0.5 + 3 * error), prepend=max(0.5 - 3 * error, 0))
    return bool(near.max(initial=0, where=curve.holders[start : stop + 1] > 1) > error)


def _least(operation: np.ufunc, low: np.ndarray, high: np.ndarray, of_itself: float) -> np.ndarray:
    """For each pair, over the ways to divide z. A few slices at a time, which stay in the processor's cache."""
    least = np.empty((low.shape[1], low.shape[1]))
    step = max(4 * BLOCK // max(high.size, 1), 1)
    for start in range(0, len(least), step):
        operation(low[:, start : start + step, None], high[:, None]).min(axis=0, out=least[start : start + step])
    np.fill_diagonal(least, of_itself)
    return least


def _spread(curve: Distribution, centre: float) -> float:
    """The mean distance from the centre, without the outer tenths. Where ties leave none, any unit will do."""
    inside = np.diff(curve.shares.clip(0.1, 0.9), prepend=0.1)
    return float(inside @ abs(curve.values - centre)) or abs(centre) or 1.0


def _rounded_up(reach: np.ndarray, scale: np.ndarray | float, steps: np.ndarray | int) -> np.ndarray:
    """To `scale` times a power of two, or to one of so many `steps` between two of them. It is never below 0."""
    with np.errstate(divide="ignore"):
        return np.asarray(scale * 2 ** (np.ceil(np.log2(reach.clip(min=0) / scale) * steps - _TINY) / steps))
