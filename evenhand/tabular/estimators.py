"""What FairReweighter and FairRepair both do with a scikit-learn caller's arguments."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.utils import check_random_state

from evenhand.core import config, storage
from evenhand.core.errors import InputError, listing
from evenhand.data.arrays import NamedArrays, attribute_columns, find_index_mismatch, table_of_arrays
from evenhand.data.columns.attributes import Regrouping, read_attributes
from evenhand.data.frames import to_pandas
from evenhand.data.io.layout import typed_table
from evenhand.fairness.analyses.estimated.probabilities import add_probabilities
from evenhand.fairness.analysis import with_analyses
from evenhand.fairness.decisions import Quota, quota_of
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.notice import worded_for
from evenhand.mitigate.flips import Described, measure_flips
from evenhand.mitigate.results import Flips
from evenhand.tabular.dataset import other_columns, protected_among
from evenhand.tabular.settings import CostedDecision

# A column that correlates so well with a probability is that probability, perhaps rounded or scaled.
COPIED = 0.999


def seed_of(random_state: Any) -> int:
    is_seed = isinstance(random_state, int | np.integer)
    return int(random_state if is_seed else check_random_state(random_state).randint(2**31))


def warn_of_disorder(given: Mapping[str, Any], sensitive_features: Any) -> None:
    attributes = {} if sensitive_features is None else attribute_columns(sensitive_features)
    if disorder := find_index_mismatch(
        {**given, **{f"sensitive_features[{name}]": one for name, one in attributes.items()}}
    ):
        warnings.warn(disorder.warning, UserWarning, stacklevel=3)


def read_sensitive(sensitive_features: Any) -> pd.DataFrame:
    columns = attribute_columns(sensitive_features)
    table = table_of_arrays(columns, "sensitive_features")
    sensitive = pd.DataFrame(read_attributes(table, list(columns), Regrouping()))
    for note in table.notes:
        warnings.warn(note, UserWarning, stacklevel=4)
    return sensitive


class Groups(NamedTuple):
    """A caller's `sensitive_features` and `estimated`: the columns that they make, and the audit's keys for those."""

    inputs: NamedArrays
    keys: dict[str, Any]

    @classmethod
    def of(cls, sensitive_features: Any, estimated: Any) -> Self:
        inputs = NamedArrays({} if sensitive_features is None else attribute_columns(sensitive_features))
        keys: dict[str, Any] = {"sensitive": list(inputs.arrays)}
        return cls(inputs, keys if estimated is None else keys | {"estimated": add_probabilities(inputs, estimated)})

    def read(self, audit: AuditSpec) -> Predictions:
        """With no outcomes yet. An attribute that is also estimated only gives that one's true values."""
        table = table_of_arrays(self.inputs.arrays, "sensitive_features")
        spec = audit.changed(sensitive=self.keys["sensitive"])
        attributes = read_attributes(table, spec.known_attributes, Regrouping())
        people = with_analyses(Predictions(attributes), table, spec).with_own_groups()
        for note in table.notes:
            warnings.warn(note, UserWarning, stacklevel=4)
        return people


def refuse_probabilities_among(features: Any, people: Predictions) -> None:
    """A model that saw them would need them to decide, and would go by each person's likely group."""
    if not people.estimated or not isinstance(frame := to_pandas(features), pd.DataFrame | np.ndarray):
        return
    numbers = pd.DataFrame(frame.reshape(len(frame), -1) if isinstance(frame, np.ndarray) else frame)
    numbers = numbers.select_dtypes("floating").astype(float).reset_index(drop=True)
    for attribute, one in people.estimated.items():
        for chance in one.chances.T:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                alike = numbers.corrwith(pd.Series(chance).mask(one.is_missing)).abs()
            if len(names := alike.index[alike > COPIED]):
                raise InputError(f"X has the probabilities of {attribute!r} as its column {names[0]!r}. Leave it out.")


