"""What `predict` serves is what was audited."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from evenhand import load_model
from evenhand.fairness.decisions import Quota
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.classification.trade_off import TradeOff
from evenhand.mitigate.rows import Rows, hard_membership
from evenhand.tabular.commands import train
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, training_config

pytestmark = pytest.mark.slow

STUMP = {"class": "sklearn.tree.DecisionTreeClassifier", "params": {"max_depth": 2}}
LOGISTIC = {"class": "sklearn.linear_model.LogisticRegression"}
MODELS = [
    STUMP,
    LOGISTIC,
    {"class": "sklearn.neighbors.KNeighborsClassifier"},
    {"class": "sklearn.linear_model.RidgeClassifier"},
    {"class": "sklearn.ensemble.RandomForestClassifier", "params": {"n_estimators": 4}},
    {"class": "sklearn.model_selection.FixedThresholdClassifier", "params": {"estimator": LOGISTIC, "threshold": 0.3}},
]


def served(folder, rows, *options, **saving):
    rows.to_csv(folder / "new.csv", index=False, **saving)
    command = ["predict", "--model", folder / "m", "--csv", folder / "new.csv", "--out", folder / "out.csv"]
    assert evenhand(*command, "--force", *options) == 0
    return pd.read_csv(folder / "out.csv")


@pytest.mark.parametrize("seed", range(18))
def test_predict_on_the_test_rows_gives_the_audited_decisions(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rules = [{"approval_rate": rng.uniform(0.1, 0.6)}, {"top_k": int(rng.integers(20, 200))}, {}]
    decision = rules[seed // len(MODELS)] | {"favourable": int(rng.integers(2))}
    is_weighted, is_reweighted = rng.random(2) < 0.5
    reweigh = {"objective": "demographic_parity", "episodes": 2, "refit_episodes": 0}
    data = {"weight": "w"} if is_weighted else {"drop": ["applicant_id", "w"]}
    config = training_config(tmp_path, data, model=MODELS[seed % len(MODELS)], decision=decision, reweigh=reweigh)
    loans = make_loans(2000).assign(w=lambda frame: 1 + 4.0 * (frame.income < frame.income.median()))
    loans.to_csv(tmp_path / "loans.csv", index=False)
    report = train(config, tmp_path / "m", reweigh=is_reweighted).audit

    audited = pd.read_csv(tmp_path / "m/preds.csv").sample(frac=1, random_state=seed)
    mixed = pd.concat([make_loans(50, seed=1), loans.iloc[audited.row]])
    assert served(tmp_path, mixed).y_pred[50:].tolist() == audited.y_pred.tolist()
    share = np.average(audited.y_pred, weights=audited.get("weight"))
    assert report["overall"]["selection_rate"]["value"] == pytest.approx(share)
    if "top_k" in decision:
        assert audited.y_pred.sum() == decision["top_k"]
    if "approval_rate" in decision:
        assert (share if decision["favourable"] else 1 - share) == pytest.approx(decision["approval_rate"], abs=0.005)

    command = ["eval", "--pred", tmp_path / "m/preds.csv", "--sensitive", "sex", "ethnicity"]
    assert evenhand(*command, "--report", tmp_path / "r.json") == 0
    again = json.loads((tmp_path / "r.json").read_text())
    for own, other in zip(report["slices"], again["slices"], strict=True):
        assert own["metrics"]["selection_rate"] == pytest.approx(other["metrics"]["selection_rate"])


def test_eval_on_preds_csv_knows_the_people_as_training_did(tmp_path):
    config = training_config(tmp_path, {"person": "customer"})
    make_loans(2000).assign(customer=np.arange(2000) // 4).to_csv(tmp_path / "loans.csv", index=False)
    report = train(config, tmp_path / "m", reweigh=False).audit
    evenhand("eval", "--pred", tmp_path / "m/preds.csv", "--sensitive", "sex", "--report", tmp_path / "r.json")
    again = json.loads((tmp_path / "r.json").read_text())
    assert again["clustered"]
    assert again["overall"]["accuracy"] == pytest.approx(report["overall"]["accuracy"])


def test_new_rows_that_tie_are_approved_at_the_quota(tmp_path):
    train(training_config(tmp_path, model=STUMP, decision={"approval_rate": 0.15}), tmp_path / "m", reweigh=False)
    assert served(tmp_path, make_loans(5000, seed=4)).y_pred.mean() == pytest.approx(0.15, abs=0.06)


def test_training_on_copies_does_not_pass(tmp_path):
    config = training_config(tmp_path, audit={"require": [{"rule": "accuracy=0.2", "attributes": ["sex"]}]})
    assert train(config, tmp_path / "m", reweigh=False).audit["verdict"] == "pass"
    pd.concat([make_loans(200)] * 40).to_csv(tmp_path / "loans.csv", index=False)
    assert "Copies" in train(config, tmp_path / "m", reweigh=False).audit["doubts"][0]


@pytest.mark.parametrize("seed", range(5))
def test_the_reward_fills_a_quota_by_weight_and_shares_ties(seed):
    rng = np.random.default_rng(seed)
    logits, weight = rng.integers(0, 4, 500).astype(float), rng.integers(1, 5, 500).astype(float)
    rows = Rows(
        None,
        rng.random(500) < 0.5,
        hard_membership((logits + rng.normal(size=500) > 1) * 1, 2),
        weight,
        np.arange(500),
        list("ab"),
    )
    # Each row as often as its weight says, and each score's places handed out in turn.
    scores, slices = (np.repeat(one, weight.astype(int)) for one in (logits, rows.slice))
    places_left = {one: 0.3 * len(scores) - (scores > one).sum() for one in set(scores)}
    chance = np.array([np.clip(places_left[one] / (scores == one).sum(), 0, 1) for one in scores])
    gap = abs(chance[slices == 0].mean() - chance[slices == 1].mean())
    objective = ClassifierObjective("demographic_parity", quota=Quota(0.3))
    assert TradeOff(objective, rows, as_reward=False)(logits[None])[0, 1] == pytest.approx(gap)
    # The reward draws each slice a little toward the mean.
    assert TradeOff(objective, rows, as_reward=True)(logits[None])[0, 1] == pytest.approx(gap, rel=0.08)


def trained_on(folder, rows, data=(), **saving):
    rows.to_csv(folder / "rows.csv", index=False, **saving)
    spec = {"path": "rows.csv", "label": "y", "sensitive": "sex"} | dict(data)
    (folder / "c.json").write_text(json.dumps({"data": spec}))
    assert evenhand("train", "--config", folder / "c.json", "--out", folder / "m") == 0


def applicants(**features):
    """Approval follows the rank of the first feature."""
    rng, frame = np.random.default_rng(0), pd.DataFrame(features)
    rank = frame.iloc[:, 0].rank(pct=True)
    return frame.assign(sex=rng.choice(["F", "M"], len(frame)), y=(rank + rng.normal(0, 0.1, len(frame)) > 0.5) * 1)


def test_the_model_keeps_its_reading_options_but_takes_rows_saved_otherwise(tmp_path, capsys):
    rng = np.random.default_rng(0)
    rows = applicants(income=rng.integers(1000, 90_000, 400), town=rng.choice(["Köln", "Łódź"], 400))
    dotted = rows.assign(income=rows.income.map("{:,}".format).str.replace(",", "."))
    saving = {"sep": "|", "header": False, "encoding": "cp1250"}
    trained_on(
        tmp_path, dotted, {"decimal": ",", "delimiter": "|", "encoding": "cp1250", "columns": list(rows)}, **saving
    )
    capsys.readouterr()
    expected = served(tmp_path, dotted, **saving).y_score
    assert (expected >= 0.5).mean() == pytest.approx(0.5, abs=0.1)
    assert not capsys.readouterr().err
    for other in (dotted, rows, rows.assign(income=rows.income + 1e-7)):
        np.testing.assert_allclose(served(tmp_path, other).y_score, expected)
    assert "without training's" in capsys.readouterr().err
    assert served(tmp_path, dotted, "--decimal", ".").y_pred.sum() == 0


@pytest.mark.parametrize(("factor", "count"), [(100, 400), (100, 1), (0.01, 400), (0.001, 1), (1, 400), (1, 1)])
def test_a_column_in_another_unit_draws_a_warning(factor, count, tmp_path, capsys):
    rng = np.random.default_rng(0)
    trained_on(tmp_path, applicants(rate=rng.uniform(0.02, 0.4, 400)))
    served(tmp_path, pd.DataFrame({"rate": factor * rng.uniform(0.02, 0.41, count), "name": "x"}))
    assert ("training range" in capsys.readouterr().err) == (factor != 1)


@pytest.mark.parametrize(
    ("old", "new", "data"),
    [
        (["no", "yes"], [False, True], {}),
        ([False, True], ["N", "Y"], {}),
        (["no", "yes"], [0, 1], {}),
        ([0, 1], ["no", "yes"], {}),
        (["no", "unsure", "yes"], ["False", "unsure", "True"], {}),
        (["01234", "02001", "90210"], [1234, 2001, 90210], {}),
        (["01234", "02001", "90210"], [1234.0, 2001.0, 90210.0], {}),
        (["01234", "02001", "90210"], [1234, 2001, 90210], {"merge": {"x": {"east": ["01234"], "west": ["*"]}}}),
    ],
)
def test_other_spellings_of_a_category_get_the_same_scores(old, new, data, tmp_path, capsys):
    codes = np.random.default_rng(0).integers(0, len(old), 400)
    rows = applicants(x=np.array(old)[codes])
    trained_on(tmp_path, rows, data)
    expected = served(tmp_path, rows).y_score
    assert expected.nunique() > 1
    assert served(tmp_path, rows.assign(x=np.array(new)[codes])).y_score.equals(expected)
    assert "did not occur" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "damage",
    [
        {"inputs": None},
        {"inputs": {}},
        {"inputs": {"x": {}}},
        {"inputs": {"x": {"type": "category"}}},
        {"inputs": {"x": {"type": "category", "values": ["a"]}}, "ranges": {}},
        {"threshold": "high"},
        {"threshold": None},
        {"threshold": 7},
        {"ranges": {"x": [1]}},
        {"ranges": {"z": [1, 2, 3, 4]}},
        {"reading": {"decimal": ";"}},
        {"encoded_means": [1, 2, 3]},
    ],
    ids=str,
)
def test_a_damaged_manifest_is_bad_input(damage, tmp_path, capsys):
    trained_on(tmp_path, applicants(x=np.arange(100)))
    manifest = tmp_path / "m/model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | damage))
    assert (
        evenhand("predict", "--model", manifest.parent, "--csv", tmp_path / "rows.csv", "--out", tmp_path / "o.csv")
        == 2
    )
    assert "model.json is damaged" in capsys.readouterr().err


def test_a_folder_of_new_rows_is_not_read_with_two_decimal_marks(tmp_path, capsys):
    trained_on(tmp_path, applicants(income=np.linspace(1, 9000, 100)))
    (tmp_path / "new").mkdir()
    (tmp_path / "new/a.tsv").write_text("name\tincome\nx\t8.678\ny\t1.200\n")
    (tmp_path / "new/b.tsv").write_text("name\tincome\nz\t950,5\nw\t12,25\n")
    command = ["predict", "--model", tmp_path / "m", "--csv", tmp_path / "new", "--out", tmp_path / "o.csv"]
    assert evenhand(*command) == 2
    assert "--decimal" in capsys.readouterr().err
    assert not (tmp_path / "o.csv").exists()
    assert evenhand(*command, "--decimal", ",") == 0
    assert pd.read_csv(tmp_path / "o.csv").y_pred.tolist() == [1, 0, 0, 0]


def test_a_small_folder_trains_the_model_that_one_file_does(tmp_path):
    loans = make_loans(2000)
    train(training_config(tmp_path), tmp_path / "file", reweigh=False)
    (tmp_path / "parts").mkdir()
    for number in range(2):
        loans[1000 * number : 1000 * number + 1000].to_csv(tmp_path / f"parts/{number}.csv", index=False)
    train(training_config(tmp_path, {"path": "parts"}), tmp_path / "folder", reweigh=False)
    assert (tmp_path / "file/preds.csv").read_bytes() == (tmp_path / "folder/preds.csv").read_bytes()
    assert json.loads((tmp_path / "folder/model.json").read_text())["data"].keys() == {"parts", "0.csv", "1.csv"}


def test_eval_on_preds_csv_knows_which_decision_is_favourable(tmp_path):
    config = training_config(tmp_path, {"favourable": 0})
    trained = train(config, tmp_path / "m", reweigh=False).audit
    command = ["eval", "--pred", tmp_path / "m/preds.csv", "--sensitive", "sex", "--report", tmp_path / "r.json"]

    def impact_ratio(*options):
        evenhand(*command, *options)
        return json.loads((tmp_path / "r.json").read_text())["parity"][0]["impact_ratio"]

    assert impact_ratio() == pytest.approx(trained["parity"][0]["impact_ratio"])
    assert impact_ratio("--favourable", 1) != pytest.approx(impact_ratio())


def untidy_loans():
    rng, loans = np.random.default_rng(0), make_loans(2000)
    approved = loans.approved == "yes"
    return loans.assign(
        occupation=loans.occupation.where(rng.random(2000) < 0.5, loans.occupation.str.upper()),
        late_payments=loans.late_payments.where(rng.random(2000) < 0.9, -999),
        branch=rng.integers(1, 5, 2000),
        owner=rng.random(2000) < 0.3 + 0.4 * approved,
        applied=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=2000) + 300 * approved, "D"),
        region=np.where(approved & (rng.random(2000) < 0.5), "north", rng.choice(["east", "west"], 2000)),
    )


@pytest.mark.filterwarnings("ignore:features are missing", "ignore:occupation")
@pytest.mark.parametrize("model", [LOGISTIC, STUMP])
def test_a_loaded_model_gives_the_audited_decisions_for_the_rows_as_they_were(model, tmp_path):
    data = {"missing": ["-999"], "categorical": ["branch"], "bins": {"income": [40_000]}}
    data["merge"] = {"region": {"N": ["north"], "Other": "*"}}
    config, loans = training_config(tmp_path, data, model=model, decision={"approval_rate": 0.2}), untidy_loans()
    loans.to_csv(tmp_path / "loans.csv", index=False)
    train(config, tmp_path / "m", reweigh=False)
    audited, loaded = pd.read_csv(tmp_path / "m/preds.csv"), load_model(tmp_path / "m")

    raw = loans.iloc[audited.row]
    prepared = raw.assign(
        income=np.where(raw.income < 40_000, "<40000", ">=40000"),
        region=np.where(raw.region == "north", "N", "Other"),
        applied=(raw.applied - pd.Timestamp("1970-01-01")).dt.days,
    )
    as_read = pd.read_csv(tmp_path / "loans.csv").iloc[audited.row]
    for rows in (raw, prepared, as_read, raw.convert_dtypes(dtype_backend="pyarrow"), pl.from_pandas(raw)):
        np.testing.assert_allclose(loaded.predict_proba(rows)[:, 1], audited.y_score)
        assert loaded.predict(rows).tolist() == audited.y_pred.tolist()
    assert loaded.score(raw, audited.y_true) == (audited.y_pred == audited.y_true).mean()
    assert pickle.loads(pickle.dumps(loaded)).predict(raw).tolist() == audited.y_pred.tolist()


def test_a_loaded_model_is_a_pipeline_that_can_be_cut_and_fitted_again(tmp_path):
    train(training_config(tmp_path, decision={"approval_rate": 0.05}), tmp_path / "m", reweigh=False)
    loaded, loans = load_model(tmp_path / "m"), make_loans(500, seed=1)
    rows = loans[list(loaded.feature_names_in_)]
    np.testing.assert_allclose(loaded[-1].predict_proba(loaded[:-1].transform(rows)), loaded.predict_proba(rows))
    for refitted in (model.fit(rows, loans.approved == "yes") for model in (clone(loaded), loaded)):
        assert refitted.predict(rows).tolist() == (refitted.predict_proba(rows)[:, 1] > 0.5).tolist()
