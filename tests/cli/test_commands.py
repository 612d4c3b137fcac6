import json
import re
import subprocess
import sys

import pandas as pd
import pytest

from tests.helpers import evenhand, people, selections, slice_of, training_config


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report_for(frame, *options):
    frame.to_csv("p.csv", index=False)
    assert evenhand("eval", "--pred", "p.csv", "--report", "r.json", *options) == 0
    return pd.read_json("r.json", typ="series", precise_float=True).to_dict()


@pytest.mark.parametrize(
    ("counts", "status"),
    [
        ({"a": (2500, 5000), "b": (2500, 5000)}, 0),
        ({"a": (500, 1000), "b": (300, 1000)}, 1),
        ({"a": (5, 9), "b": (5, 9)}, 3),
    ],
)
def test_the_exit_status_is_the_verdict_and_the_report_is_always_written(tmp_path, counts, status):
    selections(**counts).to_csv("p.csv", index=False)
    rules = ["--require", "selection_rate=0.05", "impact_ratio>=0.8"]
    assert (
        evenhand("eval", "--pred", "p.csv", "--sensitive", "group", *rules, "--report", "r.json", "--html", "r.html")
        == status
    )
    assert len(json.loads((tmp_path / "r.json").read_text())["requirements"]) == 2
    assert ["Pass", "Fail", None, "Undecided"][status] in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("label", "decision", "positive"),
    [
        (("no", "yes"), (False, True), []),
        (("bad", "good"), ("bad", "good"), ["--positive", "Good"]),
        (("bad", "good"), (0, 1), ["--positive", "good"]),
        ((0, 1), ("deny", "grant"), ["--positive", "grant"]),
        ((2, 1), (2, 1), ["--positive", "1"]),
        ((2, 1), (0, 1), ["--positive", "1"]),
    ],
)
def test_other_column_names_and_spellings_give_the_same_audit(label, decision, positive):
    frame = people()
    theirs = frame.assign(y_true=[label[one] for one in frame.y_true], y_pred=[decision[one] for one in frame.y_pred])
    theirs = theirs.rename(columns={"y_true": "Outcome", "y_pred": "Action", "y_score": "Risk"})
    options = [
        "--sensitive",
        "sex",
        "--sensitive",
        "race",
        "--label",
        "outcome",
        "--decision",
        "action",
        "--score",
        "risk",
    ]
    assert (
        report_for(theirs, *options, *positive)["slices"] == report_for(frame, "--sensitive", "sex", "race")["slices"]
    )


def test_a_groups_file_bins_names_groups_and_yields_to_options(tmp_path):
    frame = people().assign(age=lambda frame: 18 + frame.index % 50)
    groups = {
        "sensitive": ["age"],
        "bins": {"age": [40]},
        "threshold": 0.9,
        "groups": {"older women": {"sex": "F", "age": {"min": 60}}},
    }
    (tmp_path / "g.json").write_text(json.dumps(groups))
    report = report_for(frame, "--groups", "g.json", "--top-k", "60")
    assert report["counts"]["selected"] == 60
    assert slice_of(report, age="<40")["rows"] == (frame.age < 40).sum()
    assert slice_of(report, **{"named group": "older women"})["rows"] == len(frame.query("sex == 'F' and age >= 60"))


def test_a_comparison_matches_rows_by_their_number_or_refuses(capsys):
    frame = people().rename_axis("row").reset_index()
    frame.sample(frac=1, random_state=0).to_csv("old.csv", index=False)
    report = report_for(frame, "--sensitive", "sex", "--against", "old.csv")
    assert report["against"]["slices"] == report["slices"]
    assert report["changes"]["overall"]["auc"]["high"] < 0.01
    frame.drop(columns="row").to_csv("p.csv", index=False)
    assert evenhand("eval", "--pred", "p.csv", "--sensitive", "sex", "--against", "old.csv") == 2
    assert "needs the same rows" in capsys.readouterr().err


def assert_refused(capsys, status, message):
    error = capsys.readouterr().err
    assert (status, error.count("error:")) == (2, 1), error
    assert message in error
    assert "Traceback" not in error


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, ["--sensitive", "sexx"], "Did you mean 'sex'"),
        ({}, ["--score", "risk"], "no column 'risk'"),
        ({"y_true": 1}, [], "one class only"),
        ({"y_score": lambda frame: frame.y_score.mask(frame.index == 3)}, [], "line 5: 'y_score' has no value"),
        ({"y_true": lambda frame: frame.y_true.map({0: "bad", 1: "good"})}, [], "--positive"),
        ({"y_true": lambda frame: frame.y_true.astype(str).mask(frame.index == 3, "l")}, [], "line 5"),
        ({"w": -1}, ["--weight", "w"], "negative"),
        ({}, ["--favourable", "2"], "favourable"),
        ({}, ["--threshold", "high"], "--threshold"),
        ({}, ["--threshold", "nan"], "threshold"),
        ({}, ["--decision", "y_pred", "--top-k", "5"], "each sets the decision"),
        ({}, ["--reference", "race=X"], "no value 'X'"),
        ({}, ["--html", "p.csv"], "would be overwritten"),
        ({}, ["--colour"], "No such option"),
    ],
)
def test_eval_refuses_bad_input(tmp_path, capsys, change, options, message):
    people().assign(**change).to_csv("p.csv", index=False)
    assert_refused(
        capsys, evenhand("eval", "--pred", "p.csv", "--report", "r.json", "--sensitive", "race", *options), message
    )
    assert not (tmp_path / "r.json").exists()


@pytest.mark.parametrize("command", ["train", "rl-train"])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": {"label": "aproved"}}, "Did you mean 'approved'"),
        ({"data": {"filter": {"approved": "yes"}}}, "one class only"),
        ({"data": {"path": "gone.csv"}}, "gone.csv"),
        ({"sead": 1}, "Did you mean 'seed'"),
        ({"reweigh": {"episodes": 0}}, "reweigh.episodes"),
        ({"model": {"params": {"max_itr": 5}}}, "Did you mean 'max_iter'"),
        ({"model": {"params": {"C": -1}}}, "'C' parameter"),
        ({"model": {"class": "sklearn.linear_model.Ridge"}}, "not a classifier"),
        ({"model": {"class": "sklearn.naive_bayes.MultinomialNB"}}, "Negative values"),
    ],
)
def test_training_refuses_bad_input(tmp_path, capsys, command, settings, message):
    assert_refused(
        capsys, evenhand(command, "--config", training_config(tmp_path, **settings), "--out", "out"), message
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["loans.csv", "train.json"]


def test_validate_lists_every_problem(tmp_path, capsys):
    (tmp_path / "s.yaml").write_text(
        "columns: {age: {type: int, max: 120}, sex: {type: str, allowed: [F, M]}, id: int}"
    )
    (tmp_path / "d.csv").write_text("age,sex\n30,F\n300,X\n1.5,\nold,m\n")
    assert evenhand("data.validate", "--schema", "s.yaml", "--csv", "d.csv") == 2
    error = capsys.readouterr().err
    for part in (
        "6 problems",
        "line 3: '300'",
        "line 3: 'X'",
        "line 4: '1.5'",
        "missing",
        "line 5: 'old'",
        "no such column",
    ):
        assert part in error


def test_an_audit_loads_neither_torch_nor_scikit_learn():
    people().to_csv("p.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "evenhand", "eval", "--pred", "p.csv", "--sensitive", "sex"]
    imported = subprocess.run([*command, "--html", "r.html"], capture_output=True, text=True, check=True).stderr
    assert " pandas\n" in imported
    assert not re.search(r" (torch|sklearn|matplotlib)\n", imported)
