"""Formats with types of their own keep their values, labels and missing values."""

import pickle
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from evenhand import InputError
from evenhand.data.columns.categories import read_categories, read_identifiers
from evenhand.data.columns.dates import read_dates
from evenhand.data.columns.numbers import numbers_if_numeric, read_numbers
from evenhand.data.frames import arrow_file
from tests.data.saving import FORMATS, by_readstat, read, written

SURVEY = pd.DataFrame({"sex": [1.0, 2, 2, 1], "age": [30, 99, np.nan, 41]})
LABELS = {"sex": {1: "Male", 2: "Female"}, "age": {99: "Refused"}}


def as_parquet(**columns):
    return written(lambda buffer: parquet.write_table(pa.table(columns), buffer))


def test_decimal_labels_are_zero_and_one():
    table = read(as_parquet(y=pa.array([Decimal(1), Decimal(0)], pa.decimal128(38, 18))))
    assert list(read_categories(table, "y", outcome=True)) == ["1", "0"]


def test_large_integers_beside_a_null_stay_apart():
    table = read(as_parquet(id=[2**60 + 1, 2**60 + 2, None, 2**60 + 1]))
    assert list(read_categories(table, "id").dropna()) == [str(2**60 + last) for last in (1, 2, 1)]
    assert len(set(read_identifiers(table.take(np.array([0, 1, 3])), ["id"]))) == 2


def test_categories_of_records_are_groups():
    bands = pa.DictionaryArray.from_arrays([0, 1, None], pa.array([{"left": 0}, {"left": 5}]))
    table = read(written(lambda buffer: feather.write_feather(pa.table({"band": bands}), buffer)))
    assert list(read_categories(table, "band").codes) == [0, 1, -1]


@pytest.mark.parametrize("way", ["parquet", "workbook", "json lines", "arff", "spss"])
def test_a_typed_number_takes_no_decimal_mark_but_can_be_missing(way):
    table = read(FORMATS[way](pd.DataFrame({"x": [8.678, 1.25, -9]})), decimal=",", missing=["-9"])
    np.testing.assert_array_equal(read_numbers(table, "x"), [8.678, 1.25, np.nan])


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_value_labels_name_the_groups_only_if_every_value_has_one(kind):
    table = read(by_readstat(kind, SURVEY, variable_value_labels=LABELS))
    assert list(read_categories(table, "sex")) == ["Male", "Female", "Female", "Male"]
    assert numbers_if_numeric(table, "sex") is None
    assert list(read_numbers(table, "sex")) == [1, 2, 2, 1]
    assert "only some values have a label in 'age'" in table.notes[-1]
    np.testing.assert_array_equal(numbers_if_numeric(table, "age"), [30, np.nan, np.nan, 41])
    assert table.notes[-1].fields == {"column": "age", "labels": {"99": "Refused"}}


@pytest.mark.parametrize(
    ("values", "labels", "expected"),
    [
        ([20, 40, 997], {997: "flexible"}, [20, 40, np.nan]),
        ([0, 3, -1], {-1: "other"}, [0, 3, np.nan]),
        ([1, 2, 8], {1: "low", 2: "high", 8: "Don't know"}, [1, 2, np.nan]),
        ([1, 2, 3, 4, 5], {1: "never", 5: "always"}, [1, 2, 3, 4, 5]),
        ([0, 35, 36, 99], {0: "none", 99: "99 or more"}, [0, 35, 36, 99]),
    ],
)
def test_a_labelled_code_is_no_quantity_but_the_end_of_a_scale_is(values, labels, expected):
    table = read(by_readstat("dta", pd.DataFrame({"x": values}), variable_value_labels={"x": labels}))
    np.testing.assert_array_equal(read_numbers(table, "x"), expected)


@pytest.mark.parametrize(
    ("unit", "name"), [("tm", "2023-11"), ("tq", "2023-Q4"), ("th", "2023-H2"), ("tw", "2023-W44")]
)
def test_statas_periods_are_named(unit, name):
    frame = pd.DataFrame({"when": pd.to_datetime(["2023-11-01"])})
    assert read(written(frame.to_stata, write_index=False, convert_dates={"when": unit})).cells.when[0] == name


