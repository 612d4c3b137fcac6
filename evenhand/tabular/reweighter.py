"""FairReweighter: the search as a scikit-learn meta-estimator."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, check_is_fitted

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.data.arrays import attribute_columns, table_of_arrays
from evenhand.data.columns.attributes import Regrouping, intersect, read_attributes
from evenhand.data.io.frames import to_pandas
from evenhand.data.pairing import find_disorder
from evenhand.data.spec import SplitSettings
from evenhand.data.split import split_rows
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.tabular import explain
from evenhand.tabular.alternatives import Bench
from evenhand.tabular.classifiers import make_objective
from evenhand.tabular.fitting import (
    at_own_threshold,
    fit_weighted,
    own_threshold,
    positive_chance,
    seeded,
    split_pipeline,
)
from evenhand.tabular.objectives import Objective, PlugIn
from evenhand.tabular.reweight.fitter import Trainer
from evenhand.tabular.reweight.newton import MAX_FEATURES
from evenhand.tabular.rows import Rows
from evenhand.tabular.search import search
from evenhand.tabular.settings import ReweighSettings

TINY = np.finfo(float).tiny


class FairReweighter(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Fit a binary classifier with one learned sample weight for each slice and label.

    The sensitive features are needed to fit, never to predict. Give a `fairness_weight`, or a `tolerance`,
    which takes precedence and holds out `validation_fraction` of the rows to choose on.
    Without a `threshold`, the estimator's own is used if it has one, and otherwise 0.5.
    docs/reweighting.md describes each parameter.

    After `fit`, `estimator_` is an ordinary fitted copy of `estimator`. `outcome_` is "reweighted", or says
    why that copy is the unweighted baseline, and `message_` says it in words. `predict` selects from
    `threshold_` up. `weights_`,
    `effective_sample_size_`, `proxies_`, `alternatives_` and `learning_curve_` explain the result.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any,
        *,
        objective: str | PlugIn = "bpsn_auc",
        spread: str = "range",
        fairness_weight: float = 0.25,
        tolerance: float | None = None,
        margin: float = 1.0,
        min_size: int = 30,
        max_loss: float | None = 0.05,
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
        self.objective = objective
        self.spread = spread
        self.fairness_weight = fairness_weight
        self.tolerance = tolerance
        self.margin = margin
        self.min_size = min_size
        self.max_loss = max_loss
        self.threshold = threshold
        self.pos_label = pos_label
        self.validation_fraction = validation_fraction
        self.episodes = episodes
        self.candidates = candidates
        self.refit_episodes = refit_episodes
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None) -> Self:
        settings = self._settings()
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = int(check_random_state(seed).randint(2**31))
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        attributes = {} if sensitive_features is None else attribute_columns(sensitive_features)
        if disorder := find_disorder(given | {f"sensitive_features[{name}]": one for name, one in attributes.items()}):
            warnings.warn(disorder.warning, UserWarning, stacklevel=2)
        rows, sensitive = self._rows(X, y, sensitive_features, sample_weight)
        train, validation = self._split(rows, seed) if sensitive_features is not None else (rows, None)
        head, (name, last), train = split_pipeline(seeded(self.estimator, seed), train)
        if len(rows.slice_names) < 2:
            self.outcome_, self.message_ = ("no_groups", "There are no groups to compare: give sensitive_features.")
            weights, records, curve = np.ones(2), [], []
            model = fit_weighted(last, train, weights, seed)
        else:
            if validation is not None and head:
                validation = replace(validation, features=Pipeline(head).transform(validation.features))
            objective = self._objective(settings, last, train, seed)
            bench = Bench(Trainer(last, train, objective, settings, seed, n_jobs=self.n_jobs), validation)
            choice = search(bench)
            self.outcome_, self.message_, curve = choice.outcome, choice.message, choice.curve
            if choice.warning:
                warnings.warn(choice.warning, UserWarning, stacklevel=2)
            weights, model = choice.chosen.weights, choice.chosen.model
            records = [bench.record(one) | {"chosen": one is choice.chosen} for one in bench.tried]
        if self.outcome_ not in ("reweighted", "already_met"):
            warnings.warn(self.message_, UserWarning, stacklevel=2)
        self.estimator_ = Pipeline([*head, (name, model)]) if name else model
        self.threshold_ = self.threshold or own_threshold(model, train) or DEFAULT_THRESHOLD
        counts, *sums = train.cell_sizes()
        self.weights_ = explain.weight_table(train, weights, counts)
        self.effective_sample_size_ = explain.effective_sample_size(weights, *sums)
        self.alternatives_, self.learning_curve_ = pd.DataFrame(records), pd.DataFrame(curve)
        self.proxies_ = explain.proxies(_as_frame(rows.features) if records else pd.DataFrame(), sensitive)
        return self

    def _objective(self, settings: ReweighSettings, estimator: Any, train: Rows, seed: int) -> Objective:
        objective = make_objective(settings)
        if callable(self.objective):
            objective = replace(objective, gap=self.objective)
        if self.threshold is None:
            return at_own_threshold(objective, estimator, train, seed)
        return replace(objective, threshold=self.threshold)

    def _settings(self) -> ReweighSettings:
        given = {name: getattr(self, name) for name in ReweighSettings.model_fields}
        if callable(self.objective):
            del given["objective"]
        for name in ("threshold", "validation_fraction"):
            if (value := getattr(self, name)) is not None and not 0 < value < 1:
                raise InputError(f"FairReweighter: {name} should be between 0 and 1.")
        return config.parse(ReweighSettings, given, "FairReweighter")

    def _rows(self, X: Any, y: Any, sensitive_features: Any, sample_weight: Any) -> tuple[Rows, pd.DataFrame]:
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
        positive = self.classes_[1] if self.pos_label is None else self.pos_label
        if positive not in self.classes_.tolist():
            raise InputError(f"pos_label {positive!r} is not one of {self.classes_.tolist()}.")
        self._positive = int(self.classes_[1] == positive)
        sensitive, slices, names = pd.DataFrame(), np.zeros(len(y), dtype=int), ["everyone"]
        if sensitive_features is not None:
            columns = attribute_columns(sensitive_features)
            table = table_of_arrays(columns, "sensitive_features")
            check_consistent_length(y, table.cells)
            sensitive = pd.DataFrame(read_attributes(table, list(columns), Regrouping()))
            slices, names = intersect(sensitive)
            for note in table.notes:
                warnings.warn(note, UserWarning, stacklevel=3)
        classes = (self.classes_[1 - self._positive], self.classes_[self._positive])
        return Rows(X, y == positive, slices, weight, np.arange(len(y)), names, classes), sensitive

    def _split(self, rows: Rows, seed: int) -> tuple[Rows, Rows | None]:
        if self.tolerance is None:
            return rows, None
        half = self.validation_fraction / 2
        is_train = split_rows(rows.cell, None, SplitSettings(validation=half, test=half), seed) == "train"
        train, validation = rows.take(np.flatnonzero(is_train)), rows.take(np.flatnonzero(~is_train))
        if not (train.cell_totals().sum(axis=0).all() and validation.cell_totals().sum(axis=0).all()):
            raise InputError("a tolerance needs enough rows to hold both classes out for validation.")
        return train, validation

    def predict(self, X: Any) -> np.ndarray:
        selected = self._chance(X) >= self._threshold
        return self.classes_[np.where(selected, self._positive, 1 - self._positive)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The estimator's probabilities, or the logistic of its decision function where it has none."""
        chance = self._chance(X)
        return np.column_stack([1 - chance, chance] if self._positive else [chance, 1 - chance])

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Log-odds, less those of the threshold: above zero exactly where `predict` gives `classes_[1]`."""
        chance, toward = self._chance(X), 1 if self._positive else -1
        logits = special.logit(chance.clip(TINY, 1 - np.finfo(float).epsneg))
        if hasattr(self.estimator_, "decision_function"):
            # The estimator's own margin is more exact, wherever it is what the chance comes from.
            margin = toward * np.ravel(self.estimator_.decision_function(X))
            logits = np.where(np.isclose(special.expit(margin), chance, rtol=1e-9, atol=0), margin, logits)
        distance = abs(logits - special.logit(self._threshold)).clip(min=TINY)
        return toward * np.where(chance >= self._threshold, distance, -distance)

    @property
    def _threshold(self) -> float:
        """A `threshold` that is set after fitting counts too."""
        return self.threshold or self.threshold_

    def _chance(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimator_")
        return positive_chance(self.estimator_, X, self.classes_[self._positive])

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


def _as_frame(features: Any) -> pd.DataFrame:
    shape = np.shape(features)
    if len(shape) != 2 or shape[1] > MAX_FEATURES:
        return pd.DataFrame()
    return pd.DataFrame(features.toarray() if sparse.issparse(features) else to_pandas(features)).infer_objects()
