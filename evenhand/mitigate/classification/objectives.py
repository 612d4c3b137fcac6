"""The gaps that a search can close for a classifier, and how its scores become decisions."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy import special

from evenhand.core.results import DIGITS
from evenhand.fairness.decisions import DEFAULT_THRESHOLD, Cut, DecisionRule, Quota
from evenhand.fairness.predictions import Membership, Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.classification.figures import by_label, measure_effects, measure_headline, skill
from evenhand.mitigate.classification.forecast import STEERABLE, Shortfall
from evenhand.mitigate.classification.loss import LogLoss, is_plain_logistic, may_have_own_threshold
from evenhand.mitigate.classification.rescaling import NEAR_ENOUGH, NEAR_ENOUGH_FOR_RANKING, fit_rescaling, rescaled
from evenhand.mitigate.classification.trade_off import TradeOff
from evenhand.mitigate.encoding import as_lots
from evenhand.mitigate.estimators import fit_unweighted
from evenhand.mitigate.problem import COLLAPSE, Candidate, Caveats, Objective, Problem, Proposal
from evenhand.mitigate.results import Effects
from evenhand.mitigate.rows import CellSizes, Rows
from evenhand.mitigate.settings import REQUIREMENTS

DECISION_OBJECTIVES = ("demographic_parity", "equal_opportunity", "equalised_odds", "worst_accuracy")
# A change of this much in the share selected is a change of policy, which the user must hear of.
LARGE_SHIFT = 0.1
_ZERO_OR_ONE = LogLoss()

Spread = Literal["range", "std", "var"]
PlugIn = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


@dataclass(frozen=True)
class ClassifierObjective(Objective):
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
    loss: LogLoss = _ZERO_OR_ONE

    @property
    def is_about_decisions(self) -> bool:
        return self.gap in (*DECISION_OBJECTIVES, REQUIREMENTS)

    @property
    def is_signed(self) -> bool:
        """A reward for decisions watches the threshold itself. Under any other, it would drift."""
        return self.is_about_decisions

    @property
    def is_a_spread(self) -> bool:
        return self.gap not in ("composite", "worst_auc", "worst_accuracy")

    @property
    def weight_scale(self) -> float:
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
    def gap_title(self) -> str:
        return f"{super().gap_title} {self.spread if self.is_a_spread else 'shortfall'}"

    def trade_off(
        self, rows: Rows, *, as_reward: bool, counted: np.ndarray | None = None, sizes: CellSizes | None = None
    ) -> TradeOff:
        return TradeOff(self, rows, as_reward=as_reward, counted=counted, sizes=sizes)

    @property
    def steerable(self) -> Collection[str]:
        return STEERABLE

    def shortfall(self, problem: Problem, margin: float) -> Shortfall:
        assert problem.requirements is not None
        favoured = problem.requirements.settings.favoured
        return Shortfall(self, problem.summed, problem.compared, favoured, margin, problem.limits)

    # Deciding

    def rule_for(self, model: Any, train: Rows) -> DecisionRule:
        """The threshold at which a fitted model decides. A quota, if there is one, takes its place."""
        own = self.loss.own_threshold(model, train.features) if self.is_models_threshold else None
        return DecisionRule(own or self.threshold)

    def at_own_threshold(self, estimator: Any, train: Rows, seed: int) -> Self:
        """For a user who sets no threshold: it is a half, unless the model has one of its own."""
        if not may_have_own_threshold(estimator):
            return self
        threshold = self.loss.own_threshold(fit_unweighted(estimator, self.loss, train, seed), train.features)
        return self if threshold is None else replace(self, threshold=threshold, is_models_threshold=True)

    def cut(self, logits: np.ndarray, weight: np.ndarray | None) -> Cut:
        if self.quota is not None:
            return self.quota.cut(logits, weight)
        level = np.full(logits.shape[:-1], special.logit(self.threshold), dtype=logits.dtype)
        return Cut(level, np.ones_like(level))

    def decide(self, scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Each row's chance of being selected."""
        return self.cut(scores, weight).chances(scores)

    def scores(self, model: Any, rows: Rows, rule: DecisionRule | None = None) -> np.ndarray:
        """Log-odds, shifted so that every model decides at the objective's threshold."""
        rule = rule or self.rule_for(model, rows)
        return _shifted(self.loss.scores(model, rows.features), rule.threshold, self.threshold)

    def predictions(self, scores: np.ndarray, rule: DecisionRule) -> np.ndarray:
        return special.expit(_shifted(scores, self.threshold, rule.threshold))

    # Serving

    def served(
        self, proposal: Proposal, rows: Rows, scores: np.ndarray, train: Rows | None
    ) -> tuple[Proposal, np.ndarray]:
        """With probabilities that are true on average. They are put right on any `train` rows, which are more."""
        model, threshold = proposal.model, proposal.rule.threshold
        chance = self.predictions(scores, proposal.rule)
        if len(model.classes_) < 2:
            return proposal, chance
        known, known_chance = (rows, chance) if train is None else (train, self.loss.chance(model, train.features))
        rescaling = fit_rescaling(
            known_chance,
            known.outcome,
            known.weight,
            threshold if self.quota is None else None,
            near_enough=NEAR_ENOUGH if self.is_about_decisions else NEAR_ENOUGH_FOR_RANKING,
            prefer_straight=is_plain_logistic(model),
        )
        if rescaling is None:
            return proposal, chance
        model = rescaled(model, rescaling, self.loss.positive, threshold)
        return replace(proposal, model=model), rescaling.apply(chance)

    def with_quota_filled(self, proposal: Proposal, rows: Rows, seed: int) -> Proposal:
        """With the rule that is audited and served. A quota is filled among these rows, by their scores alone."""
        if self.quota is None:
            return proposal
        chance = self.loss.chance(proposal.model, rows.features)
        return replace(proposal, rule=self.quota.fit(chance, rows.weight, as_lots(rows.features), seed))

    def decisions_of(self, served: Proposal, rows: Rows) -> np.ndarray:
        return served.rule.decide(self.loss.chance(served.model, rows.features), as_lots(rows.features))

    def effects_of(self, served: Proposal, rows: Rows, favoured: int) -> Effects:
        chance = self.loss.chance(served.model, rows.features)
        decision = served.rule.decide(chance, as_lots(rows.features))
        return measure_effects(rows.outcome, chance, decision, rows.weight, favoured, self)

    # Judging a candidate

    def skill(self, rows: Rows, decision: np.ndarray, performance: float) -> float:
        return float(skill(by_label(decision * rows.weight, rows.outcome), by_label(rows.weight, rows.outcome)))

    def has_collapsed(self, one: Candidate, baseline: Candidate) -> bool:
        """By how rare its rarer decision has become and, for a ranking objective, by its AUC."""
        rarer_share, before = (min(model.mean_decision, 1 - model.mean_decision) for model in (one, baseline))
        if self.is_about_decisions:
            return rarer_share <= COLLAPSE * before
        return rarer_share < COLLAPSE * before or one.performance - 0.5 <= COLLAPSE * (baseline.performance - 0.5)

    def caveats(self, chosen: Candidate, baseline: Candidate) -> Caveats:
        remark = warning = None
        has_weights = chosen.proposal.weights is not None
        usual, proposed = baseline.proposal.rule.threshold, chosen.proposal.rule.threshold
        if not has_weights and proposed != usual and self.quota is None:
            remark = f"It decides at a threshold of {proposed:.3g}, in place of {usual:.3g}."
        before, after = baseline.mean_decision, chosen.mean_decision
        if abs(after - before) >= LARGE_SHIFT:
            model = "reweighted" if has_weights else "chosen"
            warning = (
                f"The {model} model selects {after:.0%} of the rows, where the baseline selects {before:.0%}. "
                "To hold that share, decide by an approval rate and not by a threshold."
            )
        return Caveats(remark, warning)

    def figures(self, one: Candidate, rows: Rows, min_size: int) -> Mapping[str, object]:
        decision = self.decide(one.scores, rows.weight)
        if rows.is_hard:
            decided = rows.entries(one.scores, decision)
        else:
            # Rows that count in each slice by their shares would understate every gap.
            slices = Membership(rows.slice_names, rows.membership.toarray())
            decided = Predictions({}, rows.outcome, one.scores, decision, rows.weight, estimated={"slice": slices})
        headline = measure_headline(decided, AuditSpec(min_size=min_size))
        figures: dict[str, object] = {"selected_share": round(one.mean_decision, DIGITS), **headline}
        if self.performance_name == "cost_weighted_accuracy":
            figures["cost_weighted_accuracy"] = round(one.performance, DIGITS)
        return figures


def _shifted(logits: np.ndarray, own: float, wanted: float) -> np.ndarray:
    """Log-odds that select at the `wanted` threshold those whom these select at their `own`."""
    return logits if own == wanted else logits - special.logit(own) + special.logit(wanted)


ALL_REQUIREMENTS = ClassifierObjective(REQUIREMENTS)
BPSN_AUC, BNSP_AUC, SUBGROUP_AUC = map(ClassifierObjective, ("bpsn_auc", "bnsp_auc", "subgroup_auc"))
COMPOSITE, WORST_AUC = map(ClassifierObjective, ("composite", "worst_auc"))
DEMOGRAPHIC_PARITY, EQUAL_OPPORTUNITY, EQUALISED_ODDS, WORST_ACCURACY = map(ClassifierObjective, DECISION_OBJECTIVES)
