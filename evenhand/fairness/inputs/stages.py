"""A funnel: one column for each stage, which says who got through it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, counted
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.dates import holds_dates
from evenhand.data.columns.labels import TRUTH, is_yes_or_no, to_binary
from evenhand.data.table import Table, first_repeat
from evenhand.fairness.inputs.columns import Columns
from evenhand.fairness.settings import Groups
from evenhand.messages import columns as notices

MAX_STAGES = 20


class Funnel(NamedTuple):
    """Each of the `stages` has 1 or 0 for those who reached it and have a result, and NaN for all others.

    `is_waiting` marks the rows that reached a stage and have no result there.
    """

    stages: dict[str, np.ndarray]
    passed_all: np.ndarray
    is_waiting: np.ndarray


def read_funnel(table: Table, columns: Columns, groups: Groups) -> Funnel:
    if len(columns.stages) > MAX_STAGES:
        raise InputError(f"{len(columns.stages)} stages are named; the limit is {MAX_STAGES}.")
    if repeat := first_repeat(map(table.column, columns.stages)):
        raise InputError(f"the column {repeat!r} is named twice as a stage.")
    stages: dict[str, np.ndarray] = {}
    reached = np.ones(len(table), dtype=bool)
    is_waiting = ~reached
    for name in columns.stages:
        passed, is_blank = _read_stage(table, name, columns, groups)
        if (skipped := passed & ~reached).any():
            raise InputError(
                f"{table.place(int(skipped.argmax()))} passes {name!r} without having passed {list(stages)[-1]!r} "
                f"({counted(skipped.sum(), 'such row')}). Give the stages in order. If some people skip one, audit "
                "them apart, with --filter."
            )
        if not groups.drop_incomplete and (waiting := reached & is_blank).any():
            raise InputError(
                f"{table.place(int(waiting.argmax()))} reached {name!r} but has no result there "
                f"({counted(waiting.sum(), 'such row')}). Fill those in or, if they withdrew or are still waiting, "
                "leave them out from that stage on with `drop_incomplete` (--drop-incomplete)."
            )
        stages[name] = np.where(reached & ~is_blank, passed, np.nan)
        is_waiting |= reached & is_blank
        reached = passed
    return Funnel(stages, reached, is_waiting)


def _read_stage(table: Table, name: str, columns: Columns, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Who passed, and who has no result."""
    values = groups.categories(table, name, outcome=True)
    is_blank = values.isna()
    if holds_dates(table, name):
        table.note(notices.stage_of_dates(name))
        return ~is_blank, np.zeros(len(table), dtype=bool)
    if is_blank.all():
        raise InputError(f"{table.name}: the stage {name!r} has no value in any row.")
    filled = pd.Categorical.from_codes(values.codes.clip(min=0), values.categories)
    positive = columns.positive_decision or columns.positive
    # Stages may be coded differently, and one of yes and no needs no help.
    if is_yes_or_no(filled) and value_key(positive) not in TRUTH:
        positive = None
    passed = to_binary(table, name, filled, positive) & ~is_blank
    if is_blank.any() and (passed | is_blank).all():
        table.note(notices.stage_of_passes(name))
        is_blank = np.zeros(len(table), dtype=bool)
    return passed, is_blank
