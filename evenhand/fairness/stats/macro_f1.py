"""Macro F1, with an interval by the delta method."""

import numpy as np
from scipy import special

from evenhand.fairness.stats.intervals import Estimates, Figure, estimate, figure


def macro_f1(label: np.ndarray, answer: np.ndarray, units: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean F1 over the classes that occur or are predicted, and how far each unit pulls it."""
    classes = np.union1d(label, answer)
    is_true, is_chosen = label[:, None] == classes, answer[:, None] == classes
    hits, mentions = 2.0 * (is_true & is_chosen), 1.0 * is_true + is_chosen
    scores = hits.sum(axis=0) / mentions.sum(axis=0)
    pulls = ((hits - scores * mentions) / mentions.sum(axis=0)).mean(axis=1)
    return float(scores.mean()), np.bincount(np.unique(units, return_inverse=True)[1], pulls)


def f1_figure(value: float, pulls: np.ndarray, alpha: float) -> Figure:
    size = estimate(value, float(pulls @ pulls), len(pulls)).size
    low, high = Estimates(np.array([value]), np.array([size])).limits(alpha)
    return figure(value, low[0], high[0])


def f1_change(before: tuple[float, np.ndarray], after: tuple[float, np.ndarray], alpha: float) -> Figure:
    """Paired. One unit's worth of variance is added, or two models that agree would get an interval of no width."""
    change, pulls = after[0] - before[0], after[1] - before[1]
    reach = special.ndtri(1 - alpha / 2) * np.sqrt(pulls @ pulls + len(pulls) ** -2.0)
    return figure(change, change - reach, change + reach)
