"""`evenhand.audit`: the audit for arrays and data frames."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from evenhand.core import config
from evenhand.core.errors import InputError
from evenhand.data.arrays import attribute_columns, table_of_arrays
from evenhand.data.pairing import find_disorder
from evenhand.data.table import first_repeat
from evenhand.fairness.doubts import doubt_passes
from evenhand.fairness.engine import Report
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.settings import Groups
from evenhand.fairness.tables import audit_table
from evenhand.report.plot_data import slice_frame

_OUTPUTS = ("y_pred", "y_score")
_EARLIER = {f"against[{name}]": name for name in _OUTPUTS}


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
    positive_decision: Any = None,
    against: Mapping[str, Any] | None = None,
    **settings: Any,
) -> AuditReport:
    """Audit decisions, scores or both, for each sensitive attribute and each intersection.

    Arrays are matched by position. If pandas inputs have the same index in different orders, that draws a warning,
    and a pass needs both pairings to pass. `against` holds an earlier model's `y_pred`, `y_score` or both,
    and `settings` are the keys of a groups file, such as `require="fpr=0.05"` or `favourable=0`.
    """
    attributes = attribute_columns(sensitive_features)
    groups = config.parse(Groups, {"sensitive": list(attributes), **settings}, "audit")
    roles = {"weight": sample_weight, "person": person, "within": within}
    names: dict[str, Any] = {role: f"({role})" for role, values in roles.items() if values is not None}
    shared = attributes | {names[role]: roles[role] for role in names} | {"y_true": y_true}
    if repeat := first_repeat([*attributes, *names.values(), "y_true", *_OUTPUTS, *_EARLIER]):
        raise InputError(f"a sensitive feature can't be named {repeat!r}.")
    if y_pred is None and y_score is None:
        raise InputError("give y_pred, y_score or both.")
    if against is not None and not (against and set(against) <= set(_OUTPUTS)):
        raise InputError("`against` takes the keys 'y_pred' and 'y_score'.")
    positives = {"positive": positive, "positive_decision": positive_decision}
    columns = Columns(**names, **{role: str(value) for role, value in positives.items() if value is not None})
    arrays = shared | {"y_pred": y_pred, "y_score": y_score}
    arrays |= {name: (against or {}).get(output) for name, output in _EARLIER.items()}
    report = _audit_arrays(arrays, columns, groups)

    if disorder := find_disorder(arrays):
        warnings.warn(disorder.warning, UserWarning, stacklevel=2)
        report["notes"].append(disorder.warning)
        pairings = list(disorder.pairings(arrays)) if groups.require else []
        for paired in pairings:
            by_index = _audit_arrays(paired, columns, groups)
            doubt_passes(report, "It does not pass when the inputs are paired by their index.", by_index)
        if not pairings:
            doubt_passes(report, disorder.why_unknown)
    return AuditReport(report)


def _audit_arrays(arrays: Mapping[str, Any], columns: Columns, groups: Groups) -> Report:
    own = {name: values for name, values in arrays.items() if name not in _EARLIER}
    earlier = {output: arrays[name] for name, output in _EARLIER.items()}
    table = table_of_arrays(own, "the data")
    has_earlier = any(values is not None for values in earlier.values())
    return audit_table(table, columns, groups, table_of_arrays(own | earlier, "`against`") if has_earlier else None)
