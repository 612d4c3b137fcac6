"""FairReweighter: the search as a scikit-learn meta-estimator."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, assert_all_finite, column_or_1d, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, check_is_fitted

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.data.features.new_rows import blanked
from evenhand.data.frames import to_pandas
from evenhand.data.splits import held_out_rows
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import features as said
from evenhand.mitigate.classification.figures import by_label
from evenhand.mitigate.classification.loss import LogLoss, positive_chance
from evenhand.mitigate.classification.objectives import ClassifierObjective, PlugIn
from evenhand.mitigate.classification.rescaling import Adjusted
from evenhand.mitigate.estimators import is_frozen, seeded, split_pipeline
from evenhand.mitigate.problem import Problem, Proposal
from evenhand.mitigate.requirements import Requirements
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.reweight.newton import MAX_FEATURES
from evenhand.mitigate.reweight.policy_gradient import KAMIRAN_CALDERS, POLICY_GRADIENT
from evenhand.mitigate.reweight.weights import effective_sample_size, proxies
from evenhand.mitigate.rows import Rows
from evenhand.mitigate.search import search
from evenhand.mitigate.settings import REQUIREMENTS, ReweighSettings
from evenhand.mitigate.slices import attribute_slices, drawn_slices, with_estimated_groups
from evenhand.tabular.estimators import (
    Groups,
    audit_of,
    decision_of,
    favoured_sentence,
    flips_among,
    positive_class,
    quota_without_lots,
    refuse_probabilities_among,
    refuse_regressor,
    seed_of,
    warn_of_disorder,
)
from evenhand.tabular.migrate import upgrade_reweighter
from evenhand.tabular.models import make_objective
from evenhand.tabular.reasons import Codes, EstimatorRows, Wording, as_in_fit, columns_of, telling_shares, typical_of
from evenhand.tabular.shapley import toward_decision

TINY = np.finfo(float).tiny
REWEIGHTING = (KAMIRAN_CALDERS, POLICY_GRADIENT)


class FairReweighter(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Fit a binary classifier with one learned sample weight for each slice and label.

    The sensitive features are needed to fit, never to predict. A policy-gradient agent learns the weights. Its
    reward is the model's performance less `fairness_weight` times its gap between slices. If that does not help, the
    unweighted model is kept, with a warning. With `require`, it seeks the best model that should pass those rules.

    Args:
        estimator: Any scikit-learn classifier or pipeline. It is cloned, and never changed.
        require: A rule or a list of them, such as "impact_ratio>=0.8", as `evenhand.audit` takes them.
        approval_rate: The share that gets the favourable decision, in place of a `threshold`.
        favourable: 1 if the positive class is good for the person, and 0 if it is a harm. None is taken for 1.
        costs: What the errors cost, such as {"false_positive": 1, "false_negative": 4}. None takes the costs that
            the threshold implies. Without a threshold or an approval rate, they set the threshold.
        audit: Other settings of the audit that is to be passed, such as {"reference": {"sex": "Male"}}.
        audit_rows: How many rows that audit will have. None takes as many as are held out for validation.
        objective: The gap to close, such as "bpsn_auc", "demographic_parity", "equal_opportunity" or
            "equalised_odds". It may also be a function of (y_true, y_score, slices) that returns a gap. None
            is "requirements" with `require`, and otherwise "bpsn_auc".
        spread: How the slices' figures make one gap: their "range", "std" or "var".
        fairness_weight: How much performance one unit of gap is worth.
        tolerance: A gap to stay under, in place of `fairness_weight`. The best model that meets it is chosen, on
            rows that are held out for that.
        margin: By how many standard errors a gap must be under the `tolerance`, or a pass must be clear. None is 1
            for the first and 2 for the second.
        min_size: Slices with fewer rows than this don't count in the gap by which a model is chosen.
        max_loss: The most accuracy or AUC that the agent may give up. None sets no limit.
        allow_harm: Accept a model that takes from the group that gets least, or that goes past parity.
        threshold: The probability from which `predict` selects. None takes the estimator's own if it has one, and
            otherwise 0.5.
        pos_label: The positive class. None takes the greater of the two.
        validation_fraction: The share of the rows that is held out for a `tolerance` or for `require`.
        episodes: How often the agent updates its policy.
        candidates: How many sets of weights it tries in each episode. An even number.
        refit_episodes: Further episodes with real fits, for an estimator other than logistic regression.
        n_jobs: How many processes run those fits. -1 is one for each core.
        random_state: The seed of the search, and of any `random_state` that the estimator leaves open.

    Attributes:
        estimator_: An ordinary fitted copy of `estimator`. `predict_proba` rescales its probabilities if need be.
        classes_: The two classes.
        threshold_: The probability from which `predict` selects.
        outcome_: "reweighted"; "closest", if it is reweighted but should not pass; or why `estimator_` is the
            unweighted baseline: "already_met", "not_met", "no_help", "collapsed" or "no_groups".
        obstacle_: Why no model should pass: "too_few_rows", "too_costly", "no_signal" or "harm". Otherwise None.
        message_: The outcome in words.
        flips_: Who gained and lost the favourable decision, as in a repair's report, or None.
        effects_: A data frame of the approval rate, calibration and bad outcomes among the approved, before and after.
        weights_: A data frame of each slice and label's rows and weight.
        effective_sample_size_: How many equally weighted rows would be as informative.
        alternatives_: A data frame of every model that was tried.
        learning_curve_: A data frame of the agent's reward, performance and gap in each episode.
        proxies_: A data frame of the features that give each attribute away.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any,
        *,
        require: Any = None,
        approval_rate: float | None = None,
        favourable: int | None = None,
        costs: dict[str, float] | None = None,
        audit: dict[str, Any] | None = None,
        audit_rows: int | None = None,
        objective: str | PlugIn | None = None,
        spread: str = "range",
        fairness_weight: float = 0.25,
        tolerance: float | None = None,
        margin: float | None = None,
        min_size: int = 30,
        max_loss: float | None = 0.05,
        allow_harm: bool = False,
        threshold: float | None = None,
        pos_label: Any = None,
        validation_fraction: float = 0.25,
        episodes: int = 40,
        candidates: int = 24,
        refit_episodes: int = 4,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.require = require
        self.approval_rate = approval_rate
        self.favourable = favourable
        self.costs = costs
        self.audit = audit
        self.audit_rows = audit_rows
        self.objective = objective
        self.spread = spread
        self.fairness_weight = fairness_weight
        self.tolerance = tolerance
        self.margin = margin
        self.min_size = min_size
        self.max_loss = max_loss
        self.allow_harm = allow_harm
        self.threshold = threshold
        self.pos_label = pos_label
        self.validation_fraction = validation_fraction
        self.episodes = episodes
        self.candidates = candidates
        self.refit_episodes = refit_episodes
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_reweighter(state))

    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, estimated: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn the weights, and fit the estimator with them.

        Args:
            X: The features, in any form that the estimator takes.
            y: The labels, of two classes.
            sensitive_features: One attribute as an array, or several as a data frame or a dict of arrays. Their
                intersections are the slices. Without them or `estimated`, the estimator is fitted as it is.
            estimated: Attributes that are only probabilities, as in `{"race": {"White": p_white, "Black": p_black}}`.
                They need `require`. A sensitive feature of the same name holds any true values.
            sample_weight: Survey weights, which the learned ones multiply.
        """
        self._refuse_estimator()
        groups = Groups.of(sensitive_features, estimated)
        settings, audit, seed = self._settings(), audit_of(self, groups), seed_of(self.random_state)
        if audit.estimated and not self.require:
            raise InputError("FairReweighter aims at estimated groups only through rules. Give one as `require`.")
        warn_of_disorder({"X": X, "y": y, "sample_weight": sample_weight}, groups.inputs.arrays)
        rows, everyone = self._rows(X, y, groups, audit, sample_weight)
        has_groups = len(rows.slice_names) > 1
        holds_out = bool(groups.inputs.arrays) and (self.tolerance is not None or settings.objective == REQUIREMENTS)
        train, held_out = self._split(rows, seed) if holds_out else (rows, None)
        head, (name, classifier), train = split_pipeline(seeded(self.estimator, seed), self._loss, train)
        if held_out is not None and head:
            held_out = replace(held_out, features=Pipeline(head).transform(held_out.features))
        objective = self._objective(settings, audit, classifier, train, seed)
        fitter = Fitter(classifier, train, objective, seed, n_jobs=self.n_jobs)

        requirements = None
        if held_out is not None and settings.objective == REQUIREMENTS:
            people = (_people(everyone, part, is_weighted=sample_weight is not None) for part in (train, held_out))
            requirements = Requirements(audit, self.audit_rows or len(held_out), *people)
        problem = Problem(
            fitter, settings, requirements=requirements, favourable=audit.favoured, allow_harm=self.allow_harm
        )
        baseline, chosen = self._search(problem, held_out) if has_groups else self._fit_as_it_is(fitter)
        if requirements is not None:
            self.message_ += f" {favoured_sentence(self.classes_, self._loss.positive, audit)}"
        if self.outcome_ not in ("reweighted", "already_met"):
            warnings.warn(self.message_, UserWarning, stacklevel=2)

        judged_on = train if held_out is None else held_out
        baseline, chosen = (objective.with_quota_filled(one, judged_on, seed) for one in (baseline, chosen))
        effects = [objective.effects_of(one, judged_on, audit.favoured) for one in (baseline, chosen)]
        self.effects_ = pd.DataFrame(effects, index=["before", "after"], dtype=float).T
        self.flips_ = None
        if has_groups:
            judged = _people(everyone, judged_on, is_weighted=sample_weight is not None)
            before, after = (
                judged.with_outcomes({"decision": objective.decisions_of(one, judged_on)}) for one in (baseline, chosen)
            )
            self.flips_ = flips_among(rows.take(judged_on.unit).features, before, after, audit)

        assert chosen.weights is not None
        model = chosen.model
        self._rescaling = model.rescaling if isinstance(model, Adjusted) else None
        model = model.estimator if isinstance(model, Adjusted) else model
        self.estimator_ = Pipeline([*head, (name, model)]) if name else model
        self.threshold_ = chosen.rule.threshold
        self.weights_ = fitter.weight_table(chosen.weights)
        self.effective_sample_size_ = effective_sample_size(fitter.sizes, chosen.weights)
        sensitive = pd.DataFrame(everyone.attributes)
        self.proxies_ = proxies(_as_frame(rows.features) if has_groups else pd.DataFrame(), sensitive)
        self._typical, self._columns = typical_of(rows.features), columns_of(X)
        return self

    def _refuse_estimator(self) -> None:
        if is_frozen(self.estimator):
            raise InputError(
                "FairReweighter fits the classifier again with weights, which a FrozenEstimator ignores. Give it "
                "unfrozen, or keep it as it is with FairRepair."
            )
        refuse_regressor(self.estimator, self)
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "fit"):
            raise InputError(
                f"FairReweighter takes a classifier, such as LogisticRegression(), not {self.estimator!r}."
            )

    def _search(self, problem: Problem, held_out: Rows | None) -> tuple[Proposal, Proposal]:
        """The baseline, and the chosen model."""
        found = search(problem, held_out, REWEIGHTING)
        self.outcome_: str = found.choice.outcome
        self.obstacle_ = found.choice.obstacle
        self.message_ = found.choice.message
        self.alternatives_ = pd.DataFrame(found.records())
        self.learning_curve_ = pd.DataFrame(list(found.choice.curve))
        if found.choice.warning:
            warnings.warn(found.choice.warning, UserWarning, stacklevel=3)
        return found.tried[0].proposal, found.chosen

    def _fit_as_it_is(self, fitter: Fitter) -> tuple[Proposal, Proposal]:
        self.outcome_ = "no_groups"
        self.obstacle_ = None
        self.message_ = "There are no groups to compare: give sensitive_features."
        self.alternatives_ = pd.DataFrame()
        self.learning_curve_ = pd.DataFrame()
        baseline = fitter.propose(fitter.uniform)
        return baseline, baseline

    def _objective(
        self, settings: ReweighSettings, audit: AuditSpec, estimator: Any, train: Rows, seed: int
    ) -> ClassifierObjective:
        objective = replace(make_objective(settings, decision_of(self).costs), loss=self._loss)
        if callable(self.objective):
            objective = replace(objective, gap=self.objective)
        if quota := quota_without_lots(audit):
            return replace(objective, quota=quota)
        if audit.threshold is None:
            return objective.at_own_threshold(estimator, train, seed)
        return replace(objective, threshold=audit.threshold)

    def _settings(self) -> ReweighSettings:
        given = {name: getattr(self, name) for name in ReweighSettings.model_fields.keys() - {"repair", "objective"}}
        if isinstance(self.objective, str):
            given["objective"] = self.objective
        elif self.objective is None and self.require:
            given["objective"] = REQUIREMENTS
        elif not (self.objective is None or callable(self.objective)):
            raise InputError("FairReweighter: objective should be a name or a function.")
        if (given.get("objective") == REQUIREMENTS) != bool(self.require):
            raise InputError("FairReweighter: `require` and the objective 'requirements' go together.")
        for name in ("threshold", "validation_fraction"):
            if (value := getattr(self, name)) is not None and not 0 < value < 1:
                raise InputError(f"FairReweighter: {name} should be between 0 and 1.")
        return config.parse(ReweighSettings, given, "FairReweighter")

    def _rows(self, X: Any, y: Any, groups: Groups, audit: AuditSpec, sample_weight: Any) -> tuple[Rows, Predictions]:
        if y is None:
            raise InputError("FairReweighter requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        if (kind := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
            raise InputError(f"Only binary classification is supported. The type of the target is {kind}.")
        X, y = indexable(X, y)
        weight = _check_sample_weight(sample_weight, y, ensure_non_negative=True)
        if len(np.unique(y[weight > 0])) < 2:
            raise InputError("y has one class only, or none with a weight above zero.")
        self.classes_ = np.unique(y)
        positive = positive_class(self.classes_, self.pos_label)
        self._positive = int(self.classes_[1] == positive)
        people = groups.read(audit) if groups.inputs.arrays else Predictions({}, y)
        check_consistent_length(y, range(len(people)))
        refuse_probabilities_among(X, people)
        membership, names = with_estimated_groups(*attribute_slices(people), people)
        return Rows(X, y == positive, membership, weight, np.arange(len(y)), names), people

    @property
    def _loss(self) -> LogLoss:
        return LogLoss((self.classes_[1 - self._positive], self.classes_[self._positive]))

    def _split(self, rows: Rows, seed: int) -> tuple[Rows, Rows]:
        cell = 2 * drawn_slices(rows.membership, seed) + rows.outcome
        is_held_out = held_out_rows(cell, None, self.validation_fraction, seed)
        train = rows.take(np.flatnonzero(~is_held_out))
        validation = rows.take(np.flatnonzero(is_held_out))
        if not all(by_label(part.weight, part.outcome).all() for part in (train, validation)):
            raise InputError("a tolerance or a requirement needs enough rows to hold both classes out for validation.")
        return train, validation

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row of `X`, which has the same features as in `fit`.

        A row whose features are all blank gets NaN, or None among named classes, and a warning counts those rows.
        """
        selected = self._chance(X) >= self._threshold
        return blanked(self.classes_[np.where(selected, self._positive, 1 - self._positive)], _blank_rows(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The estimator's probabilities for `X`, or the logistic of its decision function where it has none."""
        chance = self._chance(X)
        return blanked(
            np.column_stack([1 - chance, chance] if self._positive else [chance, 1 - chance]), _blank_rows(X)
        )

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds for `X`, less the threshold's: above zero exactly where `predict` gives `classes_[1]`."""
        chance = self._chance(X)
        toward = 1 if self._positive else -1
        logits = special.logit(chance.clip(TINY, 1 - np.finfo(float).epsneg))
        if hasattr(self.estimator_, "decision_function"):
            # The estimator's own margin is more exact, wherever it is what the chance comes from.
            margin = toward * np.ravel(self.estimator_.decision_function(X))
            logits = np.where(np.isclose(special.expit(margin), chance, rtol=1e-9, atol=0), margin, logits)
        distance = abs(logits - special.logit(self._threshold)).clip(min=TINY)
        return blanked(toward * np.where(chance >= self._threshold, distance, -distance), _blank_rows(X))

    def reasons(self, X: Any, count: int = 3, *, codes: Codes | None = None) -> pd.DataFrame:
        """The `count` main reasons for each row's decision.

        Args:
            X: The rows, as a data frame or a dense array.
            count: How many reasons a row gets at most.
            codes: Your own reason codes for the unfavourable decision, such as {"income": "R01 Income too low"}.
        """
        chance, positive = self._chance(X), self.classes_[self._positive]
        decision = chance >= self._threshold
        rows = EstimatorRows(as_in_fit(X, self._columns), self._typical)
        chances = partial(positive_chance, self.estimator_, positive=positive)
        model = rows.explained(chances, toward_decision(decision, chance), self.estimator_, positive)
        wording = Wording(count, codes, self.favourable == 0)
        columns = wording.columns(list(rows.blocks), telling_shares(model), None, rows.cells, decision)
        return rows.as_frame(columns, _blank_rows(X))

    @property
    def _threshold(self) -> float:
        """A `threshold` that is set after fitting counts too."""
        return self.threshold or self.threshold_

    def _chance(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimator_")
        chance = positive_chance(self.estimator_, X, self.classes_[self._positive])
        return chance if self._rescaling is None else self._rescaling.apply(chance)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _people(everyone: Predictions, part: Rows, *, is_weighted: bool) -> Predictions:
    """A row's unit is its number here."""
    return replace(everyone.take(part.unit).with_own_groups(), weight=part.weight if is_weighted else None)


def _blank_rows(features: Any) -> np.ndarray:
    if sparse.issparse(features) or len(getattr(features, "shape", ())) != 2:
        return np.zeros(0, dtype=bool)
    rows = np.asarray(np.asarray(pd.isna(to_pandas(features))).all(axis=1))
    if rows.any():
        warnings.warn(said.rows_without_features(int(rows.sum()), None), UserWarning, stacklevel=3)
    return rows


def _as_frame(features: Any) -> pd.DataFrame:
    shape = np.shape(features)
    if len(shape) != 2 or shape[1] > MAX_FEATURES:
        return pd.DataFrame()
    return pd.DataFrame(features.toarray() if sparse.issparse(features) else to_pandas(features)).infer_objects()
