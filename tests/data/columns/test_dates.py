import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.data.columns.dates import holds_dates, read_dates
from evenhand.data.io.reader import read_table
from evenhand.data.spec import SplitSettings
from evenhand.data.table import ReadOptions, table_of
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand

SPELLINGS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d-%b-%y",
    "%d%b%Y",
    "%Y %b %d",
    "%d. %m. %Y",
    "%A, %B %d, %Y",
    "%Y-%m-%dT00:00:00Z",
]


def column(*cells):
    return table_of(pd.DataFrame({"d": cells}), "file")


@given(st.lists(st.dates(date(1930, 1, 1), date(2029, 12, 31)), max_size=5), st.sampled_from(SPELLINGS))
def test_every_spelling_gives_the_same_days(dates, spelling):
    dates = [*dates, date(2024, 3, 31)]
    table = column(*(one.strftime(spelling) for one in dates), "N/A")
    assert holds_dates(table, "d")
    np.testing.assert_equal(read_dates(table, "d"), [*((one - date(1970, 1, 1)).days for one in dates), np.nan])


def test_times_and_zones():
    assert read_dates(column("1970-01-02 06:00", "2 Jan 1970 6:00 PM", "1970-01-02T12:00+06:00"), "d").tolist() == [
        1.25,
        1.75,
        1.25,
    ]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("2nd Jan. 1970 at 6:00:00 pm", 1.75),
        ("02JAN1970:18:00:00", 1.75),
        ("1970-01-02 18:00 PM", 1.75),
        ("1970-01-02 12:00 am", 1),
        ("1970-01-02 24:00", 2),
        ("1970-01-02 12:00:00+06", 1.25),
        ("1970-01-02 12:00 GMT+0600", 1.25),
    ],
)
def test_clocks_as_exports_write_them(text, days):
    assert read_dates(column(text), "d").tolist() == [days]


@pytest.mark.parametrize("text", ["Oct-23", "March", "today", "10:30", "1,5,20", "1 5 2020", "2024-03-31 10:00 EST"])
def test_no_day_or_zone_is_made_up(text):
    assert not holds_dates(column(text), "d")
    with pytest.raises(InputError, match="is not a date"):
        read_dates(column(text), "d")


def test_doubt_and_impossible_dates_are_named():
    table = column("03/04/2020", "01/02/2021")
    with pytest.raises(InputError, match="--dates"):
        read_dates(table, "d")
    table.options = ReadOptions(dates="month-first")
    assert read_dates(table, "d")[0] == read_dates(column("2020-03-04"), "d")[0]
    with pytest.raises(InputError, match="row 2: '02/14/2020'"):
        read_dates(column("13/02/2020", "02/14/2020"), "d")
    assert not any(holds_dates(column(*cells), "d") for cells in (["4-8", "1-3"], ["1.2.3"], ["10.20.30"], [20240101]))


@given(st.text("0123456789-/.: TZ+marchp", max_size=24))
def test_any_text_is_a_date_or_our_own_error(text):
    try:
        assert read_dates(column(text), "d").shape == (1,)
    except InputError as error:
        message = str(error)
        assert "'d'" in message


@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%Y%m%d"])
def test_a_split_by_date_trains_on_the_past(spelling, tmp_path):
    loans = make_loans(500).assign(day=pd.date_range("2023-01-01", periods=250).repeat(2)[::-1])
    loans.to_csv(tmp_path / "a.csv", index=False, date_format=spelling)
    dataset = prepare(
        LabelledSpec(path="a.csv", label="approved", sensitive="sex", split_date="day"), tmp_path, SplitSettings(), 0
    )
    assert dataset.rows.split.tolist() == ["test"] * 100 + ["validation"] * 100 + ["train"] * 300
    assert "day" not in dataset.features


def test_tab_separated_sentences_keep_their_quotation_marks(tmp_path):
    texts = ['"Open and never closed', "plain\u0085line", '"Quoted" at first', 'ends with one"']
    (tmp_path / "t.txt").write_text("".join(f"{text}\t1\n" for text in texts))
    assert read_table(tmp_path / "t.txt", ReadOptions(columns=["text", "y"])).cells.text.tolist() == texts


def test_a_first_schema_fits_its_file_and_catches_a_change(tmp_path, capsys):
    loans = make_loans(200).assign(day="31/03/2024", postcode="01234")
    loans.to_csv(tmp_path / "a.csv", index=False)
    files = ("--schema", tmp_path / "s.yaml", "--csv", tmp_path / "a.csv")
    assert [evenhand("data.validate", *files, "--infer") for _ in range(2)] == [0, 2]
    types = {name: rule["type"] for name, rule in json.loads((tmp_path / "s.yaml").read_text())["columns"].items()}
    assert [types[name] for name in ("income", "debt_ratio", "approved", "day", "postcode")] == [
        "integer",
        "number",
        "boolean",
        "date",
        "string",
    ]
    loans.loc[3, ["day", "sex"]] = "31/02/2024", "Mle"
    loans.to_csv(tmp_path / "a.csv", index=False)
    assert evenhand("data.validate", *files) == 2
    assert capsys.readouterr().err.count("line 5") == 2


@pytest.mark.parametrize("spelling", ["{:04}-{:02}-{:02}", "{2}.{1}.{0:04}"])
def test_a_far_date_that_stands_for_no_end_is_a_date(spelling):
    days = [date(9999, 12, 31), date(2400, 2, 29), date(1, 1, 1), date(1753, 1, 1), date(2024, 3, 31)]
    cells = column(*(spelling.format(day.year, day.month, day.day) for day in days))
    assert read_dates(cells, "d").tolist() == [(day - date(1970, 1, 1)).days for day in days]
