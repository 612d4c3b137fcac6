"""From raters, simulated or real, to preference scores and an audit of the feedback itself."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.progress import show_notes
from evenhand.messages import training as notices
from evenhand.recommend.comparisons import Comparisons
from evenhand.recommend.dataset import OfferData, item_traits, true_rewards
from evenhand.recommend.feedback_audit import audit_feedback
from evenhand.recommend.layout import RECORD_FORMAT
from evenhand.recommend.preference import fit_preferences
from evenhand.recommend.raters import SimulatedRaters
from evenhand.recommend.results import FeedbackRecord
from evenhand.recommend.settings import FeedbackSettings, RaterSettings
from evenhand.recommend.sheets import FEWEST_COMPARISONS, read_sheets, sheet_files
from evenhand.recommend.world import World

FEWEST_CUSTOMERS = 10


@dataclass(frozen=True)
class Feedback:
    """Scores for the training rows. `ordinary` is what fine-tuning would use if it took raters at their word."""

    scores: np.ndarray
    ordinary: np.ndarray
    record: FeedbackRecord


def simulated_raters(dataset: OfferData, world: World, settings: RaterSettings, seed: int) -> SimulatedRaters:
    truth = true_rewards(dataset)
    group_of_slice = np.zeros(world.membership.shape[1], dtype=int)
    group_of_slice[world.slice] = pd.factorize(dataset.sensitive.iloc[:, 0], sort=True)[0]
    return SimulatedRaters(world, world.rewards if truth is None else truth, group_of_slice, settings, seed)


def gather_feedback(
    dataset: OfferData, world: World, settings: FeedbackSettings, sheets: Path, seed: int
) -> Feedback | None:
    """None if it is to come from sheets, and there is no answer in any."""
    is_train = dataset.mask("train")
    if settings.source == "simulated":
        comparisons = simulated_raters(dataset, world, settings.simulated, seed).compare(np.flatnonzero(is_train))
        counts = {"used": len(comparisons)}
    elif answered := _from_sheets(sheets, dataset):
        comparisons, counts = answered
    else:
        return None
    train = world.take(is_train)
    units = dataset.units[is_train]
    traits = item_traits(dataset.about)
    ordinary = chosen = fit_preferences(train, units, comparisons, seed, group_term=False, traits=traits)
    if settings.remove_group_term:
        chosen = fit_preferences(train, units, comparisons, seed, group_term=True, traits=traits)
    record: FeedbackRecord = {
        "format": RECORD_FORMAT,
        "source": settings.source,
        "counts": counts,
        "held_out_accuracy": chosen.accuracy,
        "audit": audit_feedback(train, dataset.sensitive[is_train], units, comparisons, ordinary.held_out),
    }
    return Feedback(chosen.scores, ordinary.scores, record)


def _from_sheets(folder: Path, dataset: OfferData) -> tuple[Comparisons, dict[str, int]] | None:
    comparisons, counts, notes = read_sheets(sheet_files(folder), dataset)
    if counts["rows"] == counts["blank"]:
        return None
    show_notes([*notes, notices.sheets_read(counts)])
    customers = len(np.unique(dataset.part("train").units[comparisons.rows[:, 0]]))
    if len(comparisons) < FEWEST_COMPARISONS or customers < FEWEST_CUSTOMERS:
        raise InputError(
            f"the sheets give {len(comparisons)} comparisons for {customers} customers; a preference model needs "
            f"at least {FEWEST_COMPARISONS} for {FEWEST_CUSTOMERS}. Fill in the `choice` column."
        )
    return comparisons, counts
