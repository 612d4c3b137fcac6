"""A report in a notebook: data frames, a figure, HTML, and saving and loading."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from sklearn.metrics import accuracy_score

from evenhand import InputError, audit, load_report
from tests.fairness.test_result_types import CASES
from tests.helpers import ROOT, audit_frame, people

ROWS = people()


@pytest.mark.parametrize("sensitive", [["sex"], ["sex", "race"]])
def test_the_frames_are_fairlearns(sensitive):
    functions = {"accuracy": accuracy_score, "fpr": fairlearn.false_positive_rate, "rows": fairlearn.count}
    theirs = fairlearn.MetricFrame(
        metrics=functions, y_true=ROWS.y_true, y_pred=ROWS.y_pred, sensitive_features=ROWS[sensitive]
    )
    report = audit_frame(ROWS, sensitive)
    pd.testing.assert_frame_equal(
        report.by_group[list(functions)], theirs.by_group, check_dtype=False, check_index_type=False
    )
    assert report.overall.value[["accuracy", "fpr"]].tolist() == pytest.approx(theirs.overall[:2].tolist())
    assert (report.overall.low <= report.overall.value).all()


def test_several_classes_are_a_level_of_the_index():
    report = audit(y_pred=ROWS.race, sensitive_features=ROWS.sex)
    assert report.by_group.loc[("b", "F"), "selection_rate"] == pytest.approx(
        (ROWS.race[ROWS.sex == "F"] == "b").mean()
    )
    assert "b against the other" in report.plot(of_class="b").get_suptitle()


def test_the_plot_shows_each_groups_value():
    report = audit_frame(ROWS)
    (panel,) = report.plot("fpr", by="race").axes
    assert [label.get_text() for label in panel.get_yticklabels()] == list("abc")
    assert panel.lines[0].get_xdata() == pytest.approx(ROWS[ROWS.y_true == 0].groupby("race").y_pred.mean().tolist())
    with pytest.raises(InputError, match="Did you mean 'fpr'"):
        report.plot("fprr")


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_report_is_shown_saved_and_loaded(case, tmp_path):
    rows, options = CASES[case]
    report = audit_frame(rows, **{"require": "impact_ratio>=0.6"} | options)
    for name in ("r.json", "r.html", "r.csv") * 2:
        report.save(tmp_path / name)
    loaded = load_report(str(tmp_path / "r.json"))
    assert (loaded, str(loaded), loaded.to_html()) == (report, str(report), (tmp_path / "r.html").read_text())
    assert len(pd.read_csv(tmp_path / "r.csv")) == len(report.to_frame())
    assert len(loaded.by_group) >= 6
    assert loaded.plot()._repr_png_().startswith(b"\x89PNG")
    assert f'"headline">{report["verdict"].capitalize()}:' in loaded._repr_html_()


@pytest.mark.parametrize("folder", ["format1", "numbers", "repairs"])
def test_reports_of_earlier_releases_work_in_a_notebook(folder):
    path = ROOT / "tests/stored" / folder / "report.json"
    report = load_report(path)
    stored = json.loads(path.read_text())
    assert all(report[key] == stored[key] for key in stored if key not in ("requirements", "repair"))
    assert [one["checks"] for one in report["requirements"]] == [one["checks"] for one in stored["requirements"]]
    assert report["verdict"].capitalize() in report.to_html()
    assert report.by_group.rows.sum() == report["rows"]
    assert "<table" in report._repr_html_()
    assert report.plot().axes


def test_saving_replaces_nothing_else_and_loading_refuses_anything_else(tmp_path):
    (tmp_path / "mine.json").write_text('{"format": 1, "mine": true}')
    with pytest.raises(InputError):
        audit_frame(ROWS).save(tmp_path / "mine.json")
    with pytest.raises(InputError, match="damaged"):
        load_report(tmp_path / "mine.json")
    assert "mine" in (tmp_path / "mine.json").read_text()


def test_names_stay_text_in_a_notebook():
    html = audit(y_pred=ROWS.y_pred, sensitive_features=np.where(ROWS.sex == "F", "<script>", "M"))._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    # One rule, in which all others are nested, so that the notebook's own styles are left alone.
    assert re.findall(r"<style>(\S+) {", html) == [".evenhand"]


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    (tmp_path / "examples").mkdir()
    monkeypatch.chdir(tmp_path / "examples")
    names = {}
    for cell in json.loads((ROOT / "examples/audit.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert (names["before"]["verdict"], names["after"]["verdict"]) == ("fail", "pass")
    assert load_report("loans.json") == names["after"]
