"""polars and pyarrow data become pandas data with the same values."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evenhand.data.frames import to_pandas, with_text_columns

COLUMNS = {"id": [2**62 + 1, 2**62 + 2, None], "sex": ["F", None, "M"], "ok": [True, None, False], "n": [1, 2, 3]}


def listed(series):
    return [None if pd.isna(value) else value for value in series.tolist()]


@pytest.mark.parametrize(
    "make", [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch, lambda columns: pa.table(columns).to_reader()]
)
def test_a_table_keeps_its_names_and_values(make):
    frame = to_pandas(make(COLUMNS))
    assert {name: listed(column) for name, column in frame.items()} == COLUMNS
    assert frame["n"].dtype == np.int64


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda values: pa.chunked_array([values[:1], values[1:]])])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_keeps_its_values(make, name):
    series = to_pandas(make(COLUMNS[name]))
    assert (listed(series), series.name) == (COLUMNS[name], None)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["M", "F"])])
def test_a_polars_series_keeps_its_name(kind):
    series = to_pandas(pl.Series("sex", COLUMNS["sex"], dtype=kind))
    assert (listed(series), series.name) == (COLUMNS["sex"], "sex")


@pytest.mark.parametrize("value", [None, "sex", [1], {"a": [1]}, np.ones(2), pd.Series([1]), pd.DataFrame({"a": [1]})])
def test_anything_else_is_untouched(value):
    assert to_pandas(value) is value


@pytest.mark.parametrize(
    ("digits", "expected"),
    [
        (["1.000000000000000000", "0E-18", None], [1, 0, None]),
        (["0.70", "1.00"], [0.7, 1.0]),
        (["9007199254740993", None], [2**53 + 1, None]),
        (["123456789012345678901234567890.00", "1.00"], ["123456789012345678901234567890", "1"]),
    ],
)
def test_decimals_lose_no_digit(digits, expected):
    assert listed(to_pandas(pa.array([one and Decimal(one) for one in digits]))) == expected


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (lambda frame: frame.set_index("id", drop=False), ["id", "x"]),
        (lambda frame: frame.set_index("x", drop=False), ["id", "x"]),
        (lambda frame: frame.set_index("x"), ["x", "id"]),
        (lambda frame: frame.set_index(["id", "x"], drop=False), ["id", "x"]),
        (lambda frame: frame.set_axis([4, 4, 1]), ["id", "x"]),
        (lambda frame: frame.drop(columns="x").rename_axis("x"), ["x", "id"]),
    ],
)
def test_a_saved_index_is_a_column_once_if_it_has_a_name(index, names):
    plain = pd.DataFrame({"id": ["b", "a", "b"], "x": [0, 1, 2]})
    pd.testing.assert_frame_equal(to_pandas(pa.table(index(plain))), with_text_columns(plain[names]))


def test_bands_made_by_pandas_stay_bands():
    bands = pd.cut([1, 9, 99], [0, 5, 10])
    assert listed(to_pandas(pa.table(pd.DataFrame({"band": bands})))["band"]) == ["(0, 5]", "(5, 10]", None]
