"""Measuring every model that a search tries, in the same way."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from evenhand.core.errors import InputError
from evenhand.core.results import DIGITS
from evenhand.fairness.forecast import Compared, outlook
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.notice import Notice
from evenhand.mitigate.classification.figures import by_label, measure_headline, skill
from evenhand.mitigate.classification.loss import log_odds, positive_chance, shifted
from evenhand.mitigate.classification.rescaling import (
    NEAR_ENOUGH,
    NEAR_ENOUGH_FOR_RANKING,
    Rescaling,
    fit_rescaling,
    rescaled,
)
from evenhand.mitigate.classification.trade_off import TradeOff
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.problem import Candidate, Problem, Proposal, reweighted
from evenhand.mitigate.requirements import LEAST_SKILL
from evenhand.mitigate.results import Headline, Tried
from evenhand.mitigate.reweight.newton import is_plain_logistic
from evenhand.mitigate.rows import Rows

BASELINE = "baseline"
RESAMPLES = 100
# A model has collapsed when its rarer decision is this much rarer than the baseline's.
COLLAPSE = 0.1


class Validation:
    """The rows that models are compared on. Without any held out, they are the training rows, as the reward sees them.

    `counted` marks the slices that are large enough to count in a gap.
    """

    def __init__(self, task: Problem, held_out: Rows | None) -> None:
        self._fitter = fitter = task.fitter
        self.rows = fitter.rows if held_out is None else held_out
        self.objective = fitter.objective
        is_large = np.bincount(self.rows.slice, minlength=len(self.rows.slice_names)) >= task.settings.min_size
        self.counted = is_large if is_large.sum() > 1 else np.ones_like(is_large)
        self.trade_off = TradeOff(self.objective, self.rows, as_reward=False, counted=self.counted)
        self._headline_settings = AuditSpec(min_size=0 if self.counted.all() else task.settings.min_size)
        self._requirements = task.requirements
        self._reported = task.requirements or task.reported
        self._is_held_out = held_out is not None
        self._task = task
        self._guard: Guard | None = None

    def measure_baseline(self) -> Candidate:
        return self.measure(BASELINE, reweighted(self._fitter, self._fitter.uniform), None)

    def measure(self, method: str, proposal: Proposal, baseline: Candidate | None) -> Candidate:
        if proposal.rule.tie_share is not None:
            raise InputError(f"{method} proposed a rule that breaks ties at random, which only a quota may do.")
        logits = self._logits(proposal)
        rescaling = None if baseline is None else self._rescaling(proposal, logits)
        if rescaling is not None:
            model = rescaled(proposal.model, rescaling, self.rows.classes[1], proposal.rule.threshold)
            proposal = replace(proposal, model=model)

        performance, gap = self.trade_off(logits[None])[0].tolist()
        decision, weight = self._chances(logits), self.rows.weight
        alternative = Candidate(
            method,
            proposal,
            logits,
            performance,
            gap,
            selected_share=float(np.average(decision, weights=weight)),
            skill=float(skill(by_label(decision * weight, self.rows.label), by_label(weight, self.rows.label))),
        )
        alternative.collapsed = self._has_collapsed(alternative, baseline or alternative)
        if self._reported is not None:
            score = self._score(proposal, logits)
            alternative.compared = self._compare(score if rescaling is None else rescaling.apply(score), decision)
            alternative.outlook = outlook(alternative.compared)
        if self._requirements is not None and alternative.outlook is not None:
            alternative.gap = max(alternative.outlook.shortfall, 0.0)
        if baseline is not None:
            alternative.harm = self._harm(decision, baseline)
        return alternative

    def _harm(self, decision: np.ndarray, baseline: Candidate) -> Notice | None:
        """Only where there is a rule or a tolerance to meet."""
        task, rules = self._task, self._reported
        if task.allow_harm or not (rules or (task.settings.tolerance is not None and task.favourable is not None)):
            return None
        if rules is None:
            names = np.array(self.rows.slice_names, dtype=object)[self.rows.slice]
            people = Predictions({"group": pd.Categorical(names)}, weight=self.rows.weight, person=self.rows.unit)
            settings = AuditSpec(favourable=task.favourable, min_size=task.settings.min_size)
        else:
            people, settings = rules.train if rules.validation is None else rules.validation, rules.settings
        if self._guard is None:
            before = {"label": self.rows.label, "decision": self._chances(baseline.logits)}
            self._guard = Guard(people.with_outcomes(before), settings)
        return self._guard.harm(people.with_outcomes({"decision": decision}))

    def _logits(self, proposal: Proposal) -> np.ndarray:
        """Shifted so that every model decides at the objective's threshold."""
        if not (self._is_held_out or self._fitter.is_linear) and proposal.weights is not None:
            return self._fitter.refit.logits(proposal.weights[None])[0]
        return shifted(log_odds(proposal.model, self.rows), proposal.rule.threshold, self.objective.threshold)

    def _score(self, proposal: Proposal, logits: np.ndarray) -> np.ndarray:
        return special.expit(shifted(logits, self.objective.threshold, proposal.rule.threshold))

    def _chances(self, logits: np.ndarray) -> np.ndarray:
        return self.objective.chances(logits, self.rows.weight)

    def _rescaling(self, proposal: Proposal, logits: np.ndarray) -> Rescaling | None:
        """A linear model's is fitted on the training rows, which are more. Other models may have memorised those."""
        if len(proposal.model.classes_) < 2:
            return None
        rows, score = self.rows, self._score(proposal, logits)
        if self._fitter.is_linear:
            rows = self._fitter.rows
            score = positive_chance(proposal.model, rows.features, rows.classes[1])
        return fit_rescaling(
            score,
            rows.label,
            rows.weight,
            proposal.rule.threshold if self.objective.quota is None else None,
            near_enough=NEAR_ENOUGH if self.objective.is_about_decisions else NEAR_ENOUGH_FOR_RANKING,
            prefer_straight=is_plain_logistic(proposal.model),
        )

    def _compare(self, score: np.ndarray, decision: np.ndarray) -> list[Compared]:
        requirements = self._reported
        assert requirements is not None
        people = requirements.train if requirements.validation is None else requirements.validation
        return requirements.compare(people, self.rows.label, score, decision)

    def _has_collapsed(self, alternative: Candidate, baseline: Candidate) -> bool:
        rarer_share, before = (min(one.selected_share, 1 - one.selected_share) for one in (alternative, baseline))
        if self._requirements is not None:
            return alternative is not baseline and alternative.skill < LEAST_SKILL * baseline.skill
        if self.objective.is_about_decisions:
            return rarer_share <= COLLAPSE * before
        has_lost_skill = alternative.performance - 0.5 <= COLLAPSE * (baseline.performance - 0.5)
        return rarer_share < COLLAPSE * before or has_lost_skill

    def add_errors(self, alternatives: Sequence[Candidate]) -> None:
        """Each gap's standard error, from a Poisson bootstrap over people that all of them share."""
        rng = np.random.default_rng(self._fitter.seed)
        logits = np.array([one.logits for one in alternatives])
        unit = np.unique(self.rows.unit, return_inverse=True)[1]
        without_features = replace(self.rows, features=unit)
        gaps = []
        for _ in range(RESAMPLES):
            times_drawn = rng.poisson(1.0, unit.max() + 1)
            drawn = np.repeat(np.arange(len(unit)), times_drawn[unit])
            if len(np.unique(self.rows.label[drawn])) == 2:
                resample = TradeOff(self.objective, without_features.take(drawn), as_reward=False, counted=self.counted)
                gaps.append(resample(logits[:, drawn])[:, 1])
        for alternative, error in zip(alternatives, np.nanstd(gaps, axis=0), strict=True):
            alternative.gap_error = float(error)

    def headline(self, score: np.ndarray | None, decision: np.ndarray) -> Headline:
        """Its gaps are over the same slices as the objective's."""
        return measure_headline(self.rows.predictions(score, decision), self._headline_settings)

    def record(self, alternative: Candidate) -> Tried:
        proposal = alternative.proposal
        tried = Tried(
            method=alternative.method,
            fairness_weight=proposal.fairness_weight,
            target=proposal.target,
            gap=round(alternative.gap, DIGITS),
            gap_error=None if alternative.gap_error is None else round(alternative.gap_error, DIGITS),
            collapsed=alternative.collapsed,
            selected_share=round(alternative.selected_share, DIGITS),
            **self.headline(alternative.logits, self._chances(alternative.logits)),
        )
        if self.objective.performance_name == "cost_weighted_accuracy":
            tried["cost_weighted_accuracy"] = round(alternative.performance, DIGITS)
        if alternative.outlook is not None:
            tried["rules"] = {rule: round(value, DIGITS) for rule, value in alternative.outlook.values.items()}
            tried["would_pass"] = alternative.outlook.margin >= 0
        if proposal.aimed is not None and alternative.method != BASELINE:
            tried["margin"] = proposal.aimed.margin
            tried["too_costly"] = proposal.aimed.is_too_costly
        if alternative.is_guarded:
            tried["guarded"] = True
        if proposal.guessing_auc is not None:
            tried["infers_groups"] = True
        return tried


def without_repeats(candidates: Sequence[Tried], others: Iterable[Tried]) -> list[Tried]:
    """All the candidates, and those of the others that did something new."""

    def identity(one: Tried) -> Hashable:
        return one["method"], one["gap"], one["accuracy"], one["demographic_parity"], one["equalised_odds"]

    kept, seen = list(candidates), set(map(identity, candidates))
    for one in others:
        if identity(one) not in seen:
            seen.add(identity(one))
            kept.append(one)
    return kept
