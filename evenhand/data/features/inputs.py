"""A model's inputs, read and described at training so that new rows are read in the same way."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError
from evenhand.data.about import Input, Inputs
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.categories import (
    RARE,
    are_rare,
    bin_numbers,
    categories_of,
    merge_categories,
    read_categories,
    value_key,
)
from evenhand.data.columns.dates import holds_dates, read_dates
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.numbers import numbers_if_numeric, parse_numbers, read_numbers
from evenhand.data.frames import TEXT
from evenhand.data.table import Table, column_key
from evenhand.messages import features as said


def read_features(
    table: Table, names: Iterable[str], regrouping: Regrouping, coded: Iterable[str], *, are_listed: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The features, and which of them are dates, held as days since 1970.

    `coded` columns are categories, whatever they hold. Unless the user has listed the features, a note does.
    """
    return _noted(table, *_typed(table, names, regrouping, coded), are_listed=are_listed)


def read_features_to_store(
    table: Table,
    names: Iterable[str],
    regrouping: Regrouping,
    coded: Iterable[str],
    person: np.ndarray | None,
    *,
    are_listed: bool,
) -> tuple[pd.DataFrame, list[str]]:
    """As `read_features`, for a model that is stored: neither they nor the notes have a value of only a few people."""
    aside = replace(table, notes=[])
    frame, dated = _typed(aside, names, regrouping, coded)
    banded = {table.column(name) for name in regrouping.bins}
    words = [name for name in frame.select_dtypes(exclude="number") if name not in banded]
    rare = {name: rows for name in words if (rows := are_rare(pd.factorize(frame[name])[0], person)).any()}
    if rare and aside.notes:
        # A note on spellings quotes values, so those notes come from the rows that have no rare one.
        aside = replace(table, notes=[]).take(np.flatnonzero(~np.any(list(rare.values()), axis=0)))
        for name in words:
            read_categories(aside, name)
    for note in aside.notes:
        table.note(note)

    frame = frame.assign(**{name: frame[name].mask(rows, RARE) for name, rows in rare.items()})
    if useless := [name for name in rare if not categories_of(frame[name])]:
        table.note(said.only_rare_values(useless))
    if pooled := [name for name in rare if name not in useless]:
        table.note(said.rare_values_pooled(pooled))
    return _noted(table, frame.drop(columns=useless), dated, are_listed=are_listed)


def _typed(
    table: Table, names: Iterable[str], regrouping: Regrouping, coded: Iterable[str]
) -> tuple[pd.DataFrame, list[str]]:
    dated = []
    categorical = {table.column(name) for name in coded} | regrouping.regrouped_columns(table)
    features: dict[str, np.ndarray | pd.Series] = {}
    # Sorted, so that the order of a file's columns changes nothing.
    for name in sorted(names, key=lambda name: (column_key(name), name)):
        if name not in categorical and holds_dates(table, name):
            features[name] = read_dates(table, name)
            dated.append(name)
            continue
        numbers = None if name in categorical else numbers_if_numeric(table, name)
        if numbers is not None:
            features[name] = numbers
            continue
        values = regrouping.categories(table, name)
        if len(values.categories):
            features[name] = pd.Series(values).astype(TEXT)
    return pd.DataFrame(features), dated


def _noted(table: Table, frame: pd.DataFrame, dated: list[str], *, are_listed: bool) -> tuple[pd.DataFrame, list[str]]:
    if not frame.shape[1]:
        why = [f"Some are {note}" for note in said.on_columns_left_out(table.notes)]
        raise InputError(" ".join([f"no column of {table.name} is left to use as a feature.", *why]))
    if not are_listed:
        table.note(said.features_taken(list(frame)))
    if holes := [str(name) for name, column in frame.items() if column.hasnans]:
        table.note(said.features_with_holes(holes))
    if dated:
        table.note(said.dates_as_days(dated))
    return frame, dated


def describe_inputs(training_features: pd.DataFrame, table: Table, regrouping: Regrouping, dated: list[str]) -> Inputs:
    inputs: Inputs = {}
    for name, column in training_features.items():
        if pd.api.types.is_numeric_dtype(column):
            inputs[name] = Input(type="date" if name in dated else "number")
        else:
            inputs[name] = Input(type="category", values=categories_of(column))
            if (column == RARE).any():
                inputs[name]["has_rare"] = True
        if table.options.missing:
            inputs[name]["missing"] = table.options.missing
    for name, merge in regrouping.merge.items():
        if table.column(name) in inputs:
            inputs[table.column(name)]["merge"] = merge
    for name, edges in regrouping.bins.items():
        if table.column(name) in inputs:
            inputs[table.column(name)]["bins"] = edges
    return inputs