@pytest.mark.parametrize(("shown_as", "names"), [("MOYR8", ["2023-01", "2023-12"]), ("QYR8", ["2023-Q1", "2023-Q4"])])
def test_spss_periods_are_named(shown_as, names):
    frame = pd.DataFrame({"when": [date(2023, 1, 1), date(2023, 12, 31)]})
    assert read(by_readstat("sav", frame, variable_format={"when": shown_as})).cells.when.tolist() == names


def test_two_codes_with_one_label_stay_two_groups():
    table = read(by_readstat("sav", SURVEY, variable_value_labels={"sex": {1: "Other", 2: "Other"}}))
    assert list(read_categories(table, "sex").categories) == ["Other (1)", "Other (2)"]


def test_a_code_that_the_file_declares_missing_is_missing():
    table = read(by_readstat("sav", SURVEY, missing_ranges={"age": [99]}))
    np.testing.assert_array_equal(read_numbers(table, "age"), [30, np.nan, np.nan, 41])


@pytest.mark.parametrize("kind", ["sav", "dta", "xport", "por"])
def test_each_package_counts_days_from_its_own_start(kind):
    table = read(by_readstat(kind, pd.DataFrame({"day": [date(1970, 1, 2), date(1971, 1, 1)]})))
    assert list(read_dates(table, "day")) == [1, 365]


def test_arff_with_comments_quotes_dates_and_sparse_rows():
    table = read(
        "% made up\n\n@RELATION 'a b'\n@ATTRIBUTE 'net pay' INTEGER\n@attribute job {'on leave', paid} % two\n"
        "@attribute day date yyyy-MM-dd\n@DATA\n1.5, paid, 1970-01-03\n% none\n?,?,?\n{2 1970-01-02}\n"
    )
    np.testing.assert_array_equal(read_numbers(table, "net pay"), [1.5, np.nan, 0])
    assert list(read_categories(table, "job").codes) == [1, -1, 0]
    np.testing.assert_array_equal(read_dates(table, "day"), [2, np.nan, 1])


def workbook(state):
    book = openpyxl.Workbook()
    old, shown = book.active, book.create_sheet("Shown")
    old.title, old.sheet_state, book.active = "Old", state, 1
    for sheet, values in ((old, range(50)), (shown, [7, 8])):
        for value in ["x", *values]:
            sheet.append([value])
    return book


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_when_named(state):
    content = written(workbook(state).save)
    table = read(content)
    assert list(read_numbers(table, "x")) == [7, 8]
    assert "'Old'" in table.notes[0]
    assert len(read(content, sheet="Old")) == 50


def test_a_hidden_sheet_does_not_stand_in_for_an_empty_one():
    book = workbook("hidden")
    book["Shown"].delete_rows(1, 3)
    with pytest.raises(InputError, match="hidden one: 'Old'"):
        read(written(book.save))


@pytest.mark.parametrize(
    ("way", "message"),
    [
        ("parquet", "damaged Parquet"),
        ("feather", "damaged Feather"),
        ("arrow stream", "damaged Feather or Arrow"),
        ("csv, zstandard", "damaged archive"),
        ("old stata", "file of Stata"),
        ("spss", "file of SPSS"),
        ("sas transport", "cut short"),
    ],
)
def test_a_file_that_is_cut_short_is_refused(way, message):
    content = FORMATS[way](pd.DataFrame({"x": np.arange(200) / 7}))
    with pytest.raises(InputError, match=message):
        read(content[:-99])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([1]), "a Python pickle"),
        (written(np.save, arr=np.ones(3)), "a NumPy array"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(400), "file of SAS"),
        ("@relation x\n@attribute sex {F,M}\n@data\nF\n5%s\n", "not valid ARFF.* line 5"),
    ],
)
def test_what_is_not_read_is_named(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("size", [2, 100_000])
def test_arrow_holds_nothing_of_pythons_that_its_threads_could_release_during_exit(size):
    raw = np.random.default_rng(0).bytes(size)
    holders = sys.getrefcount(raw)
    file = arrow_file(raw)
    assert sys.getrefcount(raw) == holders
    assert file.read() == raw
