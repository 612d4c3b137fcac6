"""Four ways to learn one reward from groups of raters who may disagree, and each group's own model to hold them to.

Whatever is chosen here is chosen on folds of the training raters. The items are known only as rows of a design matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from evenhand.core.parallel import in_threads
from evenhand.raters.bradley_terry import BradleyTerry, Design, log_losses
from evenhand.raters.estimates import FEWEST_RATERS, ByRater, agreement
from evenhand.raters.feedback import Comparisons, Grouping
from evenhand.raters.settings import Method

FOLDS = 4
# With more distinct pairs than this, one fold shows enough.
MANY_QUESTIONS = 50_000
PENALTIES = 10.0 ** np.arange(3, -2.1, -0.5)
ROUNDS = 10
# Rounds without a gain, after which it stops.
PATIENCE = 3
# How far a group's weight moves in a round, in natural logarithms, if its shortfall is the worst by far.
PACE = 0.8
MOST_COMPONENTS = 4
EM_ROUNDS, EM_STARTS = 10, 3


class Group(NamedTuple):
    attribute: str
    name: str
    members: np.ndarray


def groups_of(groupings: Sequence[Grouping]) -> list[Group]:
    divided = [one for one in groupings if len(one.names) > 1]
    return [Group(one.title, name, one.codes == code) for one in divided for code, name in enumerate(one.names)]


class OwnModels(NamedTuple):
    """A group's coefficients from its answers `alone`, and its `own`: the better of those and some drawn toward all's.

    `half` is fitted as `own` is, on half of the group's raters.
    """

    alone: np.ndarray
    own: np.ndarray
    half: np.ndarray


class _Own(NamedTuple):
    """How a group's own model is best fitted, and its agreement out of fold."""

    alone: float
    drawn: float | None
    agreement: ByRater


class _Fold(NamedTuple):
    is_fitted: np.ndarray
    model: BradleyTerry
    held_out: Comparisons


