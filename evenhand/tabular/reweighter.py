"""FairReweighter: the search as a scikit-learn meta-estimator."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, check_is_fitted

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.data.arrays import attribute_columns, table_of_arrays
from evenhand.data.attributes import Regrouping, intersect, read_attributes
from evenhand.data.spec import SplitSettings
from evenhand.data.split import split_rows
from evenhand.tabular import explain
from evenhand.tabular.alternatives import Bench
from evenhand.tabular.classifiers import make_objective
from evenhand.tabular.learners import fit_weighted, positive_chance, seeded, split_pipeline
from evenhand.tabular.newton import MAX_FEATURES
from evenhand.tabular.objectives import PlugIn
from evenhand.tabular.rows import Rows
from evenhand.tabular.search import search
from evenhand.tabular.settings import ReweighSettings
from evenhand.tabular.trainer import Trainer


class FairReweighter(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Fit a binary classifier with one learned sample weight for each slice and label.

    The sensitive features are needed to fit, never to predict. Give a `fairness_weight`, or a `tolerance`,
    which takes precedence and holds out `validation_fraction` of the rows to choose on.
    docs/reweighting.md describes each parameter.

    After `fit`, `estimator_` is an ordinary fitted copy of `estimator`. `outcome_` is "reweighted", or says
    why that copy is the unweighted baseline, and `message_` says it in words. `weights_`,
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
        threshold: float = 0.5,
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
            objective = make_objective(settings, self.threshold)
            objective = replace(objective, gap=self.objective) if callable(self.objective) else objective
            bench = Bench(Trainer(last, train, objective, settings, seed, n_jobs=self.n_jobs), validation)
            choice = search(bench)
            self.outcome_, self.message_, curve = choice.outcome, choice.message, choice.curve
            weights, model = choice.chosen.weights, choice.chosen.model
            records = [bench.record(one) | {"chosen": one is choice.chosen} for one in bench.tried]
        if self.outcome_ not in ("reweighted", "already_met"):
            warnings.warn(self.message_, UserWarning, stacklevel=2)
        self.estimator_ = Pipeline([*head, (name, model)]) if name else model
        counts, *sums = train.cell_sizes()
        self.weights_ = explain.weight_table(train, weights, counts)
        self.effective_sample_size_ = explain.effective_sample_size(weights, *sums)
        self.alternatives_, self.learning_curve_ = pd.DataFrame(records), pd.DataFrame(curve)
        self.proxies_ = explain.proxies(_as_frame(rows.features) if records else pd.DataFrame(), sensitive)
        return self

    def _settings(self) -> ReweighSettings:
        given = {name: getattr(self, name) for name in ReweighSettings.model_fields}
        if callable(self.objective):
            del given["objective"]
        for name in ("threshold", "validation_fraction"):
            if not 0 < getattr(self, name) < 1:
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
        selected = self._chance(X) >= self.threshold
        return self.classes_[np.where(selected, self._positive, 1 - self._positive)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The estimator's probabilities, or the logistic of its decision function where it has none."""
        chance = self._chance(X)
        return np.column_stack([1 - chance, chance] if self._positive else [chance, 1 - chance])

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "estimator_")
        return self.estimator_.decision_function(X)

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
    return pd.DataFrame(features.toarray() if sparse.issparse(features) else features).infer_objects()
