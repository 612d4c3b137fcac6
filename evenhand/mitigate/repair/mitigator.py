"""The correction as one of the search's mitigators, on top of the baseline."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from evenhand.core.console import show_notes
from evenhand.fairness.forecast import outlook
from evenhand.messages import models as notices
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.classification.rescaling import Adjusted
from evenhand.mitigate.problem import Candidate, Mitigator, Problem, Proposal
from evenhand.mitigate.repair.correction import TableGuesser
from evenhand.mitigate.repair.learning import Cases, Learner
from evenhand.mitigate.requirements import LADDER, REACHED, Aimed, proxy_statement

# The correction is fitted on soft decisions, so its real ones may fall this much further short.
HARD_DECISIONS = 0.01


def propose(problem: Problem, baseline: Candidate) -> Iterator[Proposal]:
    objective = problem.objective
    if problem.requirements is None or not (problem.settings.repair and isinstance(objective, ClassifierObjective)):
        return
    repairs = _Repairs(problem, objective, baseline)
    if reason := repairs.learner.why_too_large:
        show_notes([notices.no_repair_tried(reason)])
        return
    yield from ladder(problem, repairs.learn)


def ladder(problem: Problem, learn: Callable[[float, float | None], Proposal]) -> Iterator[Proposal]:
    """Ever more cautious repairs. `learn` takes a margin, and any most that may be lost."""
    for step in LADDER:
        margin = problem.settings.margin + step
        proposal = learn(margin, None)
        yield proposal
        assert proposal.aimed is not None
        if proposal.aimed.is_too_costly:
            yield learn(margin, problem.settings.max_loss)
        if proposal.aimed.is_too_costly or not proposal.aimed.is_reached:
            return


REPAIR = Mitigator("repair", propose)


class _Repairs:
    def __init__(self, problem: Problem, objective: ClassifierObjective, baseline: Candidate) -> None:
        assert problem.requirements is not None
        self._problem = problem
        self._objective = objective
        requirements = problem.requirements
        self._baseline = baseline.proposal
        fitter = problem.fitter
        chances = objective.loss.mean(fitter.unweighted_scores)
        features = problem.rows.features
        features = features if problem.guess_from is None else problem.guess_from.transform(features)
        cases = Cases(requirements.train, problem.rows.outcome.astype(int), chances, features)
        self.learner = Learner(
            cases.sample(fitter.seed),
            objective,
            requirements.settings,
            requirements.audit_rows,
            fitter.seed,
            allow_harm=problem.allow_harm,
        )

    def learn(self, margin: float, max_loss: float | None) -> Proposal:
        learner, rule = self.learner, self._baseline.rule
        correction = learner.learn(margin, max_loss, is_guarded=self._problem.is_guarded)
        corrected = learner.corrected(correction)
        after = learner.cases.decided(corrected, self._objective)
        is_reached = outlook(learner.compare(corrected), margin).shortfall <= REACHED + HARD_DECISIONS

        if max_loss is None:
            allowed = self._problem.settings.max_loss
            loss = learner.performance(learner.before) - learner.performance(after)
            aimed = Aimed(margin, is_reached, is_too_costly=allowed is not None and loss > allowed)
        else:
            aimed = Aimed(margin, is_reached, None if is_reached else "max_loss")
        if (encoder := self._problem.guess_from) is not None and (guesser := correction.guesser):
            correction = replace(correction, guesser=TableGuesser(guesser.models, guesser.slices, encoder))
        model = Adjusted(self._baseline.model, correction=correction, threshold=rule.threshold)
        assert learner.guessed is not None
        proxy = proxy_statement(learner.guessed.auc)
        return Proposal(model, rule, kind="repaired", proxy=proxy, aimed=aimed)
