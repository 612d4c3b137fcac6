import json
import re

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline

from evenhand import InputError, load_model
from evenhand.core.model_store import MODEL_FORMAT, dump_estimator
from evenhand.tabular import commands
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand
from tests.tabular import brought

RULE = {"require": ["impact_ratio>=0.8"]}
QUICK = {"episodes": 3, "candidates": 4, "refit_episodes": 0}


def loans(rows=3000, seed=3):
    frame = make_loans(rows, seed=seed)
    frame["income"] = frame["income"].mask(frame.index % 41 == 0)
    return frame.assign(note="asked about " + frame["occupation"] + " loan number " + frame.index.astype(str))


def configured(folder, model, frame=None, data=(), **settings):
    (loans() if frame is None else frame).to_csv(folder / "loans.csv", index=False)
    spec = {"path": "loans.csv", "label": "approved", "sensitive": ["sex"], "drop": ["applicant_id"], "favourable": 1}
    model = {"class": f"{brought.__name__}:{model}"} if isinstance(model, str) else model
    (folder / "train.json").write_text(json.dumps({"data": spec | dict(data), "model": model, **settings}))
    return folder / "train.json"


def trained(folder, *arguments, reweigh=False, **settings):
    return commands.train(configured(folder, *arguments, **settings), folder / "out", reweigh=reweigh)


def served(folder):
    from evenhand.core.model_store import untrusted_types

    return load_model(folder / "out", trust=untrusted_types(folder / "out/model.skops"))


def held_out(folder):
    preds = pd.read_csv(folder / "out/preds.csv")
    return pd.read_csv(folder / "loans.csv").iloc[preds["row"]], preds


def fitted(folder, model, rows, label=None, name="model.joblib"):
    model.fit(rows.drop(columns="approved"), rows["approved"] if label is None else label)
    (folder / name).write_bytes(dump_estimator(model)) if name.endswith("skops") else joblib.dump(model, folder / name)
    return model


@pytest.mark.parametrize("name", ["PIPELINE", "custom", "sparse_text", "tuned"])
def test_the_baseline_is_the_model_that_the_user_would_get(tmp_path, name):
    frame = loans().assign(part=np.resize(["train", "train", "validation", "test"], 3000))
    trained(tmp_path, name, frame, {"split_column": "part"})
    rows, preds = held_out(tmp_path)
    train = pd.read_csv(tmp_path / "loans.csv").query("part == 'train'")
    model = brought.plain() if name == "PIPELINE" else getattr(brought, name)()
    expected = model.fit(train.copy(), train["approved"]).predict_proba(rows.copy())[:, 1]
    assert preds["y_score"].to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["custom", "sparse_text", "framed", "boosting", "lightgbm"])
@pytest.mark.parametrize("decision", [{}, {"approval_rate": 0.4}])
def test_a_mitigated_model_serves_the_audited_decisions_with_reasons(tmp_path, name, decision):
    if name == "lightgbm":
        pytest.importorskip("lightgbm")
    config = configured(tmp_path, name, audit=RULE, reweigh=QUICK, decision=decision)
    result = commands.train(config, tmp_path / "out", reweigh=True)
    assert result.search["delivered"] != "baseline"
    rows, preds = held_out(tmp_path)
    model = served(tmp_path)
    with pytest.warns(UserWarning, match="missing"):
        assert model.predict(rows).tolist() == preds["y_pred"].tolist()
    reasons = model.reasons(rows.dropna().head(10), 1)["reason_1"].str.removeprefix("fairness correction: ")
    assert set(reasons.str.partition(" = ")[0]) <= {*brought.NUMBERS, *brought.WORDS}


def test_the_model_gets_what_read_csv_gives(tmp_path):
    frame = loans()
    frame = frame.assign(
        flag=frame.index % 2 == 0,
        maybe=np.resize(["True", "False", ""], 3000),
        code=np.resize(["007", "012"], 3000),
        day=np.resize(["2024-01-05", "2024-02-06"], 3000),
        land=["rare", *np.resize(["NA", "uk", "UK", "?"], 2999)],
        padded=np.resize([" a", " b"], 3000),
        part=np.resize(["train", "train", "validation", "test"], 3000),
    )
    brought.SEEN.clear()
    trained(tmp_path, "watching", frame, {"split_column": "part"})
    (seen,) = [one for one in brought.SEEN if len(one) == 1500]
    expected = pd.read_csv(tmp_path / "loans.csv").query("part == 'train'").reset_index(drop=True)
    expected = expected.drop(columns=["applicant_id", "sex", "ethnicity", "approved", "note", "part"])
    pd.testing.assert_frame_equal(seen, expected)


