"""Labels and decisions as people code them, and rows that lack one."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, recall_score

from evenhand import InputError, audit
from tests.helpers import audit_frame, evenhand, people, selections, slice_of


@pytest.mark.parametrize(
    ("labels", "decisions", "options"),
    [
        (["bad", "good"], [0, 1], {"positive": "good"}),
        ([1, 2], [0, 1], {"positive": 2}),
        ([2, 1], [False, True], {"positive": 1}),
        (["no", "yes"], [0.0, 1.0], {}),
        ([0, 1], ["deny", "approve"], {"positive": "approve"}),
        (["default", "repaid"], ["deny", "approve"], {"positive": "repaid", "positive_decision": "approve"}),
        ([0, 1], [1, 0], {"positive_decision": 0}),
        (["rejected", "hired"], ["declined", "hired"], {"positive": "hired"}),
        ([3, 14], [0, 1], {"bins": {"y_true": [10]}}),
        ([0, 1], [3, 1], {"merge": {"y_pred": {"yes": [1], "no": ["*"]}}}),
    ],
)
def test_labels_and_decisions_may_be_coded_differently(labels, decisions, options):
    frame = people().drop(columns="y_score")
    coded = frame.assign(y_true=np.array(labels)[frame.y_true], y_pred=np.array(decisions)[frame.y_pred])
    overall = audit_frame(coded, **options)["overall"]
    assert overall["tpr"]["value"] == pytest.approx(recall_score(frame.y_true, frame.y_pred))
    assert overall["accuracy"]["value"] == pytest.approx(accuracy_score(frame.y_true, frame.y_pred))


def test_a_named_positive_value_stands_against_all_the_others():
    action, sex = np.random.default_rng(0).integers(1, 6, 400), np.tile(["F", "M"], 200)
    report = audit(y_pred=action, sensitive_features=sex, positive=1)
    assert report["overall"]["selection_rate"]["value"] == pytest.approx((action == 1).mean())
    assert "'2', '3', '4', '5' are all negative" in " ".join(report["notes"])


@pytest.mark.parametrize(
    ("labels", "decisions", "options", "advice"),
    [
        (["default", "repaid"], ["deny", "approve"], {"positive": "repaid"}, "`positive_decision`"),
        ([0, 1, 2], [0, 1, 1], {"positive": 2}, "`positive_decision`"),
        ([1, 2, 3], [0, 1, 2], {}, "the same codes"),
    ],
)
def test_codes_that_could_be_read_in_two_ways_are_refused(labels, decisions, options, advice):
    with pytest.raises(InputError, match=advice):
        audit(labels * 20, decisions * 20, sensitive_features=["F", "M"] * 10 * len(labels), **options)


def test_rs_missing_decisions_are_refused_until_they_are_dropped(tmp_path, capsys):
    lines = ["F,hired", "F,rejected", "F,NA", "M,hired", "M,rejected"] * 40
    (tmp_path / "p.csv").write_text("\n".join(["sex,outcome", *lines]))
    command = ["eval", "--pred", tmp_path / "p.csv", "--sensitive", "sex", "--decision", "outcome"]
    command += ["--positive", "hired", "--report", tmp_path / "r.json", "--html", tmp_path / "r.html"]
    assert evenhand(*command) == 2
    assert "--drop-incomplete" in capsys.readouterr().err
    assert evenhand(*command, "--drop-incomplete") == 0
    report = json.loads((tmp_path / "r.json").read_text())
    assert [one["metrics"]["selection_rate"]["value"] for one in report["slices"]] == [0.5, 0.5]
    assert [(one["rows"], one["of"]) for one in report["incomplete"]["slices"]] == [(40, 120), (0, 80)]
    assert "40 of 200 rows were left out as incomplete" in capsys.readouterr().out
    assert "33.3%" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("column", ["y_true", "y_pred", "y_score"])
def test_dropping_gives_the_figures_of_the_complete_rows(column):
    frame = people()
    holed = frame.assign(**{column: frame[column].mask(frame.index % 7 == 0)})
    complete = frame[frame.index % 7 > 0]
    earlier = {"y_pred": frame.y_score > 0.6}
    report = audit_frame(holed, drop_incomplete=True, within=frame.race, against=earlier)
    expected = audit_frame(complete, within=complete.race, against={"y_pred": complete.y_score > 0.6})
    assert all(report[key] == expected[key] for key in ("rows", "slices", "gaps", "strata", "changes"))


def test_rows_without_a_label_still_compete_for_the_places():
    frame = people().drop(columns="y_pred")
    holed = frame.assign(y_true=frame.y_true.mask(frame.index < 300))
    chosen = frame.y_score.rank(ascending=False) <= 100
    assert audit_frame(holed, top_k=100, drop_incomplete=True)["counts"]["selected"] == chosen[300:].sum()


def test_missing_labels_cannot_hide_a_gap_in_selection():
    frame = selections(a=(1000, 4000), b=(1000, 2000))
    frame["y_true"] = (frame.index % 2).where((frame.index < 2000) | (frame.group == "b"))
    report = audit_frame(frame, ["group"], drop_incomplete=True, require="impact_ratio>=0.8")
    assert slice_of(report, group="a")["metrics"]["selection_rate"]["value"] == 0.5
    assert report["verdict"] == "undecided"
    assert "it is 0.500" in report["doubts"][0]


def test_a_group_that_loses_every_row_is_not_passed_over():
    frame = selections(a=(1000, 2000), b=(1000, 2000), c=(0, 50))
    frame["y_pred"] = frame.y_pred.mask(frame.group == "c")
    options = {"drop_incomplete": True, "require": "impact_ratio>=0.8"}
    assert audit_frame(frame, ["group"], **options)["verdict"] == "undecided"
    assert audit_frame(frame, ["group"], min_size=100, **options)["verdict"] == "pass"


def test_polars_and_pyarrow_inputs_give_what_pandas_gives():
    import polars as pl
    import pyarrow as pa

    frame = people()
    expected = audit_frame(frame)["slices"]
    for table in (pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        arrays = {name: table[name] for name in ("y_true", "y_pred", "y_score")}
        assert audit(**arrays, sensitive_features=table.select(["sex", "race"]))["slices"] == expected


def test_a_float32_score_reaches_a_threshold_that_is_itself():
    score = np.float32([0.1, 0.7, 0.05, 0.1])
    for threshold in score:
        report = audit(y_score=score, sensitive_features=list("abab"), threshold=threshold)
        assert report["counts"]["selected"] == (score >= threshold).sum()


@pytest.mark.parametrize("positive", ["granted", 2])
def test_a_labelled_value_may_be_named_by_its_code(positive, tmp_path):
    frame = pd.DataFrame({"sex": list("FMFM"), "y_pred": [1, 2, 2, 2]})
    frame.to_stata(tmp_path / "p.dta", value_labels={"y_pred": {1: "refused", 2: "granted"}}, write_index=False)
    options = ["--sensitive", "sex", "--positive", positive, "--report", tmp_path / "r.json"]
    assert evenhand("eval", "--pred", tmp_path / "p.dta", *options) == 0
    assert json.loads((tmp_path / "r.json").read_text())["counts"]["selected"] == 3
