"""The supervised models behind the recommender: rewards, propensities and group membership."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from evenhand.core import storage
from evenhand.core.model_store import dump_estimator
from evenhand.data.features.encoder import fit_encoder
from evenhand.recommend.dataset import (
    OfferData,
    already_had,
    had_in_the_end,
    item_traits,
    logged_actions,
    person_weights,
)
from evenhand.recommend.offers import as_served, for_catalogue
from evenhand.recommend.offline.estimates import ENCODER_FILE, RowEstimates, stakes
from evenhand.recommend.offline.reward_model import CLASSIFIER_PENALTIES, CrossFitter, LinearRewards
from evenhand.recommend.offline.value import Valuer
from evenhand.recommend.settings import RewardModelSettings

BOOSTING = {"max_iter": 150, "learning_rate": 0.05, "max_depth": 4, "early_stopping": False, "random_state": 0}
# Beyond this many items, a model for each would take too long.
MANY_ITEMS = 50
MOST_CLASSIFIED_ROWS = 40_000
FEWEST_FOR_TREES = 40

# The weights to try for the KL penalty toward the logged policy, in units of the stakes.
PULLS = (0.0, 0.1, 0.25, 0.5, 1.0, 2.0)
# Under this pull the policy is all but the logged one.
NOTHING_LEARNED = 20.0
LEAST_TEMPERATURE = 0.02
# Lower bounds this near the best are as good, and then the least pull is taken.
NEARLY = 0.8


def store_estimates(dataset: OfferData, settings: RewardModelSettings, seed: int, folder: Path) -> None:
    estimates, encoder = fit_estimates(dataset, settings, seed)
    estimates.save(folder)
    storage.write_bytes(folder / ENCODER_FILE, dump_estimator(encoder))


@threadpool_limits.wrap(1)
def fit_estimates(dataset: OfferData, settings: RewardModelSettings, seed: int) -> tuple[RowEstimates, Any]:
    """The estimates, and the fitted encoder. Only propensities use the sensitive attributes, as the log may have."""
    is_train = dataset.mask("train")
    boosting = settings.kind == "boosting"
    encoder = fit_encoder(dataset.features[is_train])
    contexts = encoder.transform(dataset.features)
    fitter = CrossFitter(is_train, dataset.units, seed)
    action, traits = logged_actions(dataset), item_traits(dataset.about)
    slices, names = dataset.slices()
    has, has_later = already_had(dataset), had_in_the_end(dataset)
    if has is None and has_later is not None:
        has = np.zeros_like(has_later)
    membership = _class_chances(fitter, contexts, slices, len(names))

    def item_chances(inputs: np.ndarray, rules: bool) -> np.ndarray:
        if len(traits) > MANY_ITEMS:
            return _many_item_chances(fitter, inputs, action, traits)
        return _class_chances(fitter, inputs, action, len(traits), boosting, rules and not boosting)

    def estimates_of(rewards: np.ndarray, propensities: np.ndarray, supported: np.ndarray) -> RowEstimates:
        tables = contexts.astype(np.float32), rewards, propensities, supported, slices, membership
        return RowEstimates(
            *tables,
            weight=person_weights(dataset),
            has=has,
            has_later=has_later,
            rows_each=np.bincount(dataset.units)[dataset.units],
        )

    if dataset.about["kind"] == "choices":
        chances = item_chances(contexts, rules=False)
        return estimates_of(chances, chances, np.ones_like(chances, dtype=bool)), encoder

    known_to_the_log = [contexts, np.eye(len(names))[slices]]
    if (position := dataset.outcomes.get("position")) is not None:
        known_to_the_log.append(np.eye(position.max() + 1)[position])
    if has is not None and has.any() and len(traits) <= MANY_ITEMS:
        known_to_the_log.append(has)
    propensities = item_chances(np.hstack(known_to_the_log), rules=True)
    is_new = np.ones(len(dataset), dtype=bool) if has is None else ~has[np.arange(len(dataset)), action]
    if has is not None:
        propensities = _as_often_as_offered_again(propensities, has, is_new, is_train)
    least = np.minimum(for_catalogue(settings.min_propensity, len(traits)), propensities.max(axis=1, keepdims=True))
    rewards, out_of_fold = _expected_rewards(fitter, contexts, dataset, boosting, is_new)
    estimates = estimates_of(rewards, propensities, propensities >= least)
    pull = _choose_pull(dataset.part("train"), replace(estimates.take(is_train), rewards=out_of_fold), settings.caution)
    return replace(estimates, pull=pull), encoder


def _as_often_as_offered_again(
    propensities: np.ndarray, has: np.ndarray, is_new: np.ndarray, is_train: np.ndarray
) -> np.ndarray:
    """A log that seldom offers what people have gives those chances to the other items."""
    expected = np.einsum("ij,ij->i", propensities, has)[is_train].sum()
    share = min(((~is_new[is_train]).sum() + 1) / (expected + 1), 1)
    scaled = np.where(has, float(share) * propensities, propensities)
    return scaled / scaled.sum(axis=1, keepdims=True)


def _class_chances(
    fitter: CrossFitter,
    inputs: np.ndarray,
    target: np.ndarray,
    classes: int,
    boosting: bool = False,
    rules: bool = False,
) -> np.ndarray:
    """`rules` adds a small tree's leaves to the inputs: logs often follow rules such as "never to new customers"."""

    def learner(penalty: float, fit: np.ndarray, predict: np.ndarray) -> np.ndarray:
        if len(fit) > MOST_CLASSIFIED_ROWS:
            fit = np.random.default_rng(0).choice(fit, MOST_CLASSIFIED_ROWS, replace=False)
        chances = np.zeros((len(predict), classes))
        seen = np.unique(target[fit])
        known, new = inputs[fit], inputs[predict]
        if rules:
            tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=12, min_samples_leaf=50, random_state=0)
            leaves = np.unique(tree.fit(known, target[fit]).apply(known))
            known, new = (np.hstack([rows, 3.0 * (tree.apply(rows)[:, None] == leaves)]) for rows in (known, new))
        model: Any = (
            HistGradientBoostingClassifier(**BOOSTING) if boosting else LogisticRegression(C=1 / penalty, tol=1e-3)
        )
        chances[:, seen] = model.fit(known, target[fit]).predict_proba(new) if len(seen) > 1 else 1
        return chances

    penalties = CLASSIFIER_PENALTIES[:1] if boosting else CLASSIFIER_PENALTIES
    return fitter.predict(learner, lambda chances: _log_loss(chances, target[fitter.train]), penalties)[0]


