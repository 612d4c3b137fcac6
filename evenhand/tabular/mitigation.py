"""What a mitigator is: a function from the training rows to fairer models, each with its decision rule.

It never sees the validation rows. search.py lists the mitigators, measures what they propose, and chooses.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.core.journal import Journal
from evenhand.fairness.decisions import DecisionRule
from evenhand.tabular.results import Episode
from evenhand.tabular.reweight.fitter import Fitter
from evenhand.tabular.settings import ReweighSettings


@dataclass(frozen=True)
class Task:
    """`fitter` has the classifier, the training rows, the objective and the seed. Call `advance` after each episode."""

    fitter: Fitter
    settings: ReweighSettings
    journal: Journal = field(default_factory=Journal)
    advance: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Proposal:
    """A fitted classifier and the threshold at which it decides. A quota that the user set takes the rule's place.

    A reweighted model also has its cell `weights` and, from the agent, what it aimed at and its learning curve.
    """

    model: Any
    rule: DecisionRule
    weights: np.ndarray | None = None
    fairness_weight: float | None = None
    target: float | None = None
    curve: Sequence[Episode] = ()


@dataclass
class Alternative:
    """A proposal, measured on the validation rows. `gap_error` is its standard error, where there is a tolerance."""

    method: str
    proposal: Proposal
    logits: np.ndarray
    performance: float
    gap: float
    selected_share: float
    gap_error: float | None = None
    collapsed: bool = False


@dataclass(frozen=True)
class Mitigator:
    """`propose` is given the task and the baseline.

    A yardstick is a simple method that is always shown for comparison, and is delivered only to meet a tolerance.
    """

    method: str
    propose: Callable[[Task, Alternative], Iterable[Proposal]]
    is_yardstick: bool = False


def reweighted(fitter: Fitter, weights: np.ndarray) -> Proposal:
    model = fitter.fit(weights)
    return Proposal(model, fitter.objective.rule_for(model, fitter.rows), weights)
