"""A data map from training dynamics (Swayamdipta et al. 2020)."""

from typing import Any

import numpy as np

from evenhand.fairness.stats.proportions import Proportions

KINDS = ("easy", "ambiguous", "hard")


def data_map(chances: np.ndarray, changed: np.ndarray, alpha: float) -> dict[str, Any]:
    """`chances` has the label's probability by epoch and row. `changed` marks the answers that debiasing changed.

    The third of the rows that vary most are ambiguous. The rest are easy or hard by their mean probability.
    """
    confidence, variability = chances.mean(axis=0), chances.std(axis=0)
    kind = np.where(confidence >= 0.5, 0, 2)
    kind[np.argsort(-variability, kind="stable")[: len(kind) // 3]] = 1
    kinds = []
    for code, name in enumerate(KINDS):
        rows, share = int((kind == code).sum()), None
        if rows:
            rate = Proportions(np.array([changed[kind == code].mean()]), np.array([float(rows)]))
            (share,) = rate.figures(alpha)
        kinds.append({"kind": name, "rows": rows, "changed": share})
    points = {"confidence": confidence.round(4), "variability": variability.round(4), "kind": kind, "changed": changed}
    return {"epochs": len(chances), "kinds": kinds, "points": {name: one.tolist() for name, one in points.items()}}
