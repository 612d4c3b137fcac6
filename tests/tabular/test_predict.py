import json
import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from evenhand import load_model
from evenhand.core.model_store import read_manifest
from evenhand.data.features.encoder import columns_by_feature
from evenhand.tabular.shapley import shares_of_classifier
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, training_config


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    config = training_config(folder, decision={"approval_rate": 0.2})
    loans = make_loans(2000)
    loans.loc[::7, "debt_ratio"] = np.nan
    loans.to_csv(folder / "loans.csv", index=False)
    assert evenhand("train", "--config", config, "--out", folder / "model") == 0
    return folder / "model"


def test_untidy_new_rows_get_the_models_own_scores_and_none_is_dropped(model, tmp_path, capsys):
    clean = make_loans(1000, seed=3).drop(columns=["approved", "sex", "ethnicity"])
    clean.loc[0, "occupation"], clean.loc[1, "income"], clean.loc[2, clean.columns[1:]] = "astronaut", np.nan, np.nan
    saved = clean.assign(applicant_id=clean.applicant_id.map("{:06d}".format), district=clean.district.str.upper())
    saved.iloc[:, ::-1].rename(columns=str.title).to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    assert evenhand("predict", "--model", model, "--csv", tmp_path / "new.csv", "--out", tmp_path / "out.csv") == 0
    out = pd.read_csv(tmp_path / "out.csv", dtype={"Applicant_Id": str})
    assert out.Applicant_Id.tolist() == saved.applicant_id.tolist()
    np.testing.assert_allclose(out.y_score, load_model(model).predict_proba(clean)[:, 1])
    assert out.y_pred.mean() == pytest.approx(0.2, abs=0.05)
    assert "'astronaut' did not occur in training" in capsys.readouterr().err


def test_reasons_add_up_to_the_log_odds_and_name_the_cause(model, tmp_path):
    pipeline = load_model(model)
    rows = make_loans(50)[list(pipeline.feature_names_in_)]
    rows.loc[0, "late_payments"], rows.loc[1, "income"], rows.loc[2, "debt_ratio"] = 40, 900_000, np.nan
    means, blocks = np.array(read_manifest(model)["encoded_means"]), columns_by_feature(pipeline[0])
    shares = shares_of_classifier(pipeline[-1], pipeline[0].transform(rows), np.ones(50), means, means[None], blocks)
    assert np.ptp(pipeline.decision_function(rows) - shares.sum(axis=1)) < 1e-9
    rows.to_csv(tmp_path / "new.csv", index=False)
    assert (
        evenhand(
            "predict", "--model", model, "--csv", tmp_path / "new.csv", "--out", tmp_path / "o.parquet", "--reasons", 2
        )
        == 0
    )
    out = pd.read_parquet(tmp_path / "o.parquet")[:2]
    assert (out.y_pred.tolist(), out.reason_1.tolist()) == ([0, 1], ["late_payments = 40", "income = 900000"])


def test_a_missing_feature_is_named_and_the_earlier_output_stays(model, tmp_path, capsys):
    make_loans(20).drop(columns="income").to_csv(tmp_path / "new.csv", index=False)
    make_loans(5).to_csv(tmp_path / "old.csv", index=False)
    assert evenhand("predict", "--model", model, "--csv", tmp_path / "old.csv", "--out", tmp_path / "out.csv") == 0
    earlier = (tmp_path / "out.csv").read_text()
    assert evenhand("predict", "--model", model, "--csv", tmp_path / "new.csv", "--out", tmp_path / "out.csv") == 2
    assert ("no column 'income'" in capsys.readouterr().err, (tmp_path / "out.csv").read_text()) == (True, earlier)


@pytest.mark.slow
def test_running_out_of_room_leaves_the_earlier_model_whole_and_a_rerun_completes(tmp_path):
    config, out = training_config(tmp_path), tmp_path / "model"
    assert evenhand("train", "--config", config, "--out", out) == 0
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    config.write_text(json.dumps(json.loads(config.read_text()) | {"seed": 1}))
    command = [sys.executable, "-B", "-m", "evenhand", "train", "--config", config, "--out", out]
    done = subprocess.run(
        command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12_000,) * 2), capture_output=True
    )
    assert (done.returncode, {path.name: path.read_bytes() for path in out.iterdir()}) == (2, before)
    assert evenhand("train", "--config", config, "--out", out) == 0
    assert read_manifest(out)["seed"] == 1


def test_a_kill_between_two_renames_still_gives_a_whole_model(model, tmp_path):
    (tmp_path / ".evenhand-incoming").mkdir()
    (tmp_path / "model.json").write_bytes((model / "model.json").read_bytes())
    (tmp_path / "model.skops").write_text("the earlier model")
    (tmp_path / ".evenhand-incoming/model.skops").write_bytes((model / "model.skops").read_bytes())
    np.testing.assert_equal(load_model(tmp_path)[-1].coef_, load_model(model)[-1].coef_)


def test_the_training_files_code_for_no_value_holds_for_new_rows(tmp_path):
    assert evenhand("train", "--config", training_config(tmp_path, {"missing": [-999]}), "--out", tmp_path / "m") == 0
    make_loans(1).loc[[0, 0]].assign(income=[-999, None]).to_csv(tmp_path / "new.csv", index=False)
    assert (
        evenhand("predict", "--model", tmp_path / "m", "--csv", tmp_path / "new.csv", "--out", tmp_path / "o.csv") == 0
    )
    assert pd.read_csv(tmp_path / "o.csv").y_score.nunique() == 1
