"""What a repair does to a predicted number. Stored models hold both classes, so their fields must stay as they are."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from evenhand.core.errors import InputError
from evenhand.mitigate.repair.correction import Guesser


@dataclass(frozen=True)
class Shift:
    """Each slice has a curve, which is added to a prediction as far as its row belongs to that slice.

    Attributes:
        knots: For each slice, the rising predictions at which its curve bends. Beyond them it is level.
        amounts: The curve at those knots.
        guesser: It guesses the membership. None is told it.
        centre: With `spread`, it standardises the prediction, which the guesser sees beside the features.
        is_floored: Whether nothing is shifted below zero, where no outcome was.
    """

    knots: list[np.ndarray]
    amounts: list[np.ndarray]
    guesser: Guesser | None
    centre: float
    spread: float
    is_floored: bool

    @property
    def uses_attribute(self) -> bool:
        return self.guesser is None

    @property
    def is_active(self) -> bool:
        return any(one.any() for one in self.amounts)

    def toward(self, other: Self | None, part: float) -> Self:
        """This part of the way to another with the same knots, or to no shift at all."""
        ends = [0 * one for one in self.amounts] if other is None else other.amounts
        return replace(self, amounts=[one + part * (end - one) for one, end in zip(self.amounts, ends, strict=True)])

    def apply(self, own: np.ndarray, inputs: Any) -> np.ndarray:
        """`inputs` are the features to guess the slices from, or else each row's membership of each slice."""
        return self.with_membership(own, self.membership(own, inputs)) if self.is_active else own

    def membership(self, own: np.ndarray, inputs: Any) -> np.ndarray:
        standard = ((own - self.centre) / self.spread)[:, None]
        return inputs if self.guesser is None else self.guesser.membership(inputs, standard)

    def with_membership(self, own: np.ndarray, membership: np.ndarray) -> np.ndarray:
        curves = zip(membership.T, self.knots, self.amounts, strict=True)
        shifted = own + sum(share * np.interp(own, knots, amounts) for share, knots, amounts in curves)
        return np.maximum(shifted, np.minimum(own, 0)) if self.is_floored else shifted


class RepairedAmounts(RegressorMixin, BaseEstimator):
    """A fitted regressor, with a `shift` that guesses the slices from the same matrix.

    Without an `estimator`, the matrix has the model's predictions, then the features, then any membership of `slices`.
    """

    def __init__(self, estimator: Any, shift: Shift | None, slices: int = 0) -> None:
        self.estimator = estimator
        self.shift = shift
        self.slices = slices

    def fit(self, X: Any, y: Any = None) -> Self:
        raise InputError("a repaired model can't be fitted again. Run `evenhand repair` or `rl-train`.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def parts(self, X: Any) -> tuple[np.ndarray, Any]:
        """The model's own predictions, and what the shift takes."""
        if self.estimator is not None:
            return np.ravel(self.estimator.predict(X)).astype(float), X
        return X[:, 0], X[:, -self.slices :] if self.slices else X[:, 1:]

    def predict(self, X: Any) -> np.ndarray:
        own, inputs = self.parts(X)
        if np.isnan(own).any():
            raise InputError("every row needs its score, and some have none.")
        return own if self.shift is None else self.shift.apply(own, inputs)
