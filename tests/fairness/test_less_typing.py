"""Options that spare a groups file, and the advice that the columns draw."""

import json

import numpy as np
import pytest

from evenhand import InputError
from tests.helpers import audit_frame, evenhand, people, selections, slice_of
from tests.partitions import audited, figures

ROWS = people(900).assign(age=np.random.default_rng(0).integers(15, 70, 900))


@pytest.fixture
def path(tmp_path):
    ROWS.to_csv(tmp_path / "p.csv", index=False)
    return tmp_path / "p.csv"


@pytest.mark.parametrize(
    ("tests", "query"),
    [
        (["age>=18"], "age >= 18"),
        (["age>18", "age<60"], "18 < age < 60"),
        (["age <= 40", "race=a,b"], "age <= 40 and race != 'c'"),
        (["race!=a", "age!="], "race != 'a'"),
    ],
)
def test_a_filter_gives_the_audit_of_the_rows_that_it_keeps(path, tests, query):
    kept = ROWS.query(query)
    kept.to_csv(path.with_name("kept.csv"), index=False)
    report = audited(path, "--sensitive", "sex", "--top-k", 100, "--filter", *tests)
    assert figures(report) == figures(audited(path.with_name("kept.csv"), "--sensitive", "sex", "--top-k", 100))
    assert f"`filter` keeps {len(kept)} of 900 rows." in report["notes"]


def test_a_filter_picks_the_same_rows_of_an_earlier_model(path):
    ROWS.assign(y_score=1 - ROWS.y_score).drop(columns="age").to_csv(path.with_name("old.csv"), index=False)
    report = audited(
        path, "--sensitive", "sex", "--against", path.with_name("old.csv"), "--filter", "y_score>0.3", "age>20"
    )
    assert report["against"]["rows"] == report["rows"] == len(ROWS.query("y_score > 0.3 and age > 20"))


def test_options_and_a_groups_file_say_the_same(path):
    keys = {"sensitive": ["age", "race"], "bins": {"age": [30, 50]}, "exclude": {"race": ["c"]}, "favorable": 0}
    keys |= {"filter": {"age": {"min": 18}}, "within": "sex", "score": "y_score", "require": "equalized_odds=0.2"}
    path.with_name("g.json").write_text(json.dumps(keys))
    options = ["--sensitive", "age", "race", "--bins", "age=30,50", "--exclude", "race=c", "--favorable", 0]
    report = audited(path, *options, "--filter", "age>=18", "--within", "sex", "--require", "equalized_odds=0.2")
    assert figures(report) == figures(audited(path, "--groups", path.with_name("g.json")))
    assert (report["favourable"], "excluded" in slice_of(report, race="c")) == (0, True)
    assert slice_of(report, age="<30")["rows"] == len(ROWS.query("18 <= age < 30"))


def test_a_filter_among_the_options_adds_to_the_files(path):
    path.with_name("g.json").write_text(json.dumps({"sensitive": "sex", "filter": {"race": "a"}}))
    report = audited(path, "--groups", path.with_name("g.json"), "--filter", "age>=18")
    assert report["rows"] == len(ROWS.query("race == 'a' and age >= 18"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--filter", "age"], "needs its quotes"),
        (["--filter", "age>old"], "needs a number"),
        (["--filter", "race=z"], "no value 'z'"),
        (["--filter", "age>200"], "keeps no row"),
        (["--filter", "race=a", "race=b"], "COL=A,B"),
        (["--exclude", "sex"], "COL=VALUE"),
        (["--bins", "age"], "give the edges"),
    ],
)
def test_a_slip_is_named(path, options, cause, capsys):
    assert evenhand("eval", "--pred", path, "--sensitive", "sex", "age", *options) == 2
    assert cause in capsys.readouterr().err


def test_one_key_in_both_spellings_is_refused():
    with pytest.raises(InputError, match="two spellings"):
        audit_frame(ROWS, favorable=0, favourable=1)


def test_a_quantity_draws_the_advice_to_band_it():
    assert any("`bins={'age': [" in note for note in audit_frame(ROWS, ["age"])["notes"])
    assert not any("bins" in note for note in audit_frame(ROWS, ["age"], bins={"age": [40]})["notes"])


@pytest.mark.parametrize("value", ["Decline to state", "PREFER_NOT_TO_SAY", "I don't wish to answer", "Unknown"])
def test_a_value_that_names_no_group_draws_a_warning(value):
    frame = selections(**{"Black": (30, 100), "Not Hispanic": (32, 100), value: (9, 10)})
    (warning,) = [note for note in audit_frame(frame, ["group"])["notes"] if "benchmark" in note]
    assert value in warning
    assert "Hispanic" not in warning
    assert not any("benchmark" in note for note in audit_frame(frame, ["group"], exclude={"group": value})["notes"])


def test_a_quota_beside_strata_says_what_it_counts_among():
    assert any("quota" in note for note in audit_frame(ROWS, ["sex"], within=ROWS.race, top_k=10)["notes"])


def test_several_columns_make_the_strata():
    report = audit_frame(ROWS, ["sex"], within=ROWS[["race"]].assign(old=ROWS.age > 40))
    sizes = ROWS.groupby(["race", ROWS.age > 40]).size()
    assert {part["stratum"]: part["rows"] for part in report["strata"]} == {
        f"{race} × {old}": size for (race, old), size in sizes.items()
    }
    assert report["within"] == "race × old"
