"""The supervised models behind the recommender: rewards, propensities and group membership."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from evenhand.core import storage
from evenhand.core.model_store import dump_estimator
from evenhand.data.features import fit_encoder
from evenhand.data.split import fold_rows
from evenhand.recommend.dataset import OfferData, logged_actions
from evenhand.recommend.settings import RewardModelSettings
from evenhand.recommend.world import ENCODER_FILE, World

FOLDS = 5
# Each fold's model is a little different, and PPO would learn those differences. More folds make them smaller.
REWARD_FOLDS = 25
PENALTIES = (1e4, 1e3, 1e2, 10.0, 1.0, 0.1)
BOOSTING = {"max_iter": 150, "learning_rate": 0.05, "max_depth": 4, "early_stopping": False, "random_state": 0}

# Given a penalty, the rows to fit on and the rows to predict.
FitAndPredict = Callable[[float, np.ndarray, np.ndarray], np.ndarray]


class CrossFitter:
    def __init__(self, is_train: np.ndarray, units: np.ndarray, seed: int, folds: int = FOLDS) -> None:
        self.with_folds = partial(CrossFitter, is_train, units, seed)
        self.train = np.flatnonzero(is_train)
        self.rest = np.flatnonzero(~is_train)
        self._fold = fold_rows(units[self.train], folds, seed)

    def predict(
        self, learner: FitAndPredict, loss: Callable[[np.ndarray], float], penalties: tuple[float, ...] = PENALTIES
    ) -> tuple[np.ndarray, float]:
        """Predictions for all rows, and their penalty, which is relaxed while the out-of-fold loss falls."""
        best: tuple[float, float, np.ndarray] | None = None
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for penalty in penalties:
                held_out = self._out_of_fold(learner, penalty)
                if best and loss(held_out) >= best[0]:
                    break
                best = loss(held_out), penalty, held_out
            assert best is not None
            _, penalty, held_out = best
            rest = learner(penalty, self.train, self.rest) if len(self.rest) else held_out[:0]
        return np.concatenate([held_out, rest])[np.argsort(np.concatenate([self.train, self.rest]))], penalty

    def _out_of_fold(self, learner: FitAndPredict, penalty: float) -> np.ndarray:
        folds = [self._fold == fold for fold in np.unique(self._fold)]
        parts = [learner(penalty, self.train[~fold], self.train[fold]) for fold in folds]
        return np.concatenate(parts)[np.argsort(np.concatenate([np.flatnonzero(fold) for fold in folds]))]


def class_chances(
    fitter: CrossFitter,
    inputs: np.ndarray,
    target: np.ndarray,
    classes: int,
    boosting: bool = False,
    rules: bool = False,
) -> np.ndarray:
    """`rules` adds a small tree's leaves to the inputs: logs often follow rules such as "never to new customers"."""

    def learner(penalty: float, fit: np.ndarray, predict: np.ndarray) -> np.ndarray:
        chances = np.zeros((len(predict), classes))
        seen = np.unique(target[fit])
        features = inputs
        if rules:
            tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=12, min_samples_leaf=50, random_state=0)
            leaf = tree.fit(inputs[fit], target[fit]).apply(inputs)
            features = np.hstack([inputs, 3.0 * (leaf[:, None] == np.unique(leaf))])
        model: Any = (
            HistGradientBoostingClassifier(**BOOSTING) if boosting else LogisticRegression(C=1 / penalty, tol=1e-3)
        )
        if len(seen) > 1:
            chances[:, seen] = model.fit(features[fit], target[fit]).predict_proba(features[predict])
        else:
            chances[:, seen] = 1
        return chances

    def loss(chances: np.ndarray) -> float:
        return -np.log(chances[np.arange(len(chances)), target[fitter.train]] + 1e-6).mean()

    return fitter.predict(learner, loss, PENALTIES[:1] if boosting else PENALTIES)[0]


def expected_rewards(
    fitter: CrossFitter, contexts: np.ndarray, action: np.ndarray, reward: np.ndarray, actions: int, boosting: bool
) -> np.ndarray:
    """What the context does for any action, plus a correction for each action that is shrunk toward none."""

    def squared_error(target: np.ndarray) -> Callable[[np.ndarray], float]:
        rows = np.arange(len(fitter.train))
        return lambda table: np.mean((table[rows, action[fitter.train] % table.shape[1]] - target[fitter.train]) ** 2)

    def shared(penalty: float, fit: np.ndarray, predict: np.ndarray) -> np.ndarray:
        return Ridge(penalty).fit(contexts[fit], reward[fit]).predict(contexts[predict])[:, None]

    _, common_penalty = fitter.predict(shared, squared_error(reward))

    def by_action(penalty: float, fit: np.ndarray, predict: np.ndarray) -> np.ndarray:
        base = Ridge(common_penalty).fit(contexts[fit], reward[fit])
        table = np.repeat(base.predict(contexts[predict])[:, None], actions, axis=1)
        for one in np.unique(action[fit]):
            rows = fit[action[fit] == one]
            model = HistGradientBoostingRegressor(**BOOSTING) if boosting and len(rows) > 1 else Ridge(penalty)
            model.fit(contexts[rows], reward[rows] - base.predict(contexts[rows]))
            table[:, one] += model.predict(contexts[predict])
        return table

    table, penalty = fitter.predict(by_action, squared_error(reward), PENALTIES[:1] if boosting else PENALTIES)
    if not boosting:
        table, _ = fitter.with_folds(REWARD_FOLDS).predict(by_action, squared_error(reward), (penalty,))
    return table.clip(reward[fitter.train].min(), reward[fitter.train].max())


@threadpool_limits.wrap(1)
def estimate_world(dataset: OfferData, settings: RewardModelSettings, seed: int) -> tuple[World, Any]:
    """The estimates, and the fitted encoder. Only propensities use the sensitive attributes, as the log may have."""
    is_train = dataset.mask("train")
    boosting = settings.kind == "boosting"
    encoder = fit_encoder(dataset.features[is_train])
    contexts = encoder.transform(dataset.features)
    fitter = CrossFitter(is_train, dataset.units, seed)
    action = logged_actions(dataset)
    actions = len(dataset.about["actions"])
    slices, names = dataset.slices()
    if dataset.about["kind"] == "choices":
        rewards = propensities = class_chances(fitter, contexts, action, actions, boosting)
        supported = np.ones_like(rewards, dtype=bool)
    else:
        rewards = expected_rewards(fitter, contexts, action, dataset.outcomes["reward"].to_numpy(), actions, boosting)
        with_groups = np.hstack([contexts, np.eye(len(names))[slices]])
        propensities = class_chances(fitter, with_groups, action, actions, boosting, rules=not boosting)
        supported = propensities >= np.minimum(settings.min_propensity, propensities.max(axis=1, keepdims=True))
    membership = class_chances(fitter, contexts, slices, len(names))
    return World(contexts.astype(np.float32), rewards, propensities, supported, slices, membership), encoder


def store_world(dataset: OfferData, settings: RewardModelSettings, seed: int, folder: Path) -> None:
    world, encoder = estimate_world(dataset, settings, seed)
    world.save(folder)
    storage.write_bytes(folder / ENCODER_FILE, dump_estimator(encoder))
