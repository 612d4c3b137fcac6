"""Intervals and tests for a mean between 0 and 1, such as a rate or an AUC. None needs resampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from evenhand.fairness.results import Significance
from evenhand.fairness.stats.estimates import Estimates, Limits, normal_p_value

# How many events' worth of evidence the cautious prior variance counts for.
PRIOR_EVENTS = 2.0
FEW_EVENTS = 3.5
# A continuity correction, in events. Without it, coverage dips to 92% at unlucky sizes; the usual 0.5 wastes width.
CONTINUITY = 0.2
# Below this many events the score test is poor, and counts get Fisher's exact test.
EXACT_BELOW = 1_000


class Proportion(NamedTuple):
    """One slice's. `size` is the number of independent yes-or-no answers that would be as precise."""

    value: float
    size: float
    reason: str | None = None


def undefined(reason: str) -> Proportion:
    return Proportion(np.nan, np.nan, reason)


def estimate(value: float, variance: float, unit_size: float, prior_ratio: float = 1.0) -> Proportion:
    """Express a measured variance as a sample size.

    A variance measured on few events is often far too small, so its ratio to the binomial variance of
    `unit_size` answers is drawn toward `prior_ratio`. Plain counts come out as they went in.
    """
    value = min(max(float(value), 0.0), 1.0)
    binomial_events = value * (1 - value) * unit_size
    measured_events = max(variance, 0.0) * unit_size**2
    ratio = (measured_events + PRIOR_EVENTS * prior_ratio) / (binomial_events + PRIOR_EVENTS)
    return Proportion(value, float(unit_size / ratio))


@dataclass(frozen=True)
class Proportions(Estimates):
    @property
    def widest_gap(self) -> float:
        return 1.0

    @classmethod
    def of(cls, slices: Sequence[Proportion]) -> Self:
        return cls(np.array([one.value for one in slices]), np.array([one.size for one in slices]))

    def complement(self) -> "Proportions":
        return Proportions(1 - self.value, self.size)

    def limits(self, alpha: float) -> Limits:
        """Wilson's score interval, with Poisson limits near 0 and 1 (Brown, Cai and DasGupta 2001)."""

        def lower(value: np.ndarray) -> np.ndarray:
            events = value * self.size
            poisson = special.gammaincinv(np.clip(events, 1e-9, FEW_EVENTS), alpha) / self.size
            wilson = _wilson_lower(value, self.size, special.ndtri(1 - alpha / 2))
            return np.where(events < FEW_EVENTS, np.minimum(wilson, poisson), wilson)

        return lower(self.value), np.maximum(1 - lower(1 - self.value), self.value)

    def tail_limits(self, z: float) -> Limits:
        """The wider of Wilson's and Jeffreys' limits: far in the tails, Wilson's is too short on one side."""

        def lower(value: np.ndarray) -> np.ndarray:
            events = value * self.size
            jeffreys = special.betaincinv(events + 0.5, self.size - events + 0.5, special.ndtr(-z))
            return np.minimum(_wilson_lower(value, self.size, z), jeffreys)

        return lower(self.value), np.maximum(1 - lower(1 - self.value), self.value)

    def test_pair(self) -> Significance:
        counts = np.column_stack([self.value, 1 - self.value]) * self.size[:, None]
        are_whole = np.allclose(counts, counts.round(), rtol=0, atol=1e-6)
        if counts.min() < EXACT_BELOW and are_whole:
            from scipy.stats import fisher_exact  # Slow to import, and needed only here.

            return Significance(test="fisher", p_value=float(fisher_exact(counts.round().astype(int)).pvalue))
        pooled = counts[:, 0].sum() / counts.sum()
        error = np.sqrt(pooled * (1 - pooled) * (1 / self.size).sum())
        return Significance(test="score", p_value=normal_p_value(np.ptp(self.value), error))

    def trusted_correlation(self, other: Self, measured: np.ndarray) -> np.ndarray:
        """With few disagreements the measured correlation is too high, so one event's worth is taken off."""
        own_events, other_events = (one.value * (1 - one.value) * one.size for one in (self, other))
        one_event = 1 / np.sqrt(own_events * other_events).clip(min=1e-9)
        return np.where(measured > 0, (measured - one_event).clip(min=0), measured)


@dataclass(frozen=True)
class SignedProportions(Estimates):
    """Means between -1 and 1, which are proportions stretched to twice the width."""

    @property
    def widest_gap(self) -> float:
        return 2.0

    @classmethod
    def stretching(cls, proportions: Proportions) -> Self:
        return cls(2 * proportions.value - 1, proportions.size)

    @property
    def _proportions(self) -> Proportions:
        return Proportions((self.value + 1) / 2, self.size)

    def limits(self, alpha: float) -> Limits:
        low, high = self._proportions.limits(alpha)
        return 2 * low - 1, 2 * high - 1

    def tail_limits(self, z: float) -> Limits:
        low, high = self._proportions.tail_limits(z)
        return 2 * low - 1, 2 * high - 1

    def test_pair(self) -> Significance:
        return self._proportions.test_pair()

    def trusted_correlation(self, other: Self, measured: np.ndarray) -> np.ndarray:
        return self._proportions.trusted_correlation(other._proportions, measured)


def _wilson_lower(value: np.ndarray, size: np.ndarray, z: float) -> np.ndarray:
    # The usual formula, rationalised so that it is exactly 0 at 0.
    corrected = np.maximum(value - CONTINUITY / size, 0)
    shift = z * z / (2 * size)
    reach = np.sqrt(shift * (2 * corrected * (1 - corrected) + shift))
    return corrected**2 / (corrected + shift + reach)
