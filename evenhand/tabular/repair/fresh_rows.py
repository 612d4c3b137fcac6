"""The rows that `FairRepair.judge` is given. They are audited as a table, so that all of a table's doubts apply."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.core.plugins import import_object
from evenhand.data.arrays import table_of_arrays
from evenhand.data.columns.categories import read_identifiers
from evenhand.data.frames import to_pandas
from evenhand.data.table import Table, first_repeat
from evenhand.fairness.analyses.estimated.dependence import ModelInputs
from evenhand.fairness.inputs.repaired import as_repaired
from evenhand.fairness.measuring.incomplete import lacking
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Report
from evenhand.fairness.run import run
from evenhand.fairness.sources.held_out import without_features
from evenhand.fairness.sources.table import Origin, TableSource
from evenhand.fairness.spec import DECISION_RULES, DEFAULT_COLUMNS, AuditSpec
from evenhand.fairness.verdict import always
from evenhand.messages.doubts import no_success
from evenhand.mitigate.repair.learning import without_idle_scores
from evenhand.mitigate.results import RepairRecord
from evenhand.mitigate.sequence import Walk, as_selected
from evenhand.tabular.estimators import Groups

# The caller gets the report in this class, which prints and saves it. It is only named, since no track imports report/.
_AS_RETURNED = "evenhand.report.api:AuditReport"


class FreshRows:
    """`before` has the model as it was. `is_blank` marks any rows of `X` that `predict` would not decide."""

    def __init__(
        self, before: Predictions, groups: Groups, audit: AuditSpec, person: Any, X: Any, is_blank: np.ndarray
    ) -> None:
        inputs = groups.inputs
        named = {"weight": inputs.add("weight", before.weight), "person": inputs.add("person", person)}
        if repeat := first_repeat([*inputs.arrays, *DEFAULT_COLUMNS.values()]):
            raise InputError(f"a sensitive feature can't be named {repeat!r}.")
        self._arrays = inputs.arrays
        # The decisions are given, so no rule makes them.
        self._spec = audit.changed(**dict.fromkeys(DECISION_RULES), sensitive=groups.keys["sensitive"], **named)
        self.before = before
        if column := named["person"]:
            self.before = replace(before, person=read_identifiers(self._table(before), [column]))
        self._is_blank = is_blank
        is_table = isinstance(X := to_pandas(X), pd.DataFrame | np.ndarray) and X.ndim == 2
        self._features = ModelInputs(pd.DataFrame(X)) if is_table and before.estimated else ModelInputs()

    def passes(self, after: Predictions) -> bool:
        return self._audit(without_idle_scores(after, self._spec), None, None)["verdict"] == "pass"

    def report(self, after: Predictions, record: RepairRecord, walk: Walk | None) -> Any:
        """The record's warning withholds any pass."""
        audit = as_selected(self._audit(after, self._table(self.before), record["warning"]), walk)
        return import_object(_AS_RETURNED)(audit, repair=record if walk is None else {**record, "path": walk.record()})

    def _audit(self, after: Predictions, against: Table | None, warning: str | None) -> Report:
        doubts = [without_features(replace(after, person=self.before.person), self._is_blank, self._spec)]
        doubts += [always(no_success(warning))] if warning else []
        # A mark spares the search for these scores among earlier predictions. The record takes its place.
        origin = Origin(doubts=doubts, repaired=as_repaired(False), features=self._features)
        report: Report = run(TableSource(self._table(after), against, origin), self._spec)
        report.pop("repaired", None)
        return report

    def _table(self, model: Predictions) -> Table:
        """Labels are missing only where no rule needs any, and are then left out in place of their rows."""
        outcomes = {role: getattr(model, role) for role in ("label", "score", "decision")}
        if classes := model.classes:
            for role in ("label", "decision"):
                outcomes[role] = np.array(list(classes))[np.argmax([one[role] for one in classes.values()], axis=0)]
        if lacking(model).any():
            del outcomes["label"]
        arrays = {DEFAULT_COLUMNS[role]: values for role, values in outcomes.items()}
        return table_of_arrays(self._arrays | arrays, "the data", self._spec)
