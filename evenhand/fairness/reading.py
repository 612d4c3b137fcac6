"""A table of any model's predictions, as the arrays that an audit takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, listing
from evenhand.data.attributes import read_attributes
from evenhand.data.categories import read_identifiers, value_key
from evenhand.data.conditions import rows_meeting
from evenhand.data.labels import is_binary, read_complete, read_label, to_binary
from evenhand.data.numbers import read_numbers, read_weights
from evenhand.data.table import Table
from evenhand.fairness.decisions import decide
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.settings import Groups

MAX_CLASSES = 50
DEFAULT_COLUMNS = {"label": "y_true", "score": "y_score", "decision": "y_pred"}


@dataclass(frozen=True)
class Columns:
    """Which column holds what. The first three fall back on preds.csv's names, where those exist."""

    label: str | None = None
    score: str | None = None
    decision: str | None = None
    positive: str | None = None
    weight: str | None = None
    person: str | None = None
    within: str | None = None


def read_predictions(table: Table, columns: Columns, groups: Groups) -> tuple[Predictions, str | None]:
    """The predictions, and in words who counts as selected."""
    if not groups.sensitive:
        raise InputError("name the sensitive columns, with --sensitive or under `sensitive` in a groups file.")
    columns = with_defaults(table, columns, groups)
    if unused := groups.regrouped_columns(table) - {
        table.find(name) for name in (*groups.sensitive, columns.within or "")
    }:
        raise InputError(f"`merge` or `bins` names {listing(sorted(unused))}, which is not a sensitive column.")
    within = columns.within
    predictions = Predictions(
        read_attributes(table, groups.sensitive, groups),
        weight=read_weights(table, columns.weight) if columns.weight else None,
        person=read_identifiers(table, [columns.person]) if columns.person else None,
        stratum=read_attributes(table, [within], groups)[within] if within else None,
        count=table.counts,
        named={name: rows_meeting(table, conditions) for name, conditions in groups.groups.items()},
    )
    if empty := [name for name, mask in predictions.named.items() if not mask.any()]:
        raise InputError(f"no row belongs to the named group {listing(empty)}.")
    outcomes = {role: read_complete(table, name) for role in ("label", "decision") if (name := getattr(columns, role))}
    if outcomes and _has_several_classes(outcomes, columns):
        return _with_classes(predictions, table, columns, outcomes), None
    predictions = replace(predictions, **_binary(table, columns, outcomes))
    rule = f"a positive value of {columns.decision!r}" if columns.decision else None
    if columns.score:
        score = read_numbers(table, columns.score, required=True)
        predictions = replace(predictions, score=score)
        if groups.decision_rules or (not columns.decision and 0 <= score.min() <= score.max() <= 1):
            decision, rule = decide(score, predictions.weight, groups, table.counts)
            predictions = replace(predictions, decision=decision)
        elif not columns.decision:
            table.note("the scores are not probabilities, so there are no decisions until you set a threshold.")
    return predictions, rule


def with_defaults(table: Table, columns: Columns, groups: Groups) -> Columns:
    if columns.decision and groups.decision_rules:
        raise InputError(f"a decision column and {groups.decision_rules[0]} each set the decision. Give one.")
    named = {role: table.column(name) for role in DEFAULT_COLUMNS if (name := getattr(columns, role))}
    found: dict[str, Any] = {role: named.get(role) or table.find(default) for role, default in DEFAULT_COLUMNS.items()}
    if found["decision"] and not columns.decision and found["score"] and groups.decision_rules:
        table.note(f"{groups.decision_rules[0]} sets the decision, so {found['decision']!r} is not used.")
        found["decision"] = None
    elif found["decision"] and not columns.decision and found["score"] != table.find("y_score"):
        table.note(f"scores come from {found['score']!r} and decisions from {found['decision']!r}.")
    if not found["score"] and (groups.decision_rules or not found["decision"]):
        needed = f"{groups.decision_rules[0]} needs scores" if groups.decision_rules else "nothing can be audited"
        raise InputError(
            f"{table.name} has no 'y_score'{'' if found['decision'] else ' and no ' + repr('y_pred')}, so {needed}. "
            f"Name the columns with --score or --decision; they are {listing(table.cells, most=30)}."
        )
    if not found["label"]:
        table.note(f"{table.name} has no 'y_true', so error rates are left out. --label names another column.")
    return replace(columns, **found)


def _keys(values: pd.Categorical) -> set[str]:
    return {value_key(value) for value in values.categories}


def _has_several_classes(outcomes: dict[str, pd.Categorical], columns: Columns) -> bool:
    """With a positive value, or with scores alone, a third value is a slip for `to_binary` to report."""
    if columns.positive is not None or "decision" not in outcomes:
        return False
    # One score beside two-valued decisions is a yes-or-no model, whatever has crept into its labels.
    return not is_binary(next(iter(outcomes.values()))) and not (columns.score and is_binary(outcomes["decision"]))


def _binary(table: Table, columns: Columns, outcomes: dict[str, pd.Categorical]) -> dict[str, Any]:
    """The positive value is for the columns written in its vocabulary. Others must be like 0/1 or yes/no."""
    wanted = None if columns.positive is None else value_key(columns.positive)
    vocabulary = next((keys for values in outcomes.values() if wanted in (keys := _keys(values))), None)
    arrays = {}
    for role, values in outcomes.items():
        name, keys = getattr(columns, role), _keys(values)
        positive = columns.positive if vocabulary is None or keys & vocabulary else None
        if role == "label":
            arrays[role] = read_label(table, name, values, positive)
        elif vocabulary and keys <= vocabulary - {wanted} and len(keys) == 1:
            arrays[role] = np.zeros(len(table), dtype=bool)
        else:
            arrays[role] = to_binary(table, name, values, positive)
    return arrays


def _with_classes(
    predictions: Predictions, table: Table, columns: Columns, outcomes: dict[str, pd.Categorical]
) -> Predictions:
    names = {value_key(name): name for values in reversed(outcomes.values()) for name in values.categories}
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{listing(getattr(columns, role) for role in outcomes)}: {len(names):,} different values, and the "
            f"limit for classes is {MAX_CLASSES}. If they are scores, name the column with --score."
        )
    if len(outcomes) == 2 and not _keys(outcomes["label"]) & _keys(outcomes["decision"]):
        raise InputError(f"{columns.label!r} and {columns.decision!r} have no class in common.")
    table.note(f"{len(names)} classes, each audited against the rest: {listing(names.values())}.")
    if columns.score:
        table.note(f"one score can't rank several classes, so {columns.score!r} is not used.")
    position = {key: index for index, key in enumerate(names)}
    codes = {
        role: np.array([position[value_key(name)] for name in values.categories])[values.codes]
        for role, values in outcomes.items()
    }
    classes = {name: {role: code == position[key] for role, code in codes.items()} for key, name in names.items()}
    for name, arrays in classes.items():
        if (column := f"y_score_{name}") in table.cells:
            arrays["score"] = read_numbers(table, column, required=True)
    correct = codes["label"] == codes["decision"] if "label" in codes else None
    return replace(predictions, classes=classes, correct=correct)
