"""No identifier, rare category or extreme number is in anything that training writes."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evenhand import FairRepair, FairReweighter, load_model, load_policy
from evenhand.core.errors import InputError
from evenhand.data.features.encoder import fit_encoder, numeric_scales
from evenhand.data.spec import SplitSettings
from evenhand.recommend import dataset as offers
from evenhand.recommend.feedback.answers import read_answers
from evenhand.recommend.feedback.sheets import fingerprints
from evenhand.recommend.synthetic import make_offers
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, training_config
from tests.mitigate.helpers import FEATURES, FOUR_FIFTHS, predicted, repaired
from tests.privacy.canaries import DOMAIN, HIGHEST, JOB, SURNAME, canaries, found_in, planted
from tests.project.driver import Project

LOG = {"path": "log.csv", "action": "offer", "reward": "accepted", "propensity": "propensity", "sensitive": ["sex"]}


def loans(rows=2000):
    frame = make_loans(rows)
    score = 1 / (1 + np.exp(-(frame.income - frame.income.median()) / frame.income.std()))
    return planted(frame.assign(y_score=score), "credit_years", "occupation")


def log():
    frame = make_offers(1500).rename(columns={"gender": "sex"}).filter(regex="^(?!true_|age_)")
    return planted(frame.assign(spend=np.arange(1500) % 40, trade=np.resize(["a", "b"], 1500)), "spend", "trade")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    config = training_config(folder)
    loans().drop(columns="y_score").to_csv(folder / "loans.csv", index=False)
    assert evenhand("rl-train", "--config", config, "--out", folder / "model") in (0, 1, 3)
    return folder / "model"


@pytest.fixture(scope="module")
def repair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair")
    assert repaired(loans(4000), folder)[0] in (0, 1, 3)
    return folder / "out"


def pipeline(folder, frame, *options):
    """After a run in which the data set drops nothing, as in a project that was written by hand."""
    frame.to_csv(folder / "people.csv", index=False)
    Project(folder).run("evenhand", "init", "p", "--csv", "people.csv", "--sensitive", "sex", *options)
    described = folder / "p/data/people/dataset.yaml"
    described.write_text("".join(line for line in described.read_text().splitlines(True) if line[:5] != "drop:"))
    Project(folder / "p").repro()
    return folder / "p"


@pytest.fixture(scope="module")
def classifiers(tmp_path_factory):
    frame = loans().drop(columns="y_score")
    return pipeline(tmp_path_factory.mktemp("loans"), frame, "--label", "approved", "--require", FOUR_FIFTHS)


@pytest.fixture(scope="module")
def recommenders(tmp_path_factory):
    roles = ("--action", "offer", "--label", "accepted", "--propensity", "propensity")
    return pipeline(tmp_path_factory.mktemp("offers"), log(), "--track", "recommend", *roles)


def test_the_search_finds_what_was_planted(tmp_path):
    loans(50).to_parquet(tmp_path / "a.parquet")
    np.savez_compressed(tmp_path / "b.npz", [1.0, HIGHEST])
    found = found_in(tmp_path)
    assert found["a.parquet"] >= {DOMAIN, SURNAME, JOB, str(HIGHEST)}
    assert found["b.npz"] == {HIGHEST}


@pytest.mark.parametrize("stored", ["trained", "repair"])
def test_no_file_of_a_model_holds_a_canary(stored, request):
    assert found_in(request.getfixturevalue(stored)) == {}


def test_a_repair_says_what_it_left_out_and_takes_it_if_asked(repair, tmp_path):
    inputs = json.loads((repair / "model.json").read_text())["inputs"]
    assert set(inputs) == {*FEATURES, "y_score"}
    notes = " ".join(json.loads((repair / "report.json").read_text())["notes"])
    assert all(part in notes for part in ("identifiers: 'contact'", "'ethnicity' (race or ethnicity)", "'family'"))
    repaired(loans(), tmp_path, "--features", "income", "ethnicity", "family", "--person", "contact")
    assert set(json.loads((tmp_path / "out/model.json").read_text())["inputs"]) == {"income", "ethnicity", "y_score"}
    assert found_in(tmp_path / "out") == {}


def test_a_value_is_rare_by_its_people_and_not_its_rows(tmp_path):
    config = training_config(tmp_path, {"person": "contact"})
    frame = make_loans(2000).assign(contact=loans().contact)
    frame.loc[:39, ["contact", "occupation"]] = [[f"{row % 4}@{DOMAIN}", JOB] for row in range(40)]
    frame.to_csv(tmp_path / "loans.csv", index=False)
    assert evenhand("train", "--config", config, "--out", tmp_path / "model") == 0
    assert found_in(tmp_path / "model") == {}


def test_a_wild_value_does_not_follow_from_the_scaler():
    usual = np.random.default_rng(0).normal(50_000, 10_000, 999)
    one, other = (numeric_scales(fit_encoder(pd.DataFrame({"pay": [*usual, top]}))) for top in (9e7, 1.1e8))
    assert one == other
    assert one[0]["pay"] == pytest.approx(usual.mean(), rel=0.01)
    means, scales = numeric_scales(fit_encoder(pd.DataFrame({"pay": usual})))
    assert (means["pay"], scales["pay"]) == pytest.approx((usual.mean(), usual.std()))


def test_a_pickled_repair_holds_no_canary():
    frame = loans()
    features = frame[[*FEATURES, "contact", "family"]]
    model = LogisticRegression()
    model = make_pipeline(make_column_transformer(("passthrough", ["debt_ratio"])), model).fit(features, frame.approved)
    fitted = FairRepair(model, require=FOUR_FIFTHS).fit(features, frame.approved, sensitive_features=frame.sex)
    assert canaries(pickle.dumps(fitted)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("project", ["classifiers", "recommenders"])
def test_a_pipeline_keeps_canaries_in_its_data_only(project, request):
    folder = request.getfixturevalue(project)
    assert (folder / "plots/report.html").exists()
    assert found_in(folder, but=("people.csv", "features.parquet", "cache", ".git")) == {}


# A row with no usable feature


def with_blank_rows(frame, features, category):
    """The first row has nothing, the second only a category that no model knows, and the third one known value."""
    frame = frame[20:26].reset_index(drop=True).astype(dict.fromkeys(features, object))
    known = frame[category][2]
    frame.loc[:2, features] = None
    frame.loc[1:2, category] = "astronaut", known
    return frame


@pytest.mark.parametrize("stored", ["trained", "repair"])
def test_a_row_with_no_usable_feature_gets_no_decision(stored, request, tmp_path, capsys):
    model = request.getfixturevalue(stored)
    rows = with_blank_rows(loans(50)[[*FEATURES, *["y_score"] * (stored == "repair")]], FEATURES, "occupation")
    out = predicted(model, rows.assign(case=range(6)), tmp_path, "--reasons", 1)
    none = [True, True, False, False, False, False]
    assert all(out[name].isna().tolist() == none for name in ("y_score", "y_pred", "reason_1"))
    assert set(pd.read_csv(tmp_path / "decided.csv", dtype=str).y_pred.dropna()) <= {"0", "1"}
    assert "no decision for 2 rows" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="no decision for 2 rows"):
        np.testing.assert_array_equal(load_model(model).predict(rows), out.y_pred)


def test_a_folder_in_which_one_file_has_such_a_row_is_written_as_one_table(trained, tmp_path):
    rows = with_blank_rows(loans(50)[FEATURES], FEATURES, "occupation").assign(case=range(6))
    (tmp_path / "new").mkdir()
    rows[3:].to_csv(tmp_path / "new/a.csv", index=False)
    rows[:3].to_csv(tmp_path / "new/b.csv", index=False)
    assert evenhand("predict", "--model", trained, "--csv", tmp_path / "new", "--out", tmp_path / "out.parquet") == 0
    assert pd.read_parquet(tmp_path / "out.parquet").y_pred.isna().tolist() == [False] * 3 + [True, True, False]


@pytest.mark.slow
def test_such_a_row_gets_no_offer(recommenders, tmp_path):
    policy = recommenders / "models/recommend/ppo"
    features = list(json.loads((policy / "policy.json").read_text())["inputs"])
    rows = with_blank_rows(log()[features], features, "trade").assign(case=range(6))
    rows.to_csv(tmp_path / "new.csv", index=False)
    assert evenhand("recommend", "--model", policy, "--csv", tmp_path / "new.csv", "--out", tmp_path / "out.csv") == 0
    with pytest.warns(UserWarning, match="no decision for 2 rows"):
        offered = load_policy(policy).recommend(rows)
    for column in (pd.read_csv(tmp_path / "out.csv").recommendation, offered):
        assert column.isna().tolist() == [True, True, False, False, False, False]


@pytest.mark.parametrize("wrapper", [FairRepair, FairReweighter])
def test_an_estimator_gives_such_a_row_no_class(wrapper):
    frame = make_loans(1500)
    features = frame[["income", "debt_ratio"]].astype(float)
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()).fit(features, frame.approved)
    fitted = wrapper(model, require=FOUR_FIFTHS).fit(features, frame.approved, sensitive_features=frame.sex)
    features.iloc[0], features.iloc[1, 0] = np.nan, np.nan
    with pytest.warns(UserWarning, match="no decision for 1 row"):
        assert pd.isna(fitted.predict(features[:3])).tolist() == [True, False, False]


def test_a_sheet_from_before_a_column_was_left_out_still_opens(tmp_path):
    frame = log()
    frame.to_csv(tmp_path / "log.csv", index=False)
    dataset = offers.prepare(offers.OfferSpec(**LOG), tmp_path, SplitSettings(), 0)
    asked = frame.loc[np.flatnonzero(dataset.mask("train"))[:20], [*dataset.features, "contact"]]
    first, second = dataset.about["actions"][:2]
    sheet = asked.assign(row=asked.index, option_a=first, option_b=second, choice="a", check=fingerprints(asked))
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    assert read_answers([tmp_path / "sheet.csv"], dataset).counts["used"] == 20
    sheet.assign(row=np.roll(sheet.row, 1)).to_csv(tmp_path / "sheet.csv", index=False)
    with pytest.raises(InputError, match="does not match"):
        read_answers([tmp_path / "sheet.csv"], dataset)