@dataclass
class Learner:
    """`is_training` marks the raters to learn from. Groups may overlap, and need not cover everyone."""

    comparisons: Comparisons
    design: Design
    groups: Sequence[Group]
    is_training: np.ndarray
    seed: int = 0

    def coefficients(self, method: Method) -> np.ndarray:
        if method == "mixture":
            return self._mixture()
        weights = self.weights(method)
        return self._pooled if weights is None else self._all.fit(self._penalty, weights, start=self._pooled)

    def weights(self, method: Method) -> np.ndarray | None:
        """Of each rater's answers. None for a method that weighs them all alike."""
        shares = self.shares(method)
        return None if shares is None else self._weights(shares)

    def shares(self, method: Method) -> np.ndarray | None:
        """The part of the weight that goes to each of the `served` groups."""
        if method == "equal" and self.served:
            return np.full(len(self.served), 1 / len(self.served))
        return self._minimax if method == "minimax" and self.served else None

    @cached_property
    def served(self) -> list[Group]:
        """The groups that have enough training raters for a model of their own."""
        return [group for group in self.groups if (group.members & (self._answers > 0)).sum() >= FEWEST_RATERS]

    def own_models(self) -> list[tuple[Group, OwnModels]]:
        pooled, shuffled = self._pooled, np.random.default_rng([self.seed, 3]).permutation(len(self.is_training))

        def fitted(pair: tuple[Group, _Own]) -> tuple[Group, OwnModels]:
            group, tuned = pair
            members = shuffled[(group.members & (self._answers > 0))[shuffled]]
            whole, half = (self._model(np.isin(np.arange(len(shuffled)), one)) for one in (members, members[::2]))
            alone = whole.fit(tuned.alone)
            if tuned.drawn is None:
                return group, OwnModels(alone, alone, half.fit(tuned.alone))
            return group, OwnModels(alone, *(one.fit(tuned.drawn, prior=pooled) for one in (whole, half)))

        return in_threads(fitted, zip(self.served, self._own, strict=True), self._is_big)

    def out_of_fold(self) -> np.ndarray:
        """Each comparison's margin under a pooled model that has not seen its rater, as far as the folds reach."""
        margins = self.comparisons.margins(self.design @ self._pooled)
        for fold, fit in zip(self._folds, self._pooled_in_folds[2], strict=True):
            is_held = (self.is_training & ~fold.is_fitted)[self.comparisons.rater]
            margins[is_held] = fold.held_out.margins(self.design @ fit)
        return margins

    # Folds, and the pooled model

    @cached_property
    def _answers(self) -> np.ndarray:
        return np.bincount(self.comparisons.rater, minlength=len(self.is_training)) * self.is_training

    @property
    def _is_big(self) -> bool:
        return len(self.comparisons.questions.first) > MANY_QUESTIONS

    def _model(self, raters: np.ndarray) -> BradleyTerry:
        return BradleyTerry(self.comparisons, self.design, np.flatnonzero(raters[self.comparisons.rater]))

    @cached_property
    def _all(self) -> BradleyTerry:
        return self._model(self.is_training)

    @cached_property
    def _folds(self) -> list[_Fold]:
        """Raters are dealt out in the order of their groups, so that every fold has some of each."""
        shuffled = np.random.default_rng([self.seed, 1]).random(len(self.is_training))
        order = np.lexsort((shuffled, *(group.members for group in self.served), self._answers > 0))
        fold = np.argsort(order) % FOLDS
        folds = []
        for at in range(1 if self._is_big else FOLDS):
            is_fitted, is_held = (self.is_training & side for side in (fold != at, fold == at))
            folds.append(
                _Fold(is_fitted, self._model(is_fitted), self.comparisons.take(is_held[self.comparisons.rater]))
            )
        return folds

    def _out_of_fold(self, fits: Sequence[np.ndarray], held_out: Sequence[Comparisons] = ()) -> tuple[float, ByRater]:
        """The log loss and the agreement of one fit for each fold."""
        loss, means, counts = 0.0, np.zeros(len(self.is_training)), np.zeros(len(self.is_training), int)
        for fit, held in zip(fits, held_out or [fold.held_out for fold in self._folds], strict=True):
            margins = held.margins(self.design @ fit)
            agreed = agreement(held, margins, len(means))
            loss, means, counts = loss + log_losses(held, margins).sum(), means + agreed.means, counts + agreed.counts
        return loss, ByRater(means, counts)

    def _tuned(
        self,
        models: Sequence[BradleyTerry],
        held_out: Sequence[Comparisons],
        penalties: np.ndarray,
        priors: Sequence[np.ndarray | None],
    ) -> tuple[float, float, list[np.ndarray], ByRater]:
        """Ever smaller penalties are tried until the loss stops falling. Gives it, its penalty, fits and agreement."""
        best, starts = None, list(priors)
        for penalty in penalties:
            fits = [
                one.fit(penalty, start=at, prior=prior) for one, at, prior in zip(models, starts, priors, strict=True)
            ]
            loss, agreed = self._out_of_fold(fits, held_out)
            if best and loss >= best[0] * (1 - 1e-5):
                break
            best, starts = (loss, float(penalty), fits, agreed), list(fits)
        assert best is not None
        return best

    @cached_property
    def _pooled_in_folds(self) -> tuple[float, float, list[np.ndarray], ByRater]:
        models, held_out = [fold.model for fold in self._folds], [fold.held_out for fold in self._folds]
        return self._tuned(models, held_out, PENALTIES[2:], [None] * len(models))

    @property
    def _penalty(self) -> float:
        return self._pooled_in_folds[1]

    @cached_property
    def _pooled(self) -> np.ndarray:
        return self._all.fit(self._penalty, start=self._pooled_in_folds[2][0])

    # Each group's own model

    @cached_property
    def _own(self) -> list[_Own]:
        tune = partial(self._tune_own, self._pooled_in_folds[2])
        return in_threads(tune, [group.members for group in self.served], self._is_big)

    def _tune_own(self, pooled: list[np.ndarray], members: np.ndarray) -> _Own:
        """A small group's answers alone can make a worse model than the pooled one, and so hide its shortfall."""
        models = [self._model(members & fold.is_fitted) for fold in self._folds]
        held_out = [fold.held_out.take(members[fold.held_out.rater]) for fold in self._folds]
        around = self._penalty * 10.0 ** np.arange(1, -2.1, -1)
        alone = self._tuned(models, held_out, around, [None] * len(models))
        drawn = self._tuned(models, held_out, around, pooled)
        return _Own(alone[1], None, alone[3]) if alone[0] <= drawn[0] else _Own(alone[1], drawn[1], drawn[3])

    # The least worst shortfall

    def _weights(self, shares: np.ndarray) -> np.ndarray:
        """By rater. Each group's share is spread over its answers."""
        # Raters of groups that are too small count as they would if all were pooled.
        weights = ~np.any([group.members for group in self.served], axis=0) / self._answers.sum()
        for share, group in zip(shares, self.served, strict=True):
            weights[group.members] += share / self._answers[group.members].sum()
        return weights

    def _shortfalls(self, agreed: ByRater) -> tuple[np.ndarray, np.ndarray]:
        """Each served group's, out of fold, and its standard error."""
        found = [
            own.agreement.minus(agreed).among(one.members) for one, own in zip(self.served, self._own, strict=True)
        ]
        return np.nan_to_num([one.value for one in found]), np.nan_to_num([one.error for one in found])

    @cached_property
    def _minimax(self) -> np.ndarray | None:
        """Multiplicative weights: from equal ones on, weight moves to the groups that fall furthest short.

        Shortfalls are noisy, so it stays pooled unless some group's is more than chance and weights help by more than a
        standard error, and it stays equal unless other weights help by two.
        """
        _, _, fits, agreed = self._pooled_in_folds
        shortfalls, errors = self._shortfalls(agreed)
        if not (shortfalls > special.ndtri(1 - 0.1 / len(shortfalls)) * errors).any():
            return None
        path: list[tuple[np.ndarray | None, float, float]] = [(None, shortfalls.max(), errors[shortfalls.argmax()])]
        shares, pace, lead = np.full(len(shortfalls), 1 / len(shortfalls)), PACE, None
        for _ in range(ROUNDS):
            weights = self._weights(shares)
            fits = [
                fold.model.fit(self._penalty, weights, start=at) for fold, at in zip(self._folds, fits, strict=True)
            ]
            shortfalls, errors = self._shortfalls(self._out_of_fold(fits)[1])
            path.append((shares, shortfalls.max(), errors[shortfalls.argmax()]))
            if np.argmin([worst for _, worst, _ in path[1:]]) < len(path) - 1 - PATIENCE:
                break
            # Each time that another group has become the worst off, the balance has been overstepped.
            pace *= 1 if lead in (None, shortfalls.argmax()) else 0.7
            lead = shortfalls.argmax()
            shares = shares * np.exp(pace * shortfalls.clip(0) / max(shortfalls.max(), 1e-9))
            shares /= shares.sum()
        _, least, error = min(path, key=lambda point: point[1])
        (_, pooled, _), (equal, at_equal, _) = path[:2]
        if pooled > least + error and at_equal < min(pooled, least + 2 * max(point[2] for point in path)):
            return equal
        return next(shares for shares, worst, _ in path if worst <= least + error)

    # MaxMin-RLHF (Chakraborty and others 2024)

    def _mixture(self) -> np.ndarray:
        """Raters are clustered by their answers alone, with a reward for each cluster (hard EM).

        The policy that does best for the worst-off cluster, under a KL penalty toward even chances, is the softmax of
        one blend of those rewards. That blend is the model.
        """
        starts = range(1 if self._is_big else EM_STARTS)
        _, parts = min(map(self._components, starts), key=lambda found: found[0])
        rewards = np.column_stack([self.design @ part for part in parts])
        # On their own scales, the cluster with the faintest tastes would always be the worst off.
        spreads = rewards.std(axis=0).clip(1e-9)
        rewards = (rewards - rewards.mean(axis=0)) / spreads
        blend = optimize.minimize(
            lambda shares: (special.logsumexp(rewards @ shares), special.softmax(rewards @ shares) @ rewards),
            np.full(len(parts), 1 / len(parts)),
            jac=True,
            method="SLSQP",
            bounds=optimize.Bounds(0, 1),
            constraints=optimize.LinearConstraint(np.ones(len(parts)), 1, 1),
        ).x
        return spreads.mean() * (blend / spreads) @ np.array(parts)

    def _components(self, start: int) -> tuple[float, list[np.ndarray]]:
        """The loss with each rater in the cluster that suits them, and the clusters' coefficients."""

        def refit(cluster: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            return self._model(cluster[0]).fit(self._penalty, start=cluster[1])

        raters, count = len(self.is_training), int(np.clip(len(self.served), 2, MOST_COMPONENTS))
        train = self.comparisons.take(self.is_training[self.comparisons.rater])
        cluster = np.random.default_rng([self.seed, 2, start]).integers(count, size=raters)
        parts = [self._pooled] * count
        for _ in range(EM_ROUNDS):
            members = [self.is_training & (cluster == at) for at in range(count)]
            parts = in_threads(refit, zip(members, parts, strict=True), self._is_big)
            losses = [
                np.bincount(train.rater, log_losses(train, train.margins(self.design @ one)), raters) for one in parts
            ]
            before, cluster = cluster, np.argmin(losses, axis=0)
            if np.mean((before != cluster)[self._answers > 0]) < 0.01:
                break
        return np.min(losses, axis=0).sum(), [
            part for part, one in zip(parts, members, strict=True) if self._answers[one].any()
        ]
