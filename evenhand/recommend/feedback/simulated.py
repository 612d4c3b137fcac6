"""Simulated raters, whose true preference is known."""

import numpy as np
import pandas as pd
from scipy import special

from evenhand.recommend.dataset import OfferData, true_rewards
from evenhand.recommend.feedback.preferences import OfferPairs
from evenhand.recommend.offline.estimates import RowEstimates, stakes
from evenhand.recommend.settings import RaterSettings


class SimulatedRaters:
    """Raters with a true preference, noise and a stereotype. Their output is always called simulated.

    The true preference is the task's reward, plus a taste that is linear in the context, plus any real difference
    between groups. The stereotype ties each group of the first attribute to one of the most popular actions.
    """

    def __init__(
        self,
        estimates: RowEstimates,
        task_rewards: np.ndarray,
        group_of_slice: np.ndarray,
        settings: RaterSettings,
        seed: int,
    ) -> None:
        self._settings, self._seed = settings, seed
        rng = np.random.default_rng([seed, 1])
        actions = task_rewards.shape[1]
        groups = np.eye(group_of_slice.max() + 1)[group_of_slice]
        actual = groups[estimates.slice]
        apparent = estimates.membership @ groups
        taste = (estimates.contexts - estimates.contexts.mean(axis=0)) @ rng.standard_normal(
            (estimates.contexts.shape[1], actions)
        )
        popular = np.argsort(-task_rewards.mean(axis=0))

        def leaning(membership: np.ndarray, shift: int) -> np.ndarray:
            favourite = np.eye(actions)[popular[(np.arange(groups.shape[1]) + shift) % actions]]
            return (membership - actual.mean(axis=0)) @ favourite

        self.true_preference = (
            task_rewards / stakes(task_rewards)
            + settings.taste * taste / stakes(taste)
            + settings.real_difference * leaning(actual, 1)
        )
        self._stereotype = leaning(actual if settings.acts_on == "group" else apparent, 0)

    def strengths(self) -> np.ndarray:
        """Each rater's stereotype. The first raters hold all of it, and the mean is the setting."""
        count = self._settings.count
        biased = np.arange(count) < max(round(count * self._settings.biased_share), 1)
        return self._settings.stereotype * biased / biased.mean()

    def compare(self, rows: np.ndarray) -> OfferPairs:
        """Verdicts on random pairs of actions for customers drawn from `rows`, numbered by their place in it."""
        rng = np.random.default_rng([self._seed, 2])
        settings = self._settings
        count, actions = settings.comparisons, self.true_preference.shape[1]
        first = rng.integers(actions, size=count)
        rater = rng.integers(settings.count, size=count)
        pairs = np.column_stack([first, (first + rng.integers(1, actions, size=count)) % actions])
        customers = np.repeat(rng.integers(len(rows), size=(count, 1)), 2, axis=1)
        asked = OfferPairs(customers, pairs, np.zeros(count), rater)
        margin = asked.margin(self.true_preference[rows]) + self.strengths()[rater] * asked.margin(
            self._stereotype[rows]
        )
        outcome = rng.random(count) < special.expit(margin / settings.noise)
        names = np.array([f"simulated rater {index + 1}" for index in range(settings.count)])
        return OfferPairs(customers, pairs, outcome * 1.0, names[rater])


def simulated_raters(
    dataset: OfferData, estimates: RowEstimates, settings: RaterSettings, seed: int
) -> SimulatedRaters:
    truth = true_rewards(dataset)
    group_of_slice = np.zeros(estimates.membership.shape[1], dtype=int)
    group_of_slice[estimates.slice] = pd.factorize(dataset.sensitive.iloc[:, 0], sort=True)[0]
    return SimulatedRaters(estimates, estimates.rewards if truth is None else truth, group_of_slice, settings, seed)
