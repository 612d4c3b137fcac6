"""Models that a search tried, each measured in the same way."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.data.columns.texts import TEXT
from evenhand.fairness.predictions import Predictions
from evenhand.tabular.fitting import log_odds
from evenhand.tabular.headline import DIGITS, measure_headline
from evenhand.tabular.objectives import Judge
from evenhand.tabular.reweight.fitter import Curve, Trainer
from evenhand.tabular.rows import Rows

BASELINE, KAMIRAN_CALDERS, AGENT = "baseline", "Kamiran-Calders", "policy gradient"
RESAMPLES = 100
FIRM_WEIGHT = 2.0
# A model has collapsed when its rarer decision is this much rarer than the baseline's.
COLLAPSE = 0.1


@dataclass
class Alternative:
    method: str
    weights: np.ndarray
    model: Any
    logits: np.ndarray
    fairness_weight: float | None = None
    target: float | None = None
    curve: Curve = field(default_factory=list)
    performance: float = np.nan
    gap: float = np.nan
    gap_error: float | None = None
    collapsed: bool = False


def predictions_on(rows: Rows, score: np.ndarray | None, decision: np.ndarray) -> Predictions:
    slices = pd.Categorical.from_codes(rows.slice, pd.Index(range(len(rows.slice_names))).astype(TEXT))
    return Predictions({"slice": slices}, rows.label, score, decision, rows.weight)


class Bench:
    """Fits alternatives and measures them on validation rows. Without any, it uses the reward's own scores."""

    def __init__(self, trainer: Trainer, validation: Rows | None, baseline: Alternative | None = None) -> None:
        self.trainer, self.objective, self._validation = trainer, trainer.objective, validation
        self.rows = trainer.rows if validation is None else validation
        large = np.bincount(self.rows.slice, minlength=len(self.rows.slice_names)) >= trainer.settings.min_size
        self.counted = large if large.sum() > 1 else np.ones_like(large)
        self.judge = Judge(self.objective, self.rows, as_reward=False, counted=self.counted)
        self.tried: list[Alternative] = [baseline] if baseline else []
        self.baseline = baseline or self._add(BASELINE, trainer.uniform)
        if baseline is None:
            self._add(KAMIRAN_CALDERS, trainer.actions.weights(trainer.actions.kamiran_calders()))

    def try_weight(self, fairness_weight: float, *, refine: bool = False) -> Alternative:
        weights, curve = self.trainer.learn(fairness_weight, refine=refine)
        alternative = self._add(AGENT, weights)
        alternative.fairness_weight, alternative.curve = fairness_weight, curve
        return alternative

    def try_target(self, target: float) -> Alternative:
        """The best performance at a training gap of `target`. It reaches trade-offs that no weight would pick."""
        weights, curve = self.trainer.learn(FIRM_WEIGHT * self.objective.weight_scale, target, refine=False)
        alternative = self._add(AGENT, weights)
        alternative.target, alternative.curve = target, curve
        return alternative

    def _add(self, method: str, weights: np.ndarray) -> Alternative:
        model = self.trainer.fit(weights)
        if self._validation is not None or self.trainer.is_linear:
            logits = log_odds(model, self.rows, self.objective.own_threshold_at)
        else:
            logits = self.trainer.refit.logits(weights[None])[0]
        alternative = Alternative(method, weights, model, logits)
        alternative.performance, alternative.gap = self.judge(logits[None])[0].tolist()
        self.tried.append(alternative)
        alternative.collapsed = self._has_collapsed(alternative, self.tried[0])
        return alternative

    def selected(self, alternative: Alternative) -> float:
        """The share of the rows' weight that it selects."""
        chances = self.objective.chances(alternative.logits, self.rows.weight)
        return float(np.average(chances, weights=self.rows.weight))

    def _has_collapsed(self, alternative: Alternative, baseline: Alternative) -> bool:
        def rarer_share(one: Alternative) -> float:
            selected = self.selected(one)
            return min(selected, 1 - selected)

        own, before = rarer_share(alternative), rarer_share(baseline)
        if self.objective.is_about_decisions:
            return own <= COLLAPSE * before
        return own < COLLAPSE * before or alternative.performance - 0.5 <= COLLAPSE * (baseline.performance - 0.5)

    def add_errors(self, alternatives: list[Alternative]) -> None:
        """Each gap's standard error, from a Poisson bootstrap over people that all of them share."""
        rng, logits = np.random.default_rng(self.trainer.seed), np.array([one.logits for one in alternatives])
        unit = np.unique(self.rows.unit, return_inverse=True)[1]
        gaps = []
        for _ in range(RESAMPLES):
            drawn = np.repeat(np.arange(len(unit)), rng.poisson(1.0, unit.max() + 1)[unit])
            if len(np.unique(self.rows.label[drawn])) == 2:
                resample = replace(self.rows, features=unit).take(drawn)
                judge = Judge(self.objective, resample, as_reward=False, counted=self.counted)
                gaps.append(judge(logits[:, drawn])[:, 1])
        for alternative, error in zip(alternatives, np.nanstd(gaps, axis=0), strict=True):
            alternative.gap_error = float(error)

    def record(self, alternative: Alternative) -> dict[str, Any]:
        decision = self.objective.chances(alternative.logits, self.rows.weight)
        return {
            "method": alternative.method,
            "fairness_weight": alternative.fairness_weight,
            "target": alternative.target,
            "gap": round(alternative.gap, DIGITS),
            "gap_error": None if alternative.gap_error is None else round(alternative.gap_error, DIGITS),
            "collapsed": alternative.collapsed,
            **measure_headline(predictions_on(self.rows, alternative.logits, decision)),
        }
