"""No row that the last commit had goes missing unasked."""

import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from dvc.repo import Repo

from evenhand import InputError
from evenhand.data.table import ReadOptions
from evenhand.project.lost_rows import refuse_lost_rows
from tests.months import month

ROWS = Path("rows")
FILES = {"past.csv": pd.concat([month(5, 30), month(6, 30)]), "july.csv": month(7, 30)}


def commit():
    with Repo() as repo:
        repo.add(str(ROWS))
    subprocess.run(
        "git add . && git -c user.name=A -c user.email=a@example.org commit -qm Rows", shell=True, check=True
    )


def write(files):
    shutil.rmtree(ROWS, ignore_errors=True)
    ROWS.mkdir()
    for name, frame in files.items():
        if frame is not None:
            frame.to_csv(ROWS / name, index=False)


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("committed")):
        subprocess.run(["git", "init", "-q"], check=True)
        Repo.init().close()
        write(FILES)
        commit()
        return Path.cwd()


@pytest.fixture(autouse=True)
def workspace(committed, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(committed, tmp_path / "p"))


@pytest.mark.parametrize(
    ("changes", "date", "lost"),
    [
        ({"july.csv": None}, "day", "2024-07"),
        ({"july.csv": None, "august.csv": month(8, 90)}, "day", "2024-07"),
        ({"july.csv": None, "august.csv": month(8, 90)}, None, "july.csv"),
        ({"past.csv": pd.concat([month(5, 30), month(8, 90)])}, "day", "2024-06"),
        ({"july.csv": month(7, 30)[1:]}, None, "july.csv"),
    ],
)
def test_missing_rows_stop_the_run_until_their_removal_is_committed(changes, date, lost):
    write(FILES | changes)
    with pytest.raises(InputError, match=f"missing: '{lost}'"):
        refuse_lost_rows(ROWS, ReadOptions(), date)
    commit()
    refuse_lost_rows(ROWS, ReadOptions(), date)


@pytest.mark.parametrize(
    "changes",
    [
        {"august.csv": month(8, 30)},
        {"july.csv": pd.concat([month(7, 30), month(8, 30)])},
        {"july.csv": None, "07.csv": month(7, 30)},
        {"july.csv": month(7, 30).assign(approved=1)},
        {"july.csv": None, "past.csv": None, "all.csv": pd.concat(FILES.values())},
    ],
)
def test_rows_may_be_added_moved_and_corrected(changes):
    write(FILES | changes)
    assert refuse_lost_rows(ROWS, ReadOptions(), "day") is None


def test_a_habitual_commit_after_the_refusal_removes_nothing():
    write(FILES | {"july.csv": None, "august.csv": month(8, 90)})
    with Repo() as repo:
        repo.add(str(ROWS))
    with pytest.raises(InputError, match="missing: '2024-07'"):
        refuse_lost_rows(ROWS, ReadOptions(), "day")
    assert subprocess.run(["git", "status", "--porcelain"], capture_output=True).stdout == b""
    assert (ROWS / "august.csv").is_file()


def test_a_commit_that_was_never_fetched_stops_the_run_though_there_is_as_much_data():
    shutil.rmtree(".dvc/cache")
    refuse_lost_rows(ROWS, ReadOptions(), "day")
    write(FILES | {"july.csv": None, "august.csv": month(8, 90)})
    with Repo() as repo:
        repo.add(str(ROWS))
    with pytest.raises(InputError, match=r"never fetched.*dvc pull"):
        refuse_lost_rows(ROWS, ReadOptions(), "day")
