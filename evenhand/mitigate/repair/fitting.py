"""From scores and labels to a finished repair, and what is to be expected of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from evenhand.core.errors import InputError
from evenhand.core.results import DIGITS
from evenhand.fairness.forecast import Compared, Outlook, outlook, rows_to_pass, too_few_rows
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import models
from evenhand.messages.notice import Notice
from evenhand.mitigate import requirements
from evenhand.mitigate.classification.figures import skill_kept
from evenhand.mitigate.classification.forecast import STEERABLE
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.classification.rescaling import fit_rescaling
from evenhand.mitigate.harm import is_held_back
from evenhand.mitigate.repair.correction import Calibration, Correction, Repair, fit_calibration, refuse_useless_scores
from evenhand.mitigate.repair.learning import Cases, Learner
from evenhand.mitigate.repair.path import Path
from evenhand.mitigate.requirements import KEPT_SKILL, LEAST_SKILL, REACHED
from evenhand.mitigate.results import Fate, Obstacle, RepairOutcome, RepairTried
from evenhand.mitigate.settings import RepairSettings

FEWEST_ROWS = 30
# A weakened correction's rescaling is fitted at these strengths, and blended between them.
KNOTS = (0.75, 0.5, 0.25)


@dataclass(frozen=True)
class Fitted:
    """A repair, with what the rows that it was fitted on say of it.

    Attributes:
        own: With the threshold on the model's own scale.
        objective: With it on the repaired scale.
        slices: Each of those rows' slice, by the correction's numbers.
        warning: What must be said wherever the repair is used, if it left little of the model's skill.
        alternatives: The model as it is, and each correction that was tried.
        path: From this repair to the model as it is. None where those are the same, or it is not to be weakened.
    """

    repair: Repair
    own: ClassifierObjective
    objective: ClassifierObjective
    cases: Cases
    slices: np.ndarray
    outcome: RepairOutcome
    obstacle: Obstacle | None
    message: str
    guessing_auc: float | None
    warning: str | None
    alternatives: list[RepairTried]
    path: Path | None
    _measure: Callable[[str, Repair], "_Candidate"]

    def alternatives_with(self, weakened: Repair) -> list[RepairTried]:
        """Where the judging rows chose this one from the `path`."""
        found = self._measure("repair, weakened", weakened)
        others = [one | {"fate": "performs_worse"} if one["fate"] == "chosen" else one for one in self.alternatives]
        return cast(list[RepairTried], [*others, _record(found, found)])

    @property
    def statement(self) -> str | None:
        """What kind of correction it is, in the eyes of the law."""
        if not self.repair.correction.weights.any():
            return None
        return (
            requirements.USES_THE_ATTRIBUTE
            if self.guessing_auc is None
            else requirements.proxy_statement(self.guessing_auc)
        )

    @property
    def shares(self) -> np.ndarray:
        return np.bincount(self.slices) / len(self.slices)


@dataclass(frozen=True)
class _Candidate:
    """On the rows that it learned from. `harm` is None also where that is allowed."""

    method: str
    repair: Repair
    compared: list[Compared]
    outlook: Outlook
    performance: float
    skill_kept: float
    harm: Notice | None


def fit_repair(
    scored: Cases,
    own: ClassifierObjective,
    audit: AuditSpec,
    audit_rows: int,
    settings: RepairSettings,
    *,
    are_probabilities: bool,
    costs_set_threshold: bool,
) -> Fitted:
    """`scored.chances` are the model's scores. A threshold in `own` is on their scale, unless the costs set it."""
    scored = scored.sample(settings.seed)
    _refuse_too_little(scored)
    calibration = _calibration(scored, are_probabilities=are_probabilities)
    if calibration is not None and costs_set_threshold:
        own = replace(own, threshold=calibration.score_at(own.threshold))
    cases, objective = _calibrated(scored, own, calibration)
    learner = Learner(cases, objective, audit, audit_rows, settings.seed, allow_harm=settings.allow_harm)
    if not learner.compared:
        raise InputError("there are not two groups that count, so there is nothing to repair.")

    steerable = [one for one in learner.compared if one.metric in STEERABLE]
    needs_correction = bool(steerable) and not _has_room(outlook(steerable, settings.margin))
    finished = partial(_with_rescaling, calibration, learner, objective)
    measure = partial(_measured, learner, objective, settings)
    tried = [measure("as it is", finished(learner.no_correction()))]
    if needs_correction:
        tried.append(measure("repair", finished(learner.learn(settings.margin, settings.max_loss))))
        if tried[-1].harm and not cases.classes:
            guarded = learner.learn(settings.margin, settings.max_loss, is_guarded=True)
            tried.append(measure("repair, guarded", finished(guarded)))
    chosen, path = _choose(tried), None
    if (whole := chosen.repair.correction).weights.any() and settings.weaken:
        weaker = [finished(replace(whole, weights=strength * whole.weights)) for strength in KNOTS]
        path = Path([1.0, *KNOTS, 0.0], [chosen.repair, *weaker, tried[0].repair])

    kept, found = chosen.skill_kept, chosen.outlook
    warning = (
        requirements.lost_skill_sentence(kept, uses_attribute=cases.features is None) if kept < LEAST_SKILL else None
    )
    harmful = next((one for one in tried if one.harm), None)
    obstacle: Obstacle | None = None
    why = ""
    if warning:
        obstacle, why = "no_signal", warning
    elif harmful and found.margin < 0 and (harmful.outlook.margin >= 0 or chosen is tried[0]):
        obstacle = "harm"
    elif (found.margin < 0 or needs_correction) and (too_few := too_few_rows(learner.compared, audit_rows)):
        # A correction can make small slices look equal on the very rows that it was fitted to.
        obstacle, why = "too_few_rows", requirements.too_few_rows_sentence(too_few, audit_rows)
    elif found.margin < 0:
        rows_needed = rows_to_pass(chosen.compared, audit_rows)
        obstacle, why = _why_no_pass(learner, found, rows_needed, audit_rows, settings)
    outcome: RepairOutcome = "closest" if obstacle else "repaired" if needs_correction else "already_met"
    message = [requirements.result_sentence(outcome, tried[0].outlook, None if chosen is tried[0] else found), why]
    if harmful:
        model = f"A repair with {requirements.rule_values(harmful.outlook.values)}"
        message.append(models.harmful_alternative(model, str(harmful.harm), models.allowing_harm()))
    elif needs_correction and is_held_back(learner.compared, settings.margin):
        message.append(models.stops_short_of_parity(models.allowing_harm()))
    unchecked = [name for name, one in learner.before.estimated.items() if one.corrected is None]
    if unchecked and not (audit.trust_estimates or obstacle):
        message.append(models.estimates_need_more(unchecked))
    return Fitted(
        repair=chosen.repair,
        own=own,
        objective=objective,
        cases=scored,
        slices=learner.slice,
        outcome=outcome,
        obstacle=obstacle,
        message=" ".join(filter(None, message)),
        guessing_auc=None if learner.guessed is None else learner.guessed.auc,
        warning=warning,
        alternatives=[_record(one, chosen) for one in tried],
        path=path,
        _measure=measure,
    )


