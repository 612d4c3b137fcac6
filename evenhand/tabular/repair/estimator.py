"""FairRepair: a correction on top of a fitted scikit-learn classifier."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, column_or_1d, get_tags
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, check_is_fitted

from evenhand.core import config
from evenhand.core.errors import InputError, counted, listing
from evenhand.data.arrays import find_index_mismatch
from evenhand.data.features.new_rows import blanked
from evenhand.fairness.decisions import DEFAULT_THRESHOLD
from evenhand.fairness.inputs.repaired import remember
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import features as said
from evenhand.messages.notice import worded_for
from evenhand.mitigate.classification.loss import find_threshold, may_have_own_threshold, positive_chance
from evenhand.mitigate.classification.objectives import ALL_REQUIREMENTS, ClassifierObjective
from evenhand.mitigate.encoding import fit_table_encoder, is_table
from evenhand.mitigate.repair.correction import Repair, known_slices, membership_of, unknown_slices_note
from evenhand.mitigate.repair.fitting import fit_repair
from evenhand.mitigate.repair.learning import Cases, needs_labels
from evenhand.mitigate.repair.path import Path, Trial
from evenhand.mitigate.repair.record import after_walk, as_foreseen, effects_of, with_findings
from evenhand.mitigate.results import RepairRecord
from evenhand.mitigate.settings import RepairSettings
from evenhand.tabular import estimators
from evenhand.tabular.migrate import upgrade_repair
from evenhand.tabular.reasons import (
    Codes,
    EstimatorRows,
    Wording,
    are_flipped,
    as_in_fit,
    columns_of,
    flips_by_attributes,
    flips_by_features,
    telling_shares,
    typical_of,
)
from evenhand.tabular.repair.fresh_rows import FreshRows
from evenhand.tabular.serving import own_threshold_of
from evenhand.tabular.shapley import toward_decision

if TYPE_CHECKING:
    from evenhand.report.api import AuditReport


@dataclass(frozen=True)
class _Learned:
    """What `judge` needs of a fit. `rows` is a digest of that fit's scores. It is pickled, so its fields must stay."""

    path: Path | None
    own: ClassifierObjective
    objective: ClassifierObjective
    record: RepairRecord
    rows: str


