"""A model's performance and its gap, from its log-odds. A whole batch of candidates is measured at once.

There are two steps. The rows are summed by cell, and the figures come from those sums alone. So the sums of a table
that does not fit in memory can be added up chunk by chunk.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from evenhand.core import plugins
from evenhand.fairness.decisions import Cut
from evenhand.fairness.metrics.aucs import COMPOSITE_POWER
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.mitigate.rows import CellSizes, Rows
from evenhand.mitigate.settings import REQUIREMENTS

if TYPE_CHECKING:
    from evenhand.mitigate.classification.objectives import ClassifierObjective, PlugIn

SPREADS: dict[str, Callable[..., np.ndarray]] = {"range": np.ptp, "std": np.std, "var": np.var}
SCORE_BINS = 1024
# With many slices, candidates are measured a few at a time, so that their histograms hold about this many values.
HISTOGRAM_VALUES = 2**20
# In the reward, a slice's figure is drawn toward the mean as if it had this many more, average, rows.
PRIOR_ROWS = 10.0
SOFTNESS = 0.05


def aucs_of_histograms(slices: np.ndarray, everyone: np.ndarray) -> dict[str, np.ndarray]:
    """By candidate and slice, from histograms by candidate, slice and label, and from those of all rows.

    That needs no sort, and with SCORE_BINS it errs in the fifth decimal place.
    """
    negatives, positives = slices[:, :, 0], slices[:, :, 1]
    other_negatives, other_positives = everyone[:, None, 0] - negatives, everyone[:, None, 1] - positives

    def auc(negatives: np.ndarray, positives: np.ndarray) -> np.ndarray:
        below = negatives.cumsum(axis=2) - negatives / 2
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.einsum("csb,csb->cs", positives, below) / (positives.sum(axis=2) * negatives.sum(axis=2))

    return {
        "auc": auc(negatives, positives),
        "bpsn_auc": auc(negatives, other_positives),
        "bnsp_auc": auc(other_negatives, positives),
    }


class CellSums:
    """For each candidate and cell: the weight selected or, for a ranking objective, a histogram of the scores."""

    def __init__(self, objective: "ClassifierObjective", rows: Rows, *, soft: bool) -> None:
        self._objective = objective
        self._soft = soft
        self.cells = objective.loss.cells(rows)
        self._weight = None if (rows.weight == 1).all() else rows.weight

    def scales(self, logits: np.ndarray) -> np.ndarray:
        """Each candidate's centre, width and, for decisions, tie share. All sums that are added must use the same."""
        if self._objective.is_about_decisions:
            cut = self._objective.cut(logits, self._weight)
            return np.column_stack([cut.level, SOFTNESS * logits.std(axis=1) + 1e-12, cut.tie_share])
        centres = logits.mean(axis=1)
        widths = [np.abs(one - centre).mean() + 1e-12 for one, centre in zip(logits, centres, strict=True)]
        return np.column_stack([centres, widths])

    def of(self, logits: np.ndarray, scales: np.ndarray) -> np.ndarray:
        scales = scales.astype(logits.dtype)
        if not self._objective.is_about_decisions:
            return np.array([self._histogram(one, *scale) for one, scale in zip(logits, scales, strict=True)])
        level, width, tie_share = scales.T
        if not self._soft:
            return Cut(level, tie_share).chances(logits) @ self.cells.matrix
        margins = logits - level[:, None]
        softened = (0.5 + margins / (4 * width[:, None])).clip(0, 1)
        np.copyto(softened, tie_share[:, None], where=margins == 0)
        return softened @ self.cells.matrix

    def _histogram(self, logits: np.ndarray, centre: float, width: float) -> np.ndarray:
        centred = logits - centre
        # Squashed into (-1, 1), so that a few extreme scores can't crowd the rest into one bin.
        squashed = centred / (np.abs(centred) + width)
        bins = ((squashed + 1) * (SCORE_BINS / 2 - 0.01)).astype(np.intp)
        return self.cells.histograms(bins, SCORE_BINS)


