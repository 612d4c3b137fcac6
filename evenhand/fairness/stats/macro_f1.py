"""Macro F1, with an interval by the delta method."""

from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.fairness.results import Interval, figure
from evenhand.fairness.stats.clusters import cells_of, two_way
from evenhand.fairness.stats.proportions import Proportions, estimate


class MacroF1(NamedTuple):
    """The mean F1 over the classes that occur or are predicted, and how far each row pulls it.

    `units` numbers the rows that belong together. It has two columns where they do so in two ways.
    """

    value: float
    influences: np.ndarray
    units: np.ndarray


def macro_f1(label: np.ndarray, answer: np.ndarray, units: np.ndarray) -> MacroF1:
    classes = np.union1d(label, answer)
    return macro_f1_of_labels(label[:, None] == classes, answer[:, None] == classes, units)


def macro_f1_of_labels(is_true: np.ndarray, is_chosen: np.ndarray, units: np.ndarray) -> MacroF1:
    """From a column for each label, of which a row may have any number."""
    occurs = (is_true | is_chosen).any(axis=0)
    is_true, is_chosen = is_true[:, occurs], is_chosen[:, occurs]
    hits = 2.0 * (is_true & is_chosen)
    mentions = 1.0 * is_true + is_chosen
    scores = hits.sum(axis=0) / mentions.sum(axis=0)
    by_row = ((hits - scores * mentions) / mentions.sum(axis=0)).mean(axis=1)
    return MacroF1(float(scores.mean()), by_row, units)


def f1_figure(value: float, influences: np.ndarray, units: np.ndarray, alpha: float) -> Interval:
    found = estimate(value, *_variance(influences, units))
    return Proportions.of([found]).figures(alpha)[0]


def f1_change(before: MacroF1, after: MacroF1, alpha: float) -> Interval:
    """Paired. One unit's worth of variance is added, or two models that agree would get an interval of no width."""
    change = after.value - before.value
    variance, count = _variance(after.influences - before.influences, after.units)
    reach = special.ndtri(1 - alpha / 2) * np.sqrt(variance + count**-2.0)
    return figure(change, change - reach, change + reach)


def _variance(influences: np.ndarray, units: np.ndarray) -> tuple[float, int]:
    """With the number of units, or of the fewer kind."""
    ways = [units] if units.ndim == 1 else [*units.T, cells_of(*units.T)]
    sums = [np.bincount(np.unique(unit, return_inverse=True)[1], influences) for unit in ways]
    variances = [float(one @ one) for one in sums]
    return float(two_way(*variances)) if len(ways) > 1 else variances[0], min(map(len, sums))
