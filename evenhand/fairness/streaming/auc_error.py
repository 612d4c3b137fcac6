"""How far an AUC from bands of score can be from the exact one.

A positive and a negative in one band count as a tie, which is wrong by half at most.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from evenhand.fairness.predictions import Predictions
from evenhand.fairness.slicing import everyone, groupings, rows_by_code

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
