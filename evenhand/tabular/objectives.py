"""What the agent is rewarded for, measured for a whole batch of candidates at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse, special

from evenhand.core import plugins
from evenhand.fairness.decisions import DEFAULT_THRESHOLD, Cut, Quota
from evenhand.fairness.metrics.aucs import COMPOSITE_POWER
from evenhand.fairness.metrics.catalogue import CRITERIA
from evenhand.tabular.rows import Rows

DECISION_OBJECTIVES = ("demographic_parity", "equal_opportunity", "equalised_odds", "worst_accuracy")
SPREADS: dict[str, Callable[..., np.ndarray]] = {"range": np.ptp, "std": np.std, "var": np.var}
SCORE_BINS = 1024
# With many slices, candidates are judged a few at a time, so that their histograms hold about this many values.
HISTOGRAM_VALUES = 2**20
# In the reward, a slice's figure is drawn toward the mean as if it had this many more, average, rows.
PRIOR_ROWS = 10.0
SOFTNESS = 0.05

Spread = Literal["range", "std", "var"]
PlugIn = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


@dataclass(frozen=True)
class Objective:
    """A gap to close. Performance is accuracy where the gap is in decisions, and otherwise AUC.

    People are selected by the `quota`, or else from `threshold` up. With `is_models_threshold`, that is where the
    baseline cuts of its own accord, and each other model is likewise cut where it would cut itself.
    """

    gap: str | PlugIn = "bpsn_auc"
    spread: Spread = "range"
    threshold: float = DEFAULT_THRESHOLD
    quota: Quota | None = None
    is_models_threshold: bool = False

    @property
    def is_about_decisions(self) -> bool:
        return self.gap in DECISION_OBJECTIVES

    @property
    def is_a_spread(self) -> bool:
        """Whether a perfect result is within reach. The others measure a shortfall from a perfect model."""
        return self.gap not in ("composite", "worst_auc", "worst_accuracy")

    @property
    def weight_scale(self) -> float:
        """How much larger a fairness weight must be than for a range, to have a like effect."""
        return {"range": 1, "std": 3, "var": 100}[self.spread] if self.is_a_spread else 4

    @property
    def performance_name(self) -> str:
        return "accuracy" if self.is_about_decisions else "auc"

    @property
    def name(self) -> str:
        return self.gap if isinstance(self.gap, str) else getattr(self.gap, "__name__", "plug-in")

    @property
    def own_threshold_at(self) -> float | None:
        return self.threshold if self.is_models_threshold else None

    def cut(self, logits: np.ndarray, weight: np.ndarray | None) -> Cut:
        if self.quota is not None:
            return self.quota.cut(logits, weight)
        level = np.full(logits.shape[:-1], special.logit(self.threshold), dtype=logits.dtype)
        return Cut(level, np.ones_like(level))

    def chances(self, logits: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each row's chance of being selected."""
        return self.cut(logits, weight).chances(logits)


BPSN_AUC, BNSP_AUC, SUBGROUP_AUC = map(Objective, ("bpsn_auc", "bnsp_auc", "subgroup_auc"))
COMPOSITE, WORST_AUC = map(Objective, ("composite", "worst_auc"))
DEMOGRAPHIC_PARITY, EQUAL_OPPORTUNITY, EQUALISED_ODDS, WORST_ACCURACY = map(Objective, DECISION_OBJECTIVES)


