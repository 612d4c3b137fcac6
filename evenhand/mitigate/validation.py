"""Measuring every model that a search tries, in the same way."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.results import DIGITS
from evenhand.fairness.forecast import outlook
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.notice import Notice
from evenhand.mitigate.harm import Guard
from evenhand.mitigate.problem import Candidate, Problem, Proposal
from evenhand.mitigate.requirements import LEAST_SKILL
from evenhand.mitigate.results import Tried
from evenhand.mitigate.rows import Rows

BASELINE = "baseline"
RESAMPLES = 100


class Validation:
    """The rows that models are compared on. Without any held out, they are the training rows, as the reward sees them.

    `counted` marks the slices that are large enough to count in a gap, and `min_size` is the size that this took.
    """

    def __init__(self, problem: Problem, held_out: Rows | None) -> None:
        self.rows = problem.rows if held_out is None else held_out
        self.objective = problem.objective
        is_large = self.rows.membership.sum(axis=0) >= problem.settings.min_size
        self.counted = is_large if is_large.sum() > 1 else np.ones_like(is_large)
        self.min_size = 0 if self.counted.all() else problem.settings.min_size
        self._trade_off = self.objective.trade_off(self.rows, as_reward=False, counted=self.counted)
        self._problem = problem
        self._fitter = problem.fitter
        self._reported = problem.requirements or problem.reported
        self._is_held_out = held_out is not None
        self._guard: Guard | None = None

    def measure_baseline(self) -> Candidate:
        return self.measure(BASELINE, self._fitter.propose(self._fitter.uniform), None)

    def measure(self, method: str, proposal: Proposal, baseline: Candidate | None) -> Candidate:
        if proposal.rule.tie_share is not None:
            raise InputError(f"{method} proposed a rule that breaks ties at random, which only a quota may do.")
        objective, rows = self.objective, self.rows
        scores = self._scores(proposal)
        if baseline is None:
            prediction = objective.predictions(scores, proposal.rule)
        else:
            train = self._fitter.rows if self._fitter.is_linear else None
            proposal, prediction = objective.served(proposal, rows, scores, train)

        performance, gap = self._trade_off(scores[None])[0].tolist()
        decision = objective.decide(scores, rows.weight)
        candidate = Candidate(
            method,
            proposal,
            scores,
            performance,
            gap,
            mean_decision=float(np.average(decision, weights=rows.weight)),
            skill=objective.skill(rows, decision, performance),
        )
        if self._reported is not None:
            candidate.compared = self._reported.compare(rows.outcome, prediction, decision)
            candidate.outlook = outlook(candidate.compared)
        if self._problem.requirements is not None and candidate.outlook is not None:
            candidate.gap = max(candidate.outlook.shortfall, 0.0)
            candidate.collapsed = baseline is not None and candidate.skill < LEAST_SKILL * baseline.skill
        else:
            candidate.collapsed = objective.has_collapsed(candidate, baseline or candidate)
        if baseline is not None:
            candidate.harm = self._harm(decision, baseline)
        return candidate

    def _scores(self, proposal: Proposal) -> np.ndarray:
        if not (self._is_held_out or self._fitter.is_linear) and proposal.weights is not None:
            return self._fitter.refit.scores(proposal.weights[None])[0]
        return self.objective.scores(proposal.model, self.rows, proposal.rule)

    def _harm(self, decision: np.ndarray, baseline: Candidate) -> Notice | None:
        """Only where there is a rule or a tolerance to meet."""
        problem, rules = self._problem, self._reported
        has_tolerance = problem.settings.tolerance is not None and problem.favourable is not None
        if problem.allow_harm or not (rules or has_tolerance):
            return None
        if self._guard is None:
            before = self._decided(self.objective.decide(baseline.scores, self.rows.weight))
            by_default = AuditSpec(favourable=problem.favourable, min_size=problem.settings.min_size)
            self._guard = Guard(before, rules.settings if rules else by_default)
        return self._guard.harm(self._decided(decision))

    def _decided(self, decision: np.ndarray) -> Predictions:
        """In the groups that the rules compare, or else in the slices."""
        rows = self.rows
        if self._reported is not None:
            return self._reported.judged.with_outcomes({"label": rows.outcome, "decision": decision})
        names = np.array(rows.slice_names, dtype=object)[rows.membership.indices]
        groups = {"group": pd.Categorical(names)}
        return replace(rows.entries(None, decision), attributes=groups, person=rows.by_entry(rows.unit))

    def add_errors(self, candidates: Sequence[Candidate]) -> None:
        """Each gap's standard error, from a Poisson bootstrap over people that all of them share."""
        rng, loss = np.random.default_rng(self._fitter.seed), self.objective.loss
        scores = np.array([one.scores for one in candidates])
        unit = np.unique(self.rows.unit, return_inverse=True)[1]
        without_features, band = replace(self.rows, features=unit), loss.band_of(self.rows.outcome)
        gaps = []
        for _ in range(RESAMPLES):
            times_drawn = rng.poisson(1.0, unit.max() + 1)
            drawn = np.repeat(np.arange(len(unit)), times_drawn[unit])
            if len(np.unique(band[drawn])) > 1:
                resample = self.objective.trade_off(without_features.take(drawn), as_reward=False, counted=self.counted)
                gaps.append(resample(scores[:, drawn])[:, 1])
        for candidate, error in zip(candidates, np.nanstd(gaps, axis=0), strict=True):
            candidate.gap_error = float(error)

    def record(self, candidate: Candidate) -> Tried:
        proposal = candidate.proposal
        shown = {
            "method": candidate.method,
            "fairness_weight": proposal.fairness_weight,
            "target": proposal.target,
            "gap": round(candidate.gap, DIGITS),
            "gap_error": None if candidate.gap_error is None else round(candidate.gap_error, DIGITS),
            "collapsed": candidate.collapsed,
            **self.objective.figures(candidate, self.rows, self.min_size),
        }
        tried = cast(Tried, shown)
        if candidate.outlook is not None:
            tried["rules"] = {rule: round(value, DIGITS) for rule, value in candidate.outlook.values.items()}
            tried["would_pass"] = candidate.outlook.margin >= 0
        if proposal.aimed is not None and candidate.method != BASELINE:
            tried["margin"] = proposal.aimed.margin
            tried["too_costly"] = proposal.aimed.is_too_costly
        if candidate.is_guarded:
            tried["guarded"] = True
        if proposal.proxy is not None:
            tried["infers_groups"] = True
        return tried


def without_repeats(candidates: Sequence[Tried], others: Iterable[Tried]) -> list[Tried]:
    """All the candidates, and those of the others that did something new."""

    def identity(one: Tried) -> Hashable:
        return one["method"], one["gap"], *map(one.get, ("accuracy", "r2", "demographic_parity", "equalised_odds"))

    kept, seen = list(candidates), set(map(identity, candidates))
    for one in others:
        if identity(one) not in seen:
            seen.add(identity(one))
            kept.append(one)
    return kept