def refuse_regressor(estimator: Any, wrapper: Any) -> None:
    if not isinstance(estimator, type) and hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        raise InputError(f"{type(wrapper).__name__} takes a classifier. For a regressor, use evenhand.FairRegressor.")


def told_attributes(X: Any, sensitive_features: Any, names: list[str]) -> pd.DataFrame:
    """Those that a correction decides by, under the `names` that they had in `fit`."""
    if sensitive_features is None:
        raise InputError(
            "with use_attribute=True, give sensitive_features to decide. In a search, `fairness_scorer` passes "
            "them on, and so does the default score once metadata routing is enabled."
        )
    warn_of_disorder({"X": X}, sensitive_features)
    sensitive = read_sensitive(sensitive_features)
    if set(sensitive) >= set(names):
        return sensitive[names]
    if sensitive.shape[1] != len(names):
        raise InputError(f"sensitive_features needs the attributes that `fit` had: {listing(names)}.")
    return sensitive.set_axis(names, axis=1)


def digest_of(scores: np.ndarray) -> str:
    """The same for the same rows in any order."""
    return storage.sha256(np.sort(scores, axis=None).astype("<f4").tobytes())


def positive_class(classes: np.ndarray, pos_label: Any) -> Any:
    positive = classes[1] if pos_label is None else pos_label
    if positive not in classes.tolist():
        raise InputError(f"pos_label {positive!r} is not one of {classes.tolist()}.")
    return positive


def favoured_sentence(classes: np.ndarray, positive: Any, audit: AuditSpec) -> str:
    """A ratio that is met for one class can be far from met for the other."""
    (favoured,) = [one for one in classes.tolist() if (one == positive) == bool(audit.favoured)]
    return f"The decision {favoured!r} is taken to be the good one; pos_label and favourable change that."


def decision_of(estimator: Any) -> CostedDecision:
    given = {name: getattr(estimator, name, None) for name in ("favourable", "threshold", "approval_rate", "costs")}
    return config.parse(CostedDecision, given, type(estimator).__name__)


def audit_of(estimator: Any, groups: Groups | None = None) -> AuditSpec:
    """The audit that its model is meant to pass."""
    others = estimator.audit or {}
    if "estimated" in others:
        raise InputError(f"{type(estimator).__name__}: give `estimated` to `fit`, with the probabilities themselves.")
    if groups is not None and "estimated" in groups.keys:
        others = {**others, "estimated": groups.keys["estimated"]}
    if taken := [name for name in others if name == "require" or name in CostedDecision.model_fields]:
        raise InputError(f"{type(estimator).__name__}: {taken[0]} is a parameter of its own, not a key of `audit`.")
    if estimator.audit_rows is not None and not (
        isinstance(estimator.audit_rows, int | np.integer) and estimator.audit_rows > 0
    ):
        raise InputError(f"{type(estimator).__name__}: audit_rows should be a whole number above 0.")
    given = {**others, **decision_of(estimator).as_audited(), "require": estimator.require or []}
    with worded_for("python"):
        return parse_spec(given, type(estimator).__name__, "estimator")


def quota_without_lots(audit: AuditSpec) -> Quota | None:
    """An estimator takes features of any kind, from which no lot can be drawn. So equal scores get one decision."""
    quota = quota_of(audit, 0)
    return None if quota is None else Quota(quota.share, splits_ties=False)


def flips_among(features: Any, before: Predictions, after: Predictions, audit: AuditSpec) -> Flips | None:
    """Only a data frame's columns are searched for groups that lost."""
    rows = Described(pd.DataFrame())
    if isinstance(frame := to_pandas(features), pd.DataFrame):
        with suppress(InputError):
            table = typed_table(frame.reset_index(drop=True), "X")
            columns = other_columns(table, ())
            rows = Described(columns, protected=protected_among(table, list(columns)))
    return measure_flips(before, after, rows, audit)