class Judge:
    """Performance and gap of candidates' log-odds on fixed rows.

    As a reward, the figures are steadied: decisions are slightly soft and small slices count for less, so that
    the agent does not chase single rows. `counted` marks the slices that a gap is taken over. Tallies add up over
    rows, so with `totals`, each cell's weight and count, it also judges more rows than its own.
    """

    def __init__(
        self,
        objective: Objective,
        rows: Rows,
        *,
        as_reward: bool,
        counted: np.ndarray | None = None,
        totals: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self._counted = True if counted is None else counted
        self._objective, self._rows, self._as_reward = objective, rows, as_reward
        self._cell, self._totals = rows.cell, rows.cell_totals()
        self._weight = None if (rows.weight == 1).all() else rows.weight
        self._counts = np.bincount(self._cell, rows.weight > 0, self._totals.size).reshape(-1, 2)
        places = (np.arange(len(rows)), self._cell)
        self._membership = sparse.csr_array((rows.weight, places), shape=(len(rows), self._totals.size))
        if totals is not None:
            self._totals, self._counts = (one.reshape(-1, 2) for one in totals)

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        """One row for each candidate: its performance and its gap."""
        at_once = max(HISTOGRAM_VALUES // (self._totals.size * SCORE_BINS), 1)
        batches = np.split(logits, range(at_once, len(logits), at_once))
        outcomes = np.concatenate([self.of_tallies(self.tally(batch, self.scales(batch))) for batch in batches])
        if callable(gap := self._objective.gap):
            slices, label = (
                np.array(self._rows.slice_names, dtype=object)[self._rows.slice],
                self._rows.label.astype(int),
            )
            with plugins.blamed(f"the objective {self._objective.name}"):
                outcomes[:, 1] = [float(gap(label, special.expit(one, dtype=float), slices)) for one in logits]
        return outcomes

    def scales(self, logits: np.ndarray) -> np.ndarray:
        """Each candidate's centre, width and, for decisions, tie share. Every tally of it must use the same."""
        if self._objective.is_about_decisions:
            cut = self._objective.cut(logits, self._weight)
            return np.column_stack([cut.level, SOFTNESS * logits.std(axis=1) + 1e-12, cut.tie_share])
        centres = logits.mean(axis=1)
        return np.column_stack(
            [centres, [np.abs(one - centre).mean() + 1e-12 for one, centre in zip(logits, centres, strict=True)]]
        )

    def tally(self, logits: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """For each candidate and cell: the weight selected, or a histogram of the scores."""
        scales = scales.astype(logits.dtype)
        if not self._objective.is_about_decisions:
            return np.array([self._histogram(one, *scale) for one, scale in zip(logits, scales, strict=True)])
        level, width, tie_share = scales.T
        if not self._as_reward:
            return Cut(level, tie_share).chances(logits) @ self._membership
        margins = logits - level[:, None]
        softened = (0.5 + margins / (4 * width[:, None])).clip(0, 1)
        np.copyto(softened, tie_share[:, None], where=margins == 0)
        return softened @ self._membership

    def of_tallies(self, tallies: np.ndarray) -> np.ndarray:
        gap = self._objective.gap
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            if self._objective.is_about_decisions:
                return np.column_stack(self._of_selected(tallies))
            performance, aucs = self._aucs(tallies)
            if callable(gap):
                gaps = np.full(len(tallies), np.nan)
            elif gap == "composite":
                means = [np.mean(auc**COMPOSITE_POWER, axis=1) ** (1 / COMPOSITE_POWER) for auc in aucs.values()]
                gaps = 1 - np.mean([performance, *means], axis=0)
            elif gap == "worst_auc":
                gaps = 1 - aucs["subgroup_auc"].min(axis=1)
            else:
                gaps = self._spread(aucs[gap])
        return np.column_stack([performance, gaps])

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

    def of_decisions(self, decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's accuracy and gap, from its chance of selecting each row."""
        return self._of_selected(decisions @ self._membership)

    @np.errstate(invalid="ignore", divide="ignore")
    def _of_selected(self, selected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        selected = selected.reshape(len(selected), -1, 2)
        totals, counts = self._totals, self._counts
        correct = selected[..., 1] + totals[:, 0] - selected[..., 0]
        rates = {
            "selection_rate": (selected.sum(axis=2) / totals.sum(axis=1), counts.sum(axis=1)),
            "tpr": (selected[..., 1] / totals[:, 1], counts[:, 1]),
            "fpr": (selected[..., 0] / totals[:, 0], counts[:, 0]),
        }
        if self._objective.gap == "worst_accuracy":
            gap = 1 - self._steadied(correct / totals.sum(axis=1), counts.sum(axis=1)).min(axis=1)
        else:
            metrics = CRITERIA[self._objective.name]
            gap = np.max([self._spread(self._steadied(*rates[name])) for name in metrics], axis=0)
        return correct.sum(axis=1) / totals.sum(), gap

    def _aucs(self, histograms: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """AUCs from histograms of the scores, which needs no sort and errs in the fifth decimal place."""
        negatives, positives = histograms[:, :, 0], histograms[:, :, 1]
        below = negatives.cumsum(axis=2) - negatives / 2
        inside = np.einsum("csb,csb->cs", positives, below)
        own_positives = np.einsum("csb,cb->cs", positives, below.sum(axis=1))
        own_negatives = np.einsum("cb,csb->cs", positives.sum(axis=1), below)
        (n, p), (n_count, p_count) = self._totals.T, self._counts.T
        other_n, other_p = n_count.sum() - n_count, p_count.sum() - p_count
        aucs = {
            "subgroup_auc": (inside / (p * n), np.minimum(p_count, n_count)),
            "bpsn_auc": ((own_negatives - inside) / ((p.sum() - p) * n), np.minimum(other_p, n_count)),
            "bnsp_auc": ((own_positives - inside) / (p * (n.sum() - n)), np.minimum(p_count, other_n)),
        }
        overall = own_positives.sum(axis=1) / (p.sum() * n.sum())
        return overall, {name: self._steadied(*auc) for name, auc in aucs.items()}

    def _histogram(self, logits: np.ndarray, centre: float, width: float) -> np.ndarray:
        centred = logits - centre
        # Squashed into (-1, 1), so that a few extreme scores can't crowd the rest into one bin.
        squashed = centred / (np.abs(centred) + width)
        bins = ((squashed + 1) * (SCORE_BINS / 2 - 0.01)).astype(np.intp)
        counts = np.bincount(self._cell * SCORE_BINS + bins, self._weight, self._totals.size * SCORE_BINS)
        return counts.reshape(-1, 2, SCORE_BINS)
