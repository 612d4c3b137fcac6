"""The weights: how an action gives them, what they cost in sample size, and the features that they act through."""

import numpy as np
import pandas as pd

from evenhand.data.features.association import cramers_v, levels_of
from evenhand.mitigate.rows import CellSizes, Rows

LIMIT = 3.0
PROXIES_SHOWN = 5
WEAKEST_PROXY = 0.1


class Actions:
    """An action has a number for each cell, and the cell's weight is its exponential.

    For a ranking objective each class keeps its total weight, or the threshold would drift. For a decision
    objective the reward itself watches the threshold, and weights are `signed`: below zero, a row is learned
    with its label flipped, which is how far parity sometimes has to push.
    """

    def __init__(self, cell_totals: np.ndarray, *, signed: bool) -> None:
        self.signed = signed
        self._totals = cell_totals

    def kamiran_calders(self) -> np.ndarray:
        """The action that makes label and slice independent (Kamiran and Calders 2012)."""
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
        cells = actions.reshape(*actions.shape[:-1], -1, 2)
        if self.signed:
            weights = np.where(cells < 0, 1 + cells, np.exp(cells))
            weights *= self._totals.sum() / (abs(weights) * self._totals).sum(axis=(-2, -1), keepdims=True)
        else:
            weights = np.exp(cells)
            weights *= self._totals.sum(axis=0) / (weights * self._totals).sum(axis=-2, keepdims=True)
        return weights.reshape(actions.shape)


def apply_weights(rows: Rows, cell_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels and sample weights to fit with. The rows' own weights multiply in."""
    weights = cell_weights[rows.cell]
    return rows.label != (weights < 0), abs(weights) * rows.weight


def weight_table(rows: Rows, cells: CellSizes, weights: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "slice": np.repeat(np.array(rows.slice_names, dtype=object), 2),
            "label": list(rows.classes) * len(rows.slice_names),
            "rows": cells.rows,
            "weight": weights,
        }
    )
    return table[table["rows"] > 0].reset_index(drop=True)


def effective_sample_size(cells: CellSizes, weights: np.ndarray) -> float:
    """Kish's: the number of equally weighted rows that would be as informative."""
    return float((abs(weights) @ cells.weight) ** 2 / (weights**2 @ cells.squares))


def proxies(features: pd.DataFrame, sensitive: pd.DataFrame) -> pd.DataFrame:
    """Each attribute's strongest proxies by Cramér's V, from 0 (unrelated) to 1 (gives it away)."""
    levels = {str(name): levels_of(column) for name, column in features.items()}
    found = []
    for attribute, column in sensitive.items():
        groups = pd.factorize(column, use_na_sentinel=False)[0]
        strengths = sorted(((cramers_v(codes, groups), name) for name, codes in levels.items()), reverse=True)
        found += [(attribute, name, value) for value, name in strengths[:PROXIES_SHOWN] if value >= WEAKEST_PROXY]
    return pd.DataFrame(found, columns=["attribute", "feature", "strength"])
