"""`evenhand export`, with the file served as a user would, beside what `predict` and the audit stored."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import yaml

from evenhand.core.model_store import load_pipeline, save_model
from evenhand.tabular.synthetic import make_loans
from tests.helpers import ROOT, evenhand, public_data
from tests.privacy.canaries import canaries, planted
from tests.tabular import brought

onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))

STORED = ROOT / "tests/stored"
MODELS = "tests.tabular.export.models"
RULE = "impact_ratio>=0.8"
FOREST = {"class": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 4, "max_depth": 3}}
MITIGATED = {"audit": {"require": [RULE]}, "reweigh": {"episodes": 2, "candidates": 4, "refit_episodes": 0}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(rows, data=(), command="train", **settings):
    rows.to_csv("loans.csv", index=False)
    spec = {"path": "loans.csv", "label": "approved", "sensitive": ["sex"], "drop": ["applicant_id"], "favourable": 1}
    Path("train.json").write_text(json.dumps({"data": spec | dict(data), **settings}))
    assert evenhand(command, "--config", "train.json", "--out", "model", "--workers", 1) in (0, 1, 3)


def export(*options, model="model"):
    return evenhand("export", "--model", model, "--out", "model.onnx", *options)


def metadata():
    return {one.key: json.loads(one.value) for one in onnx.load("model.onnx").metadata_props}


def serve(rows):
    onnx.checker.check_model("model.onnx", full_check=True)
    session, feeds = onnxruntime.InferenceSession("model.onnx"), {}
    for one in session.get_inputs():
        assert one.shape == ["rows", 1]
        column = rows[[metadata()["inputs"][one.name]["column"]]]
        is_text = one.type == "tensor(string)"
        feeds[one.name] = column.fillna("").astype(str).to_numpy(object) if is_text else column.to_numpy(float)
    return session.run(["y_score", "y_pred"], feeds)


def assert_as_predict(rows, model="model", fed=None):
    rows.to_csv("new.csv", index=False)
    assert evenhand("predict", "--model", model, "--csv", "new.csv", "--out", "scored.csv", "--force") == 0
    scored, (score, decision) = pd.read_csv("scored.csv"), serve(rows if fed is None else fed)
    np.testing.assert_allclose(score, scored.filter(regex="^y_score").squeeze(axis=1), rtol=1e-6)
    if decision.dtype != float:
        assert decision.tolist() == scored.y_pred.fillna(-1).tolist()
    return scored


def untidy(rows=2400):
    """With every kind of feature that Evenhand reads."""
    frame = make_loans(rows, seed=4)
    days = np.resize(np.arange(19_000, 19_400), rows)
    return frame.assign(
        income=frame.income.mask(frame.index % 31 == 0, -999),
        occupation=frame.occupation.mask(frame.index % 37 == 0).mask(frame.index == 7, "falconer"),
        opened=days.astype("datetime64[D]").astype(str),
        branch=np.resize(["007", "012", "300"], rows),
        owner=np.where(frame.approved == "yes", np.resize(["yes", "yes", "no"], rows), "no"),
        **{"Straße / _0": np.resize(["Groß  Köln", "a.b (c)", "x|y", "St."], rows), "y_pred": frame.index % 7},
    )


def test_odd_cells_are_decided_as_predict_decides_them(capsys):
    regrouping = {"bins": {"credit_years": [5, 12]}, "merge": {"district": {"high": ["hills", "north"], "low": "*"}}}
    rows = untidy().rename(columns={"y_pred": "_1"})
    train(rows, regrouping | {"missing": ["-999"], "keep": ["opened", "district"]})
    assert export() == 0
    assert "'opened' as days since 1970" in capsys.readouterr().err
    assert set(metadata()["inputs"]) == set(rows) - {"applicant_id", "sex", "approved", "ethnicity"}

    odd = {
        "income": [np.nan, -999, 0, 1e9],
        "credit_years": [np.nan, 4.99, 5, 12, -999],
        "occupation": ["", "?", "N/A", " CARE ", "care.", "falconer", "astronaut", "(rare)", "-999"],
        "district": ["HILLS", "nowhere", "", "high"],
        "branch": ["7", "0012", "300.0", "0300", "8"],
        "owner": ["YES", "true", "N", "0", "1.0", "perhaps"],
        "Straße / _0": ["GROSS KÖLN", "groß ko\u0308ln", "A.B (C)", "axb (c)", "x", "st"],
    }
    new = pd.concat([rows[:3].astype(object).assign(**{name: one}) for name, cells in odd.items() for one in cells])
    nothing = pd.DataFrame({"applicant_id": [1], "occupation": ["astronaut"]})
    new = pd.concat([new, nothing], ignore_index=True)
    days = (pd.to_datetime(new.opened) - pd.Timestamp(0)).dt.days
    assert assert_as_predict(new, fed=new.assign(opened=days)).y_pred.isna().tolist() == [False] * (len(new) - 1) + [
        True
    ]
    assert serve(new[:1].assign(opened=days, income=np.inf))[1].tolist() == [-1]
    assert [len(one) for one in serve(new[:0].assign(opened=0))] == [0, 0]


def test_hundreds_of_categories_must_be_spelled_exactly(capfd):
    rows = make_loans(9000).assign(
        town=np.resize([f"Sankt Kökar {number}" for number in range(160)], 9000),
        code=np.resize([f"{number:05}" for number in range(700)], 9000),
    )
    train(rows, {"features": ["income", "town", "code"]})
    capfd.readouterr()
    assert export() == 0
    said = capfd.readouterr().err
    assert "Spell the values of 'code' as in training" in said
    assert all(line.startswith("note: ") for line in said.splitlines())
    assert_as_predict(rows[:700].assign(town=rows.town.str.upper(), code="  " + rows.code + " "))


def test_a_quotas_ties_get_the_audited_lots_alone_or_in_a_batch(capsys):
    rows = make_loans(2000)
    train(rows, model=FOREST, decision={"approval_rate": 0.4})
    assert export() == 0
    preds = pd.read_csv("model/preds.csv")
    assert f"on {len(preds)} audited rows" in capsys.readouterr().out
    tied = preds[np.isclose(preds.y_score, metadata()["threshold"], rtol=1e-9)]
    assert tied.y_pred.nunique() == 2
    assert serve(rows.iloc[preds.row])[1].tolist() == preds.y_pred.tolist()
    assert [serve(rows.iloc[[row]])[1].item() for row in tied.row[:4]] == tied.y_pred[:4].tolist()


@pytest.mark.parametrize("path", ["lightgbm.LGBMClassifier", "xgboost.XGBClassifier"])
def test_a_mitigated_booster_needs_no_trust(path):
    pytest.importorskip(path.partition(".")[0])
    train(make_loans(3000), command="rl-train", model={"class": path, "params": {"n_estimators": 8}}, **MITIGATED)
    assert export() == 0
    assert_as_predict(make_loans(500, seed=9))


def padded_loans():
    rows = make_loans(3000, seed=3)
    return rows.assign(income=rows.income.mask(rows.index % 41 == 0), district=" " + rows.district)


@pytest.mark.parametrize("name", ["plain", "framed", "boosting", "coarse_xgboost", "sparse_forest"])
def test_the_users_own_model_with_its_correction(name, capsys):
    if "xgboost" in name:
        pytest.importorskip("xgboost")
    rows, module = padded_loans(), brought.__name__ if hasattr(brought, name) else MODELS
    train(rows, command="rl-train", model={"class": f"{module}:{name}"}, **MITIGATED)
    assert export() == 0
    assert "audited rows" in capsys.readouterr().out
    odd = [rows[:20].assign(occupation=cell) for cell in ("astronaut", "CARE", "", "NA", " ", " care", "care  ", " NA")]
    assert_as_predict(pd.concat([rows[:600], *odd, rows[:20].assign(district=rows.district.str.strip())]))


@pytest.mark.parametrize("name", ["coarse_lightgbm", "coarse_xgboost", "sparse_forest"])
def test_the_users_own_model_draws_the_same_lots(name):
    if "coarse" in name:
        pytest.importorskip(name.removeprefix("coarse_"))
    train(padded_loans(), model={"class": f"{MODELS}:{name}"}, decision={"approval_rate": 0.4})
    assert export() == 0
    assert 0 < metadata()["tie_share"] < 1
    assert_as_predict(padded_loans())


@pytest.mark.parametrize("name", ["plain", "tuned"])
def test_a_model_that_was_fitted_on_more_columns_in_another_order(name, capsys):
    earlier = make_loans(1000, seed=8).iloc[:, ::-1]
    joblib.dump(getattr(brought, name)().fit(earlier.drop(columns="approved"), earlier.approved), "mine.joblib")
    train(make_loans(1500), model={"class": "mine.joblib"})
    capsys.readouterr()
    assert export() == 0
    assert "mine.joblib" in capsys.readouterr().err
    rows = make_loans(200, seed=9)
    assert set(metadata()["inputs"]) == {*brought.NUMBERS, *brought.WORDS}
    np.testing.assert_allclose(serve(rows)[0], joblib.load("mine.joblib").predict_proba(rows)[:, 1])


def test_rows_that_the_users_encoder_refuses_get_no_decision():
    rows = make_loans(1500).assign(plan=np.resize([10, 20, 30, np.nan], 1500), is_new=np.resize([True, False], 1500))
    train(rows, model={"class": f"{MODELS}:strict"})
    assert export() == 0
    assert_as_predict(rows[:200])
    for cells in ({"occupation": "astronaut"}, {"occupation": "care\t"}, {"plan": 15}, {"income": np.nan}):
        assert serve(rows[:1].assign(**cells))[1].tolist() == [-1]


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        ("format1/model", "format1/loans.csv"),
        ("model_format2", "model_format2/loans.csv"),
        ("numbers/regressor", "numbers/staff.csv"),
        *((f"repairs/{name}", "repairs/loans.csv") for name in ("blind", "told", "adjusted")),
        *((f"own_models/{name}", "own_models/loans.csv") for name in ("pipeline", "fitted", "score")),
    ],
)
def test_models_of_earlier_releases(model, rows, capsys):
    assert export("--csv", STORED / rows, model=STORED / model) == 0
    assert "The audited decisions were not checked" in capsys.readouterr().err
    new = pd.read_csv(STORED / rows)
    is_repair = "original_y_score" in metadata()["inputs"]
    assert_as_predict(new.drop(columns=["y_pred", *["y_score"] * (not is_repair)], errors="ignore"), STORED / model)


def test_a_server_that_was_written_for_format_1_takes_todays_file():
    rows = pd.read_csv(STORED / "model_format2/loans.csv")
    shutil.copy(STORED / "export_format1/model.onnx", "model.onnx")
    earlier, graph = metadata(), onnx.load("model.onnx").graph
    assert serve(rows)[1].tolist() == rows.expected.tolist()
    assert export("--force", model=STORED / "model_format2") == 0
    now = onnx.load("model.onnx").graph
    assert (now.input, now.output) == (graph.input, graph.output)
    assert metadata().keys() >= earlier.keys()


@pytest.mark.parametrize("options", [[], ["--use-attribute"]])
def test_a_repair_that_stands_alone(scored, options, capsys):
    rows = scored[:5000].rename(columns={"approved": "y_true"}).drop(columns="applicant_id")
    rows.assign(y_score=rows.y_score * 900).to_csv("scores.csv", index=False)
    arguments = ["--pred", "scores.csv", "--sensitive", "sex", "ethnicity", "--threshold", 450, "--favourable", 1]
    assert evenhand("repair", *arguments, "--require", "tpr=0.1", "--out", "model", *options) in (0, 1, 3)
    capsys.readouterr()
    assert export() == 0
    said, verdict = capsys.readouterr(), json.loads(Path("model/report.json").read_text())["verdict"]
    assert "2,500 audited rows" in said.out
    assert ("no pass" in said.err) == (verdict != "pass")
    assert (metadata()["verdict"], metadata()["uses_attribute"]) == (verdict, bool(options))
    new = pd.read_csv("scores.csv")[:300].assign(ethnicity=np.resize(["Majority", "MINORITY", "other", ""], 300))
    assert_as_predict(new)
    assert serve(new[:1].assign(y_score=np.nan))[1].tolist() == [-1]

    rows[:4000].to_csv("scores.csv", index=False)
    assert export() == 0
    assert "out of date" in capsys.readouterr().err
    assert metadata()["verdict"] is None


def test_a_repair_of_several_classes():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": rng.choice(["F", "M"], 3000)})
    rows["height"] = rng.normal(rows.sex == "M", 0.4)
    odds = np.exp(rng.normal(size=(3000, 3)) + np.outer(rows.height, [1, 0, 0]))
    rows[["y_score_a", "y_score_b", "y_score_c"]] = chances = odds / odds.sum(axis=1, keepdims=True)
    rows["y_true"] = [rng.choice(list("abc"), p=one) for one in chances]
    rows.to_csv("scores.csv", index=False)
    rules = ["--require", "tpr=0.1", "--sensitive", "sex"]
    assert evenhand("repair", "--pred", "scores.csv", *rules, "--out", "model") in (0, 1, 3)
    assert export() == 0
    assert metadata()["repaired"]
    assert metadata()["checked_rows"]["audited"] == 1500
    assert set(assert_as_predict(rows[:300]).y_pred) == set(metadata()["classes"])


def test_a_file_that_differs_from_the_audit_is_not_written(capsys):
    train(make_loans(1000))
    model, about = load_pipeline(Path("model")), json.loads(Path("model/model.json").read_text())
    model[-1].intercept_ += 0.3
    save_model(Path("model"), model, {key: value for key, value in about.items() if key != "sha256"})
    assert export() == 2
    assert "differs from its audit in 200 of 200 rows" in capsys.readouterr().err
    assert not Path("model.onnx").exists()


def test_a_wrong_graph_is_caught_even_without_the_data(monkeypatch, capsys):
    monkeypatch.setattr("evenhand.tabular.export.repairs.corrected", lambda correction, chances, given: chances)
    assert export(model=STORED / "repairs/adjusted") == 2
    assert "differs from `evenhand predict`" in capsys.readouterr().err
    assert not Path("model.onnx").exists()


def test_data_that_has_moved_is_known_by_its_hash(capsys, tmp_path_factory):
    train(make_loans(1000, seed=77))
    elsewhere = shutil.move("loans.csv", tmp_path_factory.mktemp("elsewhere") / "renamed.csv")
    assert export() == 0
    assert metadata()["checked_rows"]["audited"] == 0
    assert "--csv" in capsys.readouterr().err
    assert export("--csv", elsewhere) == 0
    assert metadata()["checked_rows"].items() >= {"audited": 200, "given": 1000}.items()


def test_the_file_is_the_same_each_time_holds_nobodys_values_and_replaces_only_our_own(capsys):
    train(planted(make_loans(2000), "credit_years", "occupation"))
    assert export() == 0
    first = Path("model.onnx").read_bytes()
    assert not canaries(first)
    Path("model.onnx").write_text("mine")
    assert export() == 2
    assert Path("model.onnx").read_text() == "mine"
    assert export("--force") == 0
    assert Path("model.onnx").read_bytes() == first
    assert evenhand("export", "--model", "model", "--out", "model/model.skops", "--force") == 2


def test_without_the_libraries_it_gives_the_line_that_installs_them():
    code = "import sys; sys.modules['onnx'] = None; from evenhand.cli.app import main; main()"
    arguments = ["export", "--model", STORED / "model_format2", "--out", Path("model.onnx").resolve()]
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[export]"' in done.stderr


@pytest.mark.slow
def test_adult_is_decided_as_it_was_audited():
    spec = yaml.safe_load((ROOT / "data/adult/dataset.yaml").read_text())
    paths = [shutil.copy(public_data(f"adult/{name}"), name) for name in spec["path"]]
    Path("train.json").write_text(
        json.dumps({"data": spec, "model": {"class": "boosting", "params": {"max_iter": 30}}})
    )
    assert evenhand("train", "--config", "train.json", "--out", "model") == 0
    assert export() == 0
    # As pandas reads them, with a space before each text.
    rows, preds = (
        pd.concat(pd.read_csv(path, names=spec["columns"], comment="|") for path in paths),
        pd.read_csv("model/preds.csv"),
    )
    assert serve(rows.iloc[preds.row])[1].tolist() == preds.y_pred.tolist()
