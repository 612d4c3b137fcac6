"""fairlearn's two mitigators, measured like our own alternatives."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.utils.validation import has_fit_parameter

from evenhand.core.progress import show_notes
from evenhand.tabular.alternatives import Bench, predictions_on
from evenhand.tabular.headline import DIGITS, measure_headline
from evenhand.tabular.rows import Rows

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
        return mitigator.fit(train.features, train.label.astype(int), sensitive_features=train.slice)


def mixture_chance(mitigator: Any, features: Any) -> np.ndarray:
    """Each row's chance of being selected. Judging by it spares the peer the noise of its own draws."""
    used = mitigator.weights_[mitigator.weights_ > 0]
    return (used.to_numpy() @ [mitigator.predictors_[index].predict(features) for index in used.index]).clip(0, 1)


def peer_records(bench: Bench) -> Iterator[dict[str, Any]]:
    """Neither peer gives a score, so for a ranking objective they are trained for the two usual criteria."""
    estimator, train, rows, name = (bench.trainer.estimator, bench.trainer.rows, bench.rows, bench.objective.name)

    def record(method: str, chance: np.ndarray, uses_attribute: bool) -> dict[str, Any]:
        gap = round(float(bench.judge.of_decisions(chance[None])[1][0]), DIGITS) if name in CONSTRAINTS else None
        facts = {"method": method, "gap": gap, "randomised": True, "uses_attribute": uses_attribute}
        return facts | measure_headline(predictions_on(rows, None, chance))

    for criterion in [name] if name in CONSTRAINTS else ["demographic_parity", "equalised_odds"]:
        if has_fit_parameter(estimator, "sample_weight"):
            for bound in BOUNDS:
                chance = mixture_chance(exponentiated_gradient(estimator, train, criterion, bound), rows.features)
                yield record("ExponentiatedGradient", chance, False) | {"setting": f"{criterion}, bound {bound}"}
        else:
            show_notes(["ExponentiatedGradient is left out: the model takes no sample weights."])
        if not train.cell_totals().all():
            show_notes(["ThresholdOptimizer is left out: it needs both labels in every slice."])
            continue
        optimizer = ThresholdOptimizer(
            estimator=bench.baseline.model, constraints=CONSTRAINTS[criterion][1], prefit=True
        ).fit(train.features, train.label.astype(int), sensitive_features=train.slice)
        chance = optimizer._pmf_predict(rows.features, sensitive_features=rows.slice)[:, 1]
        yield record("ThresholdOptimizer", chance, True) | {"setting": criterion}
