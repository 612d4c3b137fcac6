"""A numeric label: `init`, the pipeline, `train` and `predict`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import LinearRegression

from evenhand import load_model
from evenhand.core.tracks import TABULAR
from evenhand.project.definition import params_for, pipeline_for
from tests.helpers import evenhand, staff
from tests.partitions import audited
from tests.project.driver import ENVIRONMENT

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


@pytest.mark.slow
def test_init_takes_a_regressor_to_its_audit(project):
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("search: false", "search: true"))
    assert not [name for name in run_stages() if name.endswith(("reweigh", "frontier"))]
    page = Path("plots/report.html").read_text()
    assert all(
        text in page
        for text in ("Tabular regressor", "Mitigation is for classes", "Mean error", "A search of 3 columns")
    )
    figures = json.loads(Path("metrics/test/tabular.json").read_text())["baseline"]
    assert figures["r2"] > 0.4
    assert figures["mean_error_range"] > 0


@pytest.mark.slow
def test_a_pipeline_with_the_mitigations_stages_passes_them_by(project, capsys):
    Path("dvc.yaml").write_text(pipeline_for([TABULAR]).text())
    changes = {"tabular.dataset": "staff", "tabular.model.class": "sklearn.linear_model.Ridge"}
    Path("params.yaml").write_text(params_for([TABULAR], changes | {"tabular.audit.require": ["mae=9000"]}).text())
    assert "tabular_reweigh" in run_stages()
    assert evenhand("predict", "--model", "models/tabular/reweighted", "--csv", "../staff.csv", "--out", "o.csv") == 2
    assert "Mitigation is for classes" in capsys.readouterr().err.splitlines()[-1]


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
    assert "Mitigation is for classes" in capsys.readouterr().err
    assert evenhand(*predict, "--reasons", 2) == 2
