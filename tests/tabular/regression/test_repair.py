"""`evenhand repair --task regression`, against simulated pay whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import r2_score

from evenhand import load_model
from tests.helpers import evenhand
from tests.partitions import audited
from tests.tabular.regression.pay import by_sex, distance, pay

FRESH = pay(60_000, seed=99)
pytestmark = pytest.mark.filterwarnings("ignore:.*training range")


def repaired(folder, rows, rule, *options):
    rows.to_csv(folder / "scores.csv", index=False)
    asked = ["--task", "regression", "--sensitive", "sex", "--favourable", "high", "--require", rule, *options]
    status = evenhand("repair", "--pred", folder / "scores.csv", *asked, "--out", folder / "out")
    return status, json.loads((folder / "out/report.json").read_text()) if status != 2 else None


@pytest.mark.parametrize("told", [[], ["--use-attribute"]], ids=["blind", "told"])
@pytest.mark.parametrize(
    ("rule", "excess"),
    [
        ("mean_prediction=1500", lambda amounts: np.ptp(by_sex(amounts, FRESH).mean()) / 1500),
        ("mean_prediction_ratio>=0.97", lambda amounts: (1 - np.divide(*by_sex(amounts, FRESH).mean())) / 0.03),
        ("median_prediction=1500", lambda amounts: np.ptp(by_sex(amounts, FRESH).median()) / 1500),
        ("distribution_gap=0.1", lambda amounts: distance(amounts, FRESH) / 0.1),
    ],
    ids=["mean", "ratio", "median", "distribution"],
)
def test_a_pass_holds_on_fresh_rows_and_uses_most_of_the_limit(tmp_path, rule, excess, told):
    status, report = repaired(tmp_path, pay(16_000), rule, *told)
    assert (status, report["repair"]["outcome"]) == (0, "repaired")
    assert excess(FRESH.y_score) > 1.8
    assert 0.45 < excess(load_model(tmp_path / "out").predict(FRESH)) <= 1
    (check,) = report["requirements"][0]["checks"]
    assert check["low" if "ratio" in rule else "high"] == report["requirements"][0]["bound"]


def test_a_told_shift_of_means_costs_what_theory_says(tmp_path):
    repaired(tmp_path, pay(16_000), "mean_prediction=1500", "--use-attribute")
    amounts = load_model(tmp_path / "out").predict(FRESH)
    closed = np.ptp(by_sex(FRESH.y_score, FRESH).mean()) - np.ptp(by_sex(amounts, FRESH).mean())
    assert np.mean((amounts - FRESH.y_score) ** 2) == pytest.approx(0.4 * 0.6 * closed**2, rel=0.02)


def test_distributions_that_differ_only_in_spread_are_matched_for_less_than_a_blend_costs(tmp_path):
    rows, fresh = pay(16_000, spread=1.5), pay(60_000, seed=99, spread=1.5)
    assert repaired(tmp_path, rows, "distribution_gap=0.1", "--use-attribute")[0] == 0
    amounts = load_model(tmp_path / "out").predict(fresh)
    assert distance(amounts, fresh) <= 0.1 < 0.15 < distance(fresh.y_score, fresh)
    # Two normal distributions' barycentre has their mean deviation.
    centred, own = fresh.y_score - 50_000, by_sex(fresh.y_score, fresh).transform("std")
    blends = (50_000 + centred * (1 + part * (own.mean() / own - 1)) for part in np.linspace(0, 1, 41))
    blend = next(one for one in blends if distance(one, fresh) <= distance(amounts, fresh))
    assert r2_score(fresh.y_true, amounts) > r2_score(fresh.y_true, blend)
    for _, group in fresh.assign(amounts=amounts).sort_values("y_score").groupby("sex"):
        assert (np.diff(group.amounts) >= -1e-6).all()


def test_an_error_against_one_group_is_removed_and_the_model_gains(tmp_path):
    rows = pay(8000).pipe(lambda one: one.assign(y_score=one.y_score - 3000 * (one.sex == "F")))
    status, report = repaired(tmp_path, rows, "mean_error=1000", "--use-attribute")
    r2 = report["repair"]["figures"][0]
    assert status == 0
    assert r2["after"] > r2["before"] + 0.01


def test_errors_are_not_evened_out_by_spoiling_the_better_served_group(tmp_path):
    rows = pay(8000)
    rows["y_true"] += np.random.default_rng(1).normal(0, 4000, len(rows)) * (rows.sex == "F")
    status, report = repaired(tmp_path, rows, "mae=600", "--use-attribute")
    assert (status, report["repair"]["statement"]) == (1, None)
    assert "levels_down" in [one["fate"] for one in report["repair"]["alternatives"]]


def test_the_lower_paid_are_not_lowered_to_match_their_pay(tmp_path):
    rows = pay(8000).pipe(lambda one: one.assign(y_true=one.y_true - 3000 * (one.sex == "F")))
    status, report = repaired(tmp_path, rows, "mean_error=500", "--use-attribute")
    preds = pd.read_csv(tmp_path / "out/preds.csv").query("sex == 'F'")
    assert "takes_from_the_least" in [one["fate"] for one in report["repair"]["alternatives"]]
    assert status != 0 or preds.y_score.mean() > preds.original_y_score.mean() - 200


def test_with_no_signal_it_says_so_and_leaves_the_model(tmp_path, capsys):
    rows = pay(8000, proxy=0).assign(job=np.random.default_rng(1).normal(size=8000), skill=lambda one: one.job**2)
    status, report = repaired(tmp_path, rows, "mean_prediction=700")
    assert (status, report["repair"]["obstacle"]) == (1, "no_signal")
    assert "too little signal" in " ".join(capsys.readouterr().out.split())
    preds = pd.read_csv(tmp_path / "out/preds.csv")
    np.testing.assert_array_equal(preds.y_score, preds.original_y_score)


@pytest.mark.parametrize("told", [[], ["--use-attribute"]], ids=["blind", "told"])
def test_predict_export_eval_and_the_memo_agree_with_the_report(tmp_path, told):
    pytest.importorskip("onnxruntime")
    rows, out = pay(12_000), tmp_path / "out"
    assert repaired(tmp_path, rows, "distribution_gap=0.13", *told)[0] == 0
    rows.drop(columns=["y_true", *([] if told else ["sex"])]).to_csv(tmp_path / "new.csv", index=False)
    assert evenhand("predict", "--model", out, "--csv", tmp_path / "new.csv", "--out", tmp_path / "o.csv") == 0
    preds, predicted = pd.read_csv(out / "preds.csv"), pd.read_csv(tmp_path / "o.csv")
    np.testing.assert_allclose(predicted.y_pred[preds.row], preds.y_score)
    np.testing.assert_array_equal(predicted.original_y_score, rows.y_score)
    assert evenhand("export", "--model", out, "--out", tmp_path / "m.onnx") == 0

    predicted.assign(sex=rows.sex).to_csv(tmp_path / "again.csv", index=False)
    again = audited(tmp_path / "again.csv", "--task", "regression", "--sensitive", "sex")
    assert again["repaired"]["uses_attribute"] is bool(told)
    assert evenhand("report", out / "report.json", "--memo", tmp_path / "memo.html") == 0
    memo = " ".join((tmp_path / "memo.html").read_text().split())
    assert all(text in memo for text in ("R² went from", "may be unlawful" if not told else "often unlawful"))


def test_rows_without_a_label_count_and_a_table_may_have_none(tmp_path):
    rows = pay(8000)
    status, report = repaired(
        tmp_path, rows.assign(y_true=rows.y_true.where(rows.index % 10 == 0)), "mean_prediction=1500"
    )
    assert (status, report["rows"]) == (0, pytest.approx(4000, abs=10))
    status, report = repaired(tmp_path, rows.drop(columns="y_true"), "mean_prediction=1500", "--force")
    assert (status, report["repair"]["figures"][0]["before"]) == (0, 1)


def test_estimated_groups_are_aimed_at_without_being_needed_to_predict(tmp_path):
    rows = pay(30_000)
    area = np.random.default_rng(1).normal(size=len(rows)) + 2.5 * (rows.sex == "F")
    odds = 0.4 / 0.6 * norm.pdf(area - 2.5) / norm.pdf(area)
    rows.drop(columns="sex").assign(p_f=odds / (1 + odds), p_m=1 / (1 + odds)).to_csv(tmp_path / "s.csv", index=False)
    asked = [
        "--task",
        "regression",
        "--estimated",
        "sex",
        "F=p_f",
        "M=p_m",
        "--trust-estimates",
        "--favourable",
        "high",
    ]
    out = ["--require", "mean_prediction=1500", "--out", tmp_path / "out"]
    assert evenhand("repair", "--pred", tmp_path / "s.csv", *asked, *out) == 0
    amounts = load_model(tmp_path / "out").predict(FRESH.drop(columns="sex"))
    assert 800 < np.ptp(by_sex(amounts, FRESH).mean()) <= 1500


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda rows: rows.assign(y_score=np.log(rows.y_score)), [], "same scale"),
        (lambda rows: rows.drop(columns="y_score"), [], "--score"),
        (lambda rows: rows.assign(y_score=rows.y_score.mask(rows.index == 5)), [], "every row's prediction"),
        (lambda rows: rows.assign(y_true=rows.y_true.mask(rows.index % 50 == 0, -1)), [], "--missing -1"),
        (
            lambda rows: rows.assign(y_true=-rows.y_true, y_score=-rows.y_score),
            ["--require", "mean_prediction_ratio>=0.9"],
            "not above 0",
        ),
        (lambda rows: rows, ["--costs", "false_positive=1", "false_negative=2"], "predicts a number"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, capsys, change, options, cause):
    assert repaired(tmp_path, change(pay(1000)), "mean_prediction=1500", *options)[0] == 2
    assert cause in " ".join(capsys.readouterr().err.split())


def test_a_failed_audit_proposes_a_repair_that_runs(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pay(8000).to_csv("s.csv", index=False)
    asked = ["--task", "regression", "--sensitive", "sex", "--favourable", "high", "--require", "mean_prediction=1500"]
    assert evenhand("eval", "--pred", "s.csv", *asked) == 1
    lines = capsys.readouterr().out.replace("\\\n", " ").splitlines()
    commands = [line.split()[1:] for line in lines if line.split()[:1] == ["evenhand"]]
    assert [one[0] for one in commands] == ["repair", "init"]
    assert [evenhand(*one) for one in commands] == [0, 0]


def test_people_who_recur_without_a_name_are_not_learned_by_heart(tmp_path):
    def panel(people, each, seed):
        rng, who = np.random.default_rng(seed), np.repeat(np.arange(people), each)
        traits = {"sex": rng.choice(["F", "M"], people), "height": rng.normal(170, 9, people).round(1)}
        rows = pd.DataFrame(traits | {"office": [f"o{one}" for one in rng.integers(300, size=people)]}).iloc[who]
        score = rng.normal(50_000, 7000, len(rows)) - 3000 * (rows.sex == "F")
        return rows.assign(hours=rng.normal(size=len(rows)), y_score=score, y_true=rng.normal(score, 4000))

    status, report = repaired(tmp_path, panel(200, 20, 1), "mean_prediction=1500")
    assert status != 0
    assert "held_out_by_traits" in [one["kind"] for one in report["notices"]]


@pytest.mark.parametrize("each", [1, 40])
def test_nor_are_people_whose_traits_drift(each, tmp_path):
    rng, who = np.random.default_rng(0), np.arange(8000) // each
    traits = rng.normal(size=(8000, 4))[who] + rng.normal(0, 0.02, (8000, 4))
    rows = pd.DataFrame(traits, columns=list("abcd")).assign(sex=rng.choice(["F", "M"], 8000)[who])
    score = rng.normal(50_000, 7000, 8000) - 3000 * (rows.sex == "F")
    status, report = repaired(
        tmp_path, rows.assign(y_score=score, y_true=rng.normal(score, 4000)), "mean_prediction=1500"
    )
    assert status != 0 or each == 1
    assert any("as one person's would" in note for note in report["notes"]) == (each > 1)


def test_no_pass_rests_on_held_out_rows_that_lack_the_huge_amounts(tmp_path):
    rows = pay(8000)
    assert repaired(tmp_path, rows, "mean_prediction=1500", "--use-attribute")[0] == 0
    # The same rows are held out again, since these stay in the top quarter.
    learned_from = rows.drop(index=pd.read_csv(tmp_path / "out/preds.csv").row)
    rows.loc[learned_from.query("sex == 'M'").y_true.nlargest(4).index, ["y_score", "y_true"]] += 1e6
    status, report = repaired(tmp_path, rows, "mean_prediction=1500", "--use-attribute", "--allow-harm", "--force")
    assert status == 3
    assert "extreme amounts" in report["repair"]["warning"]


def test_ties_are_named_as_the_cause(tmp_path):
    rows = pay(6000).pipe(lambda one: one.assign(y_score=one.y_score.round(-4)))
    assert "very same prediction" in repaired(tmp_path, rows, "distribution_gap=0.1")[1]["repair"]["message"]