def _measured(
    learner: Learner, objective: ClassifierObjective, settings: RepairSettings, method: str, repair: Repair
) -> _Candidate:
    corrected = learner.corrected(repair.correction)
    after, is_corrected = learner.cases.decided(corrected, objective), repair.correction.weights.any()
    scores = corrected if repair.rescaling is None else repair.rescaling.apply(corrected)
    compared = learner.compare(scores) if is_corrected else learner.compared
    harm = learner.guard.harm(after) if is_corrected and not settings.allow_harm else None
    figures = outlook(compared, settings.margin), learner.performance(after), skill_kept(learner.before, after)
    return _Candidate(method, repair, compared, *figures, harm)


def _choose(tried: list[_Candidate]) -> _Candidate:
    """A guarded correction may go far to get nowhere. The model is then better left as it is."""
    last = tried[-1]
    is_of_use = len(tried) < 3 or (last.skill_kept >= KEPT_SKILL and not last.outlook.is_plainly_outside)
    return last if is_of_use and not last.harm else tried[0]


def _record(one: _Candidate, chosen: _Candidate) -> RepairTried:
    would_pass = one.outlook.margin >= 0
    fate: Fate = "collapsed" if one.skill_kept < KEPT_SKILL else "little_room" if would_pass else "misses"
    return RepairTried(
        method=one.method,
        rules={rule: round(value, DIGITS) for rule, value in one.outlook.values.items()},
        accuracy=round(one.performance, DIGITS),
        would_pass=would_pass,
        fate="chosen" if one is chosen else cast(Fate, one.harm.kind) if one.harm else fate,
    )


