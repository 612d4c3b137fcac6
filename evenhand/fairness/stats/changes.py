"""How one metric changed from one model to another on the same rows."""

import numpy as np
from scipy import special

from evenhand.fairness.results import Figure, Interval, figure, no_figure
from evenhand.fairness.stats.estimates import Estimates, Limits
from evenhand.fairness.stats.gaps import TOO_FEW, Pairs
from evenhand.fairness.stats.range_change import most_rise


def correlation(before: np.ndarray, after: np.ndarray) -> float:
    """How two models' errors go together, from each person's influence on each model's figure."""
    lengths = np.linalg.norm(before) * np.linalg.norm(after)
    # Rounded, so that the order of the rows can't show in the last digits.
    return round(before @ after / lengths, 8) if lengths else 0.0


def change_in_distance(before: Estimates, after: Estimates, alpha: float) -> Figure:
    """In the widest distance. Two models' errors are taken for independent, which errs toward a wide interval."""
    if len(before) < 2:
        return no_figure(TOO_FEW)
    old, new = (Pairs(one, alpha).range() for one in (before, after))
    change = new["value"] - old["value"]
    fall = np.hypot(new["value"] - new["low"], old["high"] - old["value"])
    rise = np.hypot(new["high"] - new["value"], old["value"] - old["low"])
    return figure(change, change - fall, change + rise)


class Change:
    """The second model's value less the first's, in each slice."""

    def __init__(self, before: Estimates, after: Estimates, correlations: np.ndarray) -> None:
        self._before = before
        self._after = after
        self._measured_correlations = correlations
        self._correlations = before.trusted_correlation(after, correlations)
        self.value = after.value - before.value

    def limits(self, z: float) -> Limits:
        """Newcombe's paired interval, recovered from the two models' own limits."""
        old, new = self._before.value, self._after.value
        old_low, old_high = self._before.tail_limits(z)
        new_low, new_high = self._after.tail_limits(z)

        def reach(of_new: np.ndarray, of_old: np.ndarray) -> np.ndarray:
            return np.sqrt(of_new**2 + of_old**2 - 2 * self._correlations * of_new * of_old)

        return self.value - reach(new - new_low, old_high - old), self.value + reach(new_high - new, old - old_low)

    def intervals(self, alpha: float) -> list[Interval]:
        return list(map(figure, self.value, *self.limits(special.ndtri(1 - alpha / 2))))

    def figures(self, alpha: float) -> list[Figure]:
        return [
            no_figure("it is undefined for one of the models") if np.isnan(one["value"]) else one
            for one in self.intervals(alpha)
        ]

    def of_range(self, slices: np.ndarray, alpha: float) -> Figure:
        """The change in the range over these slices."""
        if len(slices) < 2:
            return no_figure(TOO_FEW)
        old, new, correlations = self._before[slices], self._after[slices], self._measured_correlations[slices]
        most_fall = most_rise(new, old, correlations, alpha)
        return figure(np.ptp(new.value) - np.ptp(old.value), -most_fall, most_rise(old, new, correlations, alpha))
