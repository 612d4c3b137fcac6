"""The weights: how an action gives them, what they cost in sample size, and the features that they act through."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand.data.features.association import cramers_v, levels_of
from evenhand.mitigate.rows import CellSizes

LIMIT = 3.0
PROXIES_SHOWN = 5
WEAKEST_PROXY = 0.1


class Actions:
    """An action has a number for each cell, and the cell's weight is its exponential.

    Each band of the outcome keeps its total weight, or all scores would drift. Where the reward itself watches for
    that, weights are `signed`: below zero, a row is learned with the opposite outcome, which is how far parity
    sometimes has to push. `cell_totals` are by slice and band.
    """

    def __init__(self, cell_totals: np.ndarray, *, signed: bool) -> None:
        self.signed = signed
        self._totals = cell_totals

    def kamiran_calders(self) -> np.ndarray:
        """The action that makes band and slice independent (Kamiran and Calders 2012)."""
        totals = self._totals
        expected = np.outer(totals.sum(axis=1), totals.sum(axis=0)) / totals.sum()
        weights = np.divide(expected, totals, out=np.ones_like(totals), where=totals > 0).ravel()
        return np.where(self.signed & (weights < 1), weights - 1, np.log(weights)).clip(-LIMIT, LIMIT)

    def noise_shape(self) -> np.ndarray:
        """A small cell moves the model less, so its weight is explored more boldly."""
        scale = (self._totals.ravel() / self._totals.mean()).clip(min=0.02) ** -0.25
        return np.diag(scale / np.exp(np.log(scale).mean()))

    def weights(self, actions: np.ndarray) -> np.ndarray:
        """Cell weights for one action or a batch. The rows' total weight never changes."""
        cells = actions.reshape(*actions.shape[:-1], *self._totals.shape)
        if self.signed:
            weights = np.where(cells < 0, 1 + cells, np.exp(cells))
            weights *= self._totals.sum() / (abs(weights) * self._totals).sum(axis=(-2, -1), keepdims=True)
        else:
            weights = np.exp(cells)
            weights *= self._totals.sum(axis=0) / (weights * self._totals).sum(axis=-2, keepdims=True)
        return weights.reshape(actions.shape)


def weight_table(slices: Sequence[str], bands: Sequence[Any], sizes: CellSizes, weights: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "slice": np.repeat(np.array(slices, dtype=object), len(bands)),
            "label": list(bands) * len(slices),
            "rows": sizes.rows.ravel().round().astype(int),
            "weight": weights,
        }
    )
    return table[sizes.rows.ravel() > 0].reset_index(drop=True)


def effective_sample_size(sizes: CellSizes, weights: np.ndarray) -> float:
    """Kish's: the number of equally weighted rows that would be as informative."""
    return float((abs(weights) @ sizes.weight.ravel()) ** 2 / (weights**2 @ sizes.squares.ravel()))


def proxies(features: pd.DataFrame, sensitive: pd.DataFrame) -> pd.DataFrame:
    """Each attribute's strongest proxies by Cramér's V, from 0 (unrelated) to 1 (gives it away)."""
    levels = {str(name): levels_of(column) for name, column in features.items()}
    found = []
    for attribute, column in sensitive.items():
        groups = pd.factorize(column, use_na_sentinel=False)[0]
        strengths = sorted(((cramers_v(codes, groups), name) for name, codes in levels.items()), reverse=True)
        found += [(attribute, name, value) for value, name in strengths[:PROXIES_SHOWN] if value >= WEAKEST_PROXY]
    return pd.DataFrame(found, columns=["attribute", "feature", "strength"])
