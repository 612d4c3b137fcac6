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
        own: With the threshold on the model's own scale.
        objective: With it on the repaired scale.
        slices: Each of those rows' slice, by the correction's numbers.
        warning: What must be said wherever the repair is used, if it left little of the model's skill.
    """

    repair: Repair
    own: Objective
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
        if not self.repair.correction.weights.any():
            return None
        return wording.USES_THE_ATTRIBUTE if self.guessing_auc is None else wording.proxy_statement(self.guessing_auc)

    @property
    def shares(self) -> np.ndarray:
        return np.bincount(self.slices) / len(self.slices)


def fit_repair(
    scored: Cases,
    own: Objective,
    audit: AuditSettings,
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
    learner = Learner(cases, objective, audit, audit_rows, settings.seed)
    if not learner.compared:
        raise InputError("there are not two groups that count, so there is nothing to repair.")

    steerable = [one for one in learner.compared if one.metric in STEERABLE]
    needs_correction = bool(steerable) and not _has_room(outlook(steerable, settings.margin))
    correction = learner.learn(settings.margin, settings.max_loss) if needs_correction else learner.no_correction()
    corrected = learner.corrected(correction)
    repair = _with_rescaling(calibration, correction, learner, objective)
    compared = learner.compare(corrected if repair.rescaling is None else repair.rescaling.apply(corrected))
    before, found = outlook(learner.compared), outlook(compared, settings.margin)

    kept = skill_kept(learner.before, cases.decided(corrected, objective))
    warning = wording.lost_skill_sentence(kept, uses_attribute=cases.features is None) if kept < LEAST_SKILL else None
    obstacle: Obstacle | None = None
    why = ""
    if warning:
        obstacle, why = "no_signal", warning
    elif (found.margin < 0 or needs_correction) and (too_few := too_few_rows(learner.compared, audit_rows)):
        # A correction can make small slices look equal on the very rows that it was fitted to.
        obstacle, why = "too_few_rows", wording.too_few_rows_sentence(too_few, audit_rows)
    elif found.margin < 0:
        obstacle, why = _why_no_pass(learner, found, rows_to_pass(compared, audit_rows), audit_rows, settings)
    outcome: RepairOutcome = "closest" if obstacle else "repaired" if needs_correction else "already_met"
    return Fitted(
        repair=repair,
        own=own,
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


def _calibrated(scored: Cases, objective: Objective, calibration: Calibration | None) -> tuple[Cases, Objective]:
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
    calibration: Calibration | None, correction: Correction, learner: Learner, objective: Objective
) -> Repair:
    cases = learner.cases
    if cases.classes or not correction.weights.any():
        return Repair(calibration, correction, None)
    # As new rows will get them. For a rare slice, the cross-fitted guesses can be far from that.
    served = correction.apply(cases.chances, learner.membership if cases.features is None else cases.features)
    threshold = objective.threshold if objective.quota is None else None
    return Repair(calibration, correction, fit_rescaling(served, cases.label, cases.label_weights, threshold))


def _why_no_pass(
    learner: Learner, found: Outlook, rows_needed: int | None, audit_rows: int, settings: RepairSettings
) -> tuple[Obstacle, str]:
    if settings.max_loss is not None:
        unlimited = learner.corrected(learner.learn(settings.margin))
        if outlook(learner.compare(unlimited)).margin >= 0:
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
