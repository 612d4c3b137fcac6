"""The largest difference between two slices' distribution functions (Kolmogorov-Smirnov), with its limits.

The two limits answer different questions. The distance is understated only if the difference is understated at the one
amount where it is truly widest, so the upper limit adds the reach of a single difference of two shares, taken where
that is largest. Chance can widen the difference at any amount, so the lower limit takes off Smirnov's band over all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Significance
from evenhand.fairness.stats.distributions import Distribution, OfDistributions
from evenhand.fairness.stats.estimates import Limits
from evenhand.fairness.stats.proportions import Proportions

_USUAL_Z = 1.96


@dataclass(frozen=True)
class Distances(OfDistributions):
    """Entry [i, j] of `lead` is the pair's distance, and is negative if slice i is the lower one where it is widest.

    A slice has no `value` by itself. Two slices alone have their shares above the amount at which they differ most.
    """

    lead: np.ndarray

    @classmethod
    def of(cls, found: Sequence[Distribution], people: Predictions) -> Self:
        behind = _furthest_behind(found)
        is_ahead = (behind < behind.T) | ((behind == behind.T) & np.tri(len(found), dtype=bool))
        lead = np.where(is_ahead, behind.T, -behind)
        every = cls(value=np.full(len(found), np.nan), lead=lead, **cls.fields_of(found, people))
        return every[np.arange(len(found))]

    def __getitem__(self, slices: np.ndarray | list[int]) -> Self:
        kept = np.asarray(slices, dtype=int)
        fields = {name: values[kept] for name, values in vars(self).items() if name != "lead"}
        lead, curves = self.lead[np.ix_(kept, kept)], fields["curves"]
        fields["value"] = np.full(len(kept), np.nan)
        if len(kept) == 2 and all(map(len, curves)):
            order = [1, 0] if lead[0, 1] > 0 else [0, 1]
            fields["value"][order] = _shares_above(*curves[order])
        return replace(self, lead=lead, **fields)

    @property
    def widest_gap(self) -> float:
        return 1.0

    def with_unknown(self, share: np.ndarray) -> Self:
        """At worst, one slice's missing values all lie below the amount, and the other's above."""
        distance = abs(self.lead)
        distance = distance + np.maximum(share[:, None], share) * (1 - distance)
        np.fill_diagonal(distance, 0)
        return replace(self, lead=np.where(self._is_higher, distance, -distance), unknown=share)

    def moved_to(self, value: np.ndarray) -> list[Self]:
        raise TypeError("a distance is of a pair, so a slice has no value to move")

    def tail_limits(self, z: float) -> Limits:
        reach = self.critical(z) * self._deviation(z)
        return (self.value - reach).clip(min=0), (self.value + reach).clip(max=1)

    @property
    def levels(self) -> np.ndarray:
        return self.lead.clip(min=0)

    def distances(self, *, is_ratio: bool = False) -> np.ndarray:
        """Entry [i, j] is the pair's distance, as is entry [j, i]."""
        return np.abs(self.lead)

    def furthest_apart(self, reference: int | None, *, is_ratio: bool = False) -> list[int]:
        lead = np.where(self.ordered_pairs(reference), self.lead, -np.inf)
        higher, lower = np.unravel_index(lead.argmax(), lead.shape)
        return [int(lower), int(higher)]

    def reach_up(self, z: float) -> np.ndarray:
        """How far each pair's upper limit lies above its distance."""
        return _of_pairs(self.critical(z) * self._deviation(z))

    def reach_down(self, z: float) -> np.ndarray:
        """How far each pair's lower limit lies below its distance."""
        # A Brownian bridge, whose deviation peaks at 1/2, exceeds c with a chance of exp(-2c²).
        band = np.sqrt(-2 * special.log_ndtr(-self.critical(z)))
        return _of_pairs(band * self._deviation(z))

    def difference_floors(self, z: float) -> np.ndarray:
        """Where slice i is the higher of the two, entry [i, j] is the lower limit, and [j, i] minus the upper one."""
        distance = self.distances()
        least = -(distance + self.reach_up(z)).clip(max=1)
        floors = np.where(self._is_higher, np.maximum(distance - self.reach_down(z), least), least)
        np.fill_diagonal(floors, 0)
        return floors

    def ratio_floors(self, z: float) -> np.ndarray:
        raise TypeError("a distance has no ratio")

    def test_pair(self) -> Significance:
        if self.is_thin.any():
            return Significance(test="none", p_value=1.0)
        scale = self.reach_down(_USUAL_Z)[0, 1] / np.sqrt(-special.log_ndtr(-_USUAL_Z) / 2)
        return Significance(test="kolmogorov-smirnov", p_value=float(special.kolmogorov(abs(self.lead[0, 1]) / scale)))

    @property
    def _is_higher(self) -> np.ndarray:
        return np.asarray((self.lead > 0) | ((self.lead == 0) & np.tri(len(self), dtype=bool)))

    def _deviation(self, z: float) -> np.ndarray:
        """The largest standard error that any of a slice's shares may have."""
        answers = self.answers
        edge = Proportions(np.array([one.edge for one in self.curves]), answers).tail_limits(z)[1].clip(max=0.5)
        return np.asarray(np.sqrt(edge * (1 - edge) / answers))


def _of_pairs(reach: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(reach[:, None] ** 2 + reach**2))


def _furthest_behind(found: Sequence[Distribution]) -> np.ndarray:
    """Entry [i, j] is the most by which slice i's share up to some amount exceeds slice j's.

    That peaks at one of slice i's own values, so one pass over all values gives a whole column.
    """
    behind = np.zeros((len(found), len(found)))
    lengths = np.array([len(one) for one in found])
    if (lengths > 0).sum() < 2:
        return behind
    values = np.concatenate([one.values for one in found])
    # A stable sort merges the runs that are in order already.
    order = np.argsort(values, kind="stable")
    values, owner = values[order], np.repeat(np.arange(len(found)), lengths)[order]
    shares = np.concatenate([one.shares for one in found])[order]
    for index, one in enumerate(found):
        steps = np.diff(np.searchsorted(values, one.values), prepend=0, append=len(values))
        excess = np.repeat(np.append(0.0, one.shares), steps)
        np.maximum.at(behind[index], owner, np.subtract(shares, excess, out=excess))
    return behind.T


def _shares_above(lower: Distribution, higher: Distribution) -> tuple[float, float]:
    """At the amount where the first is furthest behind. The smaller slice's values are enough to find it."""
    amounts, inclusive = (lower.values, True) if len(lower) <= len(higher) else (higher.values, False)
    own, other = (one.share_up_to(amounts, inclusive=inclusive) for one in (lower, higher))
    widest = (own - other).round(12).argmax()
    return 1 - own[widest], 1 - other[widest]
