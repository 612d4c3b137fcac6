import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.reweighting import search_on, trainer_for
from benchmarks.reweighting import tested as figures_on
from evenhand import load_model
from evenhand.mitigate.classification.peers import peer_records
from evenhand.mitigate.reweight import agent
from evenhand.tabular import commands
from evenhand.tabular.synthetic import make_loans
from tests.helpers import ROOT, evenhand, gap_of, training_config

pytestmark = pytest.mark.slow


def test_the_demo_file_is_what_its_generator_makes():
    pd.testing.assert_frame_equal(pd.read_csv(ROOT / "data/demo_loans/loans.csv"), make_loans())


def test_the_stored_model_gives_the_predictions_without_sensitive_columns(tmp_path):
    commands.train(training_config(tmp_path), tmp_path / "out", reweigh=True, episodes=5)
    loans, preds = pd.read_csv(tmp_path / "loans.csv"), pd.read_csv(tmp_path / "out/preds.csv")
    rows = loans.iloc[preds.row]
    assert list(preds) == ["row", "y_true", "y_score", "y_pred", "sex", "ethnicity"]
    assert (preds.y_true == (rows.approved == "yes").to_numpy()).all()
    scores = load_model(tmp_path / "out").predict_proba(rows.drop(columns=["sex", "ethnicity", "approved"]))[:, 1]
    np.testing.assert_allclose(scores, preds.y_score)
    assert roc_auc_score(preds.y_true, preds.y_score) > 0.75


def test_test_rows_change_nothing_that_is_learned(tmp_path):
    config = training_config(tmp_path)
    commands.train(config, tmp_path / "first", reweigh=True, episodes=5)
    loans = pd.read_csv(tmp_path / "loans.csv")
    loans.loc[pd.read_csv(tmp_path / "first/preds.csv").row, ["income", "district"]] = [10**7, "moon"]
    loans.to_csv(tmp_path / "loans.csv", index=False)
    commands.train(config, tmp_path / "second", reweigh=True, episodes=5)
    for name in ("model.skops", "weights.csv"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    first, second = (json.loads((tmp_path / run / "search.json").read_text()) for run in ("first", "second"))
    assert {key for key in first if first[key] != second[key]} == {"effects", "flips"}


@pytest.mark.parametrize("model", ["linear_model.LogisticRegression", "naive_bayes.GaussianNB"])
def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, monkeypatch, capsys, model):
    config = training_config(
        tmp_path, model={"class": f"sklearn.{model}"}, reweigh={"episodes": 6, "refit_episodes": 3}
    )
    commands.train(config, tmp_path / "whole", reweigh=True)
    ranks, allowed = agent._centred_ranks, iter(range(4 if "Logistic" in model else 7))

    def interrupt(rewards):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return ranks(rewards)

    with monkeypatch.context() as patch:
        patch.setattr(agent, "_centred_ranks", interrupt)
        with pytest.raises(KeyboardInterrupt):
            commands.train(config, tmp_path / "resumed", reweigh=True)
    assert not (tmp_path / "resumed").exists()
    with (tmp_path / "resumed.checkpoint").open("a") as file:
        file.write("[[0.8, 0.")
    commands.train(config, tmp_path / "resumed", reweigh=True)
    assert "resuming" in capsys.readouterr().err
    for path in (tmp_path / "whole").iterdir():
        assert path.read_bytes() == (tmp_path / "resumed" / path.name).read_bytes()
    assert not list(tmp_path.glob("*.checkpoint")) + list(tmp_path.glob(".*partial"))


def test_a_tolerance_is_judged_on_the_test_rows(tmp_path):
    config = training_config(tmp_path, reweigh={"objective": "equal_opportunity", "tolerance": 0.3, "episodes": 3})
    audit = commands.train(config, tmp_path / "out", reweigh=True).audit
    assert [one["rule"] for one in audit["requirements"]] == ["equal_opportunity=0.3"]
    assert json.loads((tmp_path / "out/search.json").read_text())["alternatives"][0]["gap_error"] > 0


def test_peers_are_measured_and_marked():
    found = search_on(trainer_for("demo_loans", 0, objective="demographic_parity", episodes=1))
    baseline = found.tried[0]
    records = list(peer_records(found.problem.fitter, found.problem.objective, found.validation, baseline))
    assert [one["method"] for one in records if one["uses_attribute"]] == ["ThresholdOptimizer"]
    assert all(one["gap"] == pytest.approx(one["demographic_parity"]) for one in records)
    assert max(one["gap"] for one in records) < baseline.gap / 2


def test_adult_meets_its_target(real_data):
    before, after = [], []
    for seed in range(5):
        trainer = trainer_for("adult", seed)
        found = search_on(trainer)
        choice = found.choice
        assert choice.curve[-1]["reward"] > choice.curve[0]["reward"]
        before.append(figures_on(found.tried[0].proposal.model, trainer.part("test")))
        after.append(figures_on(found.chosen.model, trainer.part("test")))
    assert (len(trainer.dataset), len(trainer.rows.slice_names)) == (48_842, 6)
    before, after = pd.DataFrame(before).mean(), pd.DataFrame(after).mean()
    assert before.bpsn_range > 0.12
    assert after.bpsn_range <= 0.055
    assert before.auc - after.auc <= 0.013


def test_compas_keeps_its_baseline(real_data):
    trainer = trainer_for("compas", 0)
    choice = search_on(trainer).choice
    assert len(trainer.dataset) == 6172
    assert (choice.outcome, choice.chosen.method) == ("no_help", "baseline")


def test_a_fall_in_the_range_on_1600_test_rows_is_more_than_chance(tmp_path):
    config = training_config(tmp_path)
    make_loans(8000).to_csv(tmp_path / "loans.csv", index=False)
    for command, out in (("train", "before"), ("rl-train", "after")):
        assert evenhand(command, "--config", config, "--out", tmp_path / out) == 0
    files = ("--pred", tmp_path / "after/preds.csv", "--against", tmp_path / "before/preds.csv")
    assert evenhand("eval", *files, "--sensitive", "sex", "--report", tmp_path / "report.json") == 0
    change = gap_of(json.loads((tmp_path / "report.json").read_text())["changes"], "bpsn_auc", "sex")
    assert change["range"]["high"] < 0
