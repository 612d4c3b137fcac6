"""Measuring every model that a search tries, in the same way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.core.errors import InputError
from evenhand.tabular.fitting import log_odds, shifted
from evenhand.tabular.headline import DIGITS, measure_headline
from evenhand.tabular.mitigation import Alternative, Proposal, reweighted
from evenhand.tabular.results import Tried
from evenhand.tabular.reweight.fitter import Fitter
from evenhand.tabular.rows import Rows
from evenhand.tabular.trade_off import TradeOff

BASELINE = "baseline"
RESAMPLES = 100
# A model has collapsed when its rarer decision is this much rarer than the baseline's.
COLLAPSE = 0.1


class Validation:
    """The rows that models are compared on. Without any held out, they are the training rows, as the reward sees them.

    `counted` marks the slices that are large enough to count in a gap.
    """

    def __init__(self, fitter: Fitter, held_out: Rows | None, min_size: int) -> None:
        self.rows = fitter.rows if held_out is None else held_out
        self.objective = fitter.objective
        is_large = np.bincount(self.rows.slice, minlength=len(self.rows.slice_names)) >= min_size
        self.counted = is_large if is_large.sum() > 1 else np.ones_like(is_large)
        self.trade_off = TradeOff(self.objective, self.rows, as_reward=False, counted=self.counted)
        self._fitter = fitter
        self._is_held_out = held_out is not None

    def measure_baseline(self) -> Alternative:
        return self.measure(BASELINE, reweighted(self._fitter, self._fitter.uniform), None)

    def measure(self, method: str, proposal: Proposal, baseline: Alternative | None) -> Alternative:
        if proposal.rule.tie_share is not None:
            raise InputError(f"{method} proposed a rule that breaks ties at random, which only a quota may do.")
        logits = self._logits(proposal)
        performance, gap = self.trade_off(logits[None])[0].tolist()
        selected_share = float(np.average(self._chances(logits), weights=self.rows.weight))
        alternative = Alternative(method, proposal, logits, performance, gap, selected_share)
        alternative.collapsed = self._has_collapsed(alternative, baseline or alternative)
        return alternative

    def _logits(self, proposal: Proposal) -> np.ndarray:
        """Shifted so that every model decides at the objective's threshold."""
        if not (self._is_held_out or self._fitter.is_linear) and proposal.weights is not None:
            return self._fitter.refit.logits(proposal.weights[None])[0]
        return shifted(log_odds(proposal.model, self.rows), proposal.rule.threshold, self.objective.threshold)

    def _chances(self, logits: np.ndarray) -> np.ndarray:
        return self.objective.chances(logits, self.rows.weight)

    def _has_collapsed(self, alternative: Alternative, baseline: Alternative) -> bool:
        rarer_share, before = (min(one.selected_share, 1 - one.selected_share) for one in (alternative, baseline))
        if self.objective.is_about_decisions:
            return rarer_share <= COLLAPSE * before
        has_lost_skill = alternative.performance - 0.5 <= COLLAPSE * (baseline.performance - 0.5)
        return rarer_share < COLLAPSE * before or has_lost_skill

    def add_errors(self, alternatives: Sequence[Alternative]) -> None:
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

    def record(self, alternative: Alternative) -> Tried:
        predictions = self.rows.predictions(alternative.logits, self._chances(alternative.logits))
        return Tried(
            method=alternative.method,
            fairness_weight=alternative.proposal.fairness_weight,
            target=alternative.proposal.target,
            gap=round(alternative.gap, DIGITS),
            gap_error=None if alternative.gap_error is None else round(alternative.gap_error, DIGITS),
            collapsed=alternative.collapsed,
            **measure_headline(predictions),
        )
