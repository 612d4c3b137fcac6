"""Stored models decide as they did. Never regenerate their samples."""

import importlib
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from evenhand import load_report
from evenhand.mitigate.results import read_search
from tests.helpers import ROOT, evenhand

STORED = Path(__file__).parent


def predicted(model, rows, folder, *options):
    assert evenhand("predict", "--model", model, "--csv", rows, "--out", folder / "out.csv", *options) == 0
    return pd.read_csv(folder / "out.csv")


def test_format_1_is_cut_at_a_half_and_warns_of_another_unit(tmp_path, capsys):
    out = predicted(STORED / "format1/model", STORED / "format1/loans.csv", tmp_path)
    assert out.y_pred.tolist() == (out.expected >= 0.5).tolist()
    assert "training range" not in capsys.readouterr().err
    out.drop(columns=["y_score", "y_pred"]).assign(debt_ratio=100 * out.debt_ratio).to_csv(tmp_path / "new.csv")
    predicted(STORED / "format1/model", tmp_path / "new.csv", tmp_path, "--force")
    assert "'debt_ratio' is far outside its training range" in capsys.readouterr().err


def test_format_2_draws_the_same_lots(tmp_path):
    out = predicted(STORED / "model_format2", STORED / "model_format2/loans.csv", tmp_path)
    assert out.groupby("y_score").y_pred.nunique().max() == 2
    assert out.y_pred.tolist() == out.expected.tolist()


@pytest.mark.parametrize("model", ["blind", "told", "adjusted"])
def test_a_repair_gives_the_same_scores_and_decisions(model, tmp_path):
    rows = pd.read_csv(STORED / "repairs/loans.csv")
    (rows.drop(columns="y_score") if model == "adjusted" else rows).to_csv(tmp_path / "new.csv", index=False)
    out = predicted(STORED / "repairs" / model, tmp_path / "new.csv", tmp_path, "--reasons", 1)
    np.testing.assert_allclose(out.y_score, rows[f"{model}_score"])
    assert out.y_pred.tolist() == rows[f"{model}_decision"].tolist()
    assert out.reason_1.notna().mean() > 0.9


def test_a_repairs_report_still_makes_a_page():
    page = load_report(STORED / "repairs/report.json").to_html()
    assert all(part in page for part in ("a proxy for the attribute", "Bad outcomes among the approved"))


def test_the_classes_that_users_pickle_stay_in_their_modules():
    for path in (
        "tabular.reweighter.FairReweighter",
        "tabular.repair.estimator.FairRepair",
        "recommend.serving.Policy",
        "report.api.AuditReport",
    ):
        module, name = f"evenhand.{path}".rsplit(".", 1)
        assert getattr(importlib.import_module(module), name).__module__ == module


def unpickled(name):
    return pickle.loads((STORED / "pickles" / f"{name}.pkl").read_bytes())


@pytest.mark.parametrize("name", ["blind", "told", "reweighter"])
def test_a_pickled_estimator_gives_the_same_scores_and_decisions(name):
    rows, model = pd.read_csv(STORED / "pickles/rows.csv"), unpickled(name)
    features, told = rows.iloc[:, :5], {"sensitive_features": rows.sex} if name == "told" else {}
    np.testing.assert_allclose(model.predict_proba(features, **told)[:, 1], rows[f"{name}_score"])
    assert model.predict(features, **told).tolist() == rows[f"{name}_decision"].tolist()
    assert clone(model).get_params()["allow_harm"] is False
    if name != "reweighter":
        assert model.reasons(features, 1, **told).reason_1.str.contains(" = ").all()


def test_a_loaded_model_that_was_pickled_gives_the_same_decisions():
    rows = pd.read_csv(STORED / "repairs/loans.csv")
    assert unpickled("loaded_adjusted").predict(rows).tolist() == rows.adjusted_decision.tolist()


def test_a_pickle_loads_in_a_process_that_has_imported_nothing():
    code = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))"
    subprocess.run([sys.executable, "-c", code, STORED / "pickles/blind.pkl"], check=True, cwd=ROOT)


def test_a_search_from_before_repairs_is_read_in_todays_form(tmp_path):
    with zipfile.ZipFile(STORED / "project_format1.zip") as project:
        path = Path(project.extract("models/tabular/reweighted/search.json", tmp_path))
    stored, search = json.loads(path.read_text()), read_search(path)
    assert "delivered" not in stored
    assert (search["delivered"], search["harm"], search["settings"]["allow_harm"]) == ("reweighted", None, False)
    assert [one.get("fate") for one in search["alternatives"]] == [None, None, "chosen"]
    assert search["weights"] == stored["weights"]


def test_a_regressor_gives_the_same_predictions(tmp_path):
    out = predicted(STORED / "numbers/regressor", STORED / "numbers/staff.csv", tmp_path)
    np.testing.assert_allclose(out.y_pred, out.expected)


def test_a_report_of_pooled_and_adjusted_gaps_still_makes_a_page():
    page = load_report(STORED / "numbers/report.json").to_html()
    assert all(part in page for part in ("Mean outcome, adjusted", "pooled over the strata"))


def test_a_report_with_a_doubt_and_withheld_figures_still_offers_its_remedy():
    text = " ".join(str(load_report(STORED / "doubts/report.json")).split())
    assert "missing_at_random=True" in text
    assert "withheld" in text
