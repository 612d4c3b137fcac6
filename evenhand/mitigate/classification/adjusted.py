"""A fitted classifier whose probabilities are corrected, rescaled or both.

Stored models hold an `Adjusted`, so its module, name and fields must stay as they are.
"""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from evenhand.core.errors import InputError
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.mitigate.classification.loss import positive_chance
from evenhand.mitigate.classification.rescaling import Rescaling, log_odds_of
from evenhand.mitigate.repair.correction import Correction
from evenhand.mitigate.reweight.newton import is_plain_logistic


class Adjusted(ClassifierMixin, BaseEstimator):
    """The `correction` guesses the slices from the same matrix that `estimator` takes. The `rescaling` comes last."""

    def __init__(
        self,
        estimator: Any,
        *,
        correction: Correction | None = None,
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
