"""`objective: requirements`, through `rl-train` and FairReweighter."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio, equalized_odds_difference
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from evenhand import FairReweighter, InputError, load_model
from evenhand.tabular.settings import TabularParams
from evenhand.tabular.synthetic import make_loans
from tests.helpers import evenhand, training_config
from tests.mitigate.helpers import FEATURES, FOUR_FIFTHS, predicted, ratio, searched, without_a_proxy


@pytest.fixture(scope="module")
def population():
    return make_loans(60_000, seed=99)


@pytest.mark.parametrize("decision", [{}, {"approval_rate": 0.3}, {"threshold": 0.3}, {"top_k": 1500}])
def test_the_delivered_model_passes_and_truly_meets_the_rule(decision, tmp_path, population):
    status, record, preds = searched(tmp_path, make_loans(15_000), decision=decision, reweigh={"repair": False})
    assert (status, record["outcome"], record["alternatives"][0]["would_pass"]) == (0, "reweighted", False)
    decided = predicted(tmp_path / "out", population[:20_000], tmp_path)
    assert demographic_parity_ratio(decided.y_pred, decided.y_pred, sensitive_features=decided.sex) > 0.85
    assert decided.y_score.mean() == pytest.approx((decided.approved == "yes").mean(), abs=0.015)
    after = record["effects"]["after"]
    assert after["approval_rate"] == pytest.approx(preds.y_pred.mean(), abs=1e-4)
    assert after["bad_among_approved"] == pytest.approx(1 - preds.y_true[preds.y_pred == 1].mean(), abs=1e-4)


def test_a_harmful_decision_is_judged_on_those_who_are_spared(tmp_path):
    loans = make_loans(15_000).assign(approved=lambda frame: frame.approved.map({"yes": "no", "no": "yes"}))
    status, record, preds = searched(tmp_path, loans, data={"favourable": 0}, decision={"approval_rate": 0.3})
    assert (status, record["effects"]["after"]["approval_rate"]) == (0, pytest.approx(0.3, abs=0.001))
    assert ratio(1 - preds.y_pred, preds.sex) > 0.85


def test_several_rules_are_met_at_once(tmp_path):
    rules = ["impact_ratio>=0.7", "equalised_odds=0.12"]
    status, record, preds = searched(tmp_path, make_loans(20_000), rules)
    assert (status, list(record["alternatives"][0]["rules"])) == (0, rules)
    assert ratio(preds.y_pred, preds.sex) > 0.7
    assert equalized_odds_difference(preds.y_true, preds.y_pred, sensitive_features=preds.sex) < 0.12


def test_a_baseline_that_should_pass_is_kept(tmp_path):
    status, record, _ = searched(tmp_path, make_loans(8000), ["impact_ratio>=0.3"])
    assert (status, record["outcome"], record["delivered"], record["curve"]) == (0, "already_met", "baseline", [])


def test_too_few_rows_are_named_before_the_search(tmp_path, capsys):
    status, record, _ = searched(tmp_path, make_loans(800))
    assert (status, record["obstacle"]) == (3, "too_few_rows")
    notes = capsys.readouterr().err
    assert notes.index("A likely pass takes about") < notes.index("episodes")


def test_a_pass_that_costs_more_than_max_loss_is_not_delivered(tmp_path):
    status, record, _ = searched(tmp_path, make_loans(15_000), reweigh={"max_loss": 0.002})
    chosen = next(one for one in record["alternatives"] if one["chosen"])
    assert (status != 0, record["obstacle"]) == (True, "too_costly")
    assert record["alternatives"][0]["accuracy"] - chosen["accuracy"] < 0.015


def test_a_rule_that_is_plainly_broken_is_not_put_down_to_too_few_rows(tmp_path):
    status, record, _ = searched(tmp_path, make_loans(15_000), ["base_rate=0.05"])
    assert (status, record["obstacle"], record["delivered"]) == (1, "no_signal", "baseline")


def test_a_model_without_skill_is_never_delivered(tmp_path):
    status, record, preds = searched(
        tmp_path, without_a_proxy(10_000), decision={"approval_rate": 0.5}, reweigh={"max_loss": None}
    )
    assert (status, record["obstacle"]) == (1, "no_signal")
    assert preds.y_pred[preds.y_true == 1].mean() - preds.y_pred[preds.y_true == 0].mean() > 0.25


def test_a_repair_is_delivered_where_weights_are_not_enough_and_is_called_a_proxy(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("evenhand.mitigate.reweight.policy_gradient._toward_a_pass", lambda problem: [])
    status, record, preds = searched(tmp_path, loans := make_loans(15_000), decision={"approval_rate": 0.3})
    assert (status, record["delivered"]) == (0, "repaired")
    assert "a proxy for the attribute" in capsys.readouterr().err
    again = predicted(tmp_path / "out", loans.iloc[preds.row][FEATURES], tmp_path, "--reasons", 1)
    assert again.y_pred.tolist() == preds.y_pred.tolist() == load_model(tmp_path / "out").predict(again).tolist()
    assert again.reason_1.str.partition(" = ")[0].value_counts().index[0] == "income"
    assert again.y_repaired.tolist() == preds.y_repaired.tolist()
    own = load_model(tmp_path / "out")
    own = pd.Series(own[-1].estimator.decision_function(own[0].transform(again))).rank(ascending=False, pct=True) <= 0.3
    assert ((again.decided_by == "correction") == (own != again.y_pred)).mean() > 0.999


def test_weights_are_preferred_at_about_the_same_cost(tmp_path, monkeypatch):

    monkeypatch.setattr("evenhand.mitigate.select.SAME_COST", 0.03)
    _, record, _ = searched(tmp_path, make_loans(15_000))
    assert any(one.get("infers_groups") and one["would_pass"] for one in record["alternatives"])
    assert record["delivered"] == "reweighted"


def test_weights_with_as_much_room_as_a_repair_count_although_they_missed_their_own_aim(tmp_path, monkeypatch):
    monkeypatch.setattr("evenhand.mitigate.select.SAME_COST", 0.03)
    monkeypatch.setattr("evenhand.mitigate.select.should_pass", lambda one, _: one.proposal.kind == "repaired")
    monkeypatch.setattr("evenhand.mitigate.repair.mitigator.LADDER", (-4.0,))
    assert searched(tmp_path, make_loans(15_000))[1]["delivered"] == "reweighted"


def test_the_test_rows_have_no_say_in_the_choice(tmp_path):
    loans = make_loans(6000).assign(part=["train", "train", "validation", "test"] * 1500)
    _, first, _ = searched(tmp_path, loans, data={"split_column": "part"})
    is_test = loans.part == "test"
    loans.loc[is_test, ["sex", "approved"]] = loans.loc[is_test, ["sex", "approved"]].to_numpy()[::-1]
    _, second, _ = searched(tmp_path, loans, data={"split_column": "part"})
    assert {key for key in first if first[key] != second[key]} == {"effects", "flips"}


def test_survey_weights_are_aimed_at(tmp_path):
    loans = make_loans(20_000)
    loans["w"] = np.where((loans.sex == "Female") & (loans.income < 45_000), 2.0, 1.0)
    _, _, preds = searched(tmp_path, loans, data={"weight": "w"}, reweigh={"max_loss": None})
    assert ratio(preds.y_pred, preds.sex, preds.weight) > 0.8


@pytest.mark.slow
def test_a_large_folder_is_searched_chunk_by_chunk(tmp_path, monkeypatch):
    from evenhand.tabular import commands
    from evenhand.tabular.streaming import sample

    monkeypatch.setattr(sample, "SAMPLE_ROWS", 10_000)
    monkeypatch.setattr(commands, "is_large_folder", lambda *_: True)
    make_loans(30_000).assign(part=np.arange(30_000) % 3).to_parquet(tmp_path / "parts", partition_cols=["part"])
    status, record, preds = searched(tmp_path, make_loans(10), data={"path": "parts"}, decision={"approval_rate": 0.3})
    assert (status, record["training_rows"] > 17_000, len(preds) > 5500) == (0, True, True)
    assert ratio(preds.y_pred, preds.sex) > 0.85


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"reweigh": {"objective": "requirements"}}, "audit.require has no rule"),
        ({"reweigh": {"objective": "requirements", "tolerance": 0.1}}, "state it as a rule"),
        ({"decision": {"costs": {"false_positive": 0, "false_negative": 1}}}, "false_positive"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, cause, tmp_path, capsys):
    assert evenhand("rl-train", "--config", training_config(tmp_path, **settings), "--out", tmp_path / "out") == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), HistGradientBoostingClassifier(max_iter=30, max_depth=3)],
    ids=["linear", "trees"],
)
def test_the_estimator_meets_its_rule_at_its_approval_rate(estimator, population):
    X, y, sex = scale(pd.get_dummies(population[FEATURES])), population.approved, population.sex
    model = FairReweighter(estimator, require=FOUR_FIFTHS, approval_rate=0.3, favourable=1, episodes=20, margin=3)
    model.fit(X[:12_000], y[:12_000], sensitive_features=sex[:12_000])
    is_approved = model.predict(X[12_000:]) == "yes"
    assert (model.outcome_, is_approved.mean()) == ("reweighted", pytest.approx(0.3, abs=0.03))
    assert ratio(is_approved, sex[12_000:]) > 0.85
    assert model.learning_curve_.reward.max() > model.learning_curve_.reward[0] + 0.01


def test_the_estimator_refuses_rules_with_another_objective(population):
    model = FairReweighter(LogisticRegression(), require=FOUR_FIFTHS, objective="bpsn_auc")
    with pytest.raises(InputError, match="go together"):
        model.fit(population[["income"]], population.approved, sensitive_features=population.sex)


@pytest.mark.parametrize(
    ("reweigh", "rules", "objective", "margin"),
    [
        ({}, [FOUR_FIFTHS], "requirements", 2),
        ({"margin": 3, "episodes": 5}, [FOUR_FIFTHS], "requirements", 3),
        ({"objective": "bpsn_auc"}, [FOUR_FIFTHS], "bpsn_auc", 1),
        ({"objective": "equalized_odds"}, [FOUR_FIFTHS], "equalised_odds", 1),
        ({"tolerance": 0.1}, [FOUR_FIFTHS], "bpsn_auc", 1),
        ({}, [], "bpsn_auc", 1),
    ],
)
def test_a_requirement_is_the_aim_unless_another_is_named(reweigh, rules, objective, margin):
    settings = TabularParams(dataset="loans", reweigh=reweigh, audit={"require": rules})
    assert (settings.reweigh.objective, settings.reweigh.margin) == (objective, margin)


def test_rl_train_passes_a_requirement_with_no_objective_given(tmp_path):
    data, audit = {"sensitive": ["sex"], "favourable": 1}, {"require": [FOUR_FIFTHS]}
    config = training_config(tmp_path, data, audit=audit, reweigh={"margin": 3})
    make_loans(15_000).drop(columns="ethnicity").to_csv(tmp_path / "loans.csv", index=False)
    assert evenhand("rl-train", "--config", config, "--out", tmp_path / "out", "--episodes", 20) == 0
    assert json.loads((tmp_path / "out/search.json").read_text())["settings"]["objective"] == "requirements"
    preds = pd.read_csv(tmp_path / "out/preds.csv")
    assert ratio(preds.y_pred, preds.sex) >= 0.8
