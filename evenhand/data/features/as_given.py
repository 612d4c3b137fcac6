"""Columns as `pd.read_csv` gives them, for a model that brings its own preprocessing."""

import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from evenhand.data.about import Input, Inputs
from evenhand.data.columns.categories import are_rare, distinct
from evenhand.data.features.inputs import read_number
from evenhand.data.frames import TEXT
from evenhand.data.table import Table
from evenhand.messages import features as said

_SAMPLE_ROWS = 1_000
Dtype = Literal["int64", "float64", "bool", "str", "datetime"]


class Column(BaseModel):
    """`padding` is the space before each text, as in "39, State-gov", which pandas keeps and our reader strips."""

    dtype: Dtype
    padding: str = ""
    missing: list[str] = []

    @property
    def is_numeric(self) -> bool:
        return self.dtype in ("int64", "float64", "bool")


def find_columns(table: Table, names: Iterable[str]) -> dict[str, Column]:
    """The types are settled once, so that a few new rows are read as the training rows were."""
    paddings, columns = _paddings(table), {}
    for name in names:
        dtype = _dtype(table, name)
        padding = paddings.get(name, "") * (dtype == "str")
        columns[name] = Column(dtype=dtype, padding=padding, missing=table.options.missing)
    return columns


def _dtype(table: Table, name: str) -> Dtype:
    values = table.cells[name]
    if table.delimiter or pd.api.types.is_string_dtype(values) or values.dtype == object:
        texts = distinct(table, name)[1]
        values = _parsed(texts, table.options.missing)
        if values.dtype.kind not in "iuf" and (table.options.decimal == "," or table.delimiter in (";", "\t", "|")):
            values = _parsed(texts, table.options.missing, decimal=",", thousands=".")
    if values.dtype.kind == "M":
        return "datetime"
    if pd.api.types.infer_dtype(values) == "boolean":
        return "bool"
    if values.dtype.kind in "iu" and not values.hasnans:
        return "int64"
    return "float64" if values.dtype.kind in "iuf" else "str"


def _parsed(texts: list[str], missing: list[str], **options: object) -> pd.Series:
    saved = io.StringIO(pd.DataFrame({"text": texts}).to_csv())
    return pd.read_csv(saved, index_col=0, na_values=missing, low_memory=False, **options)["text"]


def _paddings(table: Table) -> dict[str, str]:
    if table.delimiter in (None, " "):
        return {}
    # Where pandas can't read the file as it is, nobody's model was made from what it gives.
    with suppress(ValueError, OSError):
        saved = pd.read_csv(table.sources[0], sep=table.delimiter, dtype=str, nrows=_SAMPLE_ROWS)
        found = {name: set(column.dropna().str.extract(r"^(\s*)")[0]) for name, column in saved.items()}
        return {str(name).strip(): spaces.pop() for name, spaces in found.items() if len(spaces) == 1}
    return {}


def read_as_given(table: Table, columns: Mapping[str, Column]) -> pd.DataFrame:
    return pd.DataFrame({name: _read(table, name, column) for name, column in columns.items()})


def _read(table: Table, name: str, column: Column) -> pd.Series:
    missing = sorted({*table.options.missing, *column.missing})
    table = replace(table, options=table.options.model_copy(update={"missing": missing}))
    if column.dtype == "datetime":
        return pd.to_datetime(table.cells[table.column(name)], format="ISO8601", errors="coerce")
    if column.is_numeric:
        # That true and false are read as numbers is no news.
        numbers = read_number(replace(table, notes=[]) if column.dtype == "bool" else table, name)
        return with_dtype(pd.Series(numbers), column.dtype)
    codes, texts = distinct(table, name)
    is_missing = _parsed(texts, missing, dtype=str).isna().to_numpy()
    padded = [text if text.startswith(column.padding) else column.padding + text for text in texts]
    return pd.Series(padded, dtype=TEXT).mask(is_missing).take(codes).reset_index(drop=True)


def with_dtype(values: pd.Series, dtype: str) -> pd.Series:
    """As in pandas, whole numbers beside a blank are floats, and true and false beside one are objects."""
    if dtype == "bool":
        return values.astype(float).map({1: True, 0: False}) if values.hasnans else values.astype(bool)
    if dtype == "int64":
        numbers = values.astype(float)
        return numbers.astype(dtype) if ((numbers % 1 == 0) & (numbers.abs() < 2**63)).all() else numbers
    if dtype == "str":
        # Before version 3, pandas holds text as objects.
        return values.astype(object).where(values.notna(), np.nan).astype(pd.Series([""]).dtype)
    return values.astype(dtype) if dtype == "float64" else values


def describe_as_given(training: pd.DataFrame, columns: Mapping[str, Column], person: np.ndarray | None) -> Inputs:
    """As `describe_inputs`: no value that only a few people have is listed."""
    inputs: Inputs = {}
    for name, column in columns.items():
        if column.dtype != "str":
            inputs[name] = Input(type="number" if column.is_numeric else "date")
        else:
            is_rare = are_rare(pd.factorize(training[name])[0], person)
            values = sorted(training[name][~is_rare].dropna().str.strip().unique())
            inputs[name] = Input(type="category", values=values, has_rare=bool(is_rare.any()))
        if column.missing:
            inputs[name]["missing"] = column.missing
    return inputs


def note_the_unfamiliar(table: Table, features: pd.DataFrame, inputs: Inputs) -> None:
    """Blanks, and new categories. A column with rare values in training may be free text, and always has new ones."""
    for name, about in inputs.items():
        if about["type"] == "category" and about["values"]:
            values = features[name].dropna().str.strip()
            if len(unseen := values[~values.isin(about["values"])]):
                table.note(
                    said.unseen_categories(name, sorted(unseen.unique()), len(unseen), about.get("has_rare", False))
                )
    if (holed := features.isna().any(axis=1).to_numpy()).any():
        table.note(said.new_rows_with_holes(int(holed.sum()), table.place(int(holed.argmax()))))
