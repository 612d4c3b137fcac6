"""What spreadsheets put around and into a table: merged cells, stacked headers, notes, and the accounting format."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from evenhand import InputError
from evenhand.data.columns.numbers import read_numbers
from evenhand.data.columns.periods import natural_length, read_periods
from evenhand.data.table import table_of
from tests.data.saving import FORMATS, read, written

BY_YEAR = pd.DataFrame(
    [[100, 50, 110, 25], [90, 45, 80, 40]],
    pd.Index(["F", "M"], name="sex"),
    pd.MultiIndex.from_product([[2023, 2024], ["applied", "hired"]]),
)


def column(*cells):
    return table_of(pd.DataFrame({"x": cells}), "file")


def test_merged_labels_belong_to_every_row_and_merged_figures_to_one():
    index = pd.MultiIndex.from_product([[2023, 2024], ["F", "M"], [1, 2]], names=["year", "sex", "grade"])
    frame = pd.DataFrame({"n": range(8)}, index)
    assert read(written(frame.to_excel)).cells.equals(read(frame.to_csv()).cells)
    book = openpyxl.Workbook()
    for row in (["sex", "applied", "hired"], ["F", 10, 1], ["M", None, 2]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    assert read(written(book.save)).cells.applied.tolist() == ["10", ""]


@pytest.mark.parametrize(
    "content",
    [
        written(BY_YEAR.to_excel),
        BY_YEAR.to_csv(),
        ",2023,,2024,\nsex,applied,hired,applied,hired\nF,100,50,110,25\nM,90,45,80,40\n",
        "Hiring\n\nsex,2023,,2024,\n,applied,hired,applied,hired\nF,100,50,110,25\nM,90,45,80,40\n",
        "sex,2023,2023,2024,2024\nsex,applied,hired,applied,hired\nF,100,50,110,25\nM,90,45,80,40\n",
    ],
    ids=range(5),
)
def test_a_header_of_two_rows(content):
    cells = read(content).cells
    assert list(cells) == ["sex", "2023 applied", "2023 hired", "2024 applied", "2024 hired"]
    assert cells["2024 hired"].tolist() == ["25", "40"]


def test_a_header_of_three_rows_and_rows_that_are_none():
    deep = pd.concat({"North": BY_YEAR, "South": BY_YEAR + 1}, axis=1)
    assert read(written(deep.to_excel)).cells["South 2024 hired"].tolist() == ["26", "41"]
    for text in (
        "g,a,b\nA,*,*\nB,1,2\nC,3,4\n",
        "g,a,b\nA,withheld,withheld\nB,1,2\nC,3,4\n",
        "g,a,b\n,1,1\nB,1,2\nC,3,4\n",
    ):
        assert read(text).cells.shape == (3, 3)


def test_notes_under_a_table_are_skipped_and_a_rating_is_no_mean():
    text = "rating,applied,hired\nGood,100,50\nPoor,90,10\nAverage,400,120\n"
    for notes in ("", "* Fewer than five\nSource: HR, 2024 edition\n", "\nFigures are for the city only\n"):
        assert read(text + notes).cells.rating.tolist() == ["Good", "Poor", "Average"]
    assert len(read(text.replace("400,120", "95,30"))) == 2


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" $ 1,250.00 ", " $ (1,250.00)", " $ -   ", "($7.50)", "-$2.00"], [1250, -1250, 0, -7.5, -2]),
        (["1.250,00 €", "(3,50) €", "- €", "4,00-", "EUR 2,00"], [1250, -3.5, 0, -4, 2]),
        (["R$ 5.50", "R$ (1.25)", "-"], [5.5, -1.25, np.nan]),
    ],
)
def test_the_accounting_format(cells, values):
    np.testing.assert_array_equal(read_numbers(column(*cells), "x"), values)


@pytest.mark.parametrize(
    ("cells", "named"),
    [(["£5", "¥700"], "'£', '¥'"), (["5 USD", "7 CAD", "$9"], "'CAD', 'USD'"), (["A$5", "$7"], r"'\$', 'A\$'")],
)
def test_two_currencies_are_named(cells, named):
    with pytest.raises(InputError, match=f"2 currencies, {named}"):
        read_numbers(column(*cells), "x")


@pytest.mark.parametrize(
    ("cells", "length", "names"),
    [
        (["2007/08", "2006/07"], "year", ["2006/07", "2007/08"]),
        (["1999-00", "2019–2020", "FY 20/21"], "year", ["1999/00", "2019/20", "2020/21"]),
        (["FY20", "FY2019"], "year", ["FY2019", "FY2020"]),
        (["2019/20 Q4", "Q1 2020/21"], "quarter", ["2019/20-Q4", "2020/21-Q1"]),
        (["2006/07", "2006/08"], "month", ["2006-07", "2006-08"]),
        (["Dec-17", "Jan-18"], "month", ["2017-12", "2018-01"]),
        (["2018 Jan", "FEB2018", "2018m3", "Apr '18"], "month", ["2018-01", "2018-02", "2018-03", "2018-04"]),
        (["01Jan2018", "15FEB18", "01MAR2018:09:30:00"], "month", ["2018-01", "2018-02", "2018-03"]),
        (["1Q18", "Q2 18", "2018q3"], "quarter", ["2018-Q1", "2018-Q2", "2018-Q3"]),
        (["H2 2018", "2019-H1"], "half-year", ["2018-H2", "2019-H1"]),
        (["Week 5, 2018", "2018w6"], "week", ["2018-W05", "2018-W06"]),
        ([2019, 2018], "year", ["2018", "2019"]),
        ([45322, 45323.5], "month", ["2024-01", "2024-02"]),
    ],
)
def test_periods_have_their_own_length(cells, length, names):
    table = column(*cells)
    assert (natural_length(table, "x"), list(read_periods(table, "x", length).categories)) == (length, names)


def test_a_row_of_units_is_skipped_and_one_of_missing_values_is_not():
    text = "sex,pay,share\n{}\nF,10,0.5\nM,20,0.25\n"
    assert [len(read(text.format(row))) for row in (",-,-", ",EUR,%", ",,%")] == [2, 2, 2]
    assert [len(read(text.format(row))) for row in (",NA,NA", ",,0.1", "F,-,-")] == [3, 3, 3]


def test_a_month_needs_its_year():
    table = table_of(pd.DataFrame({"year": [2018, 2017], "x": ["January", "Dec"]}), "file")
    assert list(read_periods(table, "x", "month")) == ["2018-01", "2017-12"]
    for cells, cause in ((["Jan", "Feb"], "name no year"), (["Jan-18", "Jan-19", "Jan-20"], "a day with no year")):
        with pytest.raises(InputError, match=cause):
            read_periods(column(*cells), "x", "month")


@pytest.mark.parametrize("way", ["csv", "tsv, gzip", "R with commas", "json lines", "parquet", "feather"])
def test_a_cell_over_the_limit_is_refused_in_every_format(way):
    def saved(length):
        return FORMATS[way](pd.DataFrame({"text": ["a", "é" * length, "b"], "y": [1, 0, 1]}))

    assert len(read(saved(600_000))) == 3
    with pytest.raises(InputError, match="limit of 1,000,000 characters"):
        read(saved(1_100_000))


def test_a_note_on_how_numbers_are_read_quotes_nobodys():
    table = read('pay\n"73,519"\n"41,200"\n', delimiter=",")
    assert read_numbers(table, "pay")[0] == 73_519
    assert [("thousands" in note, "519" in note) for note in table.notes] == [(True, False)]
