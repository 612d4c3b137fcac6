"""A month that an audit does not see, or sees twice, never leaves a silent pass."""

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError
from evenhand.data.columns.periods import periods_between
from evenhand.data.io import chunks
from evenhand.fairness.run import run
from evenhand.fairness.sources.files import FileSource
from evenhand.fairness.spec import AuditSpec
from evenhand.report.brief.caveats import caveats

KEYS = {"sensitive": ["sex"], "decision": "approved", "label": "repaid", "favourable": 1, "period": "day"}
CHANNELS = {"channel": ["web", "branch"]}


def month(number, rows=600):
    random = np.random.default_rng(number)
    repaid = random.random(rows) < 0.6
    columns = {
        "app_id": [f"A{number}-{row}" for row in range(rows)],
        "day": [f"2024-{number:02}-{1 + 28 * row // rows:02}" for row in range(rows)],
        "sex": random.choice(["F", "M"], rows),
        "channel": random.choice(["web", "branch", "test"], rows),
        "approved": (random.random(rows) < np.where(repaid, 0.85, 0.25)) * 1,
    }
    return pd.DataFrame(columns).assign(repaid=repaid * 1)


@pytest.fixture
def audit(tmp_path):
    """Of the first quarter, with these files added or replaced."""

    def audited(files, **keys):
        for name, frame in ({f"{number}.csv": month(number) for number in (1, 2, 3)} | files).items():
            frame.to_csv(tmp_path / name, index=False)
        return run(FileSource(tmp_path), AuditSpec(**{**KEYS, "require": ["tpr=0.2"], **keys}))

    return audited


@pytest.fixture(params=["whole", "in chunks"])
def either_way(request, monkeypatch):
    if request.param == "in chunks":
        monkeypatch.setattr(chunks, "SMALL_CHUNKS", 0)


def respelled(number, rows=600):
    return month(number, rows).assign(channel="Online")


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("files", "keys", "doubt"),
    [
        ({"4.csv": respelled(4)}, {}, "few or no rows of 2024-04"),
        ({"2.csv": respelled(2)}, {}, "few or no rows of 2024-02"),
        ({"3.csv": pd.concat([month(3), respelled(4)])}, {}, "few or no rows of 2024-04"),
        ({"3.csv": respelled(3)}, {"every": "quarter"}, "3.csv"),
        ({"4.csv": respelled(4).assign(day="soon")}, {}, "4.csv"),
        ({"0.csv": month(4)[:0]}, {}, "There is no row in"),
        ({"4.csv": respelled(4)}, {"exclude_undefined": True}, None),
        ({"4.csv": respelled(4, 2)}, {}, None),
        ({"4.csv": pd.concat([month(4)[:5], respelled(4)[5:]])}, {}, "few or no rows of 2024-04"),
        ({"1.csv": respelled(1)}, {}, None),
        ({"tests.csv": month(9).assign(day="2024-03-09", channel="test")}, {}, None),
        ({"4.csv": month(4).assign(day="2024-04-01")}, {"filter": {"day": {"none_of": "2024-04-01"}}}, None),
        ({"part-00007.csv": month(4)[:0]}, {}, None),
    ],
)
def test_no_pass_stands_on_the_months_that_are_left(audit, files, keys, doubt):
    report = audit(files, **{"filter": CHANNELS, **keys})
    assert report["verdict"] == ("undecided" if doubt else "pass")
    assert not doubt or doubt in report["doubts"][0]


@pytest.mark.parametrize(
    ("other", "sheet", "verdict"),
    [
        (month(5), None, "undecided"),
        (month(5).drop(columns="repaid"), None, "undecided"),
        (month(5), "April", "pass"),
        (month(5)[:0], None, "pass"),
        (pd.DataFrame({"column": list(month(5))}), None, "pass"),
    ],
)
def test_another_sheet_with_the_same_columns_leaves_no_pass(audit, tmp_path, other, sheet, verdict):
    with pd.ExcelWriter(tmp_path / "spring.xlsx") as book:
        month(4, 700).to_excel(book, sheet_name="April", index=False)
        other.to_excel(book, sheet_name="May", index=False, startrow=2)
    assert audit({}, sheet=sheet)["verdict"] == verdict


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        ({"again.csv": month(3)[::-1].astype({"approved": float}).assign(exported="today")}, 600),
        ({"4.csv": pd.concat([month(3)[-30:], month(4)])}, 30),
        ({"3.csv": month(3).assign(repaid=None), "labelled.csv": month(3)}, 600),
    ],
)
def test_rows_that_two_files_share_are_refused(audit, files, rows):
    with pytest.raises(InputError, match=f"have {rows} rows in common"):
        audit(files, distinct_people=True)


@pytest.mark.parametrize("numbered", [False, True])
def test_rows_that_are_alike_by_chance_are_not(audit, numbered):
    sites = {f"{site}.csv": month(site).assign(day=month(1).day) for site in (1, 2, 3)}
    files = {name: one.assign(app_id=one.index if numbered else "") for name, one in sites.items()}
    assert audit(files)["rows"] == 1800


def test_the_brief_names_the_months_that_are_not_judged(audit):
    files = {"5.csv": month(5).drop(columns="repaid")}
    assert list(caveats(audit(files)))[:2] == [
        "Not judged yet: 2024-05, where 600 rows had no label.",
        "Not judged, for lack of rows: 2024-04.",
    ]
    assert "Not judged yet by tpr=0.2: 2024-05" in next(caveats(audit(files, require=["tpr=0.2", "impact_ratio>=0.5"])))


@pytest.mark.parametrize(
    ("names", "every", "skipped"),
    [
        (["2023-11", "2024-02"], "month", ["2023-12", "2024-01"]),
        (["2020-W52", "2021-W01"], "week", ["2020-W53"]),
        (["2024-03-01", "2024-03-05"], "day", ["2024-03-04"]),
        (["2024-Q1", "2024-Q3"], "quarter", ["2024-Q2"]),
        (["9", "11"], "month", ["10"]),
        (["2010/11", "2011/12"], "year", []),
    ],
)
def test_skipped_periods(names, every, skipped):
    assert periods_between(names, every) == skipped