def _many_item_chances(fitter: CrossFitter, inputs: np.ndarray, item: np.ndarray, traits: np.ndarray) -> np.ndarray:
    """By linear discriminant analysis. An item's mean person is shrunk toward the one that its traits predict."""
    centred = inputs - inputs[fitter.train].mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(centred[fitter.train].T)))
    whitened = (centred @ axes / np.sqrt(variances.clip(min=0) + 0.05)).astype(np.float32)

    def learner(penalty: float, fit: np.ndarray, predict: np.ndarray) -> np.ndarray:
        members = sparse.csr_array((np.ones(len(fit)), (item[fit], np.arange(len(fit)))), (len(traits), len(fit)))
        counts, sums = members.sum(axis=1), members @ whitened[fit]
        expected = np.zeros_like(sums)
        if traits.shape[1]:
            means = sums / np.maximum(counts, 1)[:, None]
            expected = Ridge(penalty).fit(traits, means, sample_weight=counts).predict(traits).reshape(sums.shape)
        centres = ((sums + penalty * expected) / (counts + penalty)[:, None]).astype(np.float32)
        levels = (np.log(counts + 1) - (centres**2).sum(axis=1) / 2).astype(np.float32)
        return special.softmax(whitened[predict] @ centres.T + levels, axis=1)

    return fitter.predict(learner, lambda chances: _log_loss(chances, item[fitter.train]))[0]


def _log_loss(chances: np.ndarray, target: np.ndarray) -> float:
    return -np.log(chances[np.arange(len(chances)), target] + 1e-6).mean(dtype=float)


def _expected_rewards(
    fitter: CrossFitter, contexts: np.ndarray, dataset: OfferData, boosting: bool, is_new: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For all rows, and for the training rows by models that did not see them.

    An offer of what the person had, which no policy will make, is not learned from. With `boosting`, trees correct the
    linear model for each of the commonest items.
    """
    action, reward, traits = logged_actions(dataset), dataset.outcomes["reward"].to_numpy(), item_traits(dataset.about)
    linear = LinearRewards(fitter.among(is_new), contexts, action, reward, traits)

    def learner(fit: np.ndarray, predict: np.ndarray) -> np.ndarray:
        fit = fit[is_new[fit]]
        coefficients = linear.fit(fit)
        table = linear.predict(coefficients, predict, np.float32 if len(traits) > MANY_ITEMS else float)
        if boosting:
            counts, residuals = np.bincount(action[fit]), linear.residuals(coefficients, fit)
            for item in np.argsort(-counts, kind="stable")[:MANY_ITEMS]:
                if counts[item] >= FEWEST_FOR_TREES:
                    own = action[fit] == item
                    trees = HistGradientBoostingRegressor(**BOOSTING).fit(contexts[fit[own]], residuals[own])
                    table[:, item] += trees.predict(contexts[predict])
        return table.clip(reward[fitter.train].min(), reward[fitter.train].max(), out=table)

    return learner(fitter.train, np.arange(len(dataset))), fitter.out_of_fold(learner)


def _choose_pull(train: OfferData, out_of_fold: RowEstimates, caution: float) -> float:
    """How far from the logged policy the evidence allows a new one to go, as the weight of a KL penalty toward it.

    Under that penalty, the best policy is the logged one tilted toward the better items. Each weight's gain is
    estimated on the training rows, and the weight is chosen by the gain's lower bound, as in high-confidence policy
    improvement (Thomas, Theocharous and Ghavamzadeh 2015). That bound is `caution` standard errors below the estimate.
    """
    if not caution:
        return 0.0
    valuer = Valuer(train, out_of_fold, alpha=2 * special.ndtr(-caution))
    spread = stakes(out_of_fold.rewards)
    scaled = out_of_fold.pessimistic(out_of_fold.rewards, spread) / spread
    logged = out_of_fold.log_propensities()

    def lower_bound(pull: float) -> float:
        scores = (scaled + pull * logged) / (pull + LEAST_TEMPERATURE)
        return valuer.gain(as_served(scores, "sample", has=out_of_fold.has))["low"]

    bounds = np.array([lower_bound(pull) for pull in PULLS])
    return PULLS[(bounds >= NEARLY * bounds.max()).argmax()] if bounds.max() > 0 else NOTHING_LEARNED
