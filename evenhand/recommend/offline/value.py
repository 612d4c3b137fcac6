"""What a policy is worth on held-out people, estimated from a log or read off their choices.

With rare rewards, the few rows that match a policy often hold none. Their variance is then tiny, and the usual
interval sure of a value near 0. So every limit here allows for one more row with the most extreme reward, at the
largest weight that the policy can be expected to get.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenhand.fairness.results import Figure, Interval, figure, no_figure
from evenhand.fairness.stats.means import Means
from evenhand.recommend.dataset import OfferData, logged_actions, reward_range, true_rewards
from evenhand.recommend.offers import for_catalogue, list_lengths
from evenhand.recommend.offline.estimates import RowEstimates
from evenhand.recommend.results import Valuation

# Estimated propensities are floored here, which trades a little bias for bounded weights.
LEAST_PROPENSITY = 0.005
POOR_SAMPLE_SHARE, POOR_SAMPLE_SIZE, POOR_UNSUPPORTED = 0.05, 50, 0.05
# The shrunk estimate cuts the weights at this many times the root of the number of rewards.
WEIGHT_CAP = 2.0
# In standard errors: a mean weight further above 1 shows that the propensities are wrong.
TOO_HEAVY = 3.5


@dataclass(frozen=True)
class Terms:
    """Each row adds `base` + `slope` × its reward to an unbiased estimate.

    Attributes:
        point: The best estimate, which may be a biased one.
        rise: How far above the mean a row could lie that is not among these, and `fall` how far below.
        unproven: The part of the estimate that rests on the reward model alone, for offers that were never made.
    """

    base: np.ndarray
    slope: np.ndarray
    point: float
    rise: float = 0.0
    fall: float = 0.0
    unproven: float = 0.0

    def __sub__(self, other: Self) -> "Terms":
        rise, fall = max(self.rise, other.fall), max(self.fall, other.rise)
        base, slope = self.base - other.base, self.slope - other.slope
        return Terms(base, slope, self.point - other.point, rise, fall, self.unproven)


# A policy's chances, or its terms. None is the logged policy.
Valued = np.ndarray | Terms | None


class Valuer:
    """`part` and `estimates` hold the same held-out rows. Intervals treat each person as one observation.

    A log's value is the mean reward of one place in the list. That of choices is the chance that the list holds the
    choice. `bounds` are the lowest and the highest reward, which these rows alone may not show. A place that stays
    empty, since the person has all else, earns the lowest.
    """

    def __init__(
        self, part: OfferData, estimates: RowEstimates, alpha: float = 0.05, bounds: tuple[float, float] | None = None
    ) -> None:
        self._estimates = estimates
        self._alpha = alpha
        self._lowest, self._highest = bounds or reward_range(part)
        self._truth = true_rewards(part)
        self._taken = (np.arange(len(part)), logged_actions(part))
        self._unit = np.unique(part.units, return_inverse=True)[1]
        self.is_log = "reward" in part.outcomes
        self._reward = part.outcomes["reward"].to_numpy() if self.is_log else np.zeros(len(part))
        self._predicted = estimates.rewards[self._taken].astype(float)
        self._floored = estimates.propensities.clip(min=for_catalogue(LEAST_PROPENSITY, estimates.rewards.shape[1]))
        self._propensity = self._floored[self._taken]
        if "propensity" in part.outcomes:
            logged = part.outcomes["propensity"].to_numpy()
            self._propensity = np.where(np.isnan(logged), self._propensity, logged)

    def terms(self, policy: Valued) -> Terms:
        """They take several passes over the chances, so a caller that values a policy often keeps them."""
        if isinstance(policy, Terms):
            return policy
        if policy is None:
            return Terms(np.zeros(len(self._reward)), np.ones(len(self._reward)), self._reward.mean())
        if self.is_log:
            return self._doubly_robust(policy)
        hits = policy[self._taken]
        return Terms(hits, 0 * hits, hits.mean(), policy.max() - hits.mean(), hits.mean() - policy.min())

    def logged(self) -> Interval:
        return self.value(None)

    def value(self, policy: Valued) -> Interval:
        return self._in_range(self.terms(policy))

    def gain(self, policy: Valued, other: Valued = None) -> Interval:
        """The paired gain over another policy, which by default is the logged one."""
        terms, widest = self.terms(policy) - self.terms(other), self._highest - self._lowest
        return figure(*np.clip([terms.point, *self._limits(terms)], -widest, widest))

    def describe(self, chances: np.ndarray, terms: Terms | None = None) -> Valuation:
        """The policy's value by each estimator, and how well the log covers it."""
        terms, offered = terms or self.terms(chances), self._per_place(chances) if self.is_log else chances
        modelled = self._expected(offered, self._estimates.rewards)
        found: Valuation = {
            "value": self._in_range(terms),
            "direct": self._in_range(Terms(modelled, 0 * modelled, modelled.mean())),
        }
        if self._truth is not None:
            found["true_value"] = float(self._expected(offered, self._truth).mean())
        if not self.is_log:
            return found
        weights, size = terms.slope, self.effective_sample_size(chances)
        unsupported = float(_row_sums(offered, ~self._estimates.supported).mean())
        too_few = size < max(POOR_SAMPLE_SIZE, POOR_SAMPLE_SHARE * len(weights))
        return {
            **found,
            "doubly_robust": self._in_range(replace(terms, point=(terms.base + weights * self._reward).mean())),
            "self_normalised": self._self_normalised(terms) if size else no_figure("the log never made these offers"),
            "effective_sample_size": size,
            "unsupported_share": unsupported,
            "poor_overlap": too_few or unsupported > POOR_UNSUPPORTED,
        }

    def is_overweighted(self, chances: np.ndarray) -> bool:
        """Any policy's weights average at most 1, unless the propensities are wrong or a feature follows the action.

        The logged policy, as estimated from the table, is tried too: it shows most plainly where they are too small.
        """
        both = (self._weights(chances), self._weights(self._estimates.propensities))
        return any(weights.mean() - TOO_HEAVY * self._standard_error(weights) > 1.01 for weights in both)

    def effective_sample_size(self, chances: np.ndarray) -> float:
        weights = self._weights(chances)
        return float(weights.sum() ** 2 / (weights @ weights)) if weights @ weights else 0.0

    def _weights(self, chances: np.ndarray) -> np.ndarray:
        return chances[self._taken] / self._places(chances) / self._propensity

    def _places(self, chances: np.ndarray) -> int:
        """Those of the longest list."""
        return int(list_lengths(chances[:1] if self._estimates.has is None else chances).max(initial=1))

    def _per_place(self, chances: np.ndarray) -> np.ndarray:
        list_size = self._places(chances)
        return chances if list_size == 1 else chances / list_size

    def _expected(self, offered: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        empty = 0 if self._estimates.has is None else 1 - offered.sum(axis=1)
        return _row_sums(offered, rewards) + empty * self._lowest

    def _doubly_robust(self, chances: np.ndarray) -> Terms:
        """After Dudík, Langford and Li (2011)."""
        offered = self._per_place(chances)
        modelled = self._expected(offered, self._estimates.rewards)
        weights = self._weights(chances)
        shrunk = (modelled + np.minimum(weights, self._weight_cap()) * (self._reward - self._predicted)).mean()
        # The weight of a row that matches the policy, whether or not one of these does.
        usual_weight = _row_sums(offered, offered / self._floored).mean()
        return Terms(
            base=modelled - weights * self._predicted,
            slope=weights,
            point=shrunk,
            rise=usual_weight * (self._highest - modelled.mean()),
            fall=usual_weight * (modelled.mean() - self._lowest),
            unproven=self._unproven(offered, modelled, weights),
        )

    def _weight_cap(self) -> float:
        """Past it, the estimate leans on the reward model (Su, Dimakopoulou, Krishnamurthy and Dudík 2020).

        The rarer the rewards, the less a heavy row's luck says. For clicks, `evidence` is about their number.
        """
        nearer_end = min(self._reward.mean() - self._lowest, self._highest - self._reward.mean())
        evidence = len(self._reward) * nearer_end**2 / (self._reward.var() or np.inf)
        return max(WEIGHT_CAP * np.sqrt(evidence), 1.0)

    def _unproven(self, offered: np.ndarray, modelled: np.ndarray, weights: np.ndarray) -> float:
        """What the policy is credited with, above the lowest reward, for offers that no weighted row stands for.

        It is taken among the offers that look unsupported and, beyond chance, among all: the log may have holes
        that the estimated propensities don't show.
        """
        stood_for = weights * (self._predicted - self._lowest)
        among_all = modelled - self._lowest - stood_for
        unsupported = ~self._estimates.supported
        credited = _row_sums(offered * unsupported, self._estimates.rewards - self._lowest)
        among_unsupported = credited - stood_for * unsupported[self._taken]
        # Nothing up to one standard error. From two on it is all, and soon also this estimate's own error.
        found, error = among_all.mean(), self._standard_error(among_all)
        return max(min(2 * (found - error), found + error), among_unsupported.mean(), 0.0)

    def _self_normalised(self, terms: Terms) -> Figure:
        weights = terms.slope / terms.slope.mean()
        point = np.average(self._reward, weights=weights)
        return self._in_range(replace(terms, base=point * (1 - weights), slope=weights, point=point))

    def _by_person(self, values: np.ndarray) -> np.ndarray:
        """Each person's pull on the mean, scaled so that they count as equal cases."""
        pulls = np.bincount(self._unit, values - values.mean())
        return pulls * len(pulls) / len(values)

    def _standard_error(self, values: np.ndarray) -> float:
        pulls = self._by_person(values)
        return float(pulls.std() / np.sqrt(len(pulls)))

    def _limits(self, terms: Terms) -> tuple[float, float]:
        values = terms.base + terms.slope * self._reward
        pulls = self._by_person(values)
        extremes = terms.base + terms.slope * np.array([[self._lowest], [self._highest]]) - values.mean()
        one_row = len(pulls) / len(values)
        moments = {
            "value": values.mean(),
            "size": len(pulls),
            "variance": np.mean(pulls**2),
            "third": np.mean(pulls**3),
            "above": max(one_row * max(extremes.max(), terms.rise), pulls.max()),
            "below": max(one_row * max(-extremes.min(), terms.fall), -pulls.min()),
            "floor": -np.inf,
            "ceiling": np.inf,
        }
        low, high = Means(**{name: np.array([one]) for name, one in moments.items()}).limits(self._alpha)
        return min(low.item() - terms.unproven, terms.point), max(high.item(), terms.point)

    def _in_range(self, terms: Terms) -> Interval:
        return figure(*np.clip([terms.point, *self._limits(terms)], self._lowest, self._highest))


def _row_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of the two tables' product, without making it."""
    return np.einsum("ij,ij->i", first, second, dtype=float)
