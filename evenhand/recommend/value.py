"""What a policy is worth on held-out people, estimated from a log or read off their choices."""

import numpy as np
from scipy import special

from evenhand.fairness.results import Figure, figure, no_figure
from evenhand.recommend.dataset import OfferData, logged_actions, true_rewards
from evenhand.recommend.results import Valuation
from evenhand.recommend.world import World

# Estimated propensities are floored here, which trades a little bias for bounded weights.
LEAST_PROPENSITY = 0.005
POOR_SAMPLE_SHARE, POOR_SAMPLE_SIZE, POOR_UNSUPPORTED = 0.05, 50, 0.05


class Valuer:
    """`part` and `world` hold the same held-out rows. Intervals treat each person as one observation."""

    def __init__(self, part: OfferData, world: World, alpha: float = 0.05) -> None:
        self._world = world
        self._truth = true_rewards(part)
        self._taken = (np.arange(len(part)), logged_actions(part))
        self._unit = np.unique(part.units, return_inverse=True)[1]
        self._t = special.stdtrit(max(self._unit.max(), 1), 1 - alpha / 2)
        self.reward = part.outcomes["reward"].to_numpy() if "reward" in part.outcomes else None
        self._propensity = world.propensities[self._taken].clip(min=LEAST_PROPENSITY)
        if "propensity" in part.outcomes:
            logged = part.outcomes["propensity"].to_numpy()
            self._propensity = np.where(np.isnan(logged), self._propensity, logged)

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> Figure:
        weights = np.ones(len(values)) if weights is None else weights
        if not weights.sum():
            return no_figure("the log never took this policy's actions")
        mean = np.average(values, weights=weights)
        pulls = np.bincount(self._unit, weights * (values - mean)) / weights.sum()
        people = len(pulls)
        variance = pulls @ pulls * people / max(people - 1, 1)
        reach = self._t * np.sqrt(variance)
        return figure(mean, mean - reach, mean + reach)

    def row_values(self, chances: np.ndarray) -> np.ndarray:
        """Terms whose mean is the value: doubly robust for a log, and the chance of a hit for choices."""
        if self.reward is None:
            return chances[self._taken]
        surprise = self.reward - self._world.rewards[self._taken]
        return (chances * self._world.rewards).sum(axis=1) + chances[self._taken] / self._propensity * surprise

    def describe(self, chances: np.ndarray) -> Valuation:
        found: Valuation = {
            "value": self.mean(self.row_values(chances)),
            "direct": self.mean((chances * self._world.rewards).sum(axis=1)),
        }
        if self._truth is not None:
            found["true_value"] = float((chances * self._truth).sum(axis=1).mean())
        if self.reward is None:
            return found
        weights = chances[self._taken] / self._propensity
        size = float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
        unsupported = float((chances * ~self._world.supported).sum(axis=1).mean())
        too_few = size < max(POOR_SAMPLE_SIZE, POOR_SAMPLE_SHARE * len(weights))
        return {
            **found,
            "doubly_robust": found["value"],
            "self_normalised": self.mean(self.reward, weights),
            "effective_sample_size": size,
            "unsupported_share": unsupported,
            "poor_overlap": too_few or unsupported > POOR_UNSUPPORTED,
        }
