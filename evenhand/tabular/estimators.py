"""What FairReweighter and FairRepair both do with a scikit-learn caller's arguments."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.data.arrays import attribute_columns, find_index_mismatch, table_of_arrays
from evenhand.data.columns.attributes import Regrouping, read_attributes
from evenhand.data.frames import to_pandas
from evenhand.data.io.layout import typed_table
from evenhand.fairness.decisions import Quota, quota_of
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages.notice import worded_for
from evenhand.mitigate.flips import Described, measure_flips
from evenhand.mitigate.results import Flips
from evenhand.tabular.dataset import other_columns, protected_among
from evenhand.tabular.settings import CostedDecision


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


def as_attributes(sensitive: pd.DataFrame) -> dict[str, pd.Categorical]:
    return {name: sensitive[name].array.remove_unused_categories() for name in sensitive}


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
    given = {name: getattr(estimator, name) for name in ("favourable", "threshold", "approval_rate", "costs")}
    return config.parse(CostedDecision, given, type(estimator).__name__)


def audit_of(estimator: Any) -> AuditSpec:
    """The audit that its model is meant to pass."""
    others = estimator.audit or {}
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
