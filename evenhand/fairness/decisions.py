"""Decisions from scores: a threshold, a fixed approval rate, or the top k."""

import numpy as np

from evenhand.core.errors import InputError
from evenhand.fairness.settings import AuditSettings

DEFAULT_THRESHOLD = 0.5


def decide(
    score: np.ndarray, weight: np.ndarray | None, settings: AuditSettings, count: np.ndarray | None = None
) -> tuple[np.ndarray, str]:
    """Each row's decision, and the rule in words. An entry may stand for `count` rows."""
    rows, weight = len(score) if count is None else int(count.sum()), count if weight is None else weight
    if settings.top_k is not None:
        if settings.top_k > rows:
            raise InputError(f"top_k is {settings.top_k:,}, but there are only {rows:,} rows.")
        decision, rule = _select(score, count, settings.top_k), f"the {settings.top_k:,} highest scores"
    elif settings.approval_rate is not None:
        share = settings.approval_rate if settings.favoured else 1 - settings.approval_rate
        total = len(score) if weight is None else weight.sum()
        decision, rule = _select(score, weight, share * total), f"the highest {100 * share:.6g}% of scores"
    else:
        threshold = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
        return score >= threshold, f"a score of at least {threshold:.12g}"
    if (shared := int(((decision % 1 > 0) * (1 if count is None else count)).sum())) > 1:
        rule += f", with the last places shared equally by {shared:,} tied rows"
    return decision, rule


def _select(score: np.ndarray, weight: np.ndarray | None, places: float) -> np.ndarray:
    """Rows tied at the cut share the places left, as a fair draw would, so that their order can't matter."""
    level = np.unique(-score, return_inverse=True)[1]
    at_level = np.bincount(level, weight)
    left = places - (np.cumsum(at_level) - at_level)
    return (left / np.maximum(at_level, np.finfo(float).tiny ** 0.5)).clip(0, 1).round(9)[level]
