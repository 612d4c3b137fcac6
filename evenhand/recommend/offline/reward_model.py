"""Each item's expected reward for each person, by cross-fitted linear models."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

from evenhand.data.splits import fold_rows

FOLDS = 5
CLASSIFIER_PENALTIES = (1e4, 1e3, 1e2, 10.0, 1.0, 0.1)

PENALTIES = (1e7, 1e5, 1e4, 3e3, 1e3, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1)
# The work grows with the items times the cube of the features, and with the square of the shared coefficients.
MOST_WORK, MOST_SHARED = 4e8, 1_200

# Given a penalty, the rows to fit on and the rows to predict.
FitAndPredict = Callable[[float, np.ndarray, np.ndarray], np.ndarray]


class CrossFitter:
    """Predicts the training rows by models that did not see them, with the rows of one person in one fold."""

    def __init__(self, is_train: np.ndarray, units: np.ndarray, seed: int) -> None:
        self.train = np.flatnonzero(is_train)
        self.rest = np.flatnonzero(~is_train)
        fold = fold_rows(units[self.train], FOLDS, seed)
        self.folds = [self.train[fold == one] for one in np.unique(fold)]

    def among(self, is_kept: np.ndarray) -> Self:
        """With only these of the training rows."""
        kept = copy(self)
        kept.train, kept.folds = self.train[is_kept[self.train]], [fold[is_kept[fold]] for fold in self.folds]
        return kept

    def predict(
        self,
        learner: FitAndPredict,
        loss: Callable[[np.ndarray], float],
        penalties: tuple[float, ...] = CLASSIFIER_PENALTIES,
    ) -> tuple[np.ndarray, float]:
        """Predictions for all rows, and their penalty, which is relaxed while the out-of-fold loss falls."""
        best: tuple[float, float, np.ndarray] | None = None
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for penalty in penalties:
                held_out = self.out_of_fold(partial(learner, penalty))
                if best and loss(held_out) >= best[0]:
                    break
                best = loss(held_out), penalty, held_out
            assert best is not None
            _, penalty, held_out = best
            rest = learner(penalty, self.train, self.rest) if len(self.rest) else held_out[:0]
        return _in_order([held_out, rest], [self.train, self.rest]), penalty

    def out_of_fold(self, learner: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """For the training rows. `learner` takes the rows to fit on and the rows to predict."""
        return _in_order([learner(np.setdiff1d(self.train, fold), fold) for fold in self.folds], self.folds)


def _in_order(parts: list[np.ndarray], rows: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts)[np.argsort(np.concatenate(rows))]


class Penalties(NamedTuple):
    """On the slopes that all items share, and on the levels and slopes of traits and of single items."""

    common: float = PENALTIES[0]
    trait_level: float = PENALTIES[0]
    trait_slope: float = PENALTIES[0]
    item_level: float = PENALTIES[0]
    item_slope: float = PENALTIES[0]


@dataclass(frozen=True)
class _Sums:
    """All that least squares needs of each item's rows: X'X and X'y."""

    gram: np.ndarray
    moment: np.ndarray

    def __sub__(self, other: Self) -> "_Sums":
        return _Sums(self.gram - other.gram, self.moment - other.moment)

    def squared_error(self, coefficients: np.ndarray) -> float:
        """Less that of predicting 0."""
        return float((coefficients * ((self.gram @ coefficients[..., None])[..., 0] - 2 * self.moment)).sum())


class _Solver:
    """Ridge regression on all parts at once. The items' own are eliminated first, which leaves one small system."""

    def __init__(self, sums: _Sums, traits: np.ndarray, item_level: float, item_slope: float) -> None:
        items, width = sums.moment.shape
        self._traits = traits
        self._own_penalty = np.r_[item_level, np.full(width - 1, item_slope)]
        # Given the shared coefficients s, an item's own are `_own` less `_absorbed` times s.
        both = np.concatenate([sums.gram, sums.moment[..., None]], axis=2)
        solved = np.linalg.solve(sums.gram + np.diag(self._own_penalty), both)
        self._absorbed, self._own = solved[..., :-1], solved[..., -1]

        left_over = self._own_penalty[:, None] * self._absorbed
        pairs = (traits[:, :, None] * traits[:, None]).reshape(items, -1)
        count = traits.shape[1]
        system = (pairs.T @ left_over.reshape(items, -1)).reshape(count, count, width, width)
        self._system = system.transpose(0, 2, 1, 3).reshape(count * width, -1)
        self._target = (traits.T @ (self._own_penalty * self._own)).ravel()

    def coefficients(self, penalties: Penalties) -> np.ndarray:
        shrinking = np.full((self._traits.shape[1], len(self._own_penalty)), penalties.trait_slope)
        shrinking[:, 0] = penalties.trait_level
        shrinking[0] = penalties.common
        shrinking[0, 0] = 1e-6
        solution = linalg.lu_solve(linalg.lu_factor(self._system + np.diag(shrinking.ravel())), self._target)
        shared = self._traits @ solution.reshape(shrinking.shape)
        return shared + self._own - (self._absorbed @ shared[..., None])[..., 0]


