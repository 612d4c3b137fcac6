"""The gaps that a search can aim to close."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy import special

from evenhand.fairness.decisions import DEFAULT_THRESHOLD, Cut, DecisionRule, Quota
from evenhand.mitigate.classification.loss import fit_unweighted, own_threshold
from evenhand.mitigate.estimators import may_have_own_threshold
from evenhand.mitigate.rows import Rows
from evenhand.mitigate.settings import REQUIREMENTS

DECISION_OBJECTIVES = ("demographic_parity", "equal_opportunity", "equalised_odds", "worst_accuracy")

Spread = Literal["range", "std", "var"]
PlugIn = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


@dataclass(frozen=True)
class ClassifierObjective:
    """A gap to close. Performance is accuracy at the errors' costs where the gap is in decisions, and otherwise AUC.

    People are selected by the `quota`, or else from `threshold` up. With `is_models_threshold`, that is where the
    baseline cuts of its own accord, and each other model is likewise cut where it would cut itself.

    `stated_cost` is a false positive's cost, as a share of what the two kinds of error cost together.
    """

    gap: str | PlugIn = "bpsn_auc"
    spread: Spread = "range"
    threshold: float = DEFAULT_THRESHOLD
    quota: Quota | None = None
    is_models_threshold: bool = False
    stated_cost: float | None = None

    @property
    def is_about_decisions(self) -> bool:
        return self.gap in (*DECISION_OBJECTIVES, REQUIREMENTS)

    @property
    def is_a_spread(self) -> bool:
        """Whether a perfect result is within reach. The others measure a shortfall from a perfect model."""
        return self.gap not in ("composite", "worst_auc", "worst_accuracy")

    @property
    def weight_scale(self) -> float:
        """How much larger a fairness weight must be than for a range, to have a like effect."""
        if self.gap == REQUIREMENTS:
            return 0.2
        return {"range": 1, "std": 3, "var": 100}[self.spread] if self.is_a_spread else 4

    @property
    def performance_name(self) -> str:
        if not self.is_about_decisions:
            return "auc"
        return "accuracy" if self.cost == 0.5 else "cost_weighted_accuracy"

    @property
    def performance_title(self) -> str:
        return {"auc": "AUC", "accuracy": "accuracy"}.get(self.performance_name, "cost-weighted accuracy")

    @property
    def cost(self) -> float:
        """A threshold is best at one ratio of costs only, and so implies it. A quota ranks models alike at all."""
        if self.stated_cost is not None:
            return self.stated_cost
        return self.threshold if self.quota is None else 0.5

    def performance(self, selected: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """One less the mean cost, where the two errors' costs average 1. The last axis has negatives and positives."""
        false_positives, false_negatives = selected[..., 0], totals[..., 1] - selected[..., 1]
        return 1 - 2 * (self.cost * false_positives + (1 - self.cost) * false_negatives) / totals.sum(axis=-1)

    def performance_without_a_model(self, totals: np.ndarray) -> float:
        """Of filling the quota by lot, or else of the better of the two constant answers."""
        if not self.is_about_decisions:
            return 0.5
        shares = np.array([0, 1] if self.quota is None else [self.quota.share])
        return float(self.performance(np.outer(shares, totals), totals).max())

    @property
    def name(self) -> str:
        return self.gap if isinstance(self.gap, str) else getattr(self.gap, "__name__", "plug-in")

    @property
    def own_threshold_at(self) -> float | None:
        return self.threshold if self.is_models_threshold else None

    def rule_for(self, model: Any, train: Rows) -> DecisionRule:
        """The threshold at which a fitted model decides. A quota, if there is one, takes its place."""
        own = own_threshold(model, train) if self.is_models_threshold else None
        return DecisionRule(own or self.threshold)

    def at_own_threshold(self, estimator: Any, train: Rows, seed: int) -> Self:
        """For a user who sets no threshold: it is a half, unless the model has one of its own."""
        if not may_have_own_threshold(estimator):
            return self
        threshold = own_threshold(fit_unweighted(estimator, train, seed), train)
        return self if threshold is None else replace(self, threshold=threshold, is_models_threshold=True)

    def cut(self, logits: np.ndarray, weight: np.ndarray | None) -> Cut:
        if self.quota is not None:
            return self.quota.cut(logits, weight)
        level = np.full(logits.shape[:-1], special.logit(self.threshold), dtype=logits.dtype)
        return Cut(level, np.ones_like(level))

    def chances(self, logits: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each row's chance of being selected."""
        return self.cut(logits, weight).chances(logits)


ALL_REQUIREMENTS = ClassifierObjective(REQUIREMENTS)
BPSN_AUC, BNSP_AUC, SUBGROUP_AUC = map(ClassifierObjective, ("bpsn_auc", "bnsp_auc", "subgroup_auc"))
COMPOSITE, WORST_AUC = map(ClassifierObjective, ("composite", "worst_auc"))
DEMOGRAPHIC_PARITY, EQUAL_OPPORTUNITY, EQUALISED_ODDS, WORST_ACCURACY = map(ClassifierObjective, DECISION_OBJECTIVES)