def test_params_reach_the_function_and_the_model(tmp_path):
    params = {"words": ["district"], "logisticregression__C": 0.01}
    trained(tmp_path, {"class": f"{brought.__name__}:plain", "params": params})
    model = served(tmp_path)
    assert model[-1].C == 0.01
    assert list(model.feature_names_in_) == [*brought.NUMBERS, "district"]


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        ("plain", {"words": ["sex"]}, "'sex', which is a sensitive attribute"),
        ("plain", {"words": ["approved"]}, "'approved', which is the label"),
        ("plain", {"words": ["distrct"]}, "names 'distrct', but .* has no such column. Did you mean 'district'"),
        ("plain", {"logisticregression__c": 1}, "no parameter .* Did you mean 'logisticregression__C'"),
        ("with_a_lambda", {}, "can't be stored.* not as a lambda"),
        ("with_dummies", {}, "can't score a row alone"),
        ("by_position", {}, "by their position"),
        ("bare", {}, "could not convert string to float"),
        ("nothing", {}, "gives a NoneType"),
        ("regressor", {}, "does not suit the label"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(tmp_path, name, params, cause):
    with pytest.raises(InputError, match=cause):
        trained(tmp_path, {"class": f"{brought.__name__}:{name}", "params": params})


def test_a_regressor(tmp_path):
    frame = loans().dropna()
    trained(tmp_path, "regressor", frame, {"label": "income", "task": "regression"})
    rows, preds = held_out(tmp_path)
    assert served(tmp_path).predict(rows) == pytest.approx(preds["y_score"].to_numpy())


def test_an_older_reader_refuses_it_and_changed_code_is_noticed(tmp_path, monkeypatch):
    trained(tmp_path, "custom")
    assert json.loads((tmp_path / "out/model.json").read_text())["format"] > MODEL_FORMAT
    with pytest.raises(InputError, match="Burden"):
        load_model(tmp_path / "out")
    monkeypatch.setattr(brought.Burden, "transform", lambda self, X: X.assign(burden=100 * X["debt_ratio"]))
    with pytest.raises(InputError, match="no longer gives the scores"):
        served(tmp_path)


def test_predict_names_the_models_complaint(tmp_path, capsys):
    trained(tmp_path, "sparse_text")
    loans(20).assign(note=None).to_csv(tmp_path / "new.csv", index=False)
    assert (
        evenhand("predict", "--model", tmp_path / "out", "--csv", tmp_path / "new.csv", "--out", tmp_path / "o.csv")
        == 2
    )
    # Its words depend on the version of pandas.
    assert re.search("error: the model failed: .*(invalid document|no attribute .lower)", capsys.readouterr().err)


# Fitted models


@pytest.mark.parametrize(
    ("words", "label", "name"),
    [
        ({"yes": "yes", "no": "no"}, None, "model.joblib"),
        ({"yes": "approve", "no": "decline"}, None, "model.skops"),
        ({"yes": "approve", "no": "decline"}, {"approve": 0, "decline": 1}, "model.pkl"),
    ],
)
def test_a_fitted_model_is_taken_as_it_is(tmp_path, monkeypatch, words, label, name):
    earlier, frame = (one.assign(approved=one["approved"].map(words)) for one in (loans(seed=8), loans()))
    model = fitted(tmp_path, brought.plain(), earlier, label and earlier["approved"].map(label), name)
    monkeypatch.setattr(type(model[0]), "fit_transform", _unless_ours(type(model[0]).fit_transform))
    trained(tmp_path, {"class": name}, frame, {"positive": words["yes"]})
    rows, preds = held_out(tmp_path)
    column = list(model.classes_).index(label[words["yes"]] if label else words["yes"])
    assert preds["y_score"].to_numpy() == pytest.approx(model.predict_proba(rows)[:, column])


def _unless_ours(fit):
    def checked(self, X, *others, **options):
        assert "words" not in [name for name, *_ in self.transformers]
        return fit(self, X, *others, **options)

    return checked


@pytest.mark.parametrize("strips", [False, True])
def test_a_fitted_model_gets_spaces_after_commas_as_its_owner_did(tmp_path, strips):
    frame = loans()
    frame["occupation"] = " " + frame["occupation"]
    config = configured(tmp_path, {"class": "model.joblib", "unseen": True}, frame)
    rows = pd.read_csv(tmp_path / "loans.csv", skipinitialspace=strips)
    model = fitted(tmp_path, brought.plain(), rows)
    commands.train(config, tmp_path / "out", reweigh=False)
    preds = held_out(tmp_path)[1]
    assert preds["y_score"].to_numpy() == pytest.approx(model.predict_proba(rows)[preds["row"], 1])


def test_a_fitted_model_is_repaired(tmp_path):
    model = fitted(tmp_path, brought.plain(), loans(seed=8))
    config = configured(tmp_path, {"class": "model.joblib"}, loans(12_000), audit=RULE)
    result = commands.train(config, tmp_path / "out", reweigh=True)
    assert {one["method"] for one in result.search["alternatives"]} == {"baseline", "repair"}
    assert (result.search["delivered"], result.audit["verdict"]) == ("repaired", "pass")
    assert np.array_equal(served(tmp_path)[-1].estimator.estimator.coef_, model[-1].coef_)
    assert "may have been trained on these rows" in result.audit["remarks"][-1]


@pytest.mark.parametrize(
    ("seen", "unseen", "verdict"),
    [(1.0, False, "undecided"), (0.5, False, "undecided"), (0.0, False, "pass"), (1.0, True, "pass")],
)
def test_no_pass_rests_on_memorised_rows(tmp_path, seen, unseen, verdict):
    rows = loans().sample(frac=seen, random_state=0) if seen else loans(seed=8)
    fitted(tmp_path, brought.forest(), rows)
    result = trained(tmp_path, {"class": "model.joblib", "unseen": unseen}, audit={"require": ["accuracy=0.15"]})
    assert result.audit["verdict"] == verdict
    assert any("may have been trained on them" in one for one in result.audit["doubts"]) == (verdict != "pass")
    assert any("though it knows more of their labels" in one for one in result.audit["remarks"]) == unseen


def test_no_pass_rests_on_scores_that_memorised_a_third_of_the_rows(tmp_path):
    rows, columns = loans(), ["debt_ratio", "credit_years"]
    seen = rows.sample(frac=0.35, random_state=0)
    forest = RandomForestClassifier(30, random_state=0).fit(seen[columns], seen["approved"])
    rows["risk"] = forest.predict_proba(rows[columns])[:, 1]
    assert roc_auc_score(rows["approved"], rows["risk"]) < 0.9
    result = trained(tmp_path, {"score": "risk"}, rows, audit={"require": ["accuracy=0.3"]})
    assert (result.audit["verdict"], "may have been trained on them" in result.audit["doubts"][0]) == (
        "undecided",
        True,
    )


def test_a_fitted_model_that_reads_the_attribute_is_refused(tmp_path):
    fitted(tmp_path, brought.plain(words=["sex"]), loans())
    with pytest.raises(InputError, match=r"'sex', which is a sensitive attribute.*--score"):
        trained(tmp_path, {"class": "model.joblib"})


def test_a_model_fitted_on_an_array_needs_its_columns_listed(tmp_path):
    names, rows = ["late_payments", "debt_ratio"], loans(seed=8)
    model = brought.bare().fit(rows[names].to_numpy(), rows["approved"])
    joblib.dump(model, tmp_path / "model.joblib")
    with pytest.raises(InputError, match="fitted on an array"):
        trained(tmp_path, {"class": "model.joblib"})
    trained(tmp_path, {"class": "model.joblib"}, None, {"features": names})
    rows, preds = held_out(tmp_path)
    assert preds["y_score"].to_numpy() == pytest.approx(model.predict_proba(rows[names].to_numpy())[:, 1])


# A column of scores


@pytest.fixture(scope="module")
def points():
    earlier, frame = loans(seed=8), loans(12_000)
    model: Pipeline = brought.plain().fit(earlier, earlier["approved"])
    return frame.assign(points=(600 + 40 * model.decision_function(frame)).round())


def test_the_baseline_cuts_a_score_on_its_own_scale(tmp_path, points):
    result = trained(tmp_path, {"score": "points"}, points, decision={"threshold": 610})
    rows, preds = held_out(tmp_path)
    assert preds["y_pred"].tolist() == (rows["points"] >= 610).tolist()
    assert "610 in points" in result.audit["selected"]


@pytest.mark.parametrize("decision", [{"threshold": 600}, {"approval_rate": 0.45}])
def test_a_score_is_repaired_and_predict_takes_it(tmp_path, points, decision):
    config = configured(tmp_path, {"score": "points"}, points, audit=RULE, decision=decision)
    result = commands.train(config, tmp_path / "out", reweigh=True)
    assert (result.search["delivered"], result.audit["verdict"]) == ("repaired", "pass")
    rows, preds = held_out(tmp_path)
    rows.to_csv(tmp_path / "new.csv", index=False)
    arguments = ["--model", tmp_path / "out", "--csv", tmp_path / "new.csv", "--out", tmp_path / "o.csv"]
    assert evenhand("predict", *arguments, "--reasons", 1) == 0
    assert pd.read_csv(tmp_path / "o.csv")["y_pred"].tolist() == preds["y_pred"].tolist()


def test_scores_that_are_the_labels_in_disguise_earn_no_pass(tmp_path):
    frame = loans()
    frame["p"] = brought.forest().fit(frame, frame["approved"]).predict_proba(frame)[:, 1]
    assert (
        trained(tmp_path, {"score": "p"}, frame, audit={"require": ["accuracy=0.15"]}).audit["verdict"] == "undecided"
    )


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ({"score": "points"}, {"audit": RULE}, "not probabilities, so say how they decide"),
        ({"score": "points"}, {"audit": RULE, "decision": {"threshold": 0.5}}, "everyone the same decision"),
        ({"score": "points"}, {"decision": {"threshold": 600}}, "a repair needs a rule"),
        ({"score": "sex"}, {}, "both the score and a sensitive attribute"),
        ({"score": "income"}, {}, "needs every row's score"),
        ({"score": "points", "class": "boosting"}, {}, "in place of a model"),
    ],
)
def test_scores_that_cannot_be_repaired(tmp_path, points, model, settings, cause):
    with pytest.raises(InputError, match=cause):
        commands.train(configured(tmp_path, model, points.head(2000), **settings), tmp_path / "out", reweigh=True)
