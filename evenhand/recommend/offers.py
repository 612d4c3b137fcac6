"""From a policy's scores to each person's offers: one item, or a list of several.

Throughout, a row of `chances` has each item's chance of being among that person's offers, so it sums to their number.
`has` marks the items that a person already has. Those get no chance, so a list is shorter where too few are left.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse, special

from evenhand.core.errors import InputError
from evenhand.recommend.dataset import OfferAbout, item_categories, item_names
from evenhand.recommend.settings import Serve

# Limits on a chance that suit a handful of items shrink in proportion for more.
FEW_ITEMS = 5
LEAST_REFERENCE_CHANCE = 0.01
# A score this far below all others is reached only once they are all on the list.
FAR_BELOW = 50.0
NO_OFFER = -1


def for_catalogue(chance: float, items: int) -> float:
    return chance * min(FEW_ITEMS / items, 1)


def log_reference(chances: np.ndarray) -> np.ndarray:
    """For a KL penalty toward a policy, which must leave some hope for an item that it never offers."""
    return np.log(chances + for_catalogue(LEAST_REFERENCE_CHANCE, chances.shape[1]))


def log_chances_of(scores: np.ndarray, list_size: int = 1) -> np.ndarray:
    """In proportion to e to the scores, except that no chance can exceed 1."""
    if list_size == 1:
        return special.log_softmax(scores, axis=1)
    ordered = np.partition(scores, -list_size, axis=1)
    best = np.sort(ordered[:, -list_size:], axis=1)
    rest = special.logsumexp(ordered[:, :-list_size], axis=1, keepdims=True)
    # With all but the last j of the best for certain, those j and the rest share j places.
    sharing = np.logaddexp.accumulate(np.hstack([rest, best]), axis=1)[:, 1:]
    scale = (np.log(np.arange(1, list_size + 1)) - sharing).max(axis=1, keepdims=True)
    return np.minimum(scores + scale, 0)


def ranked_last(scores: np.ndarray, has: np.ndarray | None) -> np.ndarray:
    return scores if has is None else np.where(has, scores.min(axis=1, keepdims=True) - FAR_BELOW, scores)


def without(chances: np.ndarray, has: np.ndarray | None) -> np.ndarray:
    return chances if has is None else chances * ~has


def favourites(scores: np.ndarray, list_size: int = 1, has: np.ndarray | None = None) -> np.ndarray:
    """The chances of always offering the items that score highest."""
    scores = ranked_last(scores, has)
    best = scores.argmax(axis=1)[:, None] if list_size == 1 else np.argpartition(-scores, list_size - 1)[:, :list_size]
    chances = np.zeros(scores.shape)
    np.put_along_axis(chances, best, 1, axis=1)
    return without(chances, has)


def as_served(scores: np.ndarray, serve: Serve, list_size: int = 1, has: np.ndarray | None = None) -> np.ndarray:
    if serve == "argmax":
        return favourites(scores, list_size, has)
    return without(np.exp(log_chances_of(ranked_last(scores, has), list_size)), has)


def list_lengths(chances: np.ndarray) -> np.ndarray:
    return chances.sum(axis=1).round().astype(int)


def draw(chances: np.ndarray, list_size: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's items. Evenly spaced marks give every item exactly its chance, and none twice (Madow 1949).

    The order is random, so that no group can get an item in better places than another does. A short list ends in
    NO_OFFER.
    """
    ends = chances.cumsum(axis=1)[:, :-1]
    start = rng.random((len(chances), 1))
    items = np.column_stack([(ends <= start + place).sum(axis=1) for place in range(list_size)])
    items[np.arange(list_size) >= list_lengths(chances)[:, None]] = NO_OFFER
    items = rng.permuted(items, axis=1) if list_size > 1 else items
    return np.take_along_axis(items, np.argsort(items == NO_OFFER, axis=1, kind="stable"), axis=1)


@dataclass(frozen=True)
class ItemGroups:
    """What parity is held on: each item alone, or each category.

    `of_item` is true, by item and group, where the item is in the group. It counts in full in each that it is in.
    """

    names: list[str]
    of_item: np.ndarray
    list_size: int = 1

    @classmethod
    def single(cls, items: int, list_size: int = 1) -> Self:
        return cls([str(item) for item in range(items)], np.eye(items, dtype=bool), list_size)

    @classmethod
    def of(cls, about: OfferAbout, by: str, list_size: int) -> Self:
        if list_size >= (items := len(about["actions"])):
            raise InputError(f"list_size is {list_size}, which leaves nothing to choose among {items} items.")
        if by == "item":
            return cls(item_names(about), np.eye(items, dtype=bool), list_size)
        categories = item_categories(about)
        if len(names := sorted(set().union(*categories))) < 2:
            raise InputError("parity.by is category, which needs two or more. Set `items.category` in dataset.yaml.")
        return cls(names, np.array([np.isin(names, own) for own in categories]), list_size)

    @cached_property
    def _members(self) -> sparse.csr_array:
        return sparse.csr_array(self.of_item)

    @cached_property
    def _are_items(self) -> bool:
        return np.array_equal(self.of_item, np.eye(len(self.of_item)))

    @cached_property
    def shares(self) -> sparse.csr_array:
        """What an item adds to its group's exposure: one of the places that the group could fill."""
        return sparse.csr_array(self.of_item / np.minimum(self.of_item.sum(axis=0), self.list_size))

    def exposure(self, chances: np.ndarray) -> np.ndarray:
        """For each row and group of items, from 0 to 1. An item's is its chance."""
        return chances if self._are_items else (chances @ self.shares).clip(0, 1)

    def by_item(self, prices: np.ndarray) -> np.ndarray:
        """An item pays the price of each group that it is in."""
        return prices if self._are_items else prices @ self._members.T
