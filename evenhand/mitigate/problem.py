"""What a mitigator is: a function from the training rows to fairer models, each with its decision rule.

It never sees the validation rows. search.py lists the mitigators, measures what they propose, and chooses.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from evenhand.core.journal import Journal
from evenhand.core.results import DIGITS
from evenhand.fairness.decisions import DecisionRule
from evenhand.fairness.forecast import Compared, Outlook, TooFewRows, comparisons, too_few_rows
from evenhand.fairness.predictions import Predictions
from evenhand.messages.notice import Notice
from evenhand.mitigate.classification.figures import measure_effects
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.harm import Guard, Limits, short_of_parity
from evenhand.mitigate.requirements import Aimed, Requirements
from evenhand.mitigate.results import Effects, Episode
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.rows import Rows
from evenhand.mitigate.settings import ReweighSettings


@dataclass(frozen=True)
class Problem:
    """`fitter` has the classifier, the training rows, the objective and the seed. Call `advance` after each episode.

    There are `requirements` only where they are the objective. Those that are `reported` are any that the audit has.
    Without either, a tolerance needs `favourable` to tell who is harmed. A task `is_guarded` on a second try, after
    proposals that did harm: a mitigator that can should then keep to the limits of a `Guard`.
    """

    fitter: Fitter
    settings: ReweighSettings
    journal: Journal = field(default_factory=Journal)
    advance: Callable[[], None] = lambda: None
    requirements: Requirements | None = None
    reported: Requirements | None = None
    favourable: int | None = None
    allow_harm: bool = False
    is_guarded: bool = False

    @cached_property
    def compared(self) -> list[Compared]:
        """What the audit will compare, with the baseline's figures on the training rows."""
        assert self.requirements is not None
        compared = comparisons(self._unweighted, self.requirements.settings, self.requirements.audit_rows)
        return compared if self.allow_harm else short_of_parity(compared)

    @cached_property
    def limits(self) -> Limits | None:
        if self.requirements is None or not self.is_guarded:
            return None
        return Guard(self._unweighted, self.requirements.settings).limits(self.fitter.rows)

    @cached_property
    def _unweighted(self) -> Predictions:
        assert self.requirements is not None
        rows, logits = self.fitter.rows, self.fitter.unweighted_logits
        decision = self.fitter.objective.chances(logits, rows.weight)
        outcomes = {"label": rows.label, "score": special.expit(logits), "decision": decision}
        return self.requirements.train.with_outcomes(outcomes)

    @cached_property
    def too_few_rows(self) -> TooFewRows | None:
        """None also where there are no requirements."""
        return None if self.requirements is None else too_few_rows(self.compared, self.requirements.audit_rows)


@dataclass(frozen=True)
class Proposal:
    """A fitted classifier and the threshold at which it decides. A quota that the user set takes the rule's place.

    A reweighted model also has its cell `weights` and, from the agent, what it aimed at and its learning curve.
    A repaired one says how well it guesses the slices.
    """

    model: Any
    rule: DecisionRule
    weights: np.ndarray | None = None
    fairness_weight: float | None = None
    target: float | None = None
    curve: Sequence[Episode] = ()
    aimed: Aimed | None = None
    guessing_auc: float | None = None


@dataclass
class Candidate:
    """A proposal, measured on the validation rows. `gap_error` is its standard error, where there is a tolerance.

    With requirements, `compared` is what their audit will compare, and `outlook` how it should end. `harm` is
    what it surely does to a group, unless that is allowed.
    """

    method: str
    proposal: Proposal
    logits: np.ndarray
    performance: float
    gap: float
    selected_share: float
    skill: float
    gap_error: float | None = None
    collapsed: bool = False
    compared: Sequence[Compared] = ()
    outlook: Outlook | None = None
    harm: Notice | None = None
    is_guarded: bool = False


def distinct(tried: Sequence[Candidate], chosen: Candidate | None = None) -> list[Candidate]:
    """Models that did exactly the same count once: as the chosen one, or else as the first."""
    kept: dict[Hashable, Candidate] = {}
    for one in tried:
        identity = one.method, *(round(figure, DIGITS) for figure in (one.gap, one.performance, one.selected_share))
        if identity not in kept or one is chosen:
            kept[identity] = one
    return list(kept.values())


@dataclass(frozen=True)
class Mitigator:
    """`propose` is given the task and the baseline.

    A yardstick is a simple method that is always shown for comparison, and is delivered only to meet a tolerance
    or the requirements.
    """

    method: str
    propose: Callable[[Problem, Candidate], Iterable[Proposal]]
    is_yardstick: bool = False


def reweighted(fitter: Fitter, weights: np.ndarray) -> Proposal:
    model = fitter.fit(weights)
    return Proposal(model, fitter.objective.rule_for(model, fitter.rows), weights)


def as_served(proposal: Proposal, objective: ClassifierObjective, rows: Rows, seed: int) -> Proposal:
    """With the rule that is audited and served. A quota is filled among these rows, by their scores alone."""
    if objective.quota is None:
        return proposal
    score = positive_chance(proposal.model, rows.features, rows.classes[1])
    return replace(proposal, rule=objective.quota.fit(score, rows.weight, rows.features, seed))


def effects_of(served: Proposal, objective: ClassifierObjective, rows: Rows, favoured: int) -> Effects:
    score = positive_chance(served.model, rows.features, rows.classes[1])
    return measure_effects(
        rows.label, score, served.rule.decide(score, rows.features), rows.weight, favoured, objective
    )


def decisions_of(served: Proposal, rows: Rows) -> np.ndarray:
    return served.rule.decide(positive_chance(served.model, rows.features, rows.classes[1]), rows.features)
