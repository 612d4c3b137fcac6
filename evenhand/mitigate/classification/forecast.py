"""How far each of a batch of candidate models is from passing. The agent and the correction both steer by it.

As in trade_off.py, the rows are first summed by cell. Decisions are slightly soft, so that the figures change smoothly
with a model, and no search chases single rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse, special

from evenhand.fairness.forecast import Compared
from evenhand.fairness.metrics.aucs import Aucs
from evenhand.fairness.metrics.catalogue import IMPACT_RATIOS
from evenhand.mitigate.classification.figures import skill
from evenhand.mitigate.classification.trade_off import aucs_of_histograms
from evenhand.mitigate.harm import Limits
from evenhand.mitigate.rows import Cells, Rows
from evenhand.mitigate.slices import compared_slices

if TYPE_CHECKING:
    from evenhand.mitigate.classification.objectives import ClassifierObjective

# A decision goes from no to yes within this many standard deviations of the log-odds, on either side of the cut.
SOFTNESS = 0.1
STEPS_TO_FILL_A_QUOTA = 3
SCORE_BINS = 128
# What is summed for each cell. A histogram of the scores follows.
TOTAL, SELECTED, PROBABILITY, ABOVE_MEDIAN, HISTOGRAM = range(5)
# So that no gain in a rule pays for the breach of a limit.
BREACH_WEIGHT = 10.0

_Sums = np.ndarray
# From sums by candidate, slice, label and column: a rate's numerator and denominator.
_RATES: dict[str, Callable[[_Sums], tuple[np.ndarray, np.ndarray]]] = {
    "selection_rate": lambda sums: (sums[..., SELECTED].sum(axis=-1), sums[..., TOTAL].sum(axis=-1)),
    "tpr": lambda sums: (sums[..., 1, SELECTED], sums[..., 1, TOTAL]),
    "fpr": lambda sums: (sums[..., 0, SELECTED], sums[..., 0, TOTAL]),
    "fnr": lambda sums: (sums[..., 1, TOTAL] - sums[..., 1, SELECTED], sums[..., 1, TOTAL]),
    "tnr": lambda sums: (sums[..., 0, TOTAL] - sums[..., 0, SELECTED], sums[..., 0, TOTAL]),
    "precision": lambda sums: (sums[..., 1, SELECTED], sums[..., SELECTED].sum(axis=-1)),
    "accuracy": lambda sums: (
        sums[..., 1, SELECTED] + sums[..., 0, TOTAL] - sums[..., 0, SELECTED],
        sums[..., TOTAL].sum(axis=-1),
    ),
}
_RATES_OF_SCORES: dict[str, Callable[[_Sums], tuple[np.ndarray, np.ndarray]]] = {
    "calibration_gap": lambda sums: (
        sums[..., 1, TOTAL] - sums[..., PROBABILITY].sum(axis=-1),
        sums[..., TOTAL].sum(axis=-1),
    ),
    "above_median_rate": lambda sums: (sums[..., ABOVE_MEDIAN].sum(axis=-1), sums[..., TOTAL].sum(axis=-1)),
}
STEERABLE = {*_RATES, *_RATES_OF_SCORES, *Aucs.metrics}


def soft_step(distance: np.ndarray) -> np.ndarray:
    """From 0 at -1 to 1 at 1, without a corner."""
    within = distance.clip(-1, 1)
    return 0.5 + within * (0.75 - 0.25 * within * within)


class Scales(NamedTuple):
    """One of each for every candidate, as a column. All sums that are added must use the same."""

    cut: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def unpack(cls, scales: np.ndarray) -> "Scales":
        return cls(*scales.T[..., None])


def _part_in_cells(rows: Rows, positive: np.ndarray) -> sparse.csr_array:
    """Each row's weight in each cell, where it counts as a positive by this part, and as a negative by the rest."""
    as_negatives, as_positives = (
        Cells(replace(rows, weight=rows.weight * part), np.full(len(rows), label), 2).matrix
        for label, part in enumerate([1 - positive, positive])
    )
    return as_negatives + as_positives


