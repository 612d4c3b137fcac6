"""A table's labels and decisions, as yes or no or as several classes. The two may be coded differently."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean, listing
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import (
    MAX_CLASSES,
    TRUTH,
    is_binary,
    is_yes_or_no,
    read_label,
    refuse_absent,
    to_binary,
)
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.table import Table
from evenhand.fairness.predictions import Predictions
from evenhand.fairness.spec import AuditSpec
from evenhand.messages import audits as notices
from evenhand.messages.notice import option

# Under "label", "decision" or both: each row's value.
Outcomes = dict[str, pd.Categorical]
_DROP_THEM = "Fill them in, or leave them out with `drop_incomplete` (--drop-incomplete), which counts them by group."
_POSITIVE_DECISION = "positive_decision"


def _keys(values: pd.Categorical) -> set[str]:
    return {value_key(value) for value in values.categories}


def has_several_classes(outcomes: Outcomes, spec: AuditSpec) -> bool:
    """A positive value stands against all the others. With scores alone, a third value is a slip to report."""
    if spec.positive is not None or spec.positive_decision is not None or "decision" not in outcomes:
        return False
    # One score beside two-valued decisions is a yes-or-no model, whatever has crept into its labels.
    return not is_binary(next(iter(outcomes.values()))) and not (spec.score and is_binary(outcomes["decision"]))


def read_yes_or_no(people: Predictions, table: Table, spec: AuditSpec, outcomes: Outcomes) -> Predictions:
    """`people` with their labels and decisions. `positive` is for the columns that are written in its vocabulary."""
    label, decision = None, people.decision
    if spec.label:
        positive = None if _names_a_decision_only(spec, outcomes) else spec.positive
        label = read_label(table, spec.label, outcomes["label"], positive)
    if spec.decision:
        decision = _read_decision(table, spec.decision, spec, outcomes)
        if table.shares is not None:
            decision = np.where(decision, table.shares, 1 - table.shares)
    return replace(people, label=label, decision=decision)


def _names_a_decision_only(spec: AuditSpec, outcomes: Outcomes) -> bool:
    if spec.positive is None or spec.positive_decision is not None or "decision" not in outcomes:
        return False
    return value_key(spec.positive) in _keys(outcomes["decision"]) - _keys(outcomes["label"])


def _read_decision(table: Table, name: str, spec: AuditSpec, outcomes: Outcomes) -> np.ndarray:
    decisions, positive = outcomes["decision"], spec.positive
    if spec.positive_decision is not None:
        return to_binary(table, name, decisions, spec.positive_decision, _POSITIVE_DECISION)
    if positive is None or "label" not in outcomes or value_key(positive) not in _keys(outcomes["label"]):
        return to_binary(table, name, decisions, positive)

    wanted = value_key(positive)
    label_keys = _keys(outcomes["label"])
    keys = _keys(decisions)
    if wanted in keys and (keys <= label_keys or not is_yes_or_no(decisions)):
        return to_binary(table, name, decisions, positive)
    if keys <= label_keys:
        if len(keys) > 1 and is_yes_or_no(decisions):
            raise InputError(
                f"{name!r} has the values {listing(decisions.categories)}. They may be classes of {spec.label!r}, "
                f"or say whether it is {positive!r}. Name the positive decision with {option(_POSITIVE_DECISION)}."
            )
        return np.zeros(len(table), dtype=bool)

    # The two are coded differently, so the decisions must say by themselves which is positive.
    selected = to_binary(table, name, decisions, None, _POSITIVE_DECISION)
    if not (TRUTH.get(wanted) and is_yes_or_no(outcomes["label"])):
        table.note(notices.coded_differently(str(spec.label), name, positive))
    return selected


def read_classes(people: Predictions, table: Table, spec: AuditSpec, outcomes: Outcomes) -> Predictions:
    """`people` with each class against the rest."""
    names = {value_key(name): name for values in reversed(outcomes.values()) for name in values.categories}
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{listing(getattr(spec, role) for role in outcomes)}: {len(names):,} different values, and the "
            f"limit for classes is {MAX_CLASSES}. If they are scores, name the column with {option('score')}. "
            f"{notices.for_numbers()}"
        )
    if spec.decision_names:
        raise InputError(
            f"decision_names is for a yes-or-no decision. The classes have theirs: {listing(names.values())}."
        )
    if "label" in outcomes:
        _refuse_other_codes(spec, outcomes["label"], outcomes["decision"])
    table.note(notices.several_classes(list(names.values())))
    if all(key.replace(".", "", 1).isdecimal() for key in names):
        table.note(notices.classes_are_numbers())
    if spec.score:
        table.note(notices.unused_score(spec.score))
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
    return _with_good_classes(replace(people, classes=classes, correct=correct), spec)


def _with_good_classes(predictions: Predictions, spec: AuditSpec) -> Predictions:
    if spec.favourable is not None:
        return predictions
    by_key = {value_key(name): name for name in predictions.classes}
    for wanted in spec.favourable_classes:
        if value_key(wanted) not in by_key:
            raise InputError(f"favourable: there is no class {wanted!r}. {did_you_mean(wanted, by_key.values())}")
    good = frozenset(by_key[value_key(wanted)] for wanted in spec.favourable_classes)
    if len(good) == len(by_key):
        raise InputError("favourable names every class, so nobody could be worse off. Name only the good ones.")
    predictions = replace(predictions, good_classes=good)
    if len(good) < 2:
        return predictions
    if (union := str(predictions.any_good_class)) in predictions.classes:
        raise InputError(f"a class is named {union!r}, which would also stand for the favourable ones. Rename it.")
    members = [predictions.classes[name] for name in good]
    roles = [role for role in members[0] if role != "score"]
    any_of = {role: np.any([arrays[role] for arrays in members], axis=0) for role in roles}
    return replace(predictions, classes={union: any_of} | predictions.classes)


def _refuse_other_codes(spec: AuditSpec, labels: pd.Categorical, decisions: pd.Categorical) -> None:
    """Classes numbered from 1 in one column and from 0 in the other share some codes, but not their meaning."""
    advice = "Give them the same codes with `merge`, or set `positive` and `positive_decision`."
    label_keys, keys = _keys(labels), _keys(decisions)
    if not label_keys & keys:
        raise InputError(f"{spec.label!r} and {spec.decision!r} have no class in common. {advice}")
    if all(key.isdecimal() for key in label_keys | keys) and (label_keys - keys) and keys - label_keys == {"0"}:
        raise InputError(
            f"{spec.label!r} has the classes {listing(labels.categories)}, but {spec.decision!r} has "
            f"{listing(decisions.categories)}. {advice}"
        )


def with_absent(
    predictions: Predictions, table: Table, name: str, role: str, absent: np.ndarray, spec: AuditSpec
) -> Predictions:
    """With the rows marked that have no value in the column `name`, or a refusal if none may lack it."""
    if absent.all():
        raise InputError(f"{table.name}: {name!r} has no value in any row.")
    # Over time, the latest labels are expected to be missing.
    if not (spec.drop_incomplete or (predictions.period is not None and role in ("label", "relevance"))):
        refuse_absent(table, name, absent, _DROP_THEM)
    return replace(predictions, absent=predictions.absent | {role: absent}) if absent.any() else predictions
