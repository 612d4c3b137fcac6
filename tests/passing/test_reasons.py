"""Sampled reasons, against exact Shapley values and LightGBM's own."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

from evenhand import FairRepair
from evenhand.tabular.reasons import sampled_shares, shares_of_classifier, typical_rows
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, training_config
from tests.passing.helpers import FEATURES, FOUR_FIFTHS, predicted, repaired


def one_column_each(count):
    return {f"x{place}": np.array([place]) for place in range(count)}


def test_an_interaction_is_shared_equally_and_an_unused_feature_gets_nothing():
    matrix = np.random.default_rng(0).normal(size=(20, 4))
    shares = sampled_shares(lambda x: x[:, 0] * x[:, 1] + 3 * x[:, 2], matrix, np.zeros((1, 4)), one_column_each(4))
    half = matrix[:, 0] * matrix[:, 1] / 2
    np.testing.assert_allclose(shares, np.column_stack([half, half, 3 * matrix[:, 2], 0 * half]), atol=1e-12)


def test_a_tree_ensembles_main_reason_is_lightgbms_own():
    loans = make_loans(4000)
    X, blocks = loans[FEATURES[:4]].to_numpy(float), one_column_each(4)
    model = LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1, n_jobs=1).fit(X, loans.approved == "yes")
    decision = model.predict(X)
    ours = shares_of_classifier(model, X, decision, X.mean(axis=0), typical_rows(X, blocks), blocks).to_numpy()
    theirs = model.predict(X, pred_contrib=True)[:, :-1] * np.where(decision, 1, -1)[:, None]
    assert (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean() > 0.9
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.98


def extremes(rows):
    """Two applicants whom one feature each condemns."""
    usual = rows.iloc[[0, 0]].assign(income=45_000, debt_ratio=0.3, credit_years=12, late_payments=0)
    return usual.assign(income=[22_000, 45_000], debt_ratio=[0.3, 0.62]).reset_index(drop=True)


EXPECTED = ["income = 22000", "debt_ratio = 0.62"]


@pytest.mark.parametrize("model", ["boosting", "sklearn.ensemble.RandomForestClassifier"])
def test_any_stored_model_names_the_cause_whatever_else_the_file_holds(model, tmp_path):
    config = training_config(tmp_path, model={"class": model, "params": {"max_depth": 5}})
    make_loans(6000).to_csv(tmp_path / "loans.csv", index=False)
    assert evenhand("train", "--config", config, "--out", tmp_path / "model") == 0
    rows = extremes(make_loans(5))
    alone = predicted(tmp_path / "model", rows, tmp_path, "--reasons", 3)
    assert (alone.y_pred.tolist(), alone.reason_1.tolist()) == ([0, 0], EXPECTED)
    among = predicted(tmp_path / "model", pd.concat([rows, make_loans(50)]), tmp_path, "--reasons", 3)
    pd.testing.assert_frame_equal(*(one.filter(like="reason")[:2].astype("string") for one in (alone, among)))


def test_a_repair_names_the_features_behind_the_score(own_model, scored, tmp_path):
    rows = extremes(scored)
    rows["y_score"] = own_model.predict_proba(rows[FEATURES])[:, 1]
    repaired(scored, tmp_path)
    assert predicted(tmp_path / "out", rows, tmp_path, "--reasons", 1).reason_1.tolist() == EXPECTED
    fair = FairRepair(own_model, require=FOUR_FIFTHS).fit(
        scored[FEATURES], scored.approved, sensitive_features=scored.sex
    )
    assert fair.reasons(rows[FEATURES], 1).reason_1.tolist() == EXPECTED


def test_a_score_that_the_features_do_not_explain_is_itself_the_reason(scored, tmp_path, capsys):
    repaired(scored, tmp_path, "--features", "occupation", "district")
    decided = predicted(tmp_path / "out", scored.nsmallest(5, "y_score"), tmp_path, "--reasons", 1)
    assert decided.reason_1.str.startswith("y_score = ").all()
    assert "the score stands as one reason" in capsys.readouterr().err
