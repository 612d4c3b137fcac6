"""The rows of a table that an audit is about, whatever the layout that they came in."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.data.columns.conditions import filtered
from evenhand.data.screening import without_people
from evenhand.data.table import Table
from evenhand.fairness.inputs.pivots import with_groups_in_rows, with_labels_filled
from evenhand.fairness.inputs.totals import without_totals
from evenhand.fairness.settings import AuditSpec


class Rows(NamedTuple):
    """`spec` has the settings that the table implies. `kept` are the rows' places in the table as `laid_out`."""

    table: Table
    spec: AuditSpec
    kept: np.ndarray


def laid_out(table: Table, spec: AuditSpec) -> tuple[Table, AuditSpec]:
    """With each row's labels in that row, and one column for each count."""
    return with_groups_in_rows(with_labels_filled(table, spec), spec)


def audited_rows(table: Table, spec: AuditSpec) -> Rows:
    """Those that the filter keeps, without the totals among them."""
    whole, spec = laid_out(table, spec)
    if spec.filter:
        whole = replace(whole, filter=without_people(spec.filter, whole, are_people=not spec.counts))
    table, kept = filtered(whole, spec.filter)
    if len(kept := without_totals(whole, kept, spec)) < len(table):
        table = whole.take(kept)
    return Rows(table, spec, kept)
