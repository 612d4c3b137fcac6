"""A model's inputs, described at training so that new rows are read in the same way."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.core.errors import counted, listing
from evenhand.data.attributes import Regrouping
from evenhand.data.categories import value_key
from evenhand.data.dates import read_dates
from evenhand.data.numbers import read_numbers
from evenhand.data.table import Table

Inputs = dict[str, dict[str, Any]]


def describe_inputs(training_features: pd.DataFrame, table: Table, regrouping: Regrouping, dated: list[str]) -> Inputs:
    inputs: Inputs = {}
    for name, column in training_features.items():
        inputs[name] = {"type": "date" if name in dated else "number"}
        if not pd.api.types.is_numeric_dtype(column):
            inputs[name] = {"type": "category", "values": sorted(column.dropna().unique())}
        inputs[name] |= {"missing": table.options.missing} if table.options.missing else {}
    for kind in ("merge", "bins"):
        for name, how in getattr(regrouping, kind).items():
            if table.column(name) in inputs:
                inputs[table.column(name)][kind] = how
    return inputs


def read_inputs(table: Table, inputs: Inputs) -> pd.DataFrame:
    """New rows' features, in the training rows' spelling. Other columns are ignored."""
    features: dict[str, Any] = {}
    # A code such as -999 means "no value" in new rows as it did in training.
    missing = {*table.options.missing, *(code for about in inputs.values() for code in about.get("missing", []))}
    table = replace(table, options=table.options.model_copy(update={"missing": sorted(missing)}))
    for name, about in inputs.items():
        if about["type"] != "category":
            features[name] = (read_dates if about["type"] == "date" else read_numbers)(table, name)
            continue
        regrouping = Regrouping(**{kind: {name: about[kind]} for kind in ("merge", "bins") if kind in about})
        values = regrouping.categories(table, name, strict=False)
        known = {value_key(value): value for value in about["values"]}
        spelled = [known.get(value_key(value), value) for value in values.categories]
        features[name] = pd.Series(np.array([*spelled, None], dtype=object)[values.codes], dtype="str")
        if unseen := [value for value in values.categories if value_key(value) not in known]:
            table.note(
                f"{name}: {listing(unseen)} did not occur in training ({counted(values.isin(unseen).sum(), 'row')})."
            )
    frame = pd.DataFrame(features)
    if (holed := frame.isna().any(axis=1).to_numpy()).any():
        table.note(
            f"features are missing in {counted(holed.sum(), 'row')}, first at {table.place(int(holed.argmax()))}."
        )
    return frame
