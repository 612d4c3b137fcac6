"""`evenhand.audit`: the audit for arrays and data frames."""

import datetime
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import pandas as pd

from evenhand.core import plugins
from evenhand.core.errors import InputError
from evenhand.core.options import names_in, options_of, takes_several
from evenhand.data.arrays import IndexMismatch, NamedArrays, attribute_columns, find_index_mismatch, table_of_arrays
from evenhand.data.columns.counts import is_named_like_a_rate
from evenhand.data.frames import Array
from evenhand.data.table import Table, column_key, first_repeat
from evenhand.fairness.analyses.estimated.probabilities import add_probabilities
from evenhand.fairness.groups_file import parse_spec
from evenhand.fairness.inputs.repaired import MARK_COLUMN
from evenhand.fairness.readings.rejudging import rejudge
from evenhand.fairness.results import Report, RequirementResult
from evenhand.fairness.rules import is_built_in
from evenhand.fairness.run import run
from evenhand.fairness.sources.table import Origin, TableSource, read_again
from evenhand.fairness.spec import DEFAULT_COLUMNS, AuditSpec
from evenhand.fairness.verdict import Doubt
from evenhand.messages.audits import paired_by_position
from evenhand.messages.doubts import paired_by_index, pairing_unknown
from evenhand.messages.notice import Notice, worded_for
from evenhand.report import frames as notebook
from evenhand.report.brief.choices import Python
from evenhand.report.files import read_raters_report, read_report, save_report
from evenhand.report.frames import audit_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OUTPUTS = ("y_pred", "y_score")
# Their values come under scikit-learn's and fairlearn's names, so as keywords they can only name a column.
_GIVEN_AS_ARGUMENTS = (*DEFAULT_COLUMNS, "sensitive", "weight")
_EARLIER = {f"against[{name}]": name for name in _OUTPUTS}


class AuditReport(dict[str, Any]):
    """The report that `evenhand eval` writes as JSON, with other ways to look at it."""

    @property
    def by_group(self) -> pd.DataFrame:
        """A row for each intersection of all attributes, in each class if there are several, and a column a metric."""
        return notebook.group_frame(cast(Report, self))

    @property
    def overall(self) -> pd.DataFrame:
        """A row for each metric of all rows together, with its `value` and the limits of its interval."""
        return notebook.overall_frame(cast(Report, self))

    def plot(
        self, metrics: str | Sequence[str] | None = None, *, by: str | Sequence[str] | None = None, of_class: Any = None
    ) -> "Figure":
        """Each group's figures with their intervals, beside the earlier model's if there is one.

        Args:
            metrics: One panel each. By default, the required ones and the main rates.
            by: The attributes whose groups to show. By default, the intersection of all.
            of_class: Where there are several classes, the one to show against the rest.
        """
        return notebook.plot(cast(Report, self), metrics, by, of_class)

    def save(
        self,
        path: str | os.PathLike[str],
        form: Literal["memo", "card", "ll144"] | None = None,
        *,
        model: str | None = None,
        author: str | None = None,
        date: str | datetime.date | None = None,
        sex: str | None = None,
        race: str | None = None,
        ethnicity: str | None = None,
        unknown: str | Sequence[str] = (),
        data_source: str | None = None,
        data_explanation: str | None = None,
        used_since: str | datetime.date | None = None,
        exclusion_reason: str | None = None,
        force: bool = False,
    ) -> None:
        """Write the report, or a document about it. It replaces only a file that Evenhand wrote, unedited.

        Args:
            path: Ends in .json for `load_report`, .html for the page, .md for a model card, or else names a table such
                as .csv or .xlsx.
            form: A two-page "memo" (.html), a model "card" (.md), or the summary for New York City's Local Law 144,
                "ll144" (.html or a table).
            model: The model's name, for a document.
            author: Who stands behind it. For "ll144", the independent auditor.
            date: The day of the audit. Today by default.
            sex: For "ll144", the attribute that holds it, if its name doesn't say.
            race: Likewise.
            ethnicity: Likewise, where a second question asks who is Hispanic or Latino.
            unknown: For "ll144", more values that mean that the sex, race or ethnicity is not known.
            data_source: For "ll144", where the data came from.
            data_explanation: For "ll144", what the data is, and why test data was used if it was.
            used_since: For "ll144", the day from which the tool was used.
            exclusion_reason: For "ll144", the auditor's reason to leave categories under 2% out of the ratios.
            force: Replace a file that was edited, or that Evenhand did not write.
        """
        for_the_law = {"sex": sex, "race": race, "ethnicity": ethnicity, "unknown": unknown, "used_since": used_since}
        for_the_law |= {"data_source": data_source, "data_explanation": data_explanation}
        for_the_law |= {"exclusion_reason": exclusion_reason}
        save_report(cast(Report, self), Path(path), form, model, author, date, for_the_law, force=force)

    def to_frame(self) -> pd.DataFrame:
        """One row for each slice and metric, with its value and the limits of its interval."""
        return audit_frame(cast(Report, self))

    def to_html(self) -> str:
        """The report as one self-contained page."""
        from evenhand.report.page import audit_page

        return audit_page(cast(Report, self), Python())

    def __str__(self) -> str:
        from evenhand.report.terminal import audit_text

        return audit_text(cast(Report, self))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from evenhand.report.page import audit_cell

        return audit_cell(cast(Report, self))


