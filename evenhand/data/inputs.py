"""A model's inputs, read and described at training so that new rows are read in the same way."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, counted, listing
from evenhand.data.about import Input, Inputs
from evenhand.data.columns.attributes import Regrouping
from evenhand.data.columns.categories import bin_numbers, merge_categories, read_categories, value_key
from evenhand.data.columns.dates import holds_dates, read_dates
from evenhand.data.columns.labels import TRUTH
from evenhand.data.columns.numbers import numbers_if_numeric, parse_numbers, read_numbers
from evenhand.data.columns.texts import TEXT
from evenhand.data.table import Table, column_key


def read_features(
    table: Table, names: Iterable[str], regrouping: Regrouping, coded: Iterable[str], *, are_listed: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The features, and which of them are dates, held as days since 1970.

    `coded` columns are categories, whatever they hold. Unless the user has listed the features, a note does.
    """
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
        if len(values.categories) > max(50, len(table) / 2):
            table.note(f"{name!r} differs in most rows, like an identifier. Consider `drop`.")
        if len(values.categories):
            features[name] = pd.Series(values).astype(TEXT)
    if not features:
        raise InputError(f"no column of {table.name} is left to use as a feature.")
    frame = pd.DataFrame(features)
    if not are_listed:
        table.note(f"the features are {listing(frame, most=30)}.")
    if holes := frame.isna().sum().loc[lambda counts: counts > 0].to_dict():
        table.note(f"features with missing values, whose rows are kept: {listing(holes)}.")
    if dated:
        table.note(f"dates, used as a number of days: {listing(dated)}.")
    return frame, dated


def describe_inputs(training_features: pd.DataFrame, table: Table, regrouping: Regrouping, dated: list[str]) -> Inputs:
    inputs: Inputs = {}
    for name, column in training_features.items():
        if pd.api.types.is_numeric_dtype(column):
            inputs[name] = Input(type="date" if name in dated else "number")
        else:
            inputs[name] = Input(type="category", values=sorted(column.dropna().unique()))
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
            features[name] = read_dates(table, name) if about["type"] == "date" else _read_number(table, name)
    frame = pd.DataFrame(features)
    if (holed := frame.isna().any(axis=1).to_numpy()).any():
        table.note(
            f"features are missing in {counted(holed.sum(), 'row')}, first at {table.place(int(holed.argmax()))}."
        )
    return frame


def count_unseen(features: pd.DataFrame, inputs: Inputs) -> int:
    """How many cells hold a category that did not occur in training."""
    known = {name: about["values"] for name, about in inputs.items() if about["type"] == "category"}
    return sum(int((~features[name].dropna().isin(values)).sum()) for name, values in known.items())


def _read_number(table: Table, name: str) -> np.ndarray:
    """A column that training had as 0 and 1 may come as yes and no."""
    parsed = parse_numbers(table, name)
    if not parsed.unreadable.any():
        return parsed.values
    answers = read_categories(table, name, outcome=True)
    keys = [value_key(value) for value in answers.categories]
    if keys and all(key in TRUTH and key.isalpha() for key in keys):
        table.note(f"{name}: {listing(answers.categories)} are read as 1 for yes and 0 for no.")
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
    if unseen := [value for value in values.categories if value not in about["values"]]:
        rows = counted(values.isin(unseen).sum(), "row")
        table.note(f"{name}: {listing(unseen)} did not occur in training ({rows}).")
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
        table.note(f"{name}: {listing(changed, most=3)} are read as training's {listing(changed.values(), most=3)}.")
    return pd.Categorical(np.array([*spelled, None], dtype=object))[values.codes]


def _meaning(key: str, is_yes_or_no: bool) -> str | bool:
    """What survives a trip through a spreadsheet, which drops a code's leading zeros."""
    if is_yes_or_no and key in TRUTH and key != "-1":
        return TRUTH[key]
    return key.lstrip("0") if key.isdecimal() else key
