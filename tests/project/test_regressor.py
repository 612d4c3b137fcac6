"""A numeric label: `init`, the pipeline, `train` and `predict`."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import LinearRegression

from evenhand import load_model
from evenhand.core.tracks import TABULAR
from evenhand.project.definition import pipeline_for
from tests.helpers import evenhand, staff
from tests.partitions import audited
from tests.project.driver import ENVIRONMENT
from tests.tabular.regression.pay import by_sex, pay

ROWS = staff(3000).drop(columns=["y_score", "race"]).rename(columns={"y_true": "pay"})


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    ROWS.to_csv(tmp_path / "staff.csv", index=False)
    assert (
        evenhand("init", tmp_path / "p", "--csv", tmp_path / "staff.csv", "--label", "pay", "--sensitive", "sex") == 0
    )
    monkeypatch.chdir(tmp_path / "p")


def run_stages():
    """Each in this process, with a check that it needs and leaves what dvc.yaml says."""
    stages = yaml.safe_load(Path("dvc.yaml").read_text())["stages"]
    for name, stage in stages.items():
        assert all(Path(path).exists() for path in stage["deps"] if "$" not in path)
        assert evenhand("stage", name) == 0
        assert all(Path(out if isinstance(out, str) else next(iter(out))).exists() for out in stage.get("outs", []))
    return list(stages)


def require(rule, **reweigh):
    params = yaml.safe_load(Path("params.yaml").read_text())
    params["tabular"]["audit"]["require"] = [rule]
    params["tabular"]["reweigh"] |= {"episodes": 12, **reweigh}
    params["tabular"]["frontier"]["fairness_weights"] = [0.3]
    Path("params.yaml").write_text(yaml.safe_dump(params))


@pytest.mark.slow
@pytest.mark.parametrize("given", [["--drop", "y_score"], ["--score", "y_score", "--unseen"]], ids=["trained", "score"])
def test_the_pipeline_takes_a_regressor_from_fail_to_pass(tmp_path, monkeypatch, given):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    pay(20_000).to_csv(tmp_path / "pay.csv", index=False)
    asked = ["--label", "y_true", "--task", "regression", "--sensitive", "sex", "--favourable", 1, *given]
    assert evenhand("init", tmp_path / "p", "--csv", tmp_path / "pay.csv", *asked) == 0
    monkeypatch.chdir(tmp_path / "p")
    require("mean_prediction=2000", max_loss=0.2)
    run_stages()
    details = json.loads(Path("plots/tabular/results.json").read_text())["details"]
    verdicts = [one["mean_prediction_verdict"] for one in details["rules"]["test"].values()]
    assert verdicts == ["fail", "pass"]
    methods = {one["method"] for one in details["search"]["alternatives"]}
    assert "repair" in methods
    assert ("policy gradient" in methods) == ("--drop" in given)
    assert {"r2", "mean_prediction_gap"} <= json.loads(Path("metrics/validation/tabular.json").read_text()).keys()
    fresh = pay(60_000, seed=99)
    with warnings.catch_warnings(action="ignore"):
        assert np.ptp(by_sex(load_model("models/tabular/reweighted").predict(fresh), fresh).mean()) < 2000
    assert all(text in Path("plots/report.html").read_text() for text in ("Tabular regressor", "R² went from"))
    assert evenhand("export", "--model", "models/tabular/reweighted", "--out", "m.onnx") == 0
    assert evenhand("report", "plots/tabular/results.json", "--memo", "memo.html") == 0


@pytest.mark.slow
def test_a_rule_on_the_outcomes_is_only_audited(project):
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("search: false", "search: true"))
    require("mean_outcome=9000")
    run_stages()
    page = Path("plots/report.html").read_text()
    assert all(text in page for text in ("No fix was tried", "Mean error", "A search of 3 columns"))
    assert json.loads(Path("metrics/test/tabular.json").read_text())["baseline"]["r2"] > 0.4


@pytest.mark.slow
def test_a_pipeline_without_the_mitigations_stages_still_audits_the_baseline(project):
    Path("dvc.yaml").write_text(pipeline_for([TABULAR], mitigates=False).text())
    assert "tabular_reweigh" not in run_stages()
    assert "this pipeline has no stage for one" in Path("plots/report.html").read_text()


def test_train_predict_and_eval_agree_with_scikit_learn(tmp_path, capsys):
    ROWS.to_csv(tmp_path / "staff.csv", index=False)
    data = {"path": "staff.csv", "label": "pay", "task": "regression", "sensitive": "sex", "favourable": 0}
    (tmp_path / "c.json").write_text(json.dumps({"data": data}))
    assert evenhand("train", "--config", tmp_path / "c.json", "--out", tmp_path / "m") == 0
    predict = ["predict", "--model", tmp_path / "m", "--csv", tmp_path / "staff.csv", "--out", tmp_path / "o.csv"]
    assert evenhand(*predict) == evenhand(*predict) == 0

    predicted, preds = pd.read_csv(tmp_path / "o.csv").y_pred, pd.read_csv(tmp_path / "m/preds.csv")
    np.testing.assert_allclose(predicted[preds.row], preds.y_score)
    np.testing.assert_allclose(load_model(tmp_path / "m").predict(ROWS), predicted)
    features = pd.get_dummies(ROWS[["grade", "years"]], drop_first=True)
    np.testing.assert_allclose(predicted, LinearRegression().fit(features, ROWS.pay).predict(features), rtol=0.05)

    report = audited(shutil.copytree(tmp_path / "m", tmp_path / "n") / "preds.csv", "--sensitive", "sex")
    assert (report["task"], report["favourable"]) == ("regression", 0)
    assert report["overall"]["mae"]["value"] == pytest.approx((preds.y_true - preds.y_score).abs().mean())

    assert evenhand("rl-train", "--config", tmp_path / "c.json", "--out", tmp_path / "r") == 2
    assert "no rule that another model could meet" in capsys.readouterr().err
    assert evenhand(*predict, "--reasons", 2) == 2
