"""Each row's place in its ranked list, and what it gets from that place."""

from typing import NamedTuple

import numpy as np

from evenhand.fairness.settings import DecisionSettings


class Places(NamedTuple):
    """Each row is one of `tied` rows that share the places after the first `ahead`, in a list of `length`."""

    ahead: np.ndarray
    tied: np.ndarray
    length: np.ndarray

    def exposure(self) -> np.ndarray:
        """Place p has 1 / log2(p + 1), as in discounted cumulative gain (Singh and Joachims 2018)."""
        places = np.arange(1, (self.ahead + self.tied).max() + 1)
        reached = np.append(0, np.cumsum(1 / np.log2(places + 1)))
        return (reached[self.ahead + self.tied] - reached[self.ahead]) / self.tied

    def decide(self, settings: DecisionSettings) -> tuple[np.ndarray, str]:
        """Each row's chance of being on its list's shortlist, and the rule in words."""
        if settings.top_k is not None:
            places, words = np.full(len(self.ahead), float(settings.top_k)), f"the top {settings.top_k:,}"
        else:
            assert settings.approval_rate is not None
            share = settings.approval_rate if settings.favoured else 1 - settings.approval_rate
            places, words = (share * self.length).round(9), f"the top {100 * share:.6g}%"
        chances = ((places - self.ahead) / self.tied).clip(0, 1)
        sharing = ", with the last places shared equally by tied rows" if (chances[self.tied > 1] % 1).any() else ""
        return chances, f"being in {words} of a list{sharing}"


def find_places(query: np.ndarray, score: np.ndarray) -> Places:
    """The highest score comes first. `query` numbers the lists from 0."""
    order = np.argsort(-score)
    order = order[np.argsort(query[order].astype(np.min_scalar_type(query.max())), kind="stable")]
    lists, scores = query[order], score[order]
    starts_a_tie = np.append(True, (np.diff(lists) != 0) | (np.diff(scores) != 0))
    tie = np.empty(len(order), dtype=int)
    tie[order] = np.cumsum(starts_a_tie) - 1
    tie_starts = np.flatnonzero(starts_a_tie)
    lengths = np.bincount(query)
    list_starts = np.cumsum(lengths) - lengths
    return Places(tie_starts[tie] - list_starts[query], np.bincount(tie)[tie], lengths[query])
