"""The columns of prepared texts, of which there can be several for twins, labels and named groups.

Labels are read from one column of classes, or from a yes-or-no column for each of several labels.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, did_you_mean
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.categories import value_key
from evenhand.data.columns.labels import MAX_CLASSES, TRUTH, read_outcome, to_binary
from evenhand.data.frames import TEXT
from evenhand.data.table import Table, first_repeat
from evenhand.messages import reading as notices

TWIN, LABEL, NAMED, STRATUM = "twin", "label", "named", "stratum"
# Where some terms are held out: the twins that debiasing may use, and those that show what it carries over to.
TRAINED_TWIN, UNSEEN_TWIN = "trained twin", "unseen twin"
# For a label of the model that the data doesn't have.
UNKNOWN = -1


def column_of(role: str, name: str) -> str:
    """Such as "twin: Muslim", "label: insult" or "named: under 25"."""
    return f"{role}: {name}"


def columns_in(frame: pd.DataFrame, role: str) -> dict[str, str]:
    """By name. The only column of a role may be called just that."""
    return {column.removeprefix(f"{role}: "): column for column in frame if column.partition(": ")[0] == role}


def twin_columns(role: str, names: Sequence[str], texts: Sequence[str], twins: Sequence[Sequence[str]]) -> pd.DataFrame:
    """Empty where a twin is the text itself, as most are."""
    rows = [[None if twin == text else twin for twin in own] for text, own in zip(texts, twins, strict=True)]
    return pd.DataFrame(rows, columns=[column_of(role, name) for name in names], dtype=TEXT)


def twins_in(frame: pd.DataFrame, role: str = TWIN) -> np.ndarray:
    """By text and twin. Where a text has no such twin, it stands there itself."""
    twins = frame[list(columns_in(frame, role).values())]
    return np.where(twins.isna(), frame[["text"]].to_numpy(dtype=object), twins.to_numpy(dtype=object))


def is_twin(frame: pd.DataFrame, role: str = TWIN) -> np.ndarray:
    return twins_in(frame, role) != frame[["text"]].to_numpy(dtype=object)


def has_twin(frame: pd.DataFrame, role: str = TWIN) -> np.ndarray:
    return np.asarray(is_twin(frame, role).any(axis=1))


def role_in_training(frame: pd.DataFrame) -> str:
    return TRAINED_TWIN if columns_in(frame, TRAINED_TWIN) else TWIN


def labels_in(frame: pd.DataFrame) -> np.ndarray | None:
    """By text and question."""
    columns = list(columns_in(frame, LABEL).values())
    return frame[columns].to_numpy(dtype=int) if columns else None


class Labels(NamedTuple):
    """`names` are the columns', after `class_names`. Only a single column has `classes`."""

    columns: dict[str, np.ndarray]
    names: list[str]
    classes: list[str] | None


def read_labels(table: Table, columns: Sequence[str], regrouping: Regrouping, class_names: Mapping[str, str]) -> Labels:
    names = [renamed(column, class_names) for column in columns]
    of_values = {old: new for old, new in class_names.items() if value_key(old) not in map(value_key, columns)}
    if len(columns) == 1:
        codes, classes = _read_classes(table, columns[0], regrouping, of_values)
        return Labels({LABEL: codes}, names, classes)
    if columns and of_values:
        unknown = next(iter(of_values))
        raise InputError(f"class_names: there is no label column {unknown!r}. {did_you_mean(unknown, columns)}")
    if len(columns) > MAX_CLASSES or first_repeat(list(map(value_key, names))):
        raise InputError(f"`label` takes up to {MAX_CLASSES} columns, each for a different label.")
    found = {
        column_of(LABEL, name): to_binary(table, column, read_outcome(table, column, regrouping), None, "merge")
        for name, column in zip(names, columns, strict=True)
    }
    return Labels({name: values.astype(int) for name, values in found.items()}, names, None)


def renamed(value: str, names: Mapping[str, str]) -> str:
    return {value_key(old): new for old, new in names.items()}.get(value_key(value), value)


def _read_classes(
    table: Table, name: str, regrouping: Regrouping, names: Mapping[str, str]
) -> tuple[np.ndarray, list[str]]:
    values = read_outcome(table, name, regrouping)
    keys = [value_key(value) for value in values.categories]
    if len(keys) > MAX_CLASSES:
        raise InputError(f"{name!r} has {len(keys):,} different values, and the limit for classes is {MAX_CLASSES}.")
    if unknown := [old for old in names if value_key(old) not in keys]:
        raise InputError(
            f"class_names: {name!r} has no value {unknown[0]!r}. {did_you_mean(unknown[0], values.categories)}"
        )
    spelled = list(values.categories)
    if not names and len(keys) > 2 and set(keys) <= set(TRUTH) and not {"0", "-1"} <= set(keys):
        table.note(notices.read_as_two_classes(name, spelled))
        return np.array([TRUTH[key] for key in keys], dtype=int)[values.codes], ["0", "1"]
    codes, classes = pd.factorize(np.array([renamed(value, names) for value in spelled], dtype=object))
    return codes[values.codes], list(classes)