def load_report(path: str | os.PathLike[str]) -> Any:
    """The report that `save`, or a command's `--report`, wrote to the JSON file at `path`.

    It is what `audit` returns or, for an audit of raters, what `audit_raters` does.
    """
    if raters := read_raters_report(Path(path)):
        from evenhand.report.raters_api import RatersAudit

        return RatersAudit(raters)
    return AuditReport(read_report(Path(path)))


def audit(
    y_true: Array = None,
    y_pred: Array = None,
    *,
    y_score: Array = None,
    sensitive_features: Any = None,
    sample_weight: Array = None,
    against: Mapping[str, Array] | None = None,
    y_repaired: Array = None,
    data: Any = None,
    **options: Any,
) -> AuditReport:
    """Audit decisions, scores or both, for each sensitive attribute and each intersection.

    Arrays are matched by position. If pandas inputs have the same index in different orders, that draws a warning,
    and a pass needs both pairings to pass.

    Args:
        y_true: The true outcomes, as yes or no or as several classes. Without them, error rates are left out.
            With `task="regression"` they are numbers.
        y_pred: The decisions, or in regression the predictions. Without them, decisions come from the scores.
        y_score: The scores, where a higher one means that the positive label is likelier.
        sensitive_features: One attribute as an array, or several as a data frame or a dict of arrays.
        sample_weight: Survey weights.
        against: An earlier model's outputs for the same rows, under the keys "y_pred", "y_score" or both.
        y_repaired: The column of that name, for predictions that were read from a repaired model's file. Those that
            such a model made in this process are known without it.
        data: A data frame or dict of further columns, which the conditions of `groups` and `filter` may name.
        **options: Any option of `evenhand eval`, such as `require="fpr=0.05"`, `favourable=0` or `threshold=0.3`;
            docs/options.md lists them. One that names columns takes their values: an array for `person` or `period`,
            and an array, a data frame or a dict for `within`, `adjust_for`, `search` or `stages`. `estimated` has a
            data frame or dict for each attribute, as in `{"race": {"White": p_white, "Black": p_black}}`. `metrics`
            may also hold functions, or be a dict of them, as in `{"f1": f1_score}`.

    Returns:
        The report, as a dict that also prints as a summary, and has `by_group`, `plot` and `save`.

    Raises:
        InputError: If the arrays or the options can't be understood. A failed requirement raises nothing.
    """
    attributes = {} if sensitive_features is None else attribute_columns(sensitive_features)
    inputs = NamedArrays(attributes)
    given = {key: value for key, value in options.items() if value is not None or key not in AuditSpec.model_fields}
    keys = {key: _as_named(inputs, key, value) for key, value in given.items()}
    for key, names in {"sensitive": list(attributes), "weight": inputs.add("weight", sample_weight)}.items():
        if names and keys.setdefault(key, names) is not names:
            raise InputError(f"`{key}` names columns, and would replace the arrays that were given. Leave it out.")
    keys["metrics"], functions = _metrics_by_name(keys.get("metrics", []))
    with plugins.providing("metrics", functions), worded_for("python"):
        spec = parse_spec(keys, "audit", "python")
        if data is not None:
            inputs.add_or_share("data", _conditioned(data, spec))
        if repeat := first_repeat([*inputs.arrays, "y_true", MARK_COLUMN, *_OUTPUTS, *_EARLIER]):
            raise InputError(f"a sensitive feature or other column can't be named {repeat!r}.")
        _refuse_unfitting_outputs(spec, has_decisions=y_pred is not None, has_scores=y_score is not None)
        if against is not None and not (isinstance(against, Mapping) and against and set(against) <= set(_OUTPUTS)):
            raise InputError("`against` takes the keys 'y_pred' and 'y_score', as in {'y_pred': earlier}.")
        arrays = inputs.arrays | {"y_true": y_true, "y_pred": y_pred, "y_score": y_score, MARK_COLUMN: y_repaired}
        arrays |= {name: (against or {}).get(output) for name, output in _EARLIER.items()}
        return _audit_as_paired(arrays, spec)


