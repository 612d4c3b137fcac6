"""`evenhand.audit`: the audit for arrays and data frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.data.table import Table, first_repeat, table_of
from evenhand.fairness.reading import Columns
from evenhand.fairness.settings import Groups
from evenhand.fairness.tables import audit_table
from evenhand.report.plot_data import slice_frame


class AuditReport(dict[str, Any]):
    """The report that `evenhand eval` writes as JSON, with other ways to look at it."""

    def to_frame(self) -> pd.DataFrame:
        """One row for each slice and metric."""
        return slice_frame(self)

    def to_html(self) -> str:
        from evenhand.report.page import audit_page

        return audit_page(self)

    def __str__(self) -> str:
        from evenhand.report.terminal import audit_text

        return audit_text(self)


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    y_score: Any = None,
    sensitive_features: Any,
    sample_weight: Any = None,
    person: Any = None,
    within: Any = None,
    positive: Any = None,
    against: Mapping[str, Any] | None = None,
    **settings: Any,
) -> AuditReport:
    """Audit decisions, scores or both, for each sensitive attribute and each intersection.

    Arrays are matched by position. `against` holds an earlier model's `y_pred`, `y_score` or both, and
    `settings` are the keys of a groups file, such as `require="fpr=0.05"` or `favourable=0`.
    """
    attributes = _attributes(sensitive_features)
    groups = config.parse(Groups, {"sensitive": list(attributes), **settings}, "audit")
    roles = {"weight": sample_weight, "person": person, "within": within}
    names: dict[str, Any] = {role: f"({role})" for role, values in roles.items() if values is not None}
    shared = {names[role]: roles[role] for role in names} | {"y_true": y_true}
    if y_pred is None and y_score is None:
        raise InputError("give y_pred, y_score or both.")
    if against is not None and not (against and set(against) <= {"y_pred", "y_score"}):
        raise InputError("`against` takes the keys 'y_pred' and 'y_score'.")
    table = _table(attributes, shared | {"y_pred": y_pred, "y_score": y_score}, "the data")
    earlier = None if against is None else _table(attributes, shared | dict(against), "`against`")
    columns = Columns(positive=None if positive is None else str(positive), **names)
    return AuditReport(audit_table(table, columns, groups, earlier))


def _attributes(features: Any) -> dict[str, Any]:
    if isinstance(features, pd.DataFrame | Mapping):
        if repeat := first_repeat(map(str, features)):
            raise InputError(f"sensitive_features has two columns named {repeat!r}.")
        return {str(name): features[name] for name in features}
    if isinstance(features, pd.Series):
        return {"sensitive_feature_0" if features.name is None else str(features.name): features}
    frame = pd.DataFrame(features)
    return {f"sensitive_feature_{index}": frame.iloc[:, index] for index in range(frame.shape[1])}


def _table(attributes: dict[str, Any], others: dict[str, Any], source: str) -> Table:
    if repeat := first_repeat([*attributes, *others]):
        raise InputError(f"a sensitive feature can't be named {repeat!r}.")
    columns = {}
    for name, values in (attributes | others).items():
        if values is None:
            continue
        if np.ndim(values) == 2 and np.shape(values)[1] == 1:
            values = np.asarray(values)[:, 0]
        if np.ndim(values) != 1:
            raise InputError(f"{name} needs one value a row, but its shape is {np.shape(values)}.")
        columns[name] = pd.Series(values).reset_index(drop=True)
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1 or not all(lengths.values()):
        raise InputError(f"the arrays need the same length, above 0, but have {lengths}.")
    return table_of(pd.DataFrame(columns), source)