class FairRepair(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Keep a fitted classifier, and add a small deterministic correction that should make it pass your rules.

    Fit it on rows that the classifier was not trained on, and audit it on yet others. By default it needs no attribute
    to decide: it infers each person's group from the features, and is therefore a proxy for the attribute.

    `fit` leaves a margin, so that any later audit should pass. `judge` is such an audit, and gives up less accuracy: it
    weakens the correction for as long as its rows pass it.

    Args:
        estimator: A fitted classifier of two or more classes. It is never changed, and a clone keeps it.
        require: A rule or a list of them, such as "impact_ratio>=0.8", as `evenhand.audit` takes them.
        use_attribute: Decide by each person's group, which `predict` then needs as `sensitive_features`.
        threshold: The estimator's probability from which it selects. None takes its own if it has one, and otherwise
            0.5. With three or more classes the likeliest is the decision.
        approval_rate: The share that gets the favourable decision, in place of a `threshold`.
        favourable: 1 if the positive class is good for the person, and 0 if it is a harm. None is taken for 1.
        pos_label: The positive class. None takes the greater of the two.
        costs: What the errors cost, such as {"false_positive": 1, "false_negative": 4}. None takes the costs that
            the threshold implies. Without a threshold or an approval rate, they set the threshold.
        audit: Other settings of the audit that is to be passed, such as {"reference": {"sex": "Male"}}.
        audit_rows: How many rows that audit will have. None takes as many as `fit` gets.
        margin: How many standard errors of room to leave between that audit's interval and each bound.
        max_loss: The most accuracy to give up. None sets no limit.
        allow_harm: Accept a model that takes from the group that gets least, or that goes past parity.
        random_state: The seed.

    Attributes:
        classes_: The estimator's.
        threshold_: The repaired probability from which `predict` selects. None with three or more classes.
        outcome_: "repaired", "already_met", or "closest" if it should not pass or keeps under half the skill.
        obstacle_: With "closest": "too_few_rows", "too_costly", "no_signal" or "harm". Otherwise None.
        message_: The outcome in words, and whether the correction is a proxy.
        strength_: The share of the fitted correction that is applied. It is 1 until `judge` weakens it.
        guessing_auc_: How well the correction infers the groups. None with `use_attribute`.
        alternatives_: A data frame of the model as it is and each correction that was tried.
        flips_: Who gained and lost the favourable decision, as in a repair's report, or None.
        effects_: A data frame of the approval rate, calibration and bad outcomes among the approved, before and after.
            It is empty with three or more classes.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any,
        *,
        require: Any = None,
        use_attribute: bool = False,
        threshold: float | None = None,
        approval_rate: float | None = None,
        favourable: int | None = None,
        pos_label: Any = None,
        costs: dict[str, float] | None = None,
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
        self.threshold = threshold
        self.approval_rate = approval_rate
        self.favourable = favourable
        self.pos_label = pos_label
        self.costs = costs
        self.audit = audit
        self.audit_rows = audit_rows
        self.margin = margin
        self.max_loss = max_loss
        self.allow_harm = allow_harm
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_repair(state))

    def __sklearn_clone__(self) -> Self:
        params = self.get_params(deep=False)
        return type(self)(params.pop("estimator"), **{name: clone(one, safe=False) for name, one in params.items()})

    def set_params(self, **params: Any) -> Self:
        """Any `params` of the estimator are set on a copy of it, which is not fitted again."""
        if inner := [name for name in params if name.startswith("estimator__")]:
            params["estimator"] = deepcopy(params.get("estimator", self.estimator))
            warnings.warn(
                f"FairRepair never fits its estimator, so {listing(inner)} changes nothing that the estimator has "
                "learned. Tune it first, or list fitted models under 'estimator', each in a FrozenEstimator.",
                UserWarning,
                stacklevel=2,
            )
        return super().set_params(**params)

    @worded_for("python")
    def fit(
        self, X: Any, y: Any, *, sensitive_features: Any = None, estimated: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn the correction.

        Args:
            X: The features, as the estimator takes them, of rows that it was not trained on.
            y: Their labels. If no rule needs a label, some may be missing, and those rows still count.
            sensitive_features: One attribute as an array, or several as a data frame or a dict of arrays.
            estimated: Attributes that are only probabilities, as in `{"race": {"White": p_white, "Black": p_black}}`.
                A sensitive feature of the same name holds any true values. `predict` needs neither.
            sample_weight: Survey weights.
        """
        groups = self._groups(sensitive_features, estimated)
        audit, settings = self._audit(groups), self._settings()
        estimators.warn_of_disorder({"X": X, "y": y, "sample_weight": sample_weight}, groups.inputs.arrays)
        self.classes_ = np.asarray(self.estimator.classes_)
        self._positive = None if len(self.classes_) > 2 else estimators.positive_class(self.classes_, self.pos_label)
        cases = self._cases(X, y, groups, sample_weight, audit)
        scores, sensitive = cases.chances, pd.DataFrame(cases.people.attributes)
        if not (self.use_attribute or is_table(X)):
            raise InputError("FairRepair can infer groups only from a table of features. Set use_attribute=True.")

        self._columns = columns_of(X)
        self._numbers = None if self.use_attribute else fit_table_encoder(X, settings.seed)
        cases = replace(cases, features=None if self._numbers is None else self._numbers.transform(X))
        objective = self._objective(audit, settings, X, scores)
        by_costs = settings.costs is not None and self.threshold is None and self.approval_rate is None
        audit_rows = self.audit_rows or len(cases)
        fitted = fit_repair(
            cases, objective, audit, audit_rows, settings, are_probabilities=True, costs_set_threshold=by_costs
        )

        self._shares = fitted.shares
        self._attributes = list(sensitive)
        learned_from = pd.DataFrame(fitted.cases.people.attributes)
        self._slices = known_slices(learned_from, fitted.slices) if self.use_attribute else []
        self._typical = typical_of(X)
        record = as_foreseen(fitted, settings, list(map(str, [] if self._columns is None else self._columns)))
        self._learned: _Learned | None = _Learned(
            fitted.path, fitted.own, fitted.objective, record, estimators.digest_of(scores)
        )
        self.strength_, self.guessing_auc_ = 1.0, fitted.guessing_auc
        self.alternatives_ = pd.DataFrame(fitted.alternatives)
        after = self._take_up(fitted.repair, cases, self._inputs(X, sensitive))
        self._describe(record, X, cases.decided(scores, fitted.own), after, audit)
        if self.outcome_ == "closest":
            warnings.warn(self.message_, UserWarning, stacklevel=2)
        return self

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
        """Audit the model on fresh rows, and keep the weakest correction that they pass.

        They test the fitted correction and then ever weaker ones, until one does not pass. So the verdict is as safe as
        that of one audit. If the first does not pass, it stays. An `approval_rate` is filled among these rows.

        Args:
            X: The features of rows that neither the estimator nor `fit` saw.
            y: Their labels, as in `fit`.
            sensitive_features: As in `fit`.
            estimated: As in `fit`.
            sample_weight: Survey weights.
            person: Who each row is, where people have several.

        Returns:
            The report of the model that is kept, as `evenhand.audit` gives one. It is that model's verdict. Another
            audit of the same rows would flatter the model, since it was chosen for passing them.
        """
        check_is_fitted(self, "outcome_")
        if (learned := self._learned) is None:
            raise InputError("this FairRepair was fitted by an earlier release. Fit it again to use `judge`.")
        groups = self._groups(sensitive_features, estimated)
        audit = self._audit(groups)
        given = {"X": X, "y": y, "sample_weight": sample_weight, "person": person}
        if disorder := find_index_mismatch(groups.inputs.arrays | given):
            raise InputError(f"a verdict needs rows that surely belong together. {disorder.warning}")
        cases = self._cases(X, y, groups, sample_weight, audit)
        if estimators.digest_of(cases.chances) == learned.rows:
            raise InputError("these are the rows that `fit` learned from. `judge` needs others.")
        if len(np.unique(cases.label[cases.label_weights > 0])) < 2:
            raise InputError("`judge` needs rows with each label, to tell how much of the model's skill is kept.")
        before = cases.decided(cases.chances, learned.own)
        rows = FreshRows(before, groups, audit, person, X, self._undecidable(X))
        trial = Trial(rows.before, audit, uses_attribute=self._repair.uses_attribute, allow_harm=self.allow_harm)
        inputs = self._inputs(X, self._sensitive(X, sensitive_features))

        record, repair, walk = learned.record, self._repair, None
        if (path := learned.path) is not None:
            repaired = path.on(cases.chances, inputs)
            walk = trial.walk(lambda strength: self._decided(cases, repaired(strength)), rows.passes)
            record, repair = after_walk(record, walk), path.at(walk.strength)
        after = self._take_up(repair, cases, inputs)
        effects = effects_of(before, after, audit.favoured, learned.objective)
        record = with_findings(record, trial.side_effects(after), len(cases), effects)
        self.strength_ = 1.0 if walk is None else walk.strength
        self._describe(record, X, rows.before, replace(after, person=rows.before.person), audit)
        return rows.report(after, {**record, "flips": self.flips_}, walk)

    def _groups(self, sensitive_features: Any, estimated: Any) -> estimators.Groups:
        if sensitive_features is None and estimated is None:
            raise InputError(
                "FairRepair needs the groups: give sensitive_features, or their probabilities as estimated."
            )
        return estimators.Groups.of(sensitive_features, estimated)

    def _cases(self, X: Any, y: Any, groups: estimators.Groups, sample_weight: Any, audit: AuditSpec) -> Cases:
        """As yet with no features."""
        y = column_or_1d(y, warn=True)
        people, scores, is_unlabelled = groups.read(audit), self._scores(X), np.asarray(pd.isna(y))
        check_consistent_length(scores, y, range(len(people)))
        estimators.refuse_probabilities_among(X, people)
        if is_unlabelled.any() and needs_labels(audit):
            raise InputError(
                f"y is missing in {counted(int(is_unlabelled.sum()), 'row')}, and a rule needs the labels. Leave those "
                "rows out, or require only what needs none, such as an impact ratio."
            )
        label = np.zeros(len(y), dtype=int)
        label[~is_unlabelled] = self._labels(y[~is_unlabelled])
        weight = None if sample_weight is None else _check_sample_weight(sample_weight, label, ensure_non_negative=True)
        people = replace(people, weight=weight, absent={"label": is_unlabelled} if is_unlabelled.any() else {})
        return Cases(people, label, scores, None, [] if self._positive is not None else list(map(str, self.classes_)))

    def _audit(self, groups: estimators.Groups) -> AuditSpec:
        estimators.refuse_regressor(self.estimator, self)
        if not self.require:
            raise InputError("FairRepair needs a rule to meet, such as require='impact_ratio>=0.8'.")
        if not hasattr(self.estimator, "classes_"):
            raise InputError(
                "FairRepair takes a classifier that is fitted already. A search clones those in its grid, so wrap "
                "each in a FrozenEstimator there."
            )
        audit = estimators.audit_of(self, groups)
        if len(self.estimator.classes_) > 2 and (audit.decision_rules or self.pos_label is not None):
            raise InputError(
                "with several classes the likeliest is the decision, so only `require` says how to decide."
            )
        return audit

    def _settings(self) -> RepairSettings:
        given = {name: getattr(self, name) for name in ("margin", "max_loss", "use_attribute", "allow_harm", "costs")}
        return config.parse(RepairSettings, given | {"seed": estimators.seed_of(self.random_state)}, "FairRepair")

    def _labels(self, y: np.ndarray) -> np.ndarray:
        number = pd.Index(self.classes_.tolist(), dtype=object).get_indexer(pd.Index(y.tolist(), dtype=object))
        if (number < 0).any():
            raise InputError(
                f"y has {listing(pd.unique(y[number < 0]))}, but the classes are {listing(self.classes_)}."
            )
        return number if self._positive is None else (self.classes_[number] == self._positive).astype(int)

    def _scores(self, X: Any) -> np.ndarray:
        if self._positive is not None:
            return positive_chance(self.estimator, X, self._positive)
        if not hasattr(self.estimator, "predict_proba"):
            raise InputError("with several classes, FairRepair needs an estimator that has predict_proba.")
        return np.asarray(self.estimator.predict_proba(X), dtype=float)

    def _objective(self, audit: AuditSpec, settings: RepairSettings, X: Any, scores: np.ndarray) -> ClassifierObjective:
        threshold = audit.threshold
        if not audit.decision_rules and self._positive is not None and may_have_own_threshold(self.estimator):
            threshold = find_threshold(self.estimator, scores, np.asarray(self.estimator.predict(X)) == self._positive)
        return replace(
            ALL_REQUIREMENTS,
            threshold=DEFAULT_THRESHOLD if threshold is None else threshold,
            quota=estimators.quota_without_lots(audit),
            stated_cost=None if settings.costs is None else settings.costs.best_threshold,
        )

    def _threshold_among(self, cases: Cases, repaired: np.ndarray) -> float | None:
        assert self._learned is not None
        objective = self._learned.objective
        if objective.quota is None:
            return None if cases.classes else objective.threshold
        return objective.quota.fit(repaired, cases.people.weights, repaired, 0).threshold

    def _decided(self, cases: Cases, repaired: np.ndarray) -> Predictions:
        return cases.predictions(repaired, _decide(repaired, self._threshold_among(cases, repaired)))

    def _take_up(self, repair: Repair, cases: Cases, inputs: np.ndarray) -> Predictions:
        """Decide by this repair from now on, with any quota filled among these rows. It returns what they get."""
        assert self._learned is not None
        repaired, own = repair.apply(cases.chances, inputs), repair.probabilities(cases.chances)
        self._repair, self.threshold_ = repair, self._threshold_among(cases, repaired)
        self._own_threshold = own_threshold_of(self._learned.objective.quota, own, cases.people.weights)
        return self._decided(cases, repaired)

    def _describe(
        self, record: RepairRecord, X: Any, before: Predictions, after: Predictions, audit: AuditSpec
    ) -> None:
        assert self._learned is not None
        self.outcome_, self.obstacle_ = record["outcome"], record["obstacle"]
        told = [record["message"], record["statement"]]
        if self.strength_ < 1:
            told.insert(1, f"`judge` has since weakened the correction to {self.strength_:.0%} of its strength.")
        if record["warning"] and record["warning"] not in record["message"]:
            told.append(record["warning"])
        if not after.classes:
            told.append(estimators.favoured_sentence(self.classes_, self._positive, audit))
        self.message_ = " ".join(filter(None, told))
        self.effects_ = pd.DataFrame(effects_of(before, after, audit.favoured, self._learned.objective), dtype=float)
        self.flips_ = estimators.flips_among(X, before, after, audit)

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """The repaired probabilities for `X`. `sensitive_features` are read only with `use_attribute`."""
        chances, _ = self._predicted(X, sensitive_features)
        if self._positive is not None:
            chances = np.where(self.classes_ == self._positive, chances[:, None], 1 - chances[:, None])
        return blanked(chances, self._undecidable(X))

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """The class of each row of `X`. `sensitive_features` are read only with `use_attribute`.

        A row with no usable feature gets NaN, or None among named classes, and a warning counts those rows.
        """
        _, decision = self._predicted(X, sensitive_features)
        if self._positive is not None:
            decision = decision == (self.classes_[1] == self._positive)
        return blanked(self.classes_[decision.astype(int)], self._undecidable(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None) -> float:
        """The accuracy on `X` and `y`, by any `sample_weight`. `sensitive_features` are as in `predict`."""
        decided = self.predict(X, sensitive_features=sensitive_features)
        return float(accuracy_score(y, decided, sample_weight=sample_weight))

    def _predicted(self, X: Any, sensitive_features: Any) -> tuple[np.ndarray, np.ndarray]:
        own, chances = self._chances(X, self._sensitive(X, sensitive_features))
        decision = self._decide(chances)
        if self._repair.correction.weights.any():
            remember(self._repair.uses_attribute, own, chances, decision)
        return chances, decision

    def _undecidable(self, X: Any) -> np.ndarray:
        rows = np.zeros(0, dtype=bool) if self._numbers is None else self._numbers.are_unusable(self._as_in_fit(X))
        if rows.any():
            warnings.warn(said.rows_without_features(int(rows.sum()), None), UserWarning, stacklevel=3)
        return rows

    def reasons(
        self, X: Any, count: int = 3, *, sensitive_features: Any = None, codes: Codes | None = None
    ) -> pd.DataFrame:
        """The `count` main reasons for each row's decision. `decided_by` is "model" or "correction".

        They are the estimator's own, unless it would have decided otherwise. The correction's then come first.

        Args:
            X: The rows, as a data frame or a dense array.
            count: How many reasons a row gets at most.
            sensitive_features: Read only with `use_attribute`, where the group is the correction's reason.
            codes: Your own reason codes for the unfavourable decision, such as {"income": "R01 Income too low"}.
        """
        sensitive, repair = self._sensitive(X, sensitive_features), self._repair
        rows = EstimatorRows(self._as_in_fit(X), self._typical)
        own, chances = self._chances(X, sensitive)
        decision = self._decide(chances)
        is_flipped = are_flipped(repair, own, decision, self._decide, self._own_threshold)
        model = rows.explained(self._scores, toward_decision(decision, own), self.estimator, self._positive)

        def corrected(mixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            features = rows.features(mixed)
            before = repair.probabilities(self._scores(features))
            return before, repair.correction.apply(before, self._inputs(features, sensitive))

        cells, flips = rows.cells, None
        if repair.correction.weights.any() and repair.uses_attribute:
            named = sensitive.rename(columns={name: f"{name} (attribute)" for name in cells})
            flips, group = flips_by_attributes(named, is_flipped)
            cells |= group
        elif repair.correction.weights.any():
            flips = flips_by_features(model, corrected, is_flipped)
        wording = Wording(count, codes, None if self._positive is None else self.favourable == 0)
        columns = wording.columns(list(rows.blocks), telling_shares(model, ~is_flipped), flips, cells, decision)
        return rows.as_frame(columns, self._undecidable(X))

    def _as_in_fit(self, X: Any) -> Any:
        return as_in_fit(X, self._columns)

    def _sensitive(self, X: Any, sensitive_features: Any) -> pd.DataFrame:
        check_is_fitted(self, "outcome_")
        if not self._repair.uses_attribute:
            return pd.DataFrame()
        return estimators.told_attributes(X, sensitive_features, self._attributes)

    def _inputs(self, X: Any, sensitive: pd.DataFrame) -> np.ndarray:
        if self._numbers is not None:
            return self._numbers.transform(self._as_in_fit(X))
        check_consistent_length(X, sensitive)
        membership = membership_of(sensitive, self._slices, self._shares)
        if note := unknown_slices_note(membership):
            warnings.warn(note, UserWarning, stacklevel=4)
        return membership

    def _chances(self, X: Any, sensitive: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Before the correction, and after it."""
        own = self._repair.probabilities(self._scores(X))
        return own, self._repair.of_probabilities(own, self._inputs(X, sensitive))

    def _decide(self, chances: np.ndarray) -> np.ndarray:
        return _decide(chances, self.threshold_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "outcome_")

    @property
    def n_features_in_(self) -> int:
        check_is_fitted(self)
        return self.estimator.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.estimator.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _decide(chances: np.ndarray, threshold: float | None) -> np.ndarray:
    return chances.argmax(axis=1) if threshold is None else chances >= threshold
