"""The highest mean that a group can have, when only each row's chance of belonging to it is known."""

import numpy as np
import pandas as pd

# Rows of similar chances are taken together. In a smaller bin, too few rows would stand for all that could be.
ROWS_IN_A_BIN = 500
_MOST_STEPS = 20


def highest_mean(values: np.ndarray, share: np.ndarray, chance: np.ndarray, weight: np.ndarray, rows: int) -> float:
    """The group has its expected part of each bin, and takes the best rows there. `share` is how far a row counts.

    Which rows are best for a ratio of sums depends on the ratio, so it is raised step by step (Dinkelbach 1967).
    """
    bins = _bins(chance, weight, rows)
    places = np.bincount(bins, weight * chance)
    before_bin = np.cumsum(totals := np.bincount(bins, weight)) - totals
    mean = float(np.average(values, weights=weight * share * chance))
    for _ in range(_MOST_STEPS):
        order = np.lexsort((-share * (values - mean), bins))
        ahead = np.cumsum(weight[order]) - weight[order] - before_bin[bins[order]]
        taken = (places[bins[order]] - ahead).clip(0, weight[order]) * share[order]
        higher = float(np.average(values[order], weights=taken)) if taken.any() else float(values.max())
        if higher <= mean or np.isclose(higher, mean, rtol=1e-9, atol=0):
            break
        mean = higher
    return mean


def _bins(chance: np.ndarray, weight: np.ndarray, rows: int) -> np.ndarray:
    """Those who surely belong, or surely don't, have bins of their own."""
    shares = np.linspace(0, 1, max(rows // ROWS_IN_A_BIN, 2) + 1)
    edges = np.unique(np.quantile(chance, shares, weights=weight, method="inverted_cdf"))
    return pd.factorize(np.where(chance % 1 == 0, -1 - chance, np.searchsorted(edges, chance)))[0]