class LinearRewards:
    """A linear model in which rare items borrow from the others. Its penalties are chosen on the fitter's folds.

    An item's coefficients are those common to all items, plus what its traits predict, plus its own. Each part is
    shrunk toward 0 as far as cross-validation asks. So an item with few rows is taken to behave like the items that it
    resembles, and a log without any signal gives every item the same reward.
    """

    def __init__(
        self, fitter: CrossFitter, contexts: np.ndarray, action: np.ndarray, reward: np.ndarray, traits: np.ndarray
    ) -> None:
        self._design = _design(contexts, fitter.train, most_columns=int((MOST_WORK / len(traits)) ** (1 / 3)))
        self._traits = _with_ones(traits)[:, : max(MOST_SHARED // self._design.shape[1], 1)]
        self._action = action
        self._mean = float(reward[fitter.train].mean())
        self._reward = reward - self._mean
        self.penalties = self._cross_validated(fitter)

    def fit(self, rows: np.ndarray) -> np.ndarray:
        """Each item's coefficients, from these rows."""
        return self._solver(self._sums(rows), self.penalties).coefficients(self.penalties)

    def predict(self, coefficients: np.ndarray, rows: np.ndarray, dtype: type = float) -> np.ndarray:
        """A table by row and item."""
        table = self._design[rows].astype(dtype) @ coefficients.T.astype(dtype)
        table += self._mean
        return table

    def residuals(self, coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._reward[rows] - (self._design[rows] * coefficients[self._action[rows]]).sum(axis=1)

    def _solver(self, sums: _Sums, penalties: Penalties) -> _Solver:
        return _Solver(sums, self._traits, penalties.item_level, penalties.item_slope)

    def _sums(self, rows: np.ndarray) -> _Sums:
        counts = np.bincount(self._action[rows], minlength=len(self._traits))
        by_item = np.split(rows[np.argsort(self._action[rows], kind="stable")], counts.cumsum()[:-1])
        grams, moments = [], []
        for own in by_item:
            design = self._design[own]
            grams.append(design.T @ design)
            moments.append(design.T @ self._reward[own])
        return _Sums(np.array(grams), np.array(moments))

    def _cross_validated(self, fitter: CrossFitter) -> Penalties:
        """Each in turn is relaxed while the held-out error falls. The shared parts come first, to take most."""
        whole, held_out = self._sums(fitter.train), [self._sums(fold) for fold in fitter.folds]
        best = Penalties()

        def solvers(penalties: Penalties) -> list[_Solver]:
            return [self._solver(whole - fold, penalties) for fold in held_out]

        def error(penalties: Penalties, of_folds: list[_Solver]) -> float:
            pairs = zip(held_out, of_folds, strict=True)
            return sum(fold.squared_error(solver.coefficients(penalties)) for fold, solver in pairs)

        without_own = solvers(best)
        least = error(best, without_own)
        for name in Penalties._fields:
            if name.startswith("trait") and self._traits.shape[1] == 1:
                continue
            for penalty in PENALTIES[1:]:
                tried = best._replace(**{name: penalty})
                found = error(tried, solvers(tried) if name.startswith("item") else without_own)
                if found >= least:
                    break
                best, least = tried, found
        return best


def _with_ones(columns: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(columns)), columns])


def _design(contexts: np.ndarray, train: np.ndarray, most_columns: int) -> np.ndarray:
    """Centred, and cut to the principal components if there are too many."""
    centred = contexts - contexts[train].mean(axis=0)
    if centred.shape[1] > most_columns:
        _, axes = np.linalg.eigh(centred[train].T @ centred[train])
        centred = centred @ axes[:, -most_columns:]
    return _with_ones(centred)
