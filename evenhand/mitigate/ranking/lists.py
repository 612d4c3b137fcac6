"""The rows that a ranking is learned or judged on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from evenhand.fairness.decisions import Places, find_places, quota_of
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import DecisionSettings
from evenhand.mitigate.ranking.order import Shortlist, Sorter

# A few dozen offsets gain nothing from more rows than this, as long as they come from enough lists.
MOST_ROWS, FEWEST_LISTS = 200_000, 200


def shortlist_of(settings: DecisionSettings) -> Shortlist:
    quota = None if settings.top_k else quota_of(settings, rows=0)
    return Shortlist(settings.top_k, None if quota is None else quota.share)


@dataclass(frozen=True)
class Lists:
    """Whole lists.

    Attributes:
        people: Their lists and groups, with any relevance, weights and identities.
        score: On any scale. NaN marks a row that did not make its list, and gets no place in it.
        lot: What breaks ties.
        told: Marks each row's groups, as far as the offsets are told them. It may have no column.
        features: Numbers to guess the `hidden` groups from, if there are any.
        hidden: Each row's group by its number, which the offsets will have to guess.
    """

    people: Predictions
    score: np.ndarray
    lot: np.ndarray
    shortlist: Shortlist
    told: sparse.csr_array
    features: np.ndarray | None = None
    hidden: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.score)

    @cached_property
    def sorter(self) -> Sorter:
        assert self.people.query is not None
        return Sorter(self.people.query, self.lot)

    @property
    def query(self) -> np.ndarray:
        """Each row's list, numbered from 0."""
        return self.sorter.query

    @cached_property
    def is_placed(self) -> np.ndarray:
        return ~np.isnan(self.score)

    @cached_property
    def places(self) -> np.ndarray:
        """For each row: how many of its list are shortlisted."""
        return self.shortlist.places(self.sorter.lengths)[self.query]

    def take(self, rows: np.ndarray) -> "Lists":
        features, hidden = (None if one is None else one[rows] for one in (self.features, self.hidden))
        people, score, lot = self.people.take(rows), self.score[rows], self.lot[rows]
        return Lists(people, score, lot, self.shortlist, self.told[rows], features, hidden)

    def sample(self, seed: int, most: int = MOST_ROWS) -> np.ndarray:
        """The rows of as many lists as are worth learning from."""
        assert self.people.query is not None
        query = np.unique(self.people.query, return_inverse=True)[1]
        order = np.random.default_rng(seed).permutation(query.max() + 1)
        count = max(int(np.searchsorted(np.cumsum(np.bincount(query)[order]), most, "right")), FEWEST_LISTS)
        return np.flatnonzero(np.isin(query, order[:count]))

    def exposure(self, ahead: np.ndarray) -> np.ndarray:
        return self.sorter.attention[ahead] * self.is_placed

    def selected(self, ahead: np.ndarray) -> np.ndarray:
        return (ahead < self.places) & self.is_placed

    def predictions(self, ahead: np.ndarray) -> Predictions:
        """For an audit of the lists in this order. No two rows have one score, which spares it a slower sort."""
        decision = self.selected(ahead).astype(float) if self.shortlist else None
        score = -1.0 - ahead - self.query / len(self.sorter.lengths)
        return replace(self.people, score=score, exposure=self.exposure(ahead), decision=decision)

    def places_of(self, ahead: np.ndarray) -> Places:
        return Places(ahead, np.ones_like(ahead), self.sorter.lengths[self.query])

    @cached_property
    def own_places(self) -> Places:
        """By the scores as they are, where rows that tie share their places."""
        return find_places(self.query, np.where(self.is_placed, self.score, np.finfo(float).min / 2))

    @cached_property
    def before(self) -> Predictions:
        """For an audit of the model as it is."""
        own = self.own_places
        decision = ((self.places - own.ahead) / own.tied).clip(0, 1) * self.is_placed if self.shortlist else None
        score = -1.0 - own.ahead - self.query / len(self.sorter.lengths)
        return replace(self.people, score=score, exposure=own.exposure() * self.is_placed, decision=decision)

    @cached_property
    def spread(self) -> float:
        """How far the scores of a list usually lie apart. A few wild ones don't count."""
        score = pd.Series(self.score)
        away = (score - score.groupby(self.query).transform("median")).abs().dropna().to_numpy()
        return float(np.quantile(away[away > 0], 0.68)) if away.any() else 0.0


def linked(query: np.ndarray, person: np.ndarray | None) -> np.ndarray:
    """Each row's unit, which is never split: its list, with all the lists that it shares a person with."""
    query = np.unique(query, return_inverse=True)[1]
    if person is None:
        return query
    lists = int(query.max()) + 1
    node = lists + pd.factorize(person)[0]
    links = sparse.coo_array((np.ones(len(query)), (query, node)), shape=(node.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][query]
