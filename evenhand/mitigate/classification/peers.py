"""fairlearn's two mitigators, measured like our own alternatives."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.utils.validation import has_fit_parameter

from evenhand.core.console import show_notes
from evenhand.core.results import DIGITS
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import models as notices
from evenhand.mitigate.classification.figures import measure_headline
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.problem import Candidate
from evenhand.mitigate.results import Tried
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.rows import Rows
from evenhand.mitigate.validation import Validation

BOUNDS = (0.01, 0.05)
CONSTRAINTS = {
    "demographic_parity": (reductions.DemographicParity, "demographic_parity"),
    "equal_opportunity": (reductions.TruePositiveRateParity, "true_positive_rate_parity"),
    "equalised_odds": (reductions.EqualizedOdds, "equalized_odds"),
}


def exponentiated_gradient(estimator: Any, train: Rows, criterion: str, bound: float) -> Any:
    constraint = CONSTRAINTS[criterion][0](difference_bound=bound)
    mitigator = reductions.ExponentiatedGradient(estimator, constraint)
    # fairlearn's use of pandas draws hundreds of deprecation warnings that no user can act on.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return mitigator.fit(train.features, train.outcome.astype(int), sensitive_features=train.slice)


def mixture_chance(mitigator: Any, features: Any) -> np.ndarray:
    """Each row's chance of being selected. Judging by it spares the peer the noise of its own draws."""
    used = mitigator.weights_[mitigator.weights_ > 0]
    return (used.to_numpy() @ [mitigator.predictors_[index].predict(features) for index in used.index]).clip(0, 1)


def peer_records(
    fitter: Fitter, objective: ClassifierObjective, validation: Validation, baseline: Candidate
) -> Iterator[Tried]:
    """They decide at random, so they are shown and never delivered.

    Neither gives a score, so for a ranking objective they are trained for the two usual criteria.
    """
    train = fitter.rows
    rows = validation.rows
    trade_off = objective.trade_off(rows, as_reward=False, counted=validation.counted)

    def record(method: str, setting: str, chance: np.ndarray, *, uses_attribute: bool) -> Tried:
        gap = None
        if objective.name in CONSTRAINTS:
            gap = round(float(trade_off.of_decisions(chance[None])[0, 1]), DIGITS)
        figures = measure_headline(rows.entries(None, chance), AuditSpec(min_size=validation.min_size))
        return Tried(method=method, gap=gap, randomised=True, uses_attribute=uses_attribute, **figures, setting=setting)

    for criterion in [objective.name] if objective.name in CONSTRAINTS else ["demographic_parity", "equalised_odds"]:
        if has_fit_parameter(fitter.estimator, "sample_weight"):
            for bound in BOUNDS:
                mitigator = exponentiated_gradient(fitter.estimator, train, criterion, bound)
                chance = mixture_chance(mitigator, rows.features)
                yield record("ExponentiatedGradient", f"{criterion}, bound {bound}", chance, uses_attribute=False)
        else:
            show_notes([notices.peer_left_out("ExponentiatedGradient", "the model takes no sample weights")])
        if not fitter.sizes.weight.all():
            show_notes([notices.peer_left_out("ThresholdOptimizer", "it needs both labels in every slice")])
            continue
        constraint = CONSTRAINTS[criterion][1]
        optimizer = ThresholdOptimizer(estimator=baseline.proposal.model, constraints=constraint, prefit=True)
        optimizer.fit(train.features, train.outcome.astype(int), sensitive_features=train.slice)
        chance = optimizer._pmf_predict(rows.features, sensitive_features=rows.slice)[:, 1]
        yield record("ThresholdOptimizer", criterion, chance, uses_attribute=True)