class TradeOff:
    """Performance and gap on fixed rows.

    As a reward, decisions are slightly soft and small slices count for less.
    """

    def __init__(
        self,
        objective: "ClassifierObjective",
        rows: Rows,
        *,
        as_reward: bool,
        counted: np.ndarray | None = None,
        sizes: CellSizes | None = None,
    ) -> None:
        self.sums_for = partial(CellSums, objective, soft=as_reward)
        self.sums = self.sums_for(rows)
        self._objective = objective
        self._rows = rows
        self._as_reward = as_reward
        self._counted = True if counted is None else counted
        # By slice, and then negatives and positives.
        self._totals = self.sums.cells.sum(rows.weight) if sizes is None else sizes.weight
        self._counts = self.sums.cells.sum(rows.weight > 0) if sizes is None else sizes.rows

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        """One row for each candidate: its performance and its gap."""
        at_once = max(HISTOGRAM_VALUES // (self._totals.size * SCORE_BINS), 1)
        batches = np.split(logits, range(at_once, len(logits), at_once))
        outcomes = np.concatenate([self.of_sums(self.sums.of(batch, self.sums.scales(batch))) for batch in batches])
        if callable(self._objective.gap):
            outcomes[:, 1] = self._plug_in_gaps(self._objective.gap, logits)
        return outcomes

    def of_sums(self, sums: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            measure = self._of_selected if self._objective.is_about_decisions else self._of_histograms
            return np.column_stack(measure(sums))

    def of_decisions(self, decisions: np.ndarray) -> np.ndarray:
        """The same from each candidate's chance of selecting each row, for an objective about decisions."""
        return self.of_sums(decisions @ self.sums.cells.matrix)

    def _plug_in_gaps(self, gap: "PlugIn", logits: np.ndarray) -> list[float]:
        slices = np.array(self._rows.slice_names, dtype=object)[self._rows.slice]
        label = self._rows.outcome.astype(int)
        with plugins.blamed(f"the objective {self._objective.name}"):
            return [float(gap(label, special.expit(one, dtype=float), slices)) for one in logits]

    def _of_selected(self, selected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        selected = selected.reshape(len(selected), -1, 2)
        totals, counts = self._totals, self._counts
        false_positives, true_positives = selected[..., 0], selected[..., 1]
        correct = true_positives + totals[:, 0] - false_positives
        rates = {
            "selection_rate": (selected.sum(axis=2) / totals.sum(axis=1), counts.sum(axis=1)),
            "tpr": (true_positives / totals[:, 1], counts[:, 1]),
            "fpr": (false_positives / totals[:, 0], counts[:, 0]),
        }
        if self._objective.gap == REQUIREMENTS:
            # Their gap is the shortfall from a pass, which forecast.py measures.
            gap = np.full(len(selected), np.nan)
        elif self._objective.gap == "worst_accuracy":
            gap = 1 - self._steadied(correct / totals.sum(axis=1), counts.sum(axis=1)).min(axis=1)
        else:
            metrics = CRITERIA[self._objective.name]
            gap = np.max([self._spread(self._steadied(*rates[name])) for name in metrics], axis=0)
        return self._objective.performance(selected.sum(axis=1), totals.sum(axis=0)), gap

    def _of_histograms(self, histograms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        overall, aucs = self._aucs(histograms)
        gap = self._objective.gap
        if callable(gap):
            return overall, np.full(len(histograms), np.nan)
        if gap == "composite":
            means = [np.mean(auc**COMPOSITE_POWER, axis=1) ** (1 / COMPOSITE_POWER) for auc in aucs.values()]
            return overall, 1 - np.mean([overall, *means], axis=0)
        if gap == "worst_auc":
            return overall, 1 - aucs["auc"].min(axis=1)
        return overall, self._spread(aucs[gap.removeprefix("subgroup_")])

    def _aucs(self, histograms: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        everyone = histograms.sum(axis=1)
        negative_rows, positive_rows = self._counts.T
        # Each AUC rests on the rows of its smaller side.
        rows = {
            "auc": np.minimum(positive_rows, negative_rows),
            "bpsn_auc": np.minimum(positive_rows.sum() - positive_rows, negative_rows),
            "bnsp_auc": np.minimum(positive_rows, negative_rows.sum() - negative_rows),
        }
        overall = aucs_of_histograms(everyone[:, None], everyone)["auc"][:, 0]
        aucs = aucs_of_histograms(histograms, everyone)
        return overall, {name: self._steadied(auc, rows[name]) for name, auc in aucs.items()}

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return SPREADS[self._objective.spread](values, axis=1)

    def _steadied(self, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The slices that have a value. Without any, one column of ones: no gap."""
        defined = (counts > 0) & self._counted
        if not defined.any():
            return np.ones((len(values), 1))
        values, counts = values[:, defined], counts[defined]
        if not self._as_reward:
            return values
        mean = (values @ counts / counts.sum())[:, None]
        return mean + (values - mean) * counts / (counts + PRIOR_ROWS)
