"""Estimates whose unit is the rater, however many answers each one gave."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from evenhand.core.privacy import FEWEST_PEOPLE
from evenhand.fairness.results import Figure, figure, no_figure
from evenhand.raters.feedback import Comparisons

FEWEST_RATERS = FEWEST_PEOPLE
TOO_FEW = f"it has under {FEWEST_RATERS} raters whose answers can show it"


@dataclass(frozen=True)
class Estimate:
    """With Student's interval, within the `span` of possible values. One that has a `reason` is absent."""

    value: float = np.nan
    error: float = np.nan
    freedom: float = np.inf
    span: tuple[float, float] = (-np.inf, np.inf)
    reason: str = ""

    def quantile(self, alpha: float) -> float:
        return float(special.stdtrit(self.freedom, 1 - alpha / 2))

    def limits(self, alpha: float) -> tuple[float, float, float]:
        """The value, and the two ends of its interval."""
        reach = self.quantile(alpha) * self.error
        value, low, high = np.clip([self.value, self.value - reach, self.value + reach], *self.span)
        return value, low, high

    def figure(self, alpha: float) -> Figure:
        return no_figure(self.reason) if self.reason else figure(*self.limits(alpha))

    def side(self, alpha: float) -> int:
        """1 if it is surely above 0, -1 if it is surely below, and otherwise 0."""
        if self.reason:
            return 0
        _, low, high = self.limits(alpha)
        return int(low > 0) - int(high < 0)

    def plus(self, other: "Estimate") -> "Estimate":
        """However the two depend on each other."""
        if reason := self.reason or other.reason:
            return Estimate(reason=reason)
        freedom = min(self.freedom, other.freedom)
        return Estimate(self.value + other.value, self.error + other.error, freedom, other.span)

    def minus(self, other: "Estimate") -> "Estimate":
        """For other raters' (Welch)."""
        if reason := self.reason or (other.reason and "too few other raters gave answers that can show it"):
            return Estimate(reason=reason)
        parts = np.array([self.error, other.error]) ** 2 + 1e-24
        freedom = parts.sum() ** 2 / (parts**2 / [self.freedom, other.freedom]).sum()
        width = self.span[1] - self.span[0]
        return Estimate(self.value - other.value, np.sqrt(parts.sum()), freedom, (-width, width))


@dataclass(frozen=True)
class ByRater:
    """Each rater's mean of something, and the `counts` of the answers behind it, which may be 0."""

    means: np.ndarray
    counts: np.ndarray
    span: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def of(cls, rater: np.ndarray, values: np.ndarray, raters: int, span: tuple[float, float] = (0.0, 1.0)) -> Self:
        counts = np.bincount(rater, minlength=raters)
        return cls(np.bincount(rater, values, raters) / counts.clip(1), counts, span)

    def minus(self, other: "ByRater") -> "ByRater":
        """For the same answers."""
        return ByRater(self.means - other.means, self.counts, (-1.0, 1.0))

    def among(self, members: np.ndarray) -> Estimate:
        """The mean of these raters' means."""
        members = members & (self.counts > 0)
        if (size := int(members.sum())) < FEWEST_RATERS:
            return Estimate(reason=TOO_FEW)
        means = self.means[members]
        # Shares that happen to be all alike are still unsure, by about one more answer each way (Agresti and Coull).
        answers = size**2 / (1 / self.counts[members]).sum()
        unseen = 2 / (answers + 2) ** 2 if np.isfinite(self.span[1]) else 0.0
        return Estimate(means.mean(), np.sqrt(means.var(ddof=1) / size + unseen), size - 1, self.span)

    def beyond_the_rest(self, members: np.ndarray) -> Estimate:
        return self.among(members).minus(self.among(~members))


def agreement(comparisons: Comparisons, margins: np.ndarray, raters: int) -> ByRater:
    """The share of each rater's preferences that the margins share. A tie is none, and a margin of 0 a toss."""
    decided = comparisons.outcome != 0.5
    hits = 0.5 + np.sign(margins[decided].round(9)) * (comparisons.outcome[decided] - 0.5)
    return ByRater.of(comparisons.rater[decided], hits, raters)


def jackknife_error(values: np.ndarray) -> np.ndarray:
    """From the estimates without each block of raters in turn, along the first axis."""
    return np.sqrt((len(values) - 1) * values.var(axis=0))
