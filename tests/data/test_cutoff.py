"""Which rows of a growing data set are old, and that nothing about them changes when others come."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.core.storage import path_digest
from evenhand.data.cutoff import Cutoff, DatedRows
from evenhand.data.spec import SplitSettings, refuse_stray_files
from evenhand.data.table import table_of
from evenhand.tabular.dataset import LabelledSpec
from evenhand.tabular.monitor.rows import prepare_up_to
from tests.months import month

OLD = pd.concat([month(number, 100) for number in (1, 2, 3)], ignore_index=True)
CUTOFF = Cutoff(date="day", until="2024-03-28", rows=len(OLD))
KEYS = {"path": "rows", "label": "approved", "sensitive": "sex", "split_date": "day", "drop": ["applicant_id"]}


def prepared(files, cutoff=CUTOFF, **keys):
    """The data set, its hash as DVC would see it, and the file's rows that an analysis gets."""
    spec = LabelledSpec(**KEYS | keys)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "loans")
        (folder / "rows").mkdir(parents=True)
        for name, frame in files.items():
            (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(folder / "rows" / name, index=False)
        dataset = prepare_up_to(cutoff, DatedRows.read(spec, folder, cutoff.date), spec, folder, SplitSettings(), 0)
        dataset.save(folder / "out")
        return dataset, path_digest(folder / "out"), dataset.table().cells


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    name=st.sampled_from(["old.csv", "a.csv", "z.csv", "z.parquet"]),
    change=st.sampled_from(["none", "no labels", "new values", "words for numbers", "late", "other columns"]),
    keys=st.sampled_from([{}, {"filter": {"income": {"min": 35000}}}, {"person": "applicant_id"}]),
)
def test_the_prepared_rows_stay_the_same_whatever_comes(name, change, keys):
    new = month(4, 60)
    new = {
        "none": new,
        "no labels": new.assign(approved=None),
        "new values": new.assign(sex="Other", district="moor"),
        "words for numbers": new.assign(credit_years="unknown"),
        "late": new.assign(day=["2024-02-10", "2024-03-28", *new.day[2:]]),
        "other columns": new if name == "old.csv" else new.drop(columns="approved").assign(remark="x"),
    }[change]
    files = {"old.csv": OLD} | {name: pd.concat([OLD, new]) if name == "old.csv" else new}
    (_, before, cells), (_, after, cells_after) = prepared({"old.csv": OLD}, **keys), prepared(files, **keys)
    assert before == after
    assert cells.equals(cells_after)


def test_a_number_that_is_written_anew_is_no_change_and_a_corrected_one_is():
    digest = prepared({"old.csv": OLD})[1]
    assert prepared({"old.csv": OLD.astype({"income": float})})[1] == digest
    assert prepared({"old.csv": OLD.assign(income=OLD.income + (OLD.index == 7))})[1] != digest


@pytest.mark.parametrize(
    ("columns", "until", "are_later"),
    [
        ({"when": ["30/06/2024 17:00", "13/01/2024 09:00", "01/07/2024 00:00"]}, "2024-06-30", [0, 0, 1]),
        ({"when": ["Dec-2023", "Feb-2024", "Jan-2024"]}, "2024-01", [0, 1, 0]),
        ({"when": ["2023-Q4", "2024-Q2", "2024-Q1"]}, "2023-Q4", [0, 1, 1]),
        ({"when": ["9", "10", "2"]}, "9", [0, 1, 0]),
        ({"month": ["12", "1", "2"], "year": ["2023", "2024", "2024"]}, "2024-01", [0, 0, 1]),
    ],
)
def test_dates_and_periods_are_compared_by_time(tmp_path, columns, until, are_later):
    frame, name = pd.DataFrame(columns), next(iter(columns))
    frame.assign(x=1).to_csv(tmp_path / "rows", index=False)
    dated = DatedRows.read(LabelledSpec(**KEYS), tmp_path, name)
    assert dated.are_after(until).tolist() == list(map(bool, are_later))
    assert not dated.are_after(Cutoff.after(table_of(frame, "rows"), name).until).any()


def test_a_challenger_is_tested_on_its_newest_period_and_learns_from_all_before_it():
    cutoff = Cutoff(date="day", until="2024-04-28", test_after="2024-03-28")
    dataset, _, cells = prepared({"old.csv": OLD, "new.csv": month(4, 70), "next.csv": month(5, 70)}, cutoff)
    assert np.array_equal(dataset.mask("test"), cells["day"].str.startswith("2024-04"))
    assert dataset.about["rows"] == pytest.approx({"train": 225, "validation": 75, "test": 70}, abs=5)


@pytest.mark.parametrize(
    ("files", "cutoff", "message"),
    [
        ({"all.csv": pd.concat([OLD, month(4, 50)])}, CUTOFF, "300 rows in common"),
        ({"a.csv": month(4, 50).assign(approved=None), "b.csv": month(4, 50)}, CUTOFF, "50 rows in common"),
        ({"new.csv": month(4, 50).drop(columns="income")}, CUTOFF, "has no column 'income'"),
        ({"new.csv": month(4, 50).assign(day="")}, CUTOFF, "new.csv, line 2"),
        ({}, Cutoff(date="day", until="March"), "like the data's latest, '2024-03-28'"),
        ({}, Cutoff(date="day", until="2020-01-01"), "no row up to 2020-01-01"),
    ],
)
def test_what_would_be_misread_is_refused(files, cutoff, message):
    with pytest.raises(InputError, match=message):
        prepared({"old.csv": OLD, **files}, cutoff)


def test_a_file_beside_the_rows_is_refused_with_the_way_to_take_it_in(tmp_path):
    (tmp_path / "rows").mkdir()
    for name in ("rows/old.csv", "rows.dvc", "dataset.yaml", "README.md"):
        (tmp_path / name).touch()
    refuse_stray_files(LabelledSpec(**KEYS), tmp_path)
    (tmp_path / "July 24.xlsx").touch()
    with pytest.raises(InputError, match=r"mv '.*July 24.xlsx' .*rows/"):
        refuse_stray_files(LabelledSpec(**KEYS), tmp_path)


@pytest.mark.parametrize("name", ["a.csv", "z.csv"])
@pytest.mark.parametrize("day", ["2024-01-01", "2024-02-10", "2024-03-28"])
@pytest.mark.parametrize(("own", "appended"), [(20, 0), (100, 0), (20, 7), (0, 10)])
def test_late_rows_are_told_from_old_ones_whatever_the_files_are_called(tmp_path, name, day, own, appended):
    spec, late = LabelledSpec(**KEYS), month(9, own + appended).assign(day=day)

    def dated(files):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        (folder / "rows").mkdir()
        for file, frame in files.items():
            frame.to_csv(folder / "rows" / file, index=False)
        return DatedRows.read(spec, folder, "day")

    digest = dated({"jan.csv": OLD[:100], "feb.csv": OLD[100:110], "mar.csv": OLD[110:]}).up_to(CUTOFF)[2]
    files = {"b.csv": OLD[:100], "c.csv": OLD[100:110], "d.csv": pd.concat([OLD[110:], late[own:]]), name: late[:own]}
    table, _, found = replace(dated(files), digests={CUTOFF.name: digest}).up_to(CUTOFF)
    assert found == digest
    assert table.cells["applicant_id"].astype(int).tolist() == OLD.applicant_id.tolist()
