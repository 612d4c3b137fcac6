"""Which columns are taken for an identifier or a protected attribute, and which are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.data.features.new_rows import describe_ranges
from evenhand.data.features.screening import is_identifier, protected_attribute
from evenhand.data.schema import first_schema
from evenhand.data.table import table_of

ROWS = np.arange(200)


def one_column(name, values):
    return table_of(pd.DataFrame({name: np.resize(values, len(ROWS))}), "rows")


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("contact", [f"p{row}@example.invalid" for row in range(10)], True),
        ("contact", ["phone", "letter"], False),
        ("Last Name", ["Okafor", "Lindqvist", "Moreau", "Tanaka", "Silva"], True),
        ("product name", ["kettle", "toaster", "mixer", "oven", "fridge"], False),
        ("reach", [f"+44 20 7946 {row:04d}" for row in range(50)], True),
        ("card", 4_000_000_000_000_000 + 7919 * ROWS, True),
        ("revenue", 4_000_000_000 + 7919 * ROWS, False),
        ("harga", 900_000_000 + 5_000_000 * ROWS, False),
        ("customerId", ROWS // 4, True),
        ("employee", 3 * ROWS, True),
        ("remark", [f"seen on visit {row}" for row in ROWS], True),
        ("remark", [f"the applicant rang again about visit number {row}" for row in range(40)], True),
        ("answer", ["I do not agree with it at all", "I agree with all or most of it"], False),
        ("days", ROWS, False),
        ("address", ROWS % 12, False),
        ("joined", pd.date_range("2020-01-01", periods=200).astype(str), False),
    ],
)
def test_identifiers(name, values, expected):
    assert is_identifier(one_column(name, values), name) == expected


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("applicantRace", [1, 2], "race or ethnicity"),
        ("q3", ["White", "Black or African American", "Asian", "Other"], "race or ethnicity"),
        ("q4", ["W", "B", "Asian", "Hispanic"], "race or ethnicity"),
        ("q4", ["W", "B", "H", "O"], "race or ethnicity"),
        ("rating", ["A", "B", "C", "W"], None),
        ("colour", ["white", "black"], None),
        ("pct_hispanic", [0.1, 0.4], None),
        ("title", ["Mr", "Mrs", "Ms"], "sex"),
        ("charge_degree", ["F", "M"], None),
        ("size", ["S", "M", "L"], None),
        ("is_disabled", [0, 1], "disability"),
        ("country of birth", ["a", "b"], "national origin"),
        ("age_band", ["young", "old"], "age"),
        ("account_age", [1, 7], None),
        ("trace", [1, 7], None),
    ],
)
def test_protected_attributes(name, values, expected):
    assert protected_attribute(one_column(name, values), name) == expected


def test_a_schema_lists_no_values_if_one_is_rare():
    assert '"allowed": ["a", "b"]' in first_schema(one_column("trade", ["a", "b"]))
    assert "allowed" not in first_schema(one_column("trade", ["a", "b"] * 99 + ["zeppelin"] * 2))


@given(st.lists(st.floats(1e3, 1e12), min_size=1, max_size=4), st.lists(st.floats(-1e12, -1e3), max_size=4))
def test_a_range_is_the_same_whatever_the_four_at_each_end_are(highest, lowest):
    usual = [0] * 5 + [*range(100)] + [99] * 5
    low, _, _, high = describe_ranges(pd.DataFrame({"x": [*usual, *highest, *lowest]}))["x"]
    assert (low, high) == (0, 99)


@pytest.mark.parametrize(("rows_each", "expected"), [(6, True), (60, False)])
def test_a_code_that_few_rows_share_is_an_identifier(rows_each, expected):
    table = table_of(pd.DataFrame({"hh": [f"H{row // rows_each:05}" for row in range(9000)]}), "rows")
    assert is_identifier(table, "hh") == expected
