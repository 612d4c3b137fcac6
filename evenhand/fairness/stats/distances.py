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
# Of the tail that a z leaves. Tukey's z for all pairs takes their errors to go together more than these do.
_OF_THE_TAIL = 0.7


@dataclass(frozen=True)
class Distances(OfDistributions):
    """A slice has no `value` by itself. Two slices alone have their shares above the amount where they differ most.

    Attributes:
        edge: Of each slice's distribution.
        lead: Entry [i, j] is the pair's distance, and is negative if slice i is the lower one at that amount.
        above: Entry [i, j] is slice i's share above it.
    """

    edge: np.ndarray
    lead: np.ndarray
    above: np.ndarray

    @classmethod
    def of(cls, found: Sequence[Distribution], people: Predictions) -> Self:
        ahead, other = _furthest_ahead(found)
        margin = (ahead - ahead.T).round(12)
        is_ahead = (margin > 0) | ((margin == 0) & np.tri(len(found), dtype=bool))
        return cls(
            value=np.full(len(found), np.nan),
            edge=np.array([one.edge for one in found]),
            lead=np.where(is_ahead, ahead, -ahead.T),
            above=np.where(is_ahead, other + ahead, other.T),
            **cls.fields_of(found, people),
        )[np.arange(len(found))]

    def __getitem__(self, slices: np.ndarray | list[int]) -> Self:
        kept = np.asarray(slices, dtype=int)
        fields = {name: values[np.ix_(*[kept] * values.ndim)] for name, values in vars(self).items()}
        fields["value"] = fields["above"][[0, 1], [1, 0]] if len(kept) == 2 else np.full(len(kept), np.nan)
        return replace(self, **fields)

    @property
    def widest_gap(self) -> float:
        return 1.0

    def with_unknown(self, share: np.ndarray) -> Self:
        """At worst, one slice's missing values all lie below the amount, and the other's above."""
        distance = abs(self.lead)
        distance = distance + np.maximum(share[:, None], share) * (1 - distance)
        np.fill_diagonal(distance, 0)
        return replace(self, lead=np.where(self._is_higher, distance, -distance))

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
        return _of_pairs(_band(self.critical(z)) * self._deviation(z))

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
        scale = 2 * self.reach_down(_USUAL_Z)[0, 1] / _band(_USUAL_Z)
        return Significance(test="kolmogorov-smirnov", p_value=float(special.kolmogorov(abs(self.lead[0, 1]) / scale)))

    @property
    def _is_higher(self) -> np.ndarray:
        return np.asarray((self.lead > 0) | ((self.lead == 0) & np.tri(len(self), dtype=bool)))

    def _deviation(self, z: float) -> np.ndarray:
        """The largest standard error that any of a slice's shares may have."""
        answers = self.answers
        edge = Proportions(self.edge, answers).tail_limits(max(z, 1.0))[1].clip(max=0.5)
        return np.asarray(np.sqrt(edge * (1 - edge) / answers))


def _band(z: np.ndarray | float) -> np.ndarray:
    """In standard errors. A Brownian bridge exceeds b times its largest one with a chance of exp(-b²/2)."""
    return np.asarray(np.sqrt(-2 * (special.log_ndtr(-z) + np.log(_OF_THE_TAIL))))


def _of_pairs(reach: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(reach[:, None] ** 2 + reach**2))


def _furthest_ahead(found: Sequence[Distribution]) -> tuple[np.ndarray, np.ndarray]:
    """Entry [i, j] is the most by which slice i's share above some amount exceeds slice j's, and then slice j's there.

    That peaks at one of slice j's own values, so one pass over all values gives a whole row.
    """
    ahead, other = np.zeros((2, len(found), len(found)))
    lengths = np.array([len(one) for one in found])
    if (lengths > 0).sum() < 2:
        return ahead, other
    values = np.concatenate([one.values for one in found])
    # A stable sort merges the runs that are in order already.
    order = np.argsort(values, kind="stable")
    values, owner = values[order], np.repeat(np.arange(len(found)), lengths)[order]
    shares = np.concatenate([one.shares for one in found])[order]
    for index, one in enumerate(found):
        steps = np.diff(np.searchsorted(values, one.values), prepend=0, append=len(values))
        excess = np.repeat(np.append(0.0, one.shares), steps)
        np.maximum.at(ahead[index], owner, np.subtract(shares, excess, out=excess))
        # Of several amounts that are as wide, the lowest.
        widest = np.flatnonzero(excess >= (ahead[index] - 1e-12).take(owner))
        np.maximum.at(other[index], owner[widest], 1 - shares[widest])
    return ahead, other
