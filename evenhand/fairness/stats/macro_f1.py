"""Macro F1, with an interval by the delta method."""

from typing import NamedTuple

import numpy as np
from scipy import special

from evenhand.fairness.results import Interval, figure
from evenhand.fairness.stats.proportions import Proportions, estimate


class MacroF1(NamedTuple):
    """The mean F1 over the classes that occur or are predicted, and how far each unit pulls it."""

    value: float
    influences: np.ndarray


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
    return MacroF1(float(scores.mean()), np.bincount(np.unique(units, return_inverse=True)[1], by_row))


def f1_figure(value: float, influences: np.ndarray, alpha: float) -> Interval:
    found = estimate(value, float(influences @ influences), len(influences))
    return Proportions.of([found]).figures(alpha)[0]


def f1_change(before: MacroF1, after: MacroF1, alpha: float) -> Interval:
    """Paired. One unit's worth of variance is added, or two models that agree would get an interval of no width."""
    change = after.value - before.value
    influences = after.influences - before.influences
    reach = special.ndtri(1 - alpha / 2) * np.sqrt(influences @ influences + len(influences) ** -2.0)
    return figure(change, change - reach, change + reach)
