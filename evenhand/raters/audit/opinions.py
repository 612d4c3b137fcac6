"""What each rater thinks of each item, in a form that can be set beside other raters'."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, cg

from evenhand.raters.bradley_terry import item_scores
from evenhand.raters.feedback import Feedback

# Only settles the level of raters who share no item with the others.
_RIDGE = 1e-3
# Raters who have seen this share of all items have no kind of their own.
MOSTLY = 0.8


@dataclass(frozen=True)
class Opinions:
    """One entry for each rater and item, where another rater has seen that item too.

    For ratings, `value` is the rating less the rater's `level`. For pairs, it is the share of the item's comparisons
    that it won with this rater, beyond what its opponents explain.

    Attributes:
        rating: The rating itself, or None for pairs.
        consensus: Each item's score with all raters pooled, including those that only one has seen.
        seen_by: How many raters have seen each item.
        level: How much higher than others each rater rates the same items, or NaN.
    """

    rater: np.ndarray
    item: np.ndarray
    value: np.ndarray
    rating: np.ndarray | None
    consensus: np.ndarray
    seen_by: np.ndarray
    level: np.ndarray
    # The ratings as they are, where a rater's level may hide what they think of their own kind of items.
    unlevelled: "Opinions | None" = None

    @classmethod
    def of(cls, feedback: Feedback) -> Self:
        return cls._of_ratings(feedback) if feedback.second is None else cls._of_pairs(feedback)

    @classmethod
    def _of_pairs(cls, feedback: Feedback) -> Self:
        pairs, items = feedback.comparisons, len(feedback.items)
        scores = item_scores(pairs, items)
        surprise = pairs.outcome - special.expit(pairs.margins(scores))
        sides = np.concatenate([pairs.first, pairs.second])
        rater, item, value = cell_means(np.tile(pairs.rater, 2), sides, np.concatenate([surprise, -surprise]))
        seen_by = np.bincount(item, minlength=items)
        # Two items that only ever meet each other are one question, and count once.
        questions = pairs.questions
        opponents = np.bincount(np.concatenate([questions.first, questions.second]), minlength=items)
        is_kept = seen_by > 1
        is_kept[questions.second[(opponents[questions.first] == 1) & (opponents[questions.second] == 1)]] = False
        kept = is_kept[item]
        return cls(rater[kept], item[kept], value[kept], None, scores, seen_by, np.full(len(feedback.raters), np.nan))

    @classmethod
    def _of_ratings(cls, feedback: Feedback) -> Self:
        raters, items = len(feedback.raters), len(feedback.items)
        rater, item, rating = cell_means(feedback.rater, feedback.first, feedback.answer)
        seen_by = np.bincount(item, minlength=items)
        consensus = np.bincount(item, rating, items) / seen_by.clip(1)
        kept = seen_by[item] > 1
        plain = cls(rater[kept], item[kept], rating[kept], rating[kept], consensus, seen_by, np.full(raters, np.nan))
        is_complete = len(rating) >= MOSTLY * raters * items
        # A rater's only rating can't be told from their level.
        kept &= np.bincount(rater[kept], minlength=raters)[rater] > 1
        kept &= np.bincount(item[kept], minlength=items)[item] > 1
        rater, item, rating = rater[kept], item[kept], rating[kept]
        counts = np.bincount(rater, minlength=raters)
        level, means = _two_way(rater, item, rating, raters, items)
        # A rater's level takes up a part of what they see in each of their few items, which is given back.
        restored = (1 - 1 / max(len(np.unique(item)), 2)) / (1 - 1 / counts.clip(2))
        value = means[item] + (rating - level[rater] - means[item]) * restored[rater]
        return cls(
            rater,
            item,
            value,
            rating,
            consensus,
            seen_by,
            np.where(counts > 0, level, np.nan),
            None if is_complete else plain,
        )


def cell_means(rater: np.ndarray, item: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A rater who answers twice has the mean. The cells are in the order of the items."""
    size = int(rater.max()) + 1
    keys, cell = np.unique(item.astype(np.int64) * size + rater, return_inverse=True)
    return keys % size, keys // size, np.bincount(cell, values) / np.bincount(cell)


def _two_way(
    rater: np.ndarray, item: np.ndarray, rating: np.ndarray, raters: int, items: int
) -> tuple[np.ndarray, np.ndarray]:
    """Least squares for a rating as the rater's level plus the item's mean."""
    seen = sparse.csr_array((np.ones(len(rating)), (item, rater)), shape=(items, raters))
    by_item, by_rater = seen.sum(axis=1).clip(1), seen.sum(axis=0) + _RIDGE
    means = np.bincount(item, rating, items) / by_item
    shape = (raters, raters)
    normal = LinearOperator(shape, lambda level: by_rater * level - ((seen @ level) / by_item) @ seen, dtype=float)
    scaling = LinearOperator(shape, lambda level: level / by_rater, dtype=float)
    level = cg(normal, np.bincount(rater, rating - means[item], raters), rtol=1e-6, maxiter=300, M=scaling)[0]
    return level, means - (seen @ level) / by_item
