"""Intervals for a mean between 0 and 1, which every metric here is. None needs resampling."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

Figure = dict[str, Any]

# How many events' worth of evidence the cautious prior variance counts for.
PRIOR_EVENTS = 2.0
FEW_EVENTS = 3.5
# A continuity correction, in events. Without it, coverage dips to 92% at unlucky sizes; the usual 0.5 wastes width.
CONTINUITY = 0.2


class Estimate(NamedTuple):
    """`size` is the number of independent yes-or-no answers that would be as precise."""

    value: float
    size: float
    reason: str | None = None


def undefined(reason: str) -> Estimate:
    return Estimate(np.nan, np.nan, reason)


def estimate(value: float, variance: float, unit_size: float, prior_ratio: float = 1.0) -> Estimate:
    """Express a measured variance as a sample size.

    A variance measured on few events is often far too small, so its ratio to the binomial variance of
    `unit_size` answers is drawn toward `prior_ratio`. Plain counts come out as they went in.
    """
    value = min(max(float(value), 0.0), 1.0)
    events = value * (1 - value) * unit_size
    ratio = (max(variance, 0.0) * unit_size**2 + PRIOR_EVENTS * prior_ratio) / (events + PRIOR_EVENTS)
    return Estimate(value, float(unit_size / ratio))


@dataclass(frozen=True)
class Estimates:
    """One metric over several slices."""

    value: np.ndarray
    size: np.ndarray

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, which: Any) -> "Estimates":
        return Estimates(self.value[which], self.size[which])

    def complement(self) -> "Estimates":
        return Estimates(1 - self.value, self.size)

    def limits(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Wilson's score interval, with Poisson limits near 0 and 1 (Brown, Cai and DasGupta 2001)."""

        def lower(value: np.ndarray) -> np.ndarray:
            events = value * self.size
            poisson = special.gammaincinv(np.clip(events, 1e-9, FEW_EVENTS), alpha) / self.size
            wilson = _wilson_lower(value, self.size, special.ndtri(1 - alpha / 2))
            return np.where(events < FEW_EVENTS, np.minimum(wilson, poisson), wilson)

        return lower(self.value), np.maximum(1 - lower(1 - self.value), self.value)

    def tail_limits(self, z: float) -> tuple[np.ndarray, np.ndarray]:
        """The wider of Wilson's and Jeffreys' limits: far in the tails, Wilson's is too short on one side."""

        def lower(value: np.ndarray) -> np.ndarray:
            events = value * self.size
            jeffreys = special.betaincinv(events + 0.5, self.size - events + 0.5, special.ndtr(-z))
            return np.minimum(_wilson_lower(value, self.size, z), jeffreys)

        return lower(self.value), np.maximum(1 - lower(1 - self.value), self.value)


def _wilson_lower(value: np.ndarray, size: np.ndarray, z: float) -> np.ndarray:
    # The usual formula, rationalised so that it is exactly 0 at 0.
    value, shift = np.maximum(value - CONTINUITY / size, 0), z * z / (2 * size)
    return value**2 / (value + shift + np.sqrt(shift * (2 * value * (1 - value) + shift)))


@cache
def all_pairs_z(slices: int, alpha: float) -> float:
    """The z at which intervals for all pairs of slices hold at once: Tukey's studentised range over root 2."""
    grid = np.linspace(-9, 9, 1801)
    density, below = np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), special.ndtr(grid)
    low, high = 0.0, 16.0
    for _ in range(32):
        width = (low + high) / 2
        covered = slices * np.trapezoid(density * (special.ndtr(grid + width) - below) ** (slices - 1), grid)
        low, high = (width, high) if covered < 1 - alpha else (low, width)
    return float(high / np.sqrt(2))


def figure(value: float, low: float, high: float) -> Figure:
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def no_figure(reason: str) -> Figure:
    return {"value": None, "low": None, "high": None, "reason": reason}
