"""From raters, simulated or real, to preference scores and an audit of the feedback itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from evenhand.core.console import show_notes
from evenhand.core.errors import InputError
from evenhand.messages import models as notices
from evenhand.recommend.dataset import OfferData, item_names, item_traits, true_rewards
from evenhand.recommend.feedback.leans import audit_leans
from evenhand.recommend.feedback.preferences import Comparisons, fit_preferences
from evenhand.recommend.feedback.record import FEEDBACK_FORMAT
from evenhand.recommend.feedback.sheets import FEWEST_COMPARISONS, read_sheets, sheet_files
from evenhand.recommend.offline.estimates import RowEstimates, stakes
from evenhand.recommend.results import FeedbackRecord
from evenhand.recommend.settings import FeedbackSettings, RaterSettings

FEWEST_CUSTOMERS = 10


class Answers(NamedTuple):
    """Real raters' comparisons, and counts of what their sheets held."""

    comparisons: Comparisons
    counts: dict[str, int]


@dataclass(frozen=True)
class Feedback:
    """Scores for the training rows. `ordinary` is what fine-tuning would use if it took raters at their word."""

    scores: np.ndarray
    ordinary: np.ndarray
    record: FeedbackRecord


def gather_feedback(
    dataset: OfferData, estimates: RowEstimates, settings: FeedbackSettings, answers: Answers | None, seed: int
) -> Feedback:
    """Fit and audit the preference model on real raters' `answers` or, without any, on simulated raters'."""
    is_train = dataset.mask("train")
    if answers:
        comparisons, counts = answers
    else:
        comparisons = simulated_raters(dataset, estimates, settings.simulated, seed).compare(np.flatnonzero(is_train))
        counts = {"used": len(comparisons)}
    train = estimates.take(is_train)
    units = dataset.units[is_train]
    traits = item_traits(dataset.about)
    ordinary = chosen = fit_preferences(train, units, comparisons, seed, group_term=False, traits=traits)
    if settings.remove_group_term:
        chosen = fit_preferences(train, units, comparisons, seed, group_term=True, traits=traits)
    record: FeedbackRecord = {
        "format": FEEDBACK_FORMAT,
        "source": "sheets" if answers else "simulated",
        "counts": counts,
        "held_out_accuracy": chosen.accuracy,
        "audit": audit_leans(
            train, dataset.sensitive[is_train], units, comparisons, ordinary.held_out, item_names(dataset.about)
        ),
    }
    return Feedback(chosen.scores, ordinary.scores, record)


def are_enough(comparisons: Comparisons, units: np.ndarray) -> bool:
    return len(comparisons) >= FEWEST_COMPARISONS and len(np.unique(units[comparisons.rows[:, 0]])) >= FEWEST_CUSTOMERS


def read_answers(folder: Path, dataset: OfferData) -> Answers | None:
    """Those of all sheets in the folder, or None if there is no answer in any."""
    comparisons, counts, notes = read_sheets(sheet_files(folder), dataset)
    if counts["rows"] == counts["blank"]:
        return None
    show_notes([*notes, notices.sheets_read(counts)])
    customers = len(np.unique(dataset.part("train").units[comparisons.rows[:, 0]]))
    if not are_enough(comparisons, dataset.part("train").units):
        raise InputError(
            f"the sheets give {len(comparisons)} comparisons for {customers} customers; a preference model needs "
            f"at least {FEWEST_COMPARISONS} for {FEWEST_CUSTOMERS}. Fill in the `choice` column."
        )
    return Answers(comparisons, counts)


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

    def compare(self, rows: np.ndarray) -> Comparisons:
        """Verdicts on random pairs of actions for customers drawn from `rows`, numbered by their place in it."""
        rng = np.random.default_rng([self._seed, 2])
        settings = self._settings
        count, actions = settings.comparisons, self.true_preference.shape[1]
        first = rng.integers(actions, size=count)
        rater = rng.integers(settings.count, size=count)
        pairs = np.column_stack([first, (first + rng.integers(1, actions, size=count)) % actions])
        customers = np.repeat(rng.integers(len(rows), size=(count, 1)), 2, axis=1)
        asked = Comparisons(customers, pairs, np.zeros(count), rater)
        margin = asked.margin(self.true_preference[rows]) + self.strengths()[rater] * asked.margin(
            self._stereotype[rows]
        )
        outcome = rng.random(count) < special.expit(margin / settings.noise)
        names = np.array([f"simulated rater {index + 1}" for index in range(settings.count)])
        return Comparisons(customers, pairs, outcome * 1.0, names[rater])


def simulated_raters(
    dataset: OfferData, estimates: RowEstimates, settings: RaterSettings, seed: int
) -> SimulatedRaters:
    truth = true_rewards(dataset)
    group_of_slice = np.zeros(estimates.membership.shape[1], dtype=int)
    group_of_slice[estimates.slice] = pd.factorize(dataset.sensitive.iloc[:, 0], sort=True)[0]
    return SimulatedRaters(estimates, estimates.rewards if truth is None else truth, group_of_slice, settings, seed)
