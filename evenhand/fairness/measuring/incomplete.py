"""Rows that lack a label, decision or score, or that wait at a stage. Leaving them out can hide a gap."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.columns.attributes import intersect
from evenhand.fairness.analyses.estimated.estimators import estimated_groupings
from evenhand.fairness.measuring.measurement import exclusion
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.results import Incomplete, IncompleteCount, IncompleteSlice, Interval, Slice, figure
from evenhand.fairness.slicing import groupings, strata
from evenhand.fairness.spec import AuditSpec
from evenhand.fairness.stats.averages import Averaged

ROLES = ("label", "decision", "score", "relevance")
# An estimated slice may have vanished unless it surely keeps this much of the share that all rows keep.
LEAST_KEPT = 0.1


def lacking(predictions: Predictions, roles: Iterable[str] = ROLES) -> np.ndarray:
    masks = [predictions.absent[role] for role in roles if role in predictions.absent]
    return np.any(masks, axis=0) if masks else np.zeros(len(predictions), dtype=bool)


def without(predictions: Predictions, dropped: np.ndarray) -> Predictions:
    if not predictions.weights[~dropped].any():
        raise InputError("every row lacks a label, decision or score, so none is left to audit.")
    return replace(predictions, absent={}).selecting(~dropped)


def count_incomplete(predictions: Predictions) -> Incomplete:
    """How many `rows` were left out `of` how many, in all and in each slice."""
    dropped = lacking(predictions)

    def counts(rows: np.ndarray) -> IncompleteCount:
        return IncompleteCount(rows=predictions.size(rows[dropped[rows]]), of=predictions.size(rows))

    slices = [
        IncompleteSlice(slice=values, **counts(rows))
        for grouping in groupings(predictions)
        for values, rows in zip(grouping.slices, grouping.rows, strict=True)
    ]
    slices += [
        IncompleteSlice(slice=one.values, rows=round(one.size * (1 - one.kept["value"])), of=one.size)
        for one in _estimated_slices(predictions)
        if one.size
    ]
    return Incomplete(**counts(np.arange(len(predictions))), lacking=list(predictions.absent), slices=slices)


def vanished(predictions: Predictions, spec: AuditSpec) -> Iterator[tuple[Slice, str]]:
    """The slices that lost every row, each with its stratum in words."""
    parts = [(f" within {name}", part) for name, part in strata(predictions)] or [("", predictions)]
    for place, part in parts:
        dropped = lacking(part)
        for grouping in groupings(part):
            for values, rows in zip(grouping.slices, grouping.rows, strict=True):
                if dropped[rows].all() and not exclusion(values, part.size(rows), part.size(), spec):
                    yield values, place
        least = LEAST_KEPT * np.average(~dropped, weights=part.count)
        for one in _estimated_slices(part):
            if one.kept["low"] <= least and not exclusion(one.values, one.size, part.size(), spec):
                yield one.values, place


class _EstimatedSlice(NamedTuple):
    """Its expected `size`, and the share of it that is `kept`."""

    values: Slice
    size: int
    kept: Interval


def _estimated_slices(predictions: Predictions) -> Iterator[_EstimatedSlice]:
    is_kept = Averaged(1.0 * ~lacking(predictions), is_yes_or_no=True)
    count = predictions.sizes
    people = replace(predictions, weight=None)
    for grouping in estimated_groupings(predictions):
        for cell in grouping.cells:
            sizes = (count[cell.rows] @ cell.belonging).clip(min=0)
            shares = cell.estimating(grouping.estimators[0], people).means(is_kept).figures(0.05)
            # Where nobody is dropped, or the groups can't be told apart, each has the share of all.
            of_all = float(np.average(is_kept.values[cell.rows], weights=count[cell.rows]))
            for values, size, share in zip(cell.slices, sizes, shares, strict=True):
                is_usable = of_all < 1 and not np.isnan(share["value"])
                yield _EstimatedSlice(values, round(size), share if is_usable else figure(of_all, of_all, of_all))


# The whole funnel, when some people reached a stage and have no result there.
#
# Leaving them out would lower their group's rate, since they all passed the stages before and those who did not stay
# in. So, as in Kaplan and Meier's estimate, others of their group who got a result at that stage stand in for them.

STAND_INS = (
    "In the whole funnel, people without a result at a stage are taken to fare like the rest of their group there."
)


def has_waiting(predictions: Predictions) -> bool:
    return bool(predictions.stages) and "decision" in predictions.absent


def with_stand_ins(predictions: Predictions) -> Predictions:
    """With weights that make up for the waiting. If a whole cell is waiting at a stage, all its rows are left out."""
    if not has_waiting(predictions):
        return predictions
    groups = [*predictions.attributes.values(), *([] if predictions.stratum is None else [predictions.stratum])]
    cell, _ = intersect(pd.DataFrame({str(index): values for index, values in enumerate(groups)}))
    weight = predictions.weights
    factor, is_unknown = np.ones(len(predictions)), predictions.absent["decision"].copy()
    reached = np.ones(len(predictions), dtype=bool)
    for passed in predictions.stages.values():
        has_result = ~np.isnan(passed)
        arrived, answered = (np.bincount(cell, weight * rows) for rows in (reached, has_result))
        factor[has_result] *= (arrived / np.where(answered > 0, answered, 1))[cell[has_result]]
        is_unknown |= ((arrived > 0) & (answered == 0))[cell]
        reached = passed == 1
    squares = None if predictions.squares is None else predictions.squares * factor**2
    absent = predictions.absent | {"decision": is_unknown}
    return replace(predictions, weight=weight * factor, squares=squares, absent=absent)
