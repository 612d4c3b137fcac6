"""Outcomes and decisions, however their two values are spelled."""

import numpy as np
import pandas as pd

from evenhand.core.errors import InputError, counted, did_you_mean, listing
from evenhand.data.categories import read_categories, value_key
from evenhand.data.table import Table

TRUTH = dict.fromkeys(["1", "true", "t", "yes", "y"], True) | dict.fromkeys(["0", "-1", "false", "f", "no", "n"], False)


def read_complete(table: Table, name: str) -> pd.Categorical:
    """Categories of a column in which every row needs a value."""
    values = read_categories(table, name)
    if (absent := values.isna()).any():
        raise InputError(
            f"{table.place(int(absent.argmax()))}: {name!r} has no value ({counted(absent.sum(), 'such row')}). "
            "Fill in or remove those rows."
        )
    return values


def is_binary(values: pd.Categorical) -> bool:
    keys = [value_key(value) for value in values.categories]
    # Yes and no, or 0 and 1, beside a third word are a slip, not three classes.
    has_yes_and_no = len({TRUTH[key] for key in keys if key in TRUTH and key.isalpha() and len(key) > 1}) == 2
    has_digits_and_word = {"0", "1"} <= set(keys) and not all(key.lstrip("-").isdigit() for key in keys)
    return (
        len(keys) <= 2 or has_yes_and_no or has_digits_and_word or (_all_truth(keys) and not {"0", "-1"} <= set(keys))
    )


def _all_truth(keys: list[str]) -> bool:
    return all(key in TRUTH for key in keys)


def to_binary(table: Table, name: str, values: pd.Categorical, positive: str | None) -> np.ndarray:
    """True where the value is the positive one."""
    keys = [value_key(value) for value in values.categories]
    wanted = None if positive is None else value_key(positive)
    if _all_truth(keys) and not {"0", "-1"} <= set(keys) and (wanted is None or wanted in TRUTH):
        return np.array([TRUTH[key] == TRUTH[wanted or "1"] for key in keys])[values.codes]
    if len(keys) > 2:
        rarest = int(np.bincount(values.codes).argmin())
        place = table.place(int((values.codes == rarest).argmax()))
        raise InputError(
            f"{name!r} should have two values, but has {listing(values.categories)}. "
            + ("Are they scores?" if len(keys) > 20 else f"The rarest is {values.categories[rarest]!r} ({place}).")
        )
    if wanted is None:
        raise InputError(
            f"{name!r} has the values {listing(values.categories)}. "
            "Say which is the positive one with `positive` (--positive)."
        )
    if wanted not in keys:
        hint = did_you_mean(str(positive), values.categories)
        raise InputError(f"the positive value {positive!r} never occurs in {name!r}. {hint}")
    return np.asarray(values.codes == keys.index(wanted))


def refuse_one_class(name: str, values: pd.Categorical, binary: np.ndarray | None = None) -> None:
    if len(values.categories) < 2 or (binary is not None and binary.all() == binary.any()):
        raise InputError(f"the label {name!r} has one class only: every row is {listing(values.categories)}.")


def read_label(table: Table, name: str, values: pd.Categorical, positive: str | None) -> np.ndarray:
    refuse_one_class(name, values)
    label = to_binary(table, name, values, positive)
    refuse_one_class(name, values, label)
    return label