def read_inputs(table: Table, inputs: Inputs) -> pd.DataFrame:
    """New rows' features, in the training rows' spelling. Other columns are ignored."""
    # A code such as -999 means "no value" in new rows as it did in training.
    missing = {*table.options.missing, *(code for about in inputs.values() for code in about.get("missing", []))}
    table = replace(table, options=table.options.model_copy(update={"missing": sorted(missing)}))
    features: dict[str, np.ndarray | pd.Series] = {}
    for name, about in inputs.items():
        if about["type"] == "category":
            features[name] = _read_category(table, name, about)
        else:
            features[name] = read_dates(table, name) if about["type"] == "date" else read_number(table, name)
    frame = pd.DataFrame(features)
    if (holed := frame.isna().any(axis=1).to_numpy()).any():
        table.note(said.new_rows_with_holes(int(holed.sum()), table.place(int(holed.argmax()))))
    return frame


def are_unusable(features: pd.DataFrame, inputs: Inputs) -> np.ndarray:
    """The rows in which each of these inputs is blank, or a category that the model does not know."""
    usable = [
        features[name].isin(about["values"]) if about["type"] == "category" else features[name].notna()
        for name, about in inputs.items()
    ]
    return ~np.any(usable, axis=0) if usable else np.zeros(len(features), dtype=bool)


def count_unseen(features: pd.DataFrame, inputs: Inputs) -> int:
    """How many cells hold a category that did not occur in training."""
    known = {name: about["values"] for name, about in inputs.items() if about["type"] == "category"}
    return sum(int((~features[name].dropna().isin(values)).sum()) for name, values in known.items())


def read_number(table: Table, name: str) -> np.ndarray:
    """A column that training had as 0 and 1 may come as yes and no."""
    parsed = parse_numbers(table, name)
    if not parsed.unreadable.any():
        return parsed.values
    answers = read_categories(table, name, outcome=True)
    keys = [value_key(value) for value in answers.categories]
    if keys and all(key in TRUTH and key.isalpha() for key in keys):
        table.note(said.answers_as_numbers(name, list(answers.categories)))
        return np.array([*(TRUTH[key] for key in keys), np.nan], dtype=float)[answers.codes]
    return read_numbers(table, name)


def _read_category(table: Table, name: str, about: Input) -> pd.Series:
    if "bins" in about:
        values = bin_numbers(read_numbers(table, name), about["bins"])
    else:
        merged = [old for olds in about.get("merge", {}).values() for old in olds]
        values = _respelled(table, name, read_categories(table, name), [*about["values"], *merged])
    if "merge" in about:
        values = _respelled(table, name, merge_categories(values, about["merge"], name, strict=False), about["values"])
    known = {*about["values"], RARE}
    if unseen := [value for value in values.categories if value not in known]:
        table.note(said.unseen_categories(name, unseen, int(values.isin(unseen).sum()), about.get("has_rare", False)))
    return pd.Series(np.array([*values.categories, None], dtype=object)[values.codes], dtype=TEXT)


def _respelled(table: Table, name: str, values: pd.Categorical, known: Iterable[str]) -> pd.Categorical:
    """Each value as training spelled it, if only one of those can be meant."""
    by_key = {value_key(value): value for value in reversed(list(known))}
    by_meaning: dict[str | bool, list[str]] = {}
    has_both_words = any(pair <= by_key.keys() for pair in ({"yes", "no"}, {"true", "false"}))
    is_yes_or_no = has_both_words or by_key.keys() <= TRUTH.keys()
    for key, value in by_key.items():
        by_meaning.setdefault(_meaning(key, is_yes_or_no), []).append(value)

    spelled, changed = [], {}
    for value in values.categories:
        key = value_key(value)
        alike = by_meaning.get(_meaning(key, is_yes_or_no), [])
        # All ways to say yes are one answer, but 01 and 001 are two codes.
        if key not in by_key and (len(alike) == 1 or (alike and is_yes_or_no)):
            changed[value] = alike[0]
        spelled.append(by_key.get(key) or changed.get(value, value))
    if changed:
        table.note(said.respelled_as_in_training(name, changed))
    return pd.Categorical(np.array([*spelled, None], dtype=object))[values.codes]


def _meaning(key: str, is_yes_or_no: bool) -> str | bool:
    """What survives a trip through a spreadsheet, which drops a code's leading zeros."""
    if is_yes_or_no and key in TRUTH and key != "-1":
        return TRUTH[key]
    return key.lstrip("0") if key.isdecimal() else key
