"""How good ranked lists are: NDCG and recall at k, in all and for each group of those who receive the lists."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.results import DIGITS
from evenhand.fairness.decisions import Places, find_places
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Figure
from evenhand.fairness.stats.averages import Averaged, estimate_terms, slice_terms
from evenhand.fairness.stats.means import FEWEST_CASES, Means
from evenhand.fairness.stats.multiplicity import bonferroni_z
from evenhand.mitigate.ranking.lists import Lists
from evenhand.mitigate.ranking.order import Shortlist
from evenhand.mitigate.ranking.results import Changed, QualityOfLists, Receivers

# Where no shortlist is made, the figures are for the first page.
FIRST_PAGE = Shortlist(10)
# A further loss of NDCG counts from here.
NOTABLE = 0.002


class ByList(NamedTuple):
    ndcg: np.ndarray
    recall: np.ndarray


class Quality:
    """For the lists that have a relevant row. A row's gain is its relevance, and rows that tie share their places.

    Without a label, the gain is the score above the lowest of its list, and recall is of the model's own first rows.
    """

    def __init__(self, lists: Lists) -> None:
        self._lists, query = lists, lists.query
        self.cut = lists.shortlist or FIRST_PAGE
        self._k = self.cut.places(lists.sorter.lengths).clip(min=1)[query]
        self._reached = np.append(0, np.cumsum(lists.sorter.attention))
        if (relevance := lists.people.relevance) is not None:
            self._gain, self._relevant = relevance, 1.0 * (relevance > 0)
        else:
            self._gain = np.nan_to_num(lists.score - pd.Series(lists.score).groupby(query).transform("min").to_numpy())
            self._relevant = self._shown(lists.own_places)[1]
        ideal = np.bincount(query, self._gain * self._shown(find_places(query, self._gain), is_ideal=True)[0])
        self.counted = np.flatnonzero(ideal > 0)
        self._ideal, self._to_find = ideal[self.counted], self._by_list(self._relevant)
        self.weight = self._by_list(lists.people.weights) / lists.sorter.lengths[self.counted]

    def _by_list(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._lists.query, values)[self.counted]

    def _shown(self, places: Places, *, is_ideal: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each row's discount, and its chance of being among the first k."""
        first, last = np.minimum(places.ahead, self._k), np.minimum(places.ahead + places.tied, self._k)
        share = (self._lists.is_placed | is_ideal) / places.tied
        return (self._reached[last] - self._reached[first]) * share, (last - first) * share

    def of(self, places: Places) -> ByList:
        discount, chance = self._shown(places)
        found = self._by_list(self._relevant * chance)
        return ByList(self._by_list(self._gain * discount) / self._ideal, found / self._to_find)

    @cached_property
    def before(self) -> ByList:
        return self.of(self._lists.own_places)

    @cached_property
    def at_random(self) -> np.ndarray:
        """Each list's NDCG, on average over all orders of the rows that are on it."""
        lists = self._lists
        placed = np.bincount(lists.query, lists.is_placed).astype(int).clip(min=1)[lists.query]
        return self.of(Places(np.zeros_like(placed), placed, placed)).ndcg

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weight)) if self.weight.any() else np.nan

    def ndcg(self, ahead: np.ndarray) -> float:
        return float(self._worth @ (self._lists.exposure(ahead) * (ahead < self._k)))

    @cached_property
    def _worth(self) -> np.ndarray:
        """What each row's exposure adds to the mean NDCG."""
        by_list = np.zeros(len(self._lists.sorter.lengths))
        by_list[self.counted] = self.weight / self._ideal / (self.weight.sum() or 1)
        return self._gain * by_list[self._lists.query]

    def skill_kept(self, ndcg: float) -> float:
        """The share that is left of what the model's order gains over a random one. Nothing is left of no gain."""
        skill = self.mean(self.before.ndcg - self.at_random)
        return (ndcg - self.mean(self.at_random)) / skill if skill > 1e-12 else 0.0


class Comparison:
    """The lists before and `after`, with intervals that take each `unit` of rows for one observation."""

    def __init__(self, lists: Lists, quality: Quality, after: ByList, unit: np.ndarray, alpha: float) -> None:
        self._quality, self._after, self._alpha = quality, after, alpha
        self._first_rows = np.unique(lists.query, return_index=True)[1][quality.counted]
        self._unit = pd.factorize(unit[self._first_rows])[0]
        self._people = Predictions({}, score=after.ndcg, weight=quality.weight, person=self._unit)

    def _means(self, values: np.ndarray, parts: list[np.ndarray]) -> Means:
        averaged = Averaged(values)
        return estimate_terms(slice_terms(averaged, self._people, parts), averaged, self._people)

    def _figure(self, values: np.ndarray, part: np.ndarray, least: float) -> Figure:
        found = self._means(values, [part])
        limits = found.unbounded().tail_limits(bonferroni_z(1, self._alpha))
        value, low, high = (round(float(one[0].clip(least, 1)), DIGITS) for one in (found.value, *limits))
        return {"value": value, "low": low, "high": high}

    def _is_enough(self, part: np.ndarray) -> bool:
        return len(np.unique(self._unit[part[self._quality.weight[part] > 0]])) >= FEWEST_CASES

    def of(self, part: np.ndarray | None = None) -> QualityOfLists:
        """`part` has the lists' numbers among those that count."""
        part = np.arange(len(self._unit)) if part is None else part
        if not self._is_enough(part):
            return QualityOfLists(lists=len(part))
        ndcg, recall = (
            Changed(
                before=self._figure(before, part, 0),
                after=self._figure(after, part, 0),
                change=self._figure(after - before, part, -1),
            )
            for before, after in zip(self._quality.before, self._after, strict=True)
        )
        return QualityOfLists(lists=len(part), ndcg=ndcg, recall=recall)

    def by_receiver(self, receiver: pd.Categorical) -> list[Receivers]:
        """`receiver` has each row's. The chance of flagging any group that loses no more than the rest is alpha."""
        quality, groups = self._quality, receiver[self._first_rows].remove_unused_categories()
        change, z = self._after.ndcg - quality.before.ndcg, bonferroni_z(len(groups.categories), self._alpha)
        found = []
        for code, name in enumerate(groups.categories):
            own, rest = np.flatnonzero(groups.codes == code), np.flatnonzero(groups.codes != code)
            entry = Receivers(group=str(name), lose_more=False, **self.of(own))
            if self._is_enough(own) and self._is_enough(rest):
                changes = self._means(change, [own, rest]).unbounded()
                further = changes.value[1] - changes.value[0]
                is_sure = changes.difference_floors(z)[1, 0] > 0
                entry["lose_more"] = bool(is_sure and min(further, -changes.value[0]) > NOTABLE)
                entry["of_the_rest"] = round(float(changes.value[1]), DIGITS)
                if (skill := self._means(quality.before.ndcg - quality.at_random, [own]).value[0]) > 0:
                    entry["skill_kept"] = round(float(1 + changes.value[0] / skill), DIGITS)
            found.append(entry)
        return found
