"""Raters' answers, whatever form they came in, and the groups that the raters fall into."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from evenhand.data.columns.attributes import intersect

# "chosen" is a pair that does not say which side was shown first.
Form = Literal["ratings", "pairs", "chosen"]
# A rating is set beside this many others of its rater at most, and beside fewer where that would make too many pairs.
MOST_PARTNERS = 25
MOST_PAIRS = 1_500_000
# An item is common with over this many times the usual number of raters. A pass must hold without those, if under this
# share of the answers are then left.
COMMON, LEFT = 2, 0.9
# Of a text, at least.
TEXT_WORDS, TEXT_LENGTH = 5, 70


@dataclass(frozen=True)
class Comparisons:
    """`outcome` is 1 where the rater prefers the first item, 0 where the second, and a half for a tie."""

    rater: np.ndarray
    first: np.ndarray
    second: np.ndarray
    outcome: np.ndarray

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, rows: np.ndarray) -> "Comparisons":
        return Comparisons(self.rater[rows], self.first[rows], self.second[rows], self.outcome[rows])

    def margins(self, scores: np.ndarray) -> np.ndarray:
        return scores[self.first] - scores[self.second]

    @cached_property
    def questions(self) -> "Questions":
        low, high = np.minimum(self.first, self.second), np.maximum(self.first, self.second)
        size = int(high.max(initial=0)) + 1
        keys, index = np.unique(low.astype(np.int64) * size + high, return_inverse=True)
        return Questions(keys // size, keys % size, index, np.where(self.first == low, self.outcome, 1 - self.outcome))


class Questions(NamedTuple):
    """The distinct pairs of items, whichever came first. Each comparison has its `index` and its `outcome` in them."""

    first: np.ndarray
    second: np.ndarray
    of_comparison: np.ndarray
    outcome: np.ndarray


class Grouping(NamedTuple):
    """One attribute, or the intersection of all. `codes` has each rater's place in `names`."""

    attributes: list[str]
    names: list[str]
    codes: np.ndarray

    @property
    def title(self) -> str:
        return " × ".join(self.attributes)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.names))

    @classmethod
    def all_of(cls, attributes: pd.DataFrame) -> list[Self]:
        """`attributes` has a row for each rater."""
        names = [str(name) for name in attributes]
        lists = [[name] for name in names] + [names] * (len(names) > 1)
        found = ((columns, *intersect(attributes[columns])) for columns in lists)
        return [cls(columns, groups, codes) for columns, codes, groups in found]


@dataclass(frozen=True)
class Feedback:
    """An answer is a rating of the `first` item, of which more is better, or an outcome against the `second`.

    Attributes:
        row: Each answer's row in the table.
        raters: Their attributes, as categories, under their names.
        items: Each one's `name` and the `row` in which it first occurs, and any `prompt`, `text` and `judged` group.
        features: The items' features, which may be none.
        knows_raters: False if nothing says who gave an answer, so that each prompt stands for a rater.
        scale: The worst and the best rating that were given, as they were written.
    """

    form: Form
    rater: np.ndarray
    first: np.ndarray
    second: np.ndarray | None
    answer: np.ndarray
    row: np.ndarray
    raters: pd.DataFrame
    items: pd.DataFrame
    features: pd.DataFrame = field(default_factory=pd.DataFrame)
    knows_raters: bool = True
    scale: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.answer)

    def take(self, rows: np.ndarray) -> "Feedback":
        """Some of the answers, with all the raters and items."""
        kept = {name: getattr(self, name)[rows] for name in ("rater", "first", "answer", "row")}
        return replace(self, **kept, second=None if self.second is None else self.second[rows])

    @cached_property
    def groupings(self) -> list[Grouping]:
        return Grouping.all_of(self.raters)

    @cached_property
    def prompts(self) -> np.ndarray:
        """Each item's prompt, as a number."""
        return pd.factorize(self.items["prompt"])[0] if "prompt" in self.items else np.zeros(len(self.items), int)

    @cached_property
    def is_common(self) -> np.ndarray:
        """The items that far more raters have seen than is usual, as with attention checks."""
        sides = np.concatenate([self.first, self.first if self.second is None else self.second])
        seen_by = raters_of_items(np.tile(self.rater, 2), sides, len(self.items))
        return seen_by > COMMON * np.median(seen_by)

    @cached_property
    def has_texts(self) -> bool:
        """Whether the items' names are themselves texts, and no titles or identifiers."""
        return are_texts(self.items["name"].to_numpy())

    @cached_property
    def comparisons(self) -> Comparisons:
        if self.second is not None:
            return Comparisons(self.rater, self.first, self.second, self.answer)
        return compare_ratings(self.rater, self.first, self.answer, self.prompts[self.first])


def raters_of_items(rater: np.ndarray, item: np.ndarray, items: int) -> np.ndarray:
    return np.bincount(pd.unique(rater.astype(np.int64) * items + item) % items, minlength=items)


def is_text(name: str) -> bool:
    return len(name) >= TEXT_LENGTH or name.count(" ") >= TEXT_WORDS - 1


def are_texts(names: np.ndarray) -> bool:
    return bool(np.mean([is_text(name) for name in names[:: len(names) // 1000 + 1]]) >= 0.5)


def compare_ratings(rater: np.ndarray, item: np.ndarray, rating: np.ndarray, prompt: np.ndarray) -> Comparisons:
    """Each rater's ratings against each other, so that how harshly they rate drops out.

    They are compared within one prompt, unless most have no other there.
    """
    block = np.unique(rater.astype(np.int64) * (prompt.max() + 1) + prompt, return_inverse=True)[1]
    if np.mean(np.bincount(block)[block] > 1) < 0.5:
        block = rater
    order = np.lexsort((np.random.default_rng(0).random(len(block)), block))
    counts = np.bincount(block)
    start, size = (np.cumsum(counts) - counts)[block[order]], counts[block[order]]
    place = np.arange(len(order)) - start
    firsts, seconds = [order[:0]], [order[:0]]
    # Around a circle, each rating meets the next few. Those that lie opposite meet once.
    for step in range(1, min(MOST_PARTNERS, max(MOST_PAIRS // len(order), 2), counts.max() // 2) + 1):
        at = np.flatnonzero((2 * step < size) | ((2 * step == size) & (place < step)))
        firsts.append(order[at])
        seconds.append(order[start[at] + (place[at] + step) % size[at]])
    one, other = np.concatenate(firsts), np.concatenate(seconds)
    outcome = (1 + np.sign(rating[one] - rating[other])) / 2
    return Comparisons(rater[one], item[one], item[other], outcome).take(item[one] != item[other])
