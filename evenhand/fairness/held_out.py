"""An audit of held-out rows stands for the whole table, so it must not lose sight of any of that table's slices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.data.about import FeatureAbout
from evenhand.data.dataset import Dataset
from evenhand.fairness.engine import examine
from evenhand.fairness.measurement import exclusion
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.readings.in_full import rejudge_in_full
from evenhand.fairness.reference import in_the_datas_spelling
from evenhand.fairness.results import Audit, RequirementResult, Slice
from evenhand.fairness.settings import AuditSettings
from evenhand.fairness.slicing import groupings, rows_by_stratum, slice_name
from evenhand.fairness.verdict import UNLESS_FAILED, Doubt, conclude
from evenhand.messages.doubts import data_set_may_have_weights, rows_without_features, slices_not_held_out
from evenhand.messages.notice import Notice


class _Counted(NamedTuple):
    stratum: str | None
    values: Slice
    rows: np.ndarray


def _counted_slices(everyone: Predictions, settings: AuditSettings) -> Iterator[_Counted]:
    """Those that the settings would count in an audit of the whole table."""
    settings = in_the_datas_spelling(settings, everyone.groups)
    for name, among in rows_by_stratum(everyone).items():
        for grouping in groupings(everyone.take(among)):
            for values, rows in zip(grouping.slices, grouping.rows, strict=True):
                if not exclusion(values, len(rows), len(among), settings):
                    yield _Counted(name, values, among[rows])


def audit_held_out(
    rows: Predictions,
    whole: Dataset[FeatureAbout],
    settings: AuditSettings,
    against: Predictions | None = None,
    selected: str | None = None,
    doubts: Sequence[Doubt] = (),
) -> Audit:
    """With any doubts from the `whole` data set: its copies, and its slices that these rows lack."""
    audit, of_rows = examine(rows, settings, against, whole.copies, selected)
    return conclude(audit, [*of_rows, unseen(audit, Predictions(whole.attributes()), settings), *doubts])


def unseen(audit: Audit, everyone: Predictions, settings: AuditSettings) -> Doubt:
    """A slice with no held-out row was not compared, like one for which the metric has no value."""

    def test(requirement: RequirementResult) -> Iterator[Notice]:
        if settings.exclude_undefined:
            return
        seen: dict[str | None, list[Slice]] = {None: [entry["slice"] for entry in audit["slices"]]}
        seen |= {part["stratum"]: [entry["slice"] for entry in part["slices"]] for part in audit.get("strata", [])}
        judged = [check["by"] for check in requirement["checks"]]
        counted = [one for one in _counted_slices(everyone, settings) if list(one.values) in judged]
        if names := [_named(one) for one in counted if one.values not in seen.get(one.stratum, [])]:
            yield slices_not_held_out(names)

    return Doubt(test, UNLESS_FAILED)


def without_features(rows: Predictions, features: pd.DataFrame, settings: AuditSettings) -> Doubt:
    """`predict` gives such rows no decision, so the ones that the model gave them here can't earn a pass."""

    def test(first: RequirementResult) -> Iterator[Notice]:
        is_blank = features.isna().all(axis=1).to_numpy() & (features.shape[1] > 0)
        if is_blank.any():
            absent = rows.absent | dict.fromkeys(["decision", "score"], is_blank)
            verdict, found = rejudge_in_full(first, replace(rows, absent=absent), settings)
            if verdict != "pass":
                yield rows_without_features(int(is_blank.sum()), found)

    return Doubt(test)


def weighted_by(rows: Predictions, columns: pd.DataFrame, settings: AuditSettings) -> Doubt:
    """Each of these columns may be the rows' survey weights."""

    def test(first: RequirementResult) -> Iterator[Notice]:
        for name, column in columns.items():
            verdict, found = rejudge_in_full(first, replace(rows, weight=column.to_numpy(dtype=float)), settings)
            if verdict != "pass":
                yield data_set_may_have_weights(str(name), found)

    return Doubt(test)


def _named(one: _Counted) -> str:
    return slice_name(one.values) + ("" if one.stratum is None else f" within {one.stratum}")


def min_size_among(is_held_out: np.ndarray, everyone: Predictions, settings: AuditSettings) -> int:
    """A `min_size` for the held-out rows that leaves out no slice which the user's would count in the whole table."""
    sizes = [int(is_held_out[one.rows].sum()) for one in _counted_slices(everyone, settings)]
    return min([settings.min_size, *filter(None, sizes)])
