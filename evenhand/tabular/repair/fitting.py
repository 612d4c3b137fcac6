"""From scores and labels to a finished repair, and what is to be expected of it."""

from dataclasses import dataclass, replace

import numpy as np

from evenhand.core.errors import InputError
from evenhand.fairness.outlook import Outlook, outlook, rows_to_pass, too_few_rows
from evenhand.fairness.settings import AuditSettings
from evenhand.tabular.objectives import Objective
from evenhand.tabular.passing import wording
from evenhand.tabular.passing.forecast import STEERABLE
from evenhand.tabular.passing.requirements import LEAST_SKILL, REACHED, skill_kept
from evenhand.tabular.repair.correction import Correction
from evenhand.tabular.repair.groups import guessing_auc
from evenhand.tabular.repair.learning import Cases, Learner
from evenhand.tabular.repair.scores import Calibration, Repair, fit_calibration, refuse_useless_scores
from evenhand.tabular.rescaling import fit_rescaling
from evenhand.tabular.results import Obstacle, RepairOutcome
from evenhand.tabular.settings import RepairSettings

FEWEST_ROWS = 30


@dataclass(frozen=True)
class Fitted:
    """A repair, with what the rows that it was fitted on say of it.

    Attributes:
        objective: With the threshold on the repaired scale.
        slices: Each of those rows' slice, by the correction's numbers.
        warning: What must be said wherever the repair is used, if it left little of the model's skill.
    """

    repair: Repair
    objective: Objective
    cases: Cases
    slices: np.ndarray
    outcome: RepairOutcome
    obstacle: Obstacle | None
    message: str
    guessing_auc: float | None
    warning: str | None

    @property
    def statement(self) -> str | None:
        """What kind of correction it is, in the eyes of the law."""
        if self.outcome == "already_met":
            return None
        return wording.USES_THE_ATTRIBUTE if self.guessing_auc is None else wording.proxy_statement(self.guessing_auc)

    @property
    def shares(self) -> np.ndarray:
        return np.bincount(self.slices) / len(self.slices)


def fit_repair(
    scored: Cases,
    objective: Objective,
    audit: AuditSettings,
    audit_rows: int,
    settings: RepairSettings,
    *,
    are_probabilities: bool,
) -> Fitted:
    """`scored.chances` are the model's scores, and a threshold in the `objective` is on their scale."""
    scored = scored.sample(settings.seed)
    _refuse_too_little(scored)
    calibration, cases, objective = _calibrated(scored, objective, are_probabilities=are_probabilities)
    learner = Learner(cases, objective, audit, audit_rows, settings.seed)
    if not learner.compared:
        raise InputError("there are not two groups that count, so there is nothing to repair.")

    before = outlook(learner.compared, settings.margin)
    is_met = before.margin >= 0 and before.shortfall <= REACHED
    correction = learner.no_correction() if is_met else learner.learn(settings.margin, settings.max_loss)
    corrected = learner.corrected(correction)
    compared = learner.compare(correction)
    found = outlook(compared, settings.margin)

    kept = skill_kept(learner.before, cases.decided(corrected, objective))
    warning = wording.lost_skill_sentence(kept, uses_attribute=cases.features is None) if kept < LEAST_SKILL else None
    obstacle: Obstacle | None = None
    why = ""
    if warning:
        obstacle, why = "no_signal", warning
    elif found.margin < 0:
        obstacle, why = _why_no_pass(learner, found, rows_to_pass(compared, audit_rows), audit_rows, settings)
    outcome: RepairOutcome = "already_met" if is_met else "closest" if obstacle else "repaired"
    return Fitted(
        repair=_with_rescaling(calibration, correction, cases, corrected, objective),
        objective=objective,
        cases=scored,
        slices=learner.slice,
        outcome=outcome,
        obstacle=obstacle,
        message=_message(outcome, before, found, why),
        guessing_auc=None if cases.features is None else guessing_auc(learner.membership, learner.slice),
        warning=warning,
    )


def _refuse_too_little(scored: Cases) -> None:
    if len(scored) < FEWEST_ROWS:
        raise InputError(f"a repair needs at least {FEWEST_ROWS} rows to learn from, and there are {len(scored)}.")
    if len(np.unique(scored.label[scored.people.weights > 0])) < 2:
        raise InputError("the rows that the repair learns from have one label only.")


def _calibrated(
    scored: Cases, objective: Objective, *, are_probabilities: bool
) -> tuple[Calibration | None, Cases, Objective]:
    """The same people are selected afterwards, and the threshold then tells what the errors are taken to cost."""
    scores, weight = scored.chances, scored.people.weights
    if scored.classes:
        return None, replace(scored, chances=scores / scores.sum(axis=1, keepdims=True)), objective
    refuse_useless_scores(scores, scored.label, weight)
    calibration = fit_calibration(scores, scored.label, weight, are_probabilities=are_probabilities)
    if objective.quota is None and len(np.unique(scores >= objective.threshold)) < 2:
        raise InputError(f"a threshold of {objective.threshold:g} gives everyone the same decision. Set another.")
    if calibration is None:
        return None, scored, objective
    if calibration.slope <= 0:
        raise InputError("the scores don't rise with the rate of the positive label, so they can't be calibrated.")
    cases = replace(scored, chances=calibration.apply(scores))
    if objective.quota is not None:
        return calibration, cases, objective
    # Just under the threshold, so that rounding can't drop the rows that score exactly that.
    threshold = float(calibration.apply(np.array(objective.threshold))) * (1 - 1e-9)
    return calibration, cases, replace(objective, threshold=threshold)


def _with_rescaling(
    calibration: Calibration | None, correction: Correction, cases: Cases, corrected: np.ndarray, objective: Objective
) -> Repair:
    if cases.classes or not correction.weights.any():
        return Repair(calibration, correction, None)
    threshold = objective.threshold if objective.quota is None else None
    return Repair(calibration, correction, fit_rescaling(corrected, cases.label, cases.people.weights, threshold))


def _why_no_pass(
    learner: Learner, found: Outlook, rows_needed: int | None, audit_rows: int, settings: RepairSettings
) -> tuple[Obstacle, str]:
    if too_few := too_few_rows(learner.compared, audit_rows):
        return "too_few_rows", wording.too_few_rows_sentence(too_few, audit_rows)
    if settings.max_loss is not None and outlook(learner.compare(learner.learn(settings.margin))).margin >= 0:
        return "too_costly", wording.stopped_sentence(settings.max_loss)
    if found.is_within:
        return "too_few_rows", wording.unproven_sentence(rows_needed, audit_rows)
    unsteered = [one.written for one in learner.compared if one.metric not in STEERABLE]
    return "no_signal", wording.out_of_reach_sentence(unsteered)


def _message(outcome: RepairOutcome, before: Outlook, after: Outlook, why: str) -> str:
    if outcome == "already_met":
        return f"The model should pass as it is, with {wording.rule_values(before.values)}, so it is not corrected."
    values = wording.rule_values(after.values, before.values)
    if outcome == "repaired":
        return f"The repair should pass, with {values}."
    return f"The repair is the closest found, with {values}. {why}"
