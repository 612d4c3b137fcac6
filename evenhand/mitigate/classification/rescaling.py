"""Keeping a model's probabilities true on average, without changing whom it selects or how it ranks people.

Weights and corrections move decisions by moving scores, which then no longer mean what they say. Stored models hold a
`Rescaling` and an `Adjusted`, so their fields must stay as they are.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import optimize, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from evenhand.core.errors import InputError
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.mitigate.classification.loss import is_plain_logistic, positive_chance

if TYPE_CHECKING:
    from evenhand.mitigate.repair.correction import Correction


# A mean probability that is this near the real rate is left alone. The rest of 0.01 is for the noise of new rows.
NEAR_ENOUGH = 0.003
# Weights for a ranking objective keep each class's total, and so seldom need rescaling.
NEAR_ENOUGH_FOR_RANKING = 0.008
LEAST_SLOPE, MOST_SLOPE = 0.02, 10.0
# One slope for all rows is taken only if it is no further from 1 than this factor.
MILD = 2.0
SURE = 1e-15


def log_odds_of(chance: np.ndarray | float) -> np.ndarray:
    return special.logit(np.clip(chance, SURE, 1 - SURE))


@dataclass(frozen=True)
class Rescaling:
    """The probability `pivot` becomes `level`, and distances from it in log-odds are multiplied by a slope."""

    pivot: float
    level: float
    slope_below: float
    slope_above: float

    def apply(self, chance: np.ndarray) -> np.ndarray:
        is_above = chance >= self.pivot
        distance = log_odds_of(chance) - log_odds_of(self.pivot)
        slope = np.where(is_above, self.slope_above, self.slope_below)
        rescaled = special.expit(log_odds_of(self.level) + slope * distance)
        # Rounding must not carry a row across the threshold.
        return np.where(is_above, rescaled.clip(min=self.level), rescaled.clip(max=np.nextafter(self.level, 0)))

    @property
    def is_straight(self) -> bool:
        return self.slope_below == self.slope_above


def fit_rescaling(
    chance: np.ndarray,
    label: np.ndarray,
    weight: np.ndarray,
    threshold: float | None,
    *,
    near_enough: float = NEAR_ENOUGH,
    prefer_straight: bool = False,
) -> Rescaling | None:
    """None where the mean is right already. Without a `threshold`, a quota decides, and any rising map will do."""
    if abs(np.average(chance - label, weights=weight)) <= near_enough:
        return None
    if threshold is None:
        return _platt(chance, label, weight)

    def solved(start: Rescaling, slopes: tuple[str, ...], rows: np.ndarray) -> Rescaling:
        """With these slopes set so that these rows' mean is right, or as near as it can be."""

        def with_slope(slope: float) -> Rescaling:
            return replace(start, **dict.fromkeys(slopes, slope))

        def excess(slope: float) -> float:
            return float(weight[rows] @ (with_slope(slope).apply(chance[rows]) - label[rows]))

        if excess(LEAST_SLOPE) * excess(MOST_SLOPE) >= 0:
            return with_slope(min(1.0, LEAST_SLOPE, MOST_SLOPE, key=lambda slope: abs(excess(slope))))
        return with_slope(optimize.brentq(excess, LEAST_SLOPE, MOST_SLOPE, xtol=1e-9))

    rescaling = Rescaling(threshold, threshold, 1.0, 1.0)
    everyone, selected = np.ones(len(chance), dtype=bool), chance >= threshold
    if prefer_straight:
        straight = solved(rescaling, ("slope_below", "slope_above"), everyone)
        if 1 / MILD <= straight.slope_above <= MILD and straight.slope_above != 1:
            return straight
    # The selected rows' mean is put right, and then everyone's. The last step acts only if a slope hit its limit.
    for slope, rows in (("slope_above", selected), ("slope_below", everyone), ("slope_above", everyone)):
        rescaling = solved(rescaling, (slope,), rows)
    return rescaling


def _platt(chance: np.ndarray, label: np.ndarray, weight: np.ndarray) -> Rescaling:
    logits = log_odds_of(chance)
    fitted = LogisticRegression(C=1e6).fit(logits[:, None], label, sample_weight=weight)
    slope = float(np.clip(fitted.coef_[0, 0], LEAST_SLOPE, MOST_SLOPE))
    pivot = float(np.average(logits, weights=weight))

    def excess(level: float) -> float:
        return float(weight @ (special.expit(level + slope * (logits - pivot)) - label))

    level = optimize.brentq(excess, -1000, 1000, xtol=1e-9)
    return Rescaling(float(special.expit(pivot)), float(special.expit(level)), slope, slope)


class Adjusted(ClassifierMixin, BaseEstimator):
    """A fitted classifier whose probabilities are corrected, rescaled or both.

    The `correction` guesses the slices from the same matrix that `estimator` takes. The `rescaling` comes last.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        correction: "Correction | None" = None,
        rescaling: Rescaling | None = None,
        positive: Any = 1,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> None:
        self.estimator = estimator
        self.correction = correction
        self.rescaling = rescaling
        self.positive = positive
        self.threshold = threshold

    def fit(self, X: Any, y: Any) -> Self:
        raise InputError("this model's scores were adjusted after its fit, so it can't be fitted again. Run rl-train.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        chance = self._chance(X)[:, None]
        return np.where(self.classes_ == self.positive, chance, 1 - chance)

    def decision_function(self, X: Any) -> np.ndarray:
        return log_odds_of(self.predict_proba(X)[:, 1])

    def predict(self, X: Any) -> np.ndarray:
        is_second = (self._chance(X) >= self.threshold) == (self.classes_[1] == self.positive)
        return self.classes_[is_second.astype(int)]

    def _chance(self, X: Any) -> np.ndarray:
        chance = positive_chance(self.estimator, X, self.positive)
        if self.correction is not None:
            chance = self.correction.apply(chance, X)
        return chance if self.rescaling is None else self.rescaling.apply(chance)


def rescaled(model: Any, rescaling: Rescaling, positive: Any, threshold: float) -> Any:
    """A logistic regression stays one where it can, and so needs no Evenhand to run."""
    if isinstance(model, Adjusted):
        return Adjusted(**model.get_params(deep=False) | {"rescaling": rescaling})
    if not (is_plain_logistic(model) and rescaling.is_straight):
        return Adjusted(model, rescaling=rescaling, positive=positive, threshold=threshold)
    slope = rescaling.slope_above
    shift = log_odds_of(rescaling.level) - slope * log_odds_of(rescaling.pivot)
    folded = deepcopy(model)
    folded.coef_ = slope * model.coef_
    folded.intercept_ = slope * model.intercept_ + (shift if model.classes_[1] == positive else -shift)
    return folded
