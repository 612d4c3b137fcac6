"""`evenhand.audit`: the audit for arrays and data frames."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.data.arrays import attribute_columns, table_of_arrays
from evenhand.data.table import first_repeat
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

    __repr__ = __str__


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
    attributes = attribute_columns(sensitive_features)
    groups = config.parse(Groups, {"sensitive": list(attributes), **settings}, "audit")
    roles = {"weight": sample_weight, "person": person, "within": within}
    names: dict[str, Any] = {role: f"({role})" for role, values in roles.items() if values is not None}
    shared = attributes | {names[role]: roles[role] for role in names} | {"y_true": y_true}
    if repeat := first_repeat([*attributes, *names.values(), "y_true", "y_pred", "y_score"]):
        raise InputError(f"a sensitive feature can't be named {repeat!r}.")
    if y_pred is None and y_score is None:
        raise InputError("give y_pred, y_score or both.")
    if against is not None and not (against and set(against) <= {"y_pred", "y_score"}):
        raise InputError("`against` takes the keys 'y_pred' and 'y_score'.")
    table = table_of_arrays(shared | {"y_pred": y_pred, "y_score": y_score}, "the data")
    earlier = None if against is None else table_of_arrays(shared | dict(against), "`against`")
    columns = Columns(positive=None if positive is None else str(positive), **names)
    return AuditReport(audit_table(table, columns, groups, earlier))
