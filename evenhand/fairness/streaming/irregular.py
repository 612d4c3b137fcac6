"""Tables of counts that can't be added up chunk by chunk, because a row's meaning depends on other rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.parallel import spread
from evenhand.data.columns.conditions import rows_meeting
from evenhand.data.columns.texts import TEXT
from evenhand.data.io.chunks import Chunk, read_chunk
from evenhand.data.table import Table, table_of
from evenhand.fairness.inputs.counts import read_steps
from evenhand.fairness.inputs.labels import label_columns
from evenhand.fairness.inputs.rows import laid_out
from evenhand.fairness.inputs.sums import SMALL_TABLE
from evenhand.fairness.inputs.totals import find_totals
from evenhand.fairness.settings import AuditSpec

TOTALS = "Looking for rows of totals"


class _Question(NamedTuple):
    spec: AuditSpec
    labels: list[str]


def irregularity(chunks: Sequence[Chunk], first: Table, spec: AuditSpec) -> str | None:
    """What, if anything, needs all rows at once. Counts take one more pass, and amounts a look at both ends."""
    if laid_out(replace(first, notes=[]), spec)[0].cells is not first.cells:
        return "The layout of a pivot table"
    if not spec.counts:
        if spec.task != "regression" or spec.totals == "keep":
            return None
        ends = (replace(first, notes=[]), read_chunk(chunks[-1], spec))
        return TOTALS if any(find_totals(table, spec) for table in ends) else None
    labels = [name for name in label_columns(first, spec) if first.cells[name].nunique() <= SMALL_TABLE]
    sums = list(spread(_sums_by_label, _Question(spec, labels), chunks))
    if any(one is None for one in sums):
        return "A count that is withheld or comes from a rate"
    if spec.totals == "keep" or not labels:
        return None
    summed = pd.concat(sums).groupby(labels, sort=False, as_index=False).sum()
    return TOTALS if len(summed) and find_totals(table_of(summed, first.name), spec) else None


def _sums_by_label(question: _Question, chunk: Chunk) -> pd.DataFrame | None:
    """None if a count is not exact."""
    spec, labels = question
    table = read_chunk(chunk, spec)
    table = table.take(np.flatnonzero(rows_meeting(table, spec.filter, strict=False)))
    if not len(table):
        return pd.DataFrame()
    steps = read_steps(table, spec)
    if not all(one.are_exact for one in steps):
        return None
    texts = {name: table.cells[found].astype(TEXT).fillna("") if (found := table.find(name)) else "" for name in labels}
    frame = pd.DataFrame(texts | {name: one.value for name, one in zip(spec.counts, steps, strict=True)})
    return frame.groupby(labels, sort=False, as_index=False).sum() if labels else frame[:0]
