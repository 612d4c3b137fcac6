"""A reward model from `reward-train` as the source of feedback."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.messages import models as said
from evenhand.messages.notice import Notice
from evenhand.raters.reward.serving import RewardModel
from evenhand.recommend.dataset import OfferAbout, item_names


def item_rewards(model: RewardModel, folder: Path, about: OfferAbout) -> tuple[np.ndarray, list[Notice]]:
    """By the items' names or else their identifiers. One that the model does not know gets the others' mean."""
    names = item_names(about)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = [model.score(pd.DataFrame({"item": spelled})) for spelled in (names, about["actions"])]
    rewards = max(found, key=lambda one: len(np.unique(one[~np.isnan(one)])))
    is_unknown = np.isnan(rewards)
    if len(np.unique(rewards[~is_unknown])) < 2:
        raise InputError(
            f"the reward model in {folder} tells none of the log's items apart: {listing(names)}. Train it on "
            "feedback that calls them by those names, or by their identifiers."
        )
    unknown = [names[item] for item in np.flatnonzero(is_unknown)]
    notes = [said.items_without_a_reward(len(unknown), unknown[:4])] if unknown else []
    return np.where(is_unknown, np.nanmean(rewards), rewards), notes
