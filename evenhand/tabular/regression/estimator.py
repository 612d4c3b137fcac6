"""FairRegressor: a scikit-learn regressor that is brought to pass the user's rules."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils import column_or_1d
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, check_is_fitted

from evenhand.core import config
from evenhand.core.errors import InputError, counted
from evenhand.data.features.new_rows import blanked
from evenhand.data.splits import held_out_rows
from evenhand.fairness.inputs.repaired import remember
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import features as said
from evenhand.messages.notice import worded_for
from evenhand.mitigate.encoding import fit_table_encoder, is_table
from evenhand.mitigate.estimators import seeded
from evenhand.mitigate.problem import Problem
from evenhand.mitigate.regression.fitting import FittedShift, fit_shift
from evenhand.mitigate.regression.judging import deliver
from evenhand.mitigate.regression.objective import MITIGATORS, RegressionObjective, SquaredLoss
from evenhand.mitigate.regression.shift import RepairedAmounts, Shift
from evenhand.mitigate.repair.correction import membership_of, unknown_slices_note
from evenhand.mitigate.repair.learning import needs_labels
from evenhand.mitigate.requirements import Requirements
from evenhand.mitigate.reweight.fitter import Fitter
from evenhand.mitigate.rows import Rows
from evenhand.mitigate.search import search
from evenhand.mitigate.settings import REQUIREMENTS, RepairSettings, ReweighSettings
from evenhand.mitigate.slices import attribute_slices, with_estimated_groups
from evenhand.tabular import estimators
from evenhand.tabular.own.finding import is_fitted
from evenhand.tabular.reasons import as_in_fit, columns_of
from evenhand.tabular.repair.fresh_rows import FreshRows

if TYPE_CHECKING:
    from evenhand.report.api import AuditReport

VALIDATION_SHARE = 0.25


class FairRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Bring a model of a number, such as pay, to pass your rules at the least cost in R².

    A fitted regressor is kept as it is, and gets a small correction. Fit that on rows which the regressor was not
    trained on. An unfitted one is trained here, and the best of learned sample weights and a correction is kept.
    A correction infers each person's group from the features, and is therefore a proxy for the attribute.

    Args:
        estimator: A regressor. It is never changed.
        require: A rule or a list of them, such as "distribution_gap=0.1", as `evenhand.audit` takes them.
        use_attribute: Correct a fitted regressor by each person's group, which `predict` then needs.
        favourable: 1 if a high number is good for the person, and 0 if a low one is. None is taken for 1.
        audit: Other settings of the audit that is to be passed, such as {"reference": {"sex": "Male"}}.
        audit_rows: How many rows that audit will have. None takes as many as `fit` gets.
        margin: How many standard errors of room to leave between that audit's interval and each bound.
        max_loss: The most R² to give up. None sets no limit, but half the model's R² is always kept.
        allow_harm: Accept a model that is worse for the group that fares worst, goes past parity, or levels down.
        random_state: The seed.

    Attributes:
        estimator_: The regressor under any correction.
        outcome_: "repaired", "reweighted", "already_met", or else "closest" or "not_met". Only `judge` is a verdict.
        obstacle_: Why it should not pass: "too_few_rows", "too_costly", "no_signal" or "harm". Otherwise None.
        message_: The outcome in words, and whether the correction is a proxy.
        alternatives_: A data frame of every model that was tried.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any,
        *,
        require: Any = None,
        use_attribute: bool = False,
        favourable: int | None = None,
        audit: dict[str, Any] | None = None,
        audit_rows: int | None = None,
        margin: float = 1.5,
        max_loss: float | None = None,
        allow_harm: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.require = require
        self.use_attribute = use_attribute
        self.favourable = favourable
        self.audit = audit
        self.audit_rows = audit_rows
        self.margin = margin
        self.max_loss = max_loss
        self.allow_harm = allow_harm
        self.random_state = random_state

    def __sklearn_clone__(self) -> Self:
        params = self.get_params(deep=False)
        estimator = params.pop("estimator")
        others = {name: clone(one, safe=False) for name, one in params.items()}
        return type(self)(estimator if is_fitted(estimator) else clone(estimator), **others)

    @worded_for("python")
    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, estimated: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn the fix.

        Args:
            X: The features, as the estimator takes them.
            y: The true numbers. For a fitted regressor some may be missing, if no rule needs them.
            sensitive_features: One attribute as an array, or several as a data frame or a dict of arrays.
            estimated: Attributes that are only probabilities, as `evenhand.audit` takes them.
            sample_weight: Survey weights.
        """
        people, _, audit = self._read(X, y, sensitive_features, estimated, sample_weight)
        settings = self._settings()
        if self.use_attribute and (people.estimated or not is_fitted(self.estimator)):
            raise InputError("use_attribute=True corrects a fitted regressor by groups that are known.")
        if not (self.use_attribute or is_table(X)):
            raise InputError("FairRegressor can infer groups only from a table of features. Set use_attribute=True.")
        self._columns, self._attributes = columns_of(X), list(people.attributes)
        self._numbers = None if self.use_attribute else fit_table_encoder(X, settings.seed)
        self._fitted: FittedShift | None = None
        if is_fitted(self.estimator):
            self._repair(X, people, audit, settings)
        else:
            self._search(X, people, audit, settings)
        self._taught_by = estimators.digest_of(self._own(X))
        if self.obstacle_:
            warnings.warn(self.message_, UserWarning, stacklevel=2)
        return self

    def _repair(self, X: Any, people: Predictions, audit: AuditSpec, settings: RepairSettings) -> None:
        self.estimator_ = self.estimator
        features = None if self._numbers is None else self._numbers.transform(X)
        people = replace(people, score=self._own(X))
        self._fitted = fitted = fit_shift(people, features, audit, self.audit_rows or len(people), settings)
        self._shift: Shift | None = fitted.path.strong
        self.outcome_: str = fitted.outcome
        self.obstacle_, self.alternatives_ = fitted.obstacle, pd.DataFrame(fitted.alternatives)
        self.message_ = f"{fitted.message} {fitted.statement}" if self._shift.is_active else fitted.message

    def _search(self, X: Any, people: Predictions, audit: AuditSpec, settings: RepairSettings) -> None:
        assert people.label is not None
        if people.absent:
            raise InputError("y is missing in some rows, and the regressor can't be trained on those.")
        slices, names = attribute_slices(people)
        membership, names = with_estimated_groups(slices, names, people)
        weight, loss = people.weights / people.weights.mean(), SquaredLoss.of(people.label)
        rows = Rows(X, people.label, membership, weight, np.arange(len(people)), names)
        strata = slices * len(loss.bands) + loss.band_of(people.label)
        is_held_out = held_out_rows(strata, None, VALIDATION_SHARE, settings.seed)
        train, validation = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        problem = Problem(
            Fitter(seeded(self.estimator, settings.seed), rows.take(train), RegressionObjective(loss), settings.seed),
            ReweighSettings(objective=REQUIREMENTS, margin=settings.margin, max_loss=settings.max_loss),
            requirements=Requirements(audit, self.audit_rows or len(rows), people.take(train), people.take(validation)),
            allow_harm=settings.allow_harm,
            guess_from=self._numbers,
        )
        found = search(problem, rows.take(validation), MITIGATORS)
        model = found.chosen.model
        self.estimator_, self._shift = (
            (model.estimator, model.shift) if isinstance(model, RepairedAmounts) else (model, None)
        )
        self.outcome_, self.obstacle_, self.message_ = found.choice.outcome, found.choice.obstacle, found.choice.message
        self.alternatives_ = pd.DataFrame(found.records())

    @worded_for("python")
    def judge(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        estimated: Any = None,
        sample_weight: Any = None,
        person: Any = None,
    ) -> "AuditReport":
        """Audit a fitted regressor's correction on fresh rows, and keep the weakest that they pass.

        They test the fitted correction and then ever weaker ones, until one does not pass. So the verdict is as safe as
        that of one audit.

        Args:
            X: The features of rows that neither the estimator nor `fit` saw.
            y: Their true numbers, as in `fit`.
            sensitive_features: As in `fit`.
            estimated: As in `fit`.
            sample_weight: Survey weights.
            person: Who each row is, where people have several.

        Returns:
            The report of the model that is kept, as `evenhand.audit` gives one.
        """
        check_is_fitted(self, "outcome_")
        if self._fitted is None:
            raise InputError("`judge` is for a regressor that came fitted. Give this one's predictions to `audit`.")
        people, groups, audit = self._read(X, y, sensitive_features, estimated, sample_weight)
        if estimators.digest_of(own := self._own(X)) == self._taught_by:
            raise InputError("these are the rows that `fit` had. A verdict needs fresh ones.")
        rows = FreshRows(replace(people, score=own), groups, audit, person, X, self._are_unusable(X))
        inputs = self._inputs(X, sensitive_features)
        delivered = deliver(self._fitted, rows.before, inputs, audit, self._settings(), rows.passes)
        self._shift, record = delivered.shift, delivered.record
        self.outcome_, self.obstacle_ = record["outcome"], record["obstacle"]
        self.message_ = " ".join(filter(None, [record["message"], record["statement"], record["warning"]]))
        report: AuditReport = rows.report(delivered.after, record, delivered.walk)
        return report

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """The number for each row of `X`. `sensitive_features` are read only with `use_attribute`.

        A corrected model gives NaN to a row with no usable feature, and a warning counts those rows.
        """
        check_is_fitted(self, "outcome_")
        own = self._own(X)
        if self._shift is None or not self._shift.is_active:
            return own
        amounts = self._shift.apply(own, self._inputs(X, sensitive_features))
        remember(self._shift.uses_attribute, own, amounts, amounts)
        if (unusable := self._are_unusable(X)).any():
            warnings.warn(said.rows_without_features(int(unusable.sum()), None), UserWarning, stacklevel=2)
        return blanked(amounts, unusable)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None) -> float:
        """R² on `X` and `y`, by any `sample_weight`. `sensitive_features` are as in `predict`."""
        return float(r2_score(y, self.predict(X, sensitive_features=sensitive_features), sample_weight=sample_weight))

    def _read(
        self, X: Any, y: Any, sensitive_features: Any, estimated: Any, sample_weight: Any
    ) -> tuple[Predictions, estimators.Groups, AuditSpec]:
        """The people have their outcomes, and as yet no predictions."""
        if not hasattr(self.estimator, "predict") or isinstance(self.estimator, type) or is_classifier(self.estimator):
            raise InputError(f"FairRegressor takes a regressor, such as LinearRegression(), not {self.estimator!r}.")
        if not self.require:
            raise InputError("FairRegressor needs a rule to meet, such as require='mean_prediction_ratio>=0.95'.")
        if sensitive_features is None and estimated is None:
            raise InputError("FairRegressor needs sensitive_features, or their probabilities as estimated.")
        groups = estimators.Groups.of(sensitive_features, estimated)
        audit = estimators.audit_of(self, groups).changed(task="regression")
        estimators.warn_of_disorder({"X": X, "y": y, "sample_weight": sample_weight}, groups.inputs.arrays)
        label, people = pd.array(column_or_1d(y, warn=True), dtype="Float64").to_numpy(float), groups.read(audit)
        check_consistent_length(X, label, range(len(people)))
        estimators.refuse_probabilities_among(X, people)
        if np.isinf(label).any():
            raise InputError("y has a number that is infinite.")
        if (is_missing := np.isnan(label)).any() and needs_labels(audit):
            raise InputError(f"y is missing in {counted(int(is_missing.sum()), 'row')}, and a rule needs it.")
        weight = None if sample_weight is None else _check_sample_weight(sample_weight, label, ensure_non_negative=True)
        absent = {"label": is_missing} if is_missing.any() else {}
        return (
            replace(people, task="regression", label=np.nan_to_num(label), weight=weight, absent=absent),
            groups,
            audit,
        )

    def _settings(self) -> RepairSettings:
        given = {name: getattr(self, name) for name in ("margin", "max_loss", "use_attribute", "allow_harm")}
        return config.parse(RepairSettings, given | {"seed": estimators.seed_of(self.random_state)}, "FairRegressor")

    def _own(self, X: Any) -> np.ndarray:
        own = np.asarray(self.estimator_.predict(X), dtype=float)
        if own.size != len(own) or not np.isfinite(own).all():
            raise InputError("FairRegressor needs one finite number for each row from its estimator.")
        return own.ravel()

    def _are_unusable(self, X: Any) -> np.ndarray:
        if self._numbers is None:
            return np.zeros(np.shape(X)[0], dtype=bool)
        return self._numbers.are_unusable(as_in_fit(X, self._columns))

    def _inputs(self, X: Any, sensitive_features: Any) -> Any:
        if self._fitted is None:
            # The search's shift encodes the features itself.
            return as_in_fit(X, self._columns)
        if self._numbers is not None:
            return self._numbers.transform(as_in_fit(X, self._columns))
        sensitive = estimators.told_attributes(X, sensitive_features, self._attributes)
        check_consistent_length(X, sensitive)
        membership = membership_of(sensitive, self._fitted.told, self._fitted.shares)
        if note := unknown_slices_note(membership):
            warnings.warn(note, UserWarning, stacklevel=3)
        return membership
