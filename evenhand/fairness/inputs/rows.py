"""The rows of a table that an audit is about, whatever the layout that they came in."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.data.columns.conditions import filtered
from evenhand.data.columns.periods import natural_length
from evenhand.data.screening import without_people
from evenhand.data.table import Table
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.inputs.pivots import with_groups_in_rows, with_labels_filled
from evenhand.fairness.inputs.totals import without_totals
from evenhand.fairness.settings import Groups


class Rows(NamedTuple):
    """`groups` has the settings that the table implies. `kept` are the rows' places in the table as `laid_out`."""

    table: Table
    groups: Groups
    kept: np.ndarray


def laid_out(table: Table, columns: Columns, groups: Groups) -> tuple[Table, Groups]:
    """With each row's labels in that row, and one column for each count."""
    return with_groups_in_rows(with_labels_filled(table, columns, groups), columns, groups)


def audited_rows(table: Table, columns: Columns, groups: Groups) -> Rows:
    """Those that the filter keeps, without the totals among them."""
    whole, groups = laid_out(table, columns, groups)
    if groups.filter:
        whole = replace(whole, filter=without_people(groups.filter, whole, are_people=not columns.counts))
    table, kept = filtered(whole, groups.filter)
    if len(kept := without_totals(whole, kept, columns, groups)) < len(table):
        table = whole.take(kept)
    if columns.period and "every" not in groups.model_fields_set:
        groups = groups.model_copy(update={"every": natural_length(table, columns.period)})
    return Rows(table, groups, kept)
