"""Two slices' means, each taken over the strata that they share, with Mantel and Haenszel's weights.

A stratum with a and b rows of the two weighs ab / (a + b). The difference of the two means is then the pooled risk
difference, and their ratio the pooled risk ratio (Greenland and Robins 1985).
"""

from typing import NamedTuple

import numpy as np

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.stats.averages import Averaged, Term, estimate_terms
from evenhand.fairness.stats.means import Means

# A stratum's own level takes up at most this share of a residual's variance.
MOST_LEVERAGE = 0.75


class Pooled(NamedTuple):
    """`means` has the two slices'. `rows` are theirs in the `strata` that have both."""

    means: Means
    strata: int
    rows: np.ndarray


def pool(averaged: Averaged, people: Predictions, pair: tuple[np.ndarray, np.ndarray]) -> Pooled | None:
    """None if no stratum has both slices."""
    assert people.stratum is not None
    stratum, count = people.stratum.codes, len(people.stratum.categories)
    weights = [averaged.weights(people, rows)[0] for rows in pair]
    sizes = np.array([np.bincount(stratum[rows], weight, count) for rows, weight in zip(pair, weights, strict=True)])
    is_shared = (sizes[0] > 0) & (sizes[1] > 0)
    if not is_shared.any():
        return None

    sizes[:, ~is_shared] = 1
    sums = [
        np.bincount(stratum[rows], weight * averaged.values[rows], count)
        for rows, weight in zip(pair, weights, strict=True)
    ]
    shares = sizes / sizes.sum(axis=0)
    stratum_weight = is_shared * sizes[0] * shares[1]
    stratum_weight /= stratum_weight.sum()
    means = (sums / sizes) @ stratum_weight

    # Residuals are from one level for each stratum and one gap for all, so strata of two rows still have some.
    level, gap = np.sum(sums, axis=0) / sizes.sum(axis=0), means[0] - means[1]
    fitted = level + gap * shares[1], level - gap * shares[0]
    kept = [rows[is_shared[stratum[rows]]] for rows in pair]
    both = np.concatenate(kept)
    inflation = 1 / np.sqrt(1 - _leverage(averaged, people, both, stratum, count))
    terms = [
        Term(mean, rows, (stratum_weight / size)[stratum[rows]], expected[stratum[rows]], inflation[stratum[rows]])
        for mean, rows, size, expected in zip(means, kept, sizes, fitted, strict=True)
    ]
    return Pooled(estimate_terms(terms, averaged, people), int(is_shared.sum()), both)


def _leverage(averaged: Averaged, people: Predictions, rows: np.ndarray, stratum: np.ndarray, count: int) -> np.ndarray:
    """One over the number of independent cases in each stratum."""
    weight, squares = averaged.weights(people, rows)
    own = stratum[rows].astype(np.int64)
    total = np.bincount(own, weight, count)
    if people.person is not None:
        cases, case_of_row = np.unique(people.person[rows] * count + own, return_inverse=True)
        own, squares = cases % count, np.bincount(case_of_row, weight) ** 2
    return (np.bincount(own, squares, count) / np.where(total > 0, total, 1) ** 2).clip(max=MOST_LEVERAGE)