def _refuse_too_little(scored: Cases) -> None:
    if len(scored) < FEWEST_ROWS:
        raise InputError(f"a repair needs at least {FEWEST_ROWS} rows to learn from, and there are {len(scored)}.")
    if len(np.unique(scored.label[scored.label_weights > 0])) < 2:
        raise InputError("the rows that the repair learns from have one label only.")


def _has_room(found: Outlook) -> bool:
    return found.margin >= 0 and found.shortfall <= REACHED


def _calibration(scored: Cases, *, are_probabilities: bool) -> Calibration | None:
    if scored.classes:
        return None
    refuse_useless_scores(scored.chances, scored.label, scored.label_weights)
    found = fit_calibration(scored.chances, scored.label, scored.label_weights, are_probabilities=are_probabilities)
    if found is not None and found.slope <= 0:
        raise InputError("the scores don't rise with the rate of the positive label, so they can't be calibrated.")
    return found


def _calibrated(
    scored: Cases, objective: ClassifierObjective, calibration: Calibration | None
) -> tuple[Cases, ClassifierObjective]:
    """The same people are selected afterwards, and the threshold then tells what the errors are taken to cost."""
    scores = scored.chances
    if scored.classes:
        return replace(scored, chances=scores / scores.sum(axis=1, keepdims=True)), objective
    if objective.quota is None and len(np.unique(scores >= objective.threshold)) < 2:
        raise InputError(f"a threshold of {objective.threshold:g} gives everyone the same decision. Set another.")
    if calibration is None:
        return scored, objective
    cases = replace(scored, chances=calibration.apply(scores))
    if objective.quota is not None:
        return cases, objective
    # Just under the threshold, so that rounding can't drop the rows that score exactly that.
    threshold = float(calibration.apply(np.array(objective.threshold))) * (1 - 1e-9)
    return cases, replace(objective, threshold=threshold)


def _with_rescaling(
    calibration: Calibration | None, learner: Learner, objective: ClassifierObjective, correction: Correction
) -> Repair:
    cases = learner.cases
    if cases.classes or not correction.weights.any():
        return Repair(calibration, correction, None)
    served = correction.with_membership(learner.logits, learner.served_membership)
    threshold = objective.threshold if objective.quota is None else None
    return Repair(calibration, correction, fit_rescaling(served, cases.label, cases.label_weights, threshold))


def _why_no_pass(
    learner: Learner, found: Outlook, rows_needed: int | None, audit_rows: int, settings: RepairSettings
) -> tuple[Obstacle, str]:
    if settings.max_loss is not None:
        unlimited = learner.corrected(learner.learn(settings.margin))
        if outlook(learner.compare(unlimited)).margin >= 0:
            return "too_costly", requirements.stopped_sentence(settings.max_loss)
    if found.is_within:
        return "too_few_rows", requirements.unproven_sentence(rows_needed, audit_rows)
    unsteered = [one.written for one in learner.compared if one.metric not in STEERABLE]
    return "no_signal", requirements.out_of_reach_sentence(unsteered)