def _as_named(inputs: NamedArrays, key: str, value: Any) -> Any:
    """An option as a groups file has it. The values of any columns join the `inputs`, under the names it then has."""
    if key in ("positive", "positive_decision"):
        return str(value)
    if key == "estimated":
        return add_probabilities(inputs, value)
    declared = options_of(AuditSpec).get(key)
    if declared is None or declared.columns is not names_in or key in _GIVEN_AS_ARGUMENTS:
        return value
    if not declared.is_role:
        return inputs.add_or_share(key, value)
    if not (declared.is_side_by_side or takes_several(AuditSpec, key)):
        return inputs.add(key, value)
    # Only its name says that 47 is a rate.
    is_rate = key == "selected" and is_named_like_a_rate(str(getattr(value, "name", "")))
    return inputs.add_several(key, _named(value) if is_rate or key == "adjust_for" else value)


def _conditioned(data: Any, spec: AuditSpec) -> dict[str, Array]:
    """Only the columns that a condition names, so that `data` may be the user's whole table."""
    named = set(map(column_key, (*spec.columns_of_named_groups, *spec.filter)))
    if not named:
        raise InputError("`data` does nothing without `groups` or `filter`.")
    return {name: values for name, values in attribute_columns(data, "data").items() if column_key(name) in named}


def _refuse_unfitting_outputs(spec: AuditSpec, *, has_decisions: bool, has_scores: bool) -> None:
    if has_decisions and (spec.selected or spec.stages):
        raise InputError("y_pred says who was selected, as `selected` and `stages` do. Give one of them.")
    if has_scores and spec.rank:
        raise InputError("y_score and `rank` each order the lists. Give one.")
    if spec.task == "regression" and has_decisions and has_scores:
        raise InputError("a number has one prediction. Give it as y_pred or as y_score.")
    if spec.task == "classification" and not (has_decisions or has_scores or spec.total or spec.rank or spec.stages):
        raise InputError("give y_pred, y_score or both.")


def _audit_as_paired(arrays: Mapping[str, object], spec: AuditSpec) -> AuditReport:
    origin = Origin()
    if disorder := find_index_mismatch(arrays):
        warnings.warn(disorder.warning, UserWarning, stacklevel=3)
        origin = Origin(notes=[paired_by_position(disorder.warning)], doubts=[_by_index(disorder, arrays, spec)])
    return AuditReport(run(TableSource(*_tables(arrays, spec), origin), spec))


def _by_index(disorder: IndexMismatch, arrays: Mapping[str, object], spec: AuditSpec) -> Doubt:
    def test(first: RequirementResult) -> Iterator[Notice]:
        pairings = list(disorder.pairings(arrays))
        if not pairings:
            yield pairing_unknown(disorder.has_same_rows)
        for paired in pairings:
            verdict, found = rejudge(first, read_again(_tables(paired, spec)[0], spec), spec)
            if verdict != "pass":
                yield paired_by_index(found)

    return Doubt(test)


def _metrics_by_name(metrics: Any) -> tuple[list[Any], dict[str, Any]]:
    """The names of the metrics, and the functions among them."""
    if isinstance(metrics, Mapping):
        named = list(metrics.items())
    else:
        listed = metrics if isinstance(metrics, list | tuple) else [metrics]
        named = [
            (getattr(getattr(one, "func", one), "__name__", "metric") if callable(one) else one, one) for one in listed
        ]
    functions = {name: one for name, one in named if callable(one)}
    if len(functions) < sum(callable(one) for _, one in named) or any(map(is_built_in, functions)):
        raise InputError("each function in `metrics` needs a name that no other metric has. Give a dict of them.")
    return [name if callable(one) else one for name, one in named], functions


def _named(columns: Any) -> Any:
    """A series keeps its name in the report."""
    return columns.to_frame() if isinstance(columns, pd.Series) and columns.name is not None else columns


def _tables(arrays: Mapping[str, object], spec: AuditSpec) -> tuple[Table, Table | None]:
    """This model's, and any earlier one's."""
    own = {name: values for name, values in arrays.items() if name not in _EARLIER}
    table = table_of_arrays(own, "the data", spec)
    earlier = {output: arrays[name] for name, output in _EARLIER.items()}
    has_earlier = any(values is not None for values in earlier.values())
    against = table_of_arrays(own | earlier, "`against`", spec) if has_earlier else None
    return table, against
