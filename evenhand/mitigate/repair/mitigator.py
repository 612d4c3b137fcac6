"""The correction as one of the search's mitigators, on top of the baseline."""

from collections.abc import Iterator

from scipy import special

from evenhand.core.console import show_notes
from evenhand.fairness.forecast import outlook
from evenhand.messages import models as notices
from evenhand.mitigate.classification.rescaling import Adjusted
from evenhand.mitigate.problem import Candidate, Mitigator, Problem, Proposal
from evenhand.mitigate.repair.correction import guessing_auc
from evenhand.mitigate.repair.learning import Cases, Learner
from evenhand.mitigate.requirements import LADDER, REACHED, Aimed

METHOD = "repair"
# The correction is fitted on soft decisions, so its real ones may fall this much further short.
HARD_DECISIONS = 0.01


def propose(task: Problem, baseline: Candidate) -> Iterator[Proposal]:
    if task.requirements is None or not task.settings.repair:
        return
    repairs = _Repairs(task, baseline)
    if reason := repairs.learner.why_too_large:
        show_notes([notices.no_repair_tried(reason)])
        return
    for step in LADDER:
        margin = task.settings.margin + step
        proposal = repairs.learn(margin, None)
        yield proposal
        assert proposal.aimed is not None
        if proposal.aimed.is_too_costly:
            yield repairs.learn(margin, task.settings.max_loss)
        if proposal.aimed.is_too_costly or not proposal.aimed.is_reached:
            return


REPAIR = Mitigator(METHOD, propose)


class _Repairs:
    def __init__(self, task: Problem, baseline: Candidate) -> None:
        assert task.requirements is not None
        self._task = task
        requirements = task.requirements
        self._baseline = baseline.proposal
        fitter = task.fitter
        logits = fitter.unweighted_logits
        cases = Cases(requirements.train, fitter.rows.label.astype(int), special.expit(logits), fitter.rows.features)
        self.learner = Learner(
            cases.sample(fitter.seed),
            fitter.objective,
            requirements.settings,
            requirements.audit_rows,
            fitter.seed,
            allow_harm=task.allow_harm,
        )

    def learn(self, margin: float, max_loss: float | None) -> Proposal:
        learner, rule = self.learner, self._baseline.rule
        correction = learner.learn(margin, max_loss, is_guarded=self._task.is_guarded)
        corrected = learner.corrected(correction)
        after = learner.cases.decided(corrected, self._task.fitter.objective)
        is_reached = outlook(learner.compare(corrected), margin).shortfall <= REACHED + HARD_DECISIONS

        if max_loss is None:
            allowed = self._task.settings.max_loss
            loss = learner.performance(learner.before) - learner.performance(after)
            aimed = Aimed(margin, is_reached, is_too_costly=allowed is not None and loss > allowed)
        else:
            aimed = Aimed(margin, is_reached, None if is_reached else "max_loss")
        model = Adjusted(self._baseline.model, correction=correction, threshold=rule.threshold)
        return Proposal(model, rule, aimed=aimed, guessing_auc=guessing_auc(learner.membership, learner.slice))
