"""The search for a fairer model, from top to bottom. FairReweighter, `rl-train` and the pipeline all call `search`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.core.plugins import import_object
from evenhand.fairness.forecast import outlook
from evenhand.mitigate.problem import Candidate, Mitigator, Problem, Proposal, distinct
from evenhand.mitigate.requirements import REACHED, Aimed
from evenhand.mitigate.results import Delivered, Tried
from evenhand.mitigate.rows import Rows
from evenhand.mitigate.select import (
    Choice,
    Tolerance,
    choose_for_requirements,
    choose_for_tolerance,
    choose_for_weight,
    has_a_pass,
    should_pass,
    with_caveats,
)
from evenhand.mitigate.validation import Validation

_MITIGATORS = [
    "evenhand.mitigate.reweight.policy_gradient:KAMIRAN_CALDERS",
    "evenhand.mitigate.reweight.policy_gradient:POLICY_GRADIENT",
    "evenhand.mitigate.repair.mitigator:REPAIR",
]
MITIGATORS: list[Mitigator] = [import_object(path) for path in _MITIGATORS]


@dataclass(frozen=True)
class Search:
    """`tried` starts with the baseline."""

    problem: Problem
    validation: Validation
    tried: list[Candidate]
    choice: Choice

    @property
    def chosen(self) -> Proposal:
        return self.choice.chosen.proposal

    @property
    def delivered(self) -> Delivered:
        return "baseline" if self.choice.chosen is self.tried[0] else self.chosen.kind

    @property
    def weights(self) -> np.ndarray:
        """The cell weights that the chosen model was trained under."""
        return self.problem.fitter.uniform if self.chosen.weights is None else self.chosen.weights

    def records(self) -> list[Tried]:
        chosen = self.choice.chosen
        return [
            {**self.validation.record(one), "chosen": one is chosen, "fate": self.choice.fate_of(one)}
            for one in distinct(self.tried, chosen)
        ]


def search(problem: Problem, held_out: Rows | None, mitigators: Sequence[Mitigator] = MITIGATORS) -> Search:
    """Fit the baseline, let each mitigator propose models, measure them all on the `held_out` rows, and choose."""
    settings = problem.settings
    validation = Validation(problem, held_out)
    baseline = validation.measure_baseline()
    yardsticks = try_mitigators([one for one in mitigators if one.is_yardstick], problem, validation, baseline)
    contenders = [one for one in mitigators if not one.is_yardstick]
    tried = [baseline, *yardsticks]

    if problem.requirements is not None:
        tried += _try_to_pass(contenders, problem, validation, baseline)
        if any(one.harm and one.proposal.aimed for one in tried) and not has_a_pass(tried, problem):
            tried += _try_to_pass(contenders, replace(problem, is_guarded=True), validation, baseline)
        choice = choose_for_requirements(tried, problem)
    elif settings.tolerance is None:
        proposed = try_mitigators(contenders, problem, validation, baseline)
        tried += proposed
        choice = choose_for_weight(baseline, proposed, settings.fairness_weight, validation)
    else:
        tolerance = Tolerance(settings.tolerance, settings.margin)
        validation.add_errors(tried)
        if not tolerance.is_met_by(baseline):
            proposed = try_mitigators(contenders, problem, validation, baseline)
            validation.add_errors(proposed)
            tried += proposed
        choice = choose_for_tolerance(tried, tolerance, settings.max_loss, validation.objective)
    return Search(problem, validation, tried, with_caveats(choice, baseline, validation))


def _try_to_pass(
    mitigators: Iterable[Mitigator], problem: Problem, validation: Validation, baseline: Candidate
) -> list[Candidate]:
    """Each mitigator proposes ever more cautious models, until one is likely to pass or does harm."""
    margin = problem.settings.margin
    is_reached = outlook(problem.compared, margin).shortfall <= REACHED
    baseline.proposal = replace(baseline.proposal, aimed=Aimed(margin, is_reached))
    if should_pass(baseline, margin):
        return []
    # With too few rows, more caution would only chase the validation rows' noise.
    is_out_of_reach = problem.too_few_rows is not None
    tried = []
    for mitigator in mitigators:
        for proposal in mitigator.propose(problem, baseline):
            tried.append(
                replace(validation.measure(mitigator.method, proposal, baseline), is_guarded=problem.is_guarded)
            )
            is_affordable = not (proposal.aimed and proposal.aimed.is_too_costly)
            if tried[-1].harm or (is_affordable and (is_out_of_reach or should_pass(tried[-1], margin))):
                break
    return tried


def try_mitigators(
    mitigators: Iterable[Mitigator], problem: Problem, validation: Validation, baseline: Candidate
) -> list[Candidate]:
    return [
        validation.measure(mitigator.method, proposal, baseline)
        for mitigator in mitigators
        for proposal in mitigator.propose(problem, baseline)
    ]