class RuleSums:
    """Sums by candidate, slice, label and column. Those of scores are left out unless `with_scores`.

    `positive` has the part of each row that counts as a positive, in place of its label.
    """

    def __init__(
        self, objective: "ClassifierObjective", rows: Rows, *, with_scores: bool, positive: np.ndarray | None = None
    ) -> None:
        self._objective = objective
        self._cells = objective.loss.cells(rows)
        self._with_scores = with_scores
        self._matrix = self._cells.matrix if positive is None else _part_in_cells(rows, positive)
        self._totals = self._matrix.sum(axis=0)
        self._weight = None if (rows.weight == 1).all() else rows.weight

    def scales(self, logits: np.ndarray) -> np.ndarray:
        spread = logits.std(axis=1) + 1e-9
        centre = np.median(logits, axis=1) if self._with_scores else np.zeros_like(spread)
        return np.column_stack([self._cut(logits, SOFTNESS * spread), centre, spread])

    def _cut(self, logits: np.ndarray, width: np.ndarray) -> np.ndarray:
        """A quota's is moved until the soft decisions fill it."""
        cut = self._objective.cut(logits, self._weight).level
        if (quota := self._objective.quota) is None:
            return cut
        weight = self._weight if quota.is_weighted else None
        for _ in range(STEPS_TO_FILL_A_QUOTA):
            distance = ((logits - cut[:, None]) / width[:, None]).clip(-1, 1)
            excess = np.average(soft_step(distance), axis=1, weights=weight) - quota.share
            slope = 0.75 * np.average(1 - distance * distance, axis=1, weights=weight)
            cut = cut + width * (excess / slope.clip(min=1e-9)).clip(-0.5, 0.5)
        return cut

    def decisions(self, logits: np.ndarray, scales: np.ndarray) -> np.ndarray:
        scale = Scales.unpack(scales.astype(logits.dtype))
        return soft_step((logits - scale.cut) / (SOFTNESS * scale.spread))

    def of(self, logits: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return self.of_decisions(self.decisions(logits, scales), logits, scales)

    def of_decisions(self, decisions: np.ndarray, logits: np.ndarray, scales: np.ndarray) -> np.ndarray:
        selected = decisions @ self._matrix
        sums = np.stack([np.broadcast_to(self._totals, selected.shape), selected], axis=-1)
        if self._with_scores:
            sums = np.concatenate([sums, self._of_scores(logits, Scales.unpack(scales))], axis=-1)
        return sums.reshape(len(decisions), -1, 2, sums.shape[-1])

    def _of_scores(self, logits: np.ndarray, scale: Scales) -> np.ndarray:
        standard = (logits - scale.centre) / scale.spread
        columns = [special.expit(logits) @ self._matrix, soft_step(standard / SOFTNESS) @ self._matrix]
        places = (standard / (abs(standard) + 1) + 1) * (SCORE_BINS - 1) / 2
        return np.concatenate([np.stack(columns, axis=-1), [self._histogram(one) for one in places]], axis=-1)

    def _histogram(self, places: np.ndarray) -> np.ndarray:
        """Each row is shared between the two bins that it lies between."""
        below = places.astype(np.intp)
        above, histograms = places - below, self._cells.histograms
        counts = histograms(below, SCORE_BINS, 1 - above) + histograms(below + 1, SCORE_BINS, above)
        return counts.reshape(-1, SCORE_BINS)


class Forecast:
    """The `compared` slices, from the sums of the slices of `rows`. Metrics that are not STEERABLE are left out."""

    def __init__(self, compared: Sequence[Compared], rows: Rows, favoured: int) -> None:
        self._compared = [one for one in compared if one.metric in STEERABLE]
        self._favoured = favoured
        self.needs_scores = any(one.metric not in _RATES for one in self._compared)
        self._members = [compared_slices(one, rows) for one in self._compared]

    def shortfalls(self, sums: np.ndarray, margin: float) -> np.ndarray:
        """By candidate and pair. All are at most 0 where a candidate has the `margin`."""
        found = [np.zeros((len(sums), 0))]
        for one, members in zip(self._compared, self._members, strict=True):
            joined = np.moveaxis(np.tensordot(members, sums, axes=(1, 1)), 0, 1)
            found.append(one.shortfalls(self._values(one, joined[:, :-1], joined[:, -1]), margin))
        return np.concatenate(found, axis=1)

    def _values(self, one: Compared, slices: np.ndarray, everyone: np.ndarray) -> np.ndarray:
        if one.metric in Aucs.metrics:
            return aucs_of_histograms(slices[..., HISTOGRAM:], everyone[..., HISTOGRAM:])[one.metric].clip(0, 1)
        numerator, denominator = (_RATES | _RATES_OF_SCORES)[one.metric](slices)
        value = (numerator / denominator.clip(min=1e-12)).clip(-1 if one.metric == "calibration_gap" else 0, 1)
        return 1 - value if one.rule.name in IMPACT_RATIOS and not self._favoured else value


class Shortfall:
    """One row for each candidate: its performance, its largest shortfall from a pass with `margin`, and its skill."""

    def __init__(
        self,
        objective: "ClassifierObjective",
        rows: Rows,
        compared: Sequence[Compared],
        favoured: int,
        margin: float,
        limits: Limits | None = None,
    ) -> None:
        self._limits = limits
        self._objective = objective
        self._forecast = Forecast(compared, rows, favoured)
        self._margin = margin
        self.sums_for = partial(RuleSums, objective, with_scores=self._forecast.needs_scores)
        self.sums = self.sums_for(rows)

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return self.of_sums(self.sums.of(logits, self.sums.scales(logits)))

    def of_sums(self, sums: np.ndarray) -> np.ndarray:
        selected, totals = (sums[..., column].sum(axis=1) for column in (SELECTED, TOTAL))
        shortfall = self._forecast.shortfalls(sums, self._margin).max(axis=1, initial=-1.0)
        if self._limits is not None:
            breach = breaches(self._limits, sums).max(axis=1, initial=0.0)
            shortfall = np.where(breach > 0, shortfall.clip(min=0) + BREACH_WEIGHT * breach, shortfall)
        return np.column_stack([self._objective.performance(selected, totals), shortfall, skill(selected, totals)])


def breaches(limits: Limits, sums: np.ndarray) -> np.ndarray:
    return limits.breaches(sums[..., SELECTED].sum(axis=-1), sums[..., TOTAL].sum(axis=-1))
