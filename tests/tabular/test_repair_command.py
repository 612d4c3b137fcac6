"""`evenhand repair`, and `predict` on what it stores."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from evenhand import load_model
from evenhand.core.model_store import load_pipeline
from tests.helpers import evenhand
from tests.mitigate.helpers import FEATURES, ROOMY, predicted, ratio, repaired, without_a_proxy


@pytest.mark.parametrize(
    "options", [(), ("--use-attribute",), ("--approval-rate", 0.3), ("--top-k", 4800), ("--threshold", 0.3)], ids=str
)
def test_it_passes_and_predict_and_eval_give_what_was_judged(options, scored, tmp_path):
    status, report, preds = repaired(scored, tmp_path, *options, *ROOMY)
    assert (status, report["verdict"], len(preds)) == (0, "pass", 6000)
    assert ratio(preds.original_y_score >= 0.5, preds.sex) < 0.7
    assert report["requirements"][0]["checks"][0]["value"] == pytest.approx(ratio(preds.y_pred, preds.sex))
    assert preds.y_score.mean() == pytest.approx(preds.y_true.mean(), abs=0.02)
    assert ("proxy" in report["repair"]["statement"]) != ("--use-attribute" in options)

    needed = [*FEATURES, "ethnicity", "y_score", *(["sex"] if "--use-attribute" in options else [])]
    new = scored.iloc[preds.row][needed]
    again = predicted(tmp_path / "out", new, tmp_path)
    assert again.y_pred.tolist() == preds.y_pred.tolist() == load_model(tmp_path / "out").predict(new).tolist()
    np.testing.assert_allclose(again[["y_score", "original_y_score"]], preds[["y_score", "original_y_score"]])
    judging = "--sensitive", "sex", "--favourable", 1, "--require", "impact_ratio>=0.8"
    assert evenhand("eval", "--pred", tmp_path / "out/preds.csv", *judging) == 0


def test_with_the_attribute_it_is_as_accurate_as_the_best_pair_of_thresholds(scored, tmp_path):
    _, _, preds = repaired(scored, tmp_path, "--use-attribute", "--approval-rate", 0.4)
    rates = preds.groupby("sex").y_pred.transform("mean")
    best = preds.groupby("sex").original_y_score.rank(ascending=False, pct=True) <= rates
    assert (best != preds.y_pred).mean() < 0.001
    assert preds.y_pred.mean() == pytest.approx(0.4, abs=0.001)


def test_held_out_rows_choose_only_its_strength(scored, tmp_path):
    def whole_correction(rows):
        _, report, preds = repaired(rows, tmp_path)
        correction = load_pipeline(tmp_path / "out")["classify"].repair.correction
        guesses = [model.coef_ for model in correction.guesser.models]
        return preds, np.append(correction.weights / report["repair"]["path"]["strength"], guesses)

    preds, first = whole_correction(scored)
    changed = scored.copy()
    changed.loc[preds.row, ["y_score", "income"]] = changed.loc[preds.row[::-1], ["y_score", "income"]].to_numpy()
    np.testing.assert_allclose(first, whole_correction(changed.astype({"income": int}))[1])


def test_a_rule_on_error_rates(scored, tmp_path):
    _, _, preds = repaired(scored, tmp_path, *ROOMY, rule="equalised_odds=0.06")
    before, after = (
        equalized_odds_difference(preds.y_true, decided, sensitive_features=preds.sex)
        for decided in (preds.original_y_score >= 0.5, preds.y_pred)
    )
    assert after < 0.05 < before


def test_points_and_a_harmful_label_give_the_same_people_the_loan(scored, tmp_path):
    repaired(scored, tmp_path, "--approval-rate", 0.4)
    is_approved = predicted(tmp_path / "out", scored, tmp_path).y_pred == 1
    risk = scored.assign(y_score=300 - 40 * special.logit(scored.y_score))
    repaired(risk, tmp_path, "--approval-rate", 0.4, "--positive", "no", "--favourable", 0)
    is_spared = predicted(tmp_path / "out", risk, tmp_path).y_pred == 0
    assert (is_approved == is_spared).mean() > 0.97
    assert is_spared.mean() == pytest.approx(0.4, abs=0.02)


def test_the_tables_own_decisions_show_the_threshold(scored, tmp_path):
    _, report, _ = repaired(scored.assign(y_pred=1 * (scored.y_score > 0.7)), tmp_path)
    assert json.loads((tmp_path / "out/model.json").read_text())["threshold"] == pytest.approx(0.7, abs=0.001)
    assert report["repair"]["effects"]["before"]["approval_rate"] == pytest.approx(
        (scored.y_score > 0.7).mean(), abs=0.02
    )


def test_weights_people_and_strata_are_heeded(scored, tmp_path):
    is_heavy = (scored.sex == "Female") & (scored.income < 45_000)
    rows = scored.assign(w=1 + is_heavy, customer=np.arange(len(scored)) // 2, branch=np.arange(len(scored)) // 2 % 2)
    _, report, preds = repaired(rows, tmp_path, "--weight", "w", "--person", "customer", "--within", "branch", *ROOMY)
    assert set(preds.customer.value_counts()) == {2}
    assert not {"w", "customer"} & set(report["repair"]["features"])
    assert min(ratio(one.y_pred, one.sex, one.weight) for _, one in preds.groupby("branch")) > 0.83


def test_rows_without_a_label_are_left_out_only_when_asked(scored, tmp_path):
    rows = scored.assign(approved=scored.approved.mask(scored.index % 10 == 0))
    assert repaired(rows, tmp_path, rule="tpr=0.08")[0] == 2
    _, report, preds = repaired(rows, tmp_path, "--drop-incomplete", rule="tpr=0.08")
    assert report["rows"] == preds.y_true.count() < len(preds)


def test_three_classes(scored, tmp_path):
    grade = np.where(scored.approved == "no", "deny", np.where(scored.income > 50_000, "prime", "standard"))
    X = scale(pd.get_dummies(scored[FEATURES]))
    model = LogisticRegression(C=0.01).fit(X[:3000], grade[:3000])
    rows = scored[[*FEATURES, "sex"]].assign(grade=grade)
    rows[[f"y_score_{name}" for name in model.classes_]] = model.predict_proba(X)
    status, report, preds = repaired(rows := rows[3000:], tmp_path, *ROOMY, rule="selection_rate=0.08", label="grade")
    assert (status, report["repair"]["outcome"]) == (0, "repaired")
    assert np.ptp(pd.crosstab(preds.sex, preds.y_pred, normalize="index").to_numpy(), axis=0).max() < 0.06
    assert predicted(tmp_path / "out", rows.iloc[preds.row], tmp_path).y_pred.tolist() == preds.y_pred.tolist()


def test_a_model_that_passes_is_left_as_it_is(scored, tmp_path):
    status, report, preds = repaired(scored, tmp_path, rule="impact_ratio>=0.4")
    assert (status, report["repair"]["outcome"], report["repair"]["statement"]) == (0, "already_met", None)
    assert preds.y_score.tolist() == preds.original_y_score.tolist()


def test_undoing_the_model_is_no_pass_but_the_attribute_gives_one(tmp_path, capsys):
    rows = without_a_proxy(12_000)
    status, report, _ = repaired(rows, tmp_path, "--approval-rate", 0.5, *ROOMY)
    assert (status != 0, report["repair"]["outcome"], report["repair"]["obstacle"]) == (True, "closest", "no_signal")
    capsys.readouterr()
    predicted(tmp_path / "out", rows[:5], tmp_path)
    assert "of the skill that it had" in capsys.readouterr().err
    assert repaired(rows, tmp_path, "--approval-rate", 0.5, "--use-attribute", *ROOMY)[0] == 0


def test_costs_cut_the_true_probability_even_where_the_scores_are_off(scored, tmp_path):
    inflated = scored.assign(y_score=special.expit(special.logit(scored.y_score) + 1.2))
    costs = ("--costs", "false_positive=3", "false_negative=1")
    _, report, preds = repaired(inflated, tmp_path, *costs, rule="impact_ratio>=0.2")
    assert report["repair"]["outcome"] == "already_met"
    assert (preds.y_pred == (scored.y_score[preds.row] >= 0.75).to_numpy()).mean() > 0.96


def test_a_rule_that_no_model_can_move_changes_nothing(scored, tmp_path):
    status, report, preds = repaired(scored, tmp_path, rule="base_rate=0.05")
    assert (status, report["repair"]["obstacle"]) == (1, "no_signal")
    assert preds.y_score.tolist() == preds.original_y_score.tolist()


def test_copies_of_the_attribute_and_of_the_label_are_pointed_out(scored, tmp_path):
    copied = scored.assign(title=scored.sex.str[0], booked=scored.approved)
    _, report, _ = repaired(copied, tmp_path, "--features", *FEATURES, "title", "booked")
    assert all(part in " ".join(report["notes"]) for part in ("'title' gives 'sex' away", "'booked' may leak"))
    assert "no different from using it" in report["repair"]["statement"]


def test_the_other_obstacles_are_named(scored, tmp_path):
    assert repaired(scored[:300], tmp_path)[1]["repair"]["obstacle"] == "too_few_rows"
    assert repaired(scored, tmp_path, "--max-loss", 0.001)[1]["repair"]["obstacle"] == "too_costly"


def test_a_poorly_guessed_group_is_stored_with_trees_and_loads_without_trust(scored, tmp_path):
    rng = np.random.default_rng(0)
    is_typical = (scored.sex == "Female") == (rng.random(len(scored)) < 0.85)
    rows = scored.drop(columns="occupation").assign(spread=rng.normal(0, np.where(is_typical, 4, 0.5)))
    _, report, preds = repaired(rows, tmp_path)
    assert report["repair"]["guessing_auc"] > 0.78
    assert predicted(tmp_path / "out", rows.iloc[preds.row], tmp_path).y_pred.tolist() == preds.y_pred.tolist()


def test_a_new_group_gets_the_average_and_repaired_scores_are_not_repaired_again(scored, tmp_path, capsys):
    repaired(scored, tmp_path, "--use-attribute")
    decided = predicted(tmp_path / "out", scored.iloc[[0, 0, 0]].assign(sex=["MALE", "other", "female"]), tmp_path)
    assert decided.y_score.is_monotonic_increasing
    assert "never saw" in capsys.readouterr().err
    again = ("--model", tmp_path / "out", "--csv", tmp_path / "decided.csv", "--out", tmp_path / "twice.csv")
    assert (evenhand("predict", *again), "repaired already" in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda rows: rows.drop(columns="y_score"), (), "a repair works on scores"),
        (lambda rows: rows.assign(y_score=rows.y_score.mask(rows.index == 3)), (), "every row's score"),
        (lambda rows: rows.assign(y_score=1 - rows.y_score), (), "no higher for the positive label"),
        (lambda rows: rows.assign(y_score=100 * rows.y_score), (), "--threshold"),
        (lambda rows: rows.assign(y_pred=rows.index % 2), (), "no threshold on the scores"),
        (lambda rows: rows[["sex", "approved", "y_score"]], (), "has no features"),
        (lambda rows: rows, ("--features", "income", "sex"), "--use-attribute"),
        (lambda rows: rows.assign(sex=rows.index % 41).astype({"sex": str}), (), "41 slices"),
        (lambda rows: rows.assign(original_y_score=0.5), (), "repaired already"),
        (lambda rows: rows[:20], (), "at least 30 rows"),
    ],
)
def test_bad_input_is_refused_by_its_cause(change, options, cause, scored, tmp_path, capsys):
    assert repaired(change(scored[:2000]), tmp_path, *options)[0] == 2
    assert (cause in capsys.readouterr().err, (tmp_path / "out/model.json").exists()) == (True, False)


def test_by_date_the_newest_rows_judge_and_people_stay_whole(scored, tmp_path):
    days = np.random.default_rng(0).integers(0, 100, len(scored))
    person = np.where(scored.index < 400, scored.index // 2, scored.index)
    rows = scored.assign(day=(pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).strftime("%d %b %Y"), who=person)
    _, report, preds = repaired(rows, tmp_path, "--date", "day", "--person", "who", "--held-out", 0.3)
    last = pd.Series(days).groupby(person).transform("max")
    start = last[preds.row].min()
    assert preds.row.tolist() == np.flatnonzero(last >= start).tolist()
    assert abs(start - 70) <= 1
    assert "day" not in report["repair"]["features"]
    assert any(note.startswith("held out by 'day'") for note in report["notes"])


def test_one_date_cannot_hold_rows_out(scored, tmp_path, capsys):
    scored.assign(day="2024-01-01").to_csv(tmp_path / "rows.csv", index=False)
    options = "--label", "approved", "--sensitive", "sex", "--require", "impact_ratio>=0.8", "--date", "day"
    assert evenhand("repair", "--pred", tmp_path / "rows.csv", *options, "--out", tmp_path / "out") == 2
    assert "too many rows have one date" in capsys.readouterr().err
