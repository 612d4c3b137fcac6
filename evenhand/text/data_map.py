"""A data map from training dynamics (Swayamdipta et al. 2020)."""

import numpy as np

from evenhand.fairness.stats.proportions import Proportions
from evenhand.text.results import DataMap, MapPoints, MapRegion

KINDS = ("easy", "ambiguous", "hard")


def data_map(chances: np.ndarray, changed: np.ndarray, alpha: float) -> DataMap:
    """`chances` has the label's probability by epoch and row. `changed` marks the answers that debiasing changed.

    The third of the rows that vary most are ambiguous. The rest are easy or hard by their mean probability.
    """
    confidence = chances.mean(axis=0)
    variability = chances.std(axis=0)
    kind = np.where(confidence >= 0.5, 0, 2)
    kind[np.argsort(-variability, kind="stable")[: len(kind) // 3]] = 1
    kinds = []
    for code, name in enumerate(KINDS):
        rows, share = int((kind == code).sum()), None
        if rows:
            rate = Proportions(np.array([changed[kind == code].mean()]), np.array([float(rows)]))
            (share,) = rate.figures(alpha)
        kinds.append(MapRegion(kind=name, rows=rows, changed=share))
    points = MapPoints(
        confidence=confidence.round(4).tolist(),
        variability=variability.round(4).tolist(),
        kind=kind.tolist(),
        changed=changed.tolist(),
    )
    return DataMap(epochs=len(chances), kinds=kinds, points=points)
