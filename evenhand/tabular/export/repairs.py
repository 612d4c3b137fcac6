"""Corrections and rescalings. Each function follows the one in mitigate/ that its docstring names."""

import numpy as np
import pandas as pd

from evenhand.data.columns.categories import MISSING, value_key
from evenhand.mitigate.classification.rescaling import SURE, Rescaling, log_odds_of
from evenhand.mitigate.encoding import TableEncoder
from evenhand.mitigate.regression.shift import Shift
from evenhand.mitigate.repair.correction import VERY_SURE, Correction, Guesser, Repair, TableGuesser
from evenhand.tabular.export import estimators
from evenhand.tabular.export.encoding import Frame, transformed
from evenhand.tabular.export.graph import (
    Category,
    Column,
    Tensor,
    are_exact,
    as_category,
    columns_of,
    mapped,
    matrix,
    side_by_side,
)
from evenhand.tabular.repair.standalone import RepairInputs


def own_chances(repair: Repair, scores: Tensor, width: int) -> Tensor:
    """`Repair.probabilities`, for the scores that `refuse_unusable_scores` lets through."""
    refused = scores.graph.refused
    refused.append(scores.op("IsNaN"))
    if repair.takes_probabilities:
        refused.append((scores < 0.0) | (scores > 1.0))
    if width > 1:
        refused.append((scores.sum() - 1.0).op("Abs") > 0.01 * width + 1e-5)
        return scores / scores.sum()
    if (platt := repair.calibration) is None:
        return scores
    value = _log_odds(scores) if platt.of_probabilities else scores
    return ((value - platt.centre) * platt.slope + platt.intercept).expit()


def membership(inputs: RepairInputs, columns: dict[str, Column]) -> Frame:
    """`membership_of`."""
    member = None
    for place, name in enumerate(inputs.attributes):
        category = columns[name]
        assert isinstance(category, Category)
        keys = [value_key(MISSING if pd.isna(value) else value) for value in category.values]
        fits = category.code.look_up([[key == known[place] for known in inputs.slices] for key in keys])
        member = fits if member is None else member & fits
    assert member is not None
    return Frame(columns_of(member.any().where(member.cast(), np.asarray(inputs.shares, float)), len(inputs.slices)))


def corrected(correction: Correction | None, chances: Tensor, given: Frame) -> Tensor:
    """`Correction.apply`."""
    if correction is None or not correction.weights.any():
        return chances
    width = correction.weights.shape[1]
    logits = _logits(chances, width)
    member = guessed(correction.guesser, given, logits, width)
    terms = [member]
    if correction.by_label:
        likely = _chances(logits, width) * 2.0 - 1.0
        terms += [member * likely.take([place]) for place in range(width > 1, width)]
    return _chances(logits + side_by_side(terms) @ correction.weights.astype(float), width)


def shifted(shift: Shift | None, own: Tensor, given: Frame) -> Tensor:
    """`Shift.apply`. A curve is its first amount, and then a ramp between each two knots."""
    if shift is None or not shift.is_active:
        return own
    member, moved = guessed(shift.guesser, given, (own - shift.centre) / shift.spread, 1), own
    for place, (knots, amounts) in enumerate(zip(shift.knots, shift.amounts, strict=True)):
        curve: Tensor | float = float(amounts[0])
        if len(knots) > 1:
            curve = ((own - knots[None, :-1]) / np.diff(knots)[None]).clip(0, 1) @ np.diff(amounts)[:, None] + curve
        moved = moved + member.take([place]) * curve
    floor = own.clip(-np.inf, 0)
    return (moved < floor).where(floor, moved) if shift.is_floored else moved


def guessed(guesser: Guesser | None, given: Frame, scores: Tensor, width: int) -> Tensor:
    """`Guesser.membership`. Without a guesser, the membership is what is given."""
    if guesser is None:
        return given.matrix
    given = _as_table(guesser.encoder, given) if isinstance(guesser, TableGuesser) else given
    seen = Frame([*given.columns, *columns_of(scores, width, is_exact=False)])
    first, *others = (estimators.chances(one, seen) @ np.eye(guesser.slices)[one.classes_] for one in guesser.models)
    return sum(others, first) / float(len(guesser.models))


def _as_table(table: TableEncoder, frame: Frame) -> Frame:
    """`TableEncoder.transform`."""

    def typed(name: str) -> Column:
        column = frame.columns[int(name)]
        if name in table.words:
            return mapped(as_category(column, [False, True]), lambda value: value if pd.isna(value) else str(value))
        return column if are_exact([column]) else columns_of(_finite(matrix([column]), np.nan), 1, is_exact=False)[0]

    if table.encoder is None:
        encoded = frame.becoming(_finite(frame.matrix, 0.0))
    else:
        encoded = transformed(table.encoder, Frame(list(map(typed, table.encoder.feature_names_in_))))
    return transformed(table.reduction, encoded)


def _finite(numbers: Tensor, otherwise: float) -> Tensor:
    return (numbers.op("Abs") < np.inf).where(numbers, otherwise)


def rescaled(rescaling: Rescaling | None, chance: Tensor) -> Tensor:
    """`Rescaling.apply`."""
    if rescaling is None:
        return chance
    level, is_above = float(rescaling.level), chance >= float(rescaling.pivot)
    slope = is_above.where(float(rescaling.slope_above), float(rescaling.slope_below))
    moved = (slope * (_log_odds(chance) - float(log_odds_of(rescaling.pivot))) + float(log_odds_of(level))).expit()
    return is_above.where(moved.clip(level, 1), moved.clip(0, np.nextafter(level, 0)))


def _log_odds(chance: Tensor) -> Tensor:
    chance = chance.clip(SURE, 1 - SURE)
    return (chance / (1.0 - chance)).op("Log")


def _logits(chances: Tensor, width: int) -> Tensor:
    """`logits_of`."""
    logits = _log_odds(chances) if width == 1 else (chances.clip(1e-15, 1) / chances.op("ReduceMax", [1])).op("Log")
    beyond = (logits.op("Abs") - VERY_SURE).clip(0, np.inf)
    return logits - logits.op("Sign") * (beyond - beyond.log1p())


def _chances(logits: Tensor, width: int) -> Tensor:
    return logits.expit() if width == 1 else logits.op("Softmax", axis=1)
