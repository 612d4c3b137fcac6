"""Narrow bands of score, which stand in for the scores themselves when the rows don't fit in memory."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.fairness.metrics.rates import EDGES
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.slicing import everyone, groupings, rows_by_code
from evenhand.fairness.stats.blocks import by_blocks

BANDS = 16_384
# The range of the edges is cut into this many equal cells, so that few cells hold more than one edge.
GRID_CELLS = 2**17


class Quantiles(NamedTuple):
    """Evenly spaced values among the sorted scores of this many rows."""

    scores: np.ndarray
    rows: int


class BandSums(NamedTuple):
    """For each band: its rows' weighted sum of scores, and its lowest and highest score."""

    mass: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, band: np.ndarray, score: np.ndarray, weight: np.ndarray | None, bands: int) -> "BandSums":
        low, high = np.full(bands, np.inf), np.full(bands, -np.inf)
        np.minimum.at(low, band, score)
        np.maximum.at(high, band, score)
        return cls(np.bincount(band, score if weight is None else weight * score, bands), low, high)

    def plus(self, other: "BandSums") -> "BandSums":
        return BandSums(self.mass + other.mass, np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def first_edges(samples: Sequence[Quantiles], threshold: float) -> np.ndarray:
    """Bands of about equal size, which also part at the threshold and at the calibration curve's edges."""
    scores = np.concatenate([sample.scores for sample in samples])
    shares = np.concatenate([np.full(len(sample.scores), sample.rows / len(sample.scores)) for sample in samples])
    levels = np.linspace(0, 1, 2 * BANDS if len(scores) < BANDS else BANDS)
    values, repeats = np.unique(np.quantile(scores, levels, weights=shares, method="inverted_cdf"), return_counts=True)
    # A score that many rows share gets a band of its own.
    above = np.nextafter([*values[repeats > 1], *EDGES], np.inf)
    return np.unique([*values, *above, 0.0, threshold])


def finer_edges(edges: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """More edges, inside the bands whose scores run from each `low` to its `high`."""
    between = np.linspace(low, high, int(np.clip(4 * BANDS // len(low), 3, 4_096))).ravel()
    return np.unique(np.concatenate([edges, between, np.nextafter(low, np.inf), np.nextafter(high, np.inf)]))


def band_of(score: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many edges are at or below each score. A binary search for every row would be most of an audit's time."""
    if len(edges) < 2:
        return np.searchsorted(edges, score, side="right")
    # Halved, so that the widest range of floats does not overflow.
    start = edges[0] / 2
    width = max((edges[-1] / 2 - edges[0] / 2) / GRID_CELLS, np.finfo(float).tiny)

    def cell_of(values: np.ndarray) -> np.ndarray:
        return ((values.clip(edges[0], edges[-1]) / 2 - start) / width).astype(np.intp)

    edges_in_cell = np.bincount(cell_of(edges), minlength=GRID_CELLS + 1)
    edges_before = (np.cumsum(edges_in_cell) - edges_in_cell).astype(np.int32)
    next_edge = np.append(edges, np.inf)

    def bands(values: np.ndarray) -> np.ndarray:
        # An edge in an earlier cell is surely below the score. The next is compared, and any more are searched for.
        band = edges_before.take(cell_of(values)).astype(np.intp)
        band += values >= next_edge.take(band)
        unsettled = np.flatnonzero(values >= next_edge.take(band))
        band[unsettled] = np.searchsorted(edges, values[unsettled], side="right")
        return band

    return by_blocks(bands, score)


# How far an AUC from bands of score can be from the exact one.
#
# A positive and a negative in one band count as a tie, which is wrong by half at most.

AUC_ERROR = 1e-4


def auc_error(predictions: Predictions, entries: pd.DataFrame) -> tuple[float, np.ndarray]:
    """The most that any AUC can be off, and the entries to blame where that is too much."""
    worst = 0.0
    is_to_blame = np.zeros(len(entries), dtype=bool)
    if predictions.score is None or predictions.label is None or predictions.task == "regression":
        return worst, is_to_blame

    band = pd.factorize(entries["band"])[0]
    is_wide = entries["is_wide"].to_numpy()
    scopes = [np.arange(len(entries))]
    if predictions.stratum is not None:
        scopes += rows_by_code(predictions.stratum.codes, len(predictions.stratum.categories))
    for scope in scopes:
        for rows, errors in _errors_of_each_auc(predictions.take(scope), band[scope], is_wide[scope]):
            worst = max(worst, float(errors.sum()))
            if errors.sum() >= AUC_ERROR:
                fair_share = AUC_ERROR / (2 * np.count_nonzero(errors))
                is_to_blame[scope[rows[errors > fair_share]]] = True
    return worst, is_to_blame


def _errors_of_each_auc(
    predictions: Predictions, band: np.ndarray, is_wide: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each slice's three AUCs: its entries, and the most that each adds to the error."""
    assert predictions.label is not None
    weight = predictions.weights
    # A band's negatives are in an even cell, and its positives in the next.
    cell = 2 * band + predictions.label
    of_everyone = np.bincount(cell, weight, 2 * band.max() + 2)

    for grouping in chain([everyone(len(predictions))], groupings(predictions)):
        for rows in grouping.rows:
            inside = np.bincount(cell[rows], weight[rows], len(of_everyone))
            outside = of_everyone - inside
            unsure_weight = weight[rows] * is_wide[rows]
            rival_cell = cell[rows] ^ 1
            for own_label, rivals in ((0, inside), (0, outside), (1, outside)):
                pairs = inside[own_label::2].sum() * rivals[1 - own_label :: 2].sum()
                if pairs > 0:
                    tied_pairs = unsure_weight * (predictions.label[rows] == own_label) * rivals[rival_cell]
                    yield rows, tied_pairs / (2 * pairs)
