"""From a policy's scores to each person's offers: one item, or a list of several.

Throughout, a row of `chances` has each item's chance of being among that person's offers, so it sums to their number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from evenhand.core.errors import InputError
from evenhand.recommend.dataset import OfferAbout, item_names
from evenhand.recommend.settings import Serve

# Limits on a chance that suit a handful of items shrink in proportion for more.
FEW_ITEMS = 5


def for_catalogue(chance: float, items: int) -> float:
    return chance * min(FEW_ITEMS / items, 1)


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


def favourites(scores: np.ndarray, list_size: int = 1) -> np.ndarray:
    """The chances of always offering the items that score highest."""
    best = scores.argmax(axis=1)[:, None] if list_size == 1 else np.argpartition(-scores, list_size - 1)[:, :list_size]
    chances = np.zeros(scores.shape)
    np.put_along_axis(chances, best, 1, axis=1)
    return chances


def as_served(scores: np.ndarray, serve: Serve, list_size: int = 1) -> np.ndarray:
    return np.exp(log_chances_of(scores, list_size)) if serve == "sample" else favourites(scores, list_size)


def draw(chances: np.ndarray, list_size: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's items. Evenly spaced marks give every item exactly its chance, and none twice (Madow 1949).

    The order is random, so that no group can get an item in better places than another does.
    """
    ends = chances.cumsum(axis=1)[:, :-1]
    start = rng.random((len(chances), 1))
    items = np.column_stack([(ends <= start + place).sum(axis=1) for place in range(list_size)])
    return rng.permuted(items, axis=1) if list_size > 1 else items


@dataclass(frozen=True)
class ItemGroups:
    """What parity is held on: each item alone, or each category. `of_item` has the number of each item's group."""

    names: list[str]
    of_item: np.ndarray
    list_size: int = 1

    @classmethod
    def single(cls, items: int, list_size: int = 1) -> Self:
        return cls([str(item) for item in range(items)], np.arange(items), list_size)

    @classmethod
    def of(cls, about: OfferAbout, by: str, list_size: int) -> Self:
        if list_size >= (items := len(about["actions"])):
            raise InputError(f"list_size is {list_size}, which leaves nothing to choose among {items} items.")
        if by == "item":
            return cls(item_names(about), np.arange(items), list_size)
        names, of_item = np.unique(about.get("items", {}).get("categories", []), return_inverse=True)
        if len(names) < 2:
            raise InputError("parity.by is category, which needs two or more. Set `items.category` in dataset.yaml.")
        return cls(names.tolist(), of_item, list_size)

    @property
    def shares(self) -> sparse.csr_array:
        """What an item adds to its group's exposure: one of the places that the group could fill."""
        could_fill = np.minimum(np.bincount(self.of_item), self.list_size)
        return sparse.csr_array((1 / could_fill[self.of_item], (np.arange(len(self.of_item)), self.of_item)))

    def exposure(self, chances: np.ndarray) -> np.ndarray:
        """For each row and group of items, from 0 to 1. An item's is its chance."""
        if np.array_equal(self.of_item, np.arange(len(self.of_item))):
            return chances
        return (chances @ self.shares).clip(0, 1)
