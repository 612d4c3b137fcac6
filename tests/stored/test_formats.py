"""What users stored must open in every later release. Add a folder for a new format; never change an old one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand import load_model, load_policy, load_report
from evenhand.core import config
from evenhand.core.params import Params
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.recommend.dataset import OfferSpec, prepare
from evenhand.recommend.feedback.answers import read_answers
from evenhand.recommend.settings import RecommendParams
from evenhand.report.migrate import load_results
from evenhand.report.publish import publish_folder
from evenhand.tabular.settings import TabularParams
from evenhand.text.scores import Scores, read_record
from evenhand.text.settings import TextConfig
from evenhand.text.workflow import load_trained
from tests.helpers import ROOT, evenhand

FORMATS = sorted(Path(__file__).parent.glob("format*"))
pytestmark = pytest.mark.parametrize("folder", FORMATS, ids=lambda path: path.name)


def test_a_model_gives_the_same_scores(folder):
    rows = pd.read_csv(folder / "loans.csv")
    np.testing.assert_allclose(load_model(folder / "model").predict_proba(rows)[:, 1], rows.expected)


def test_a_policy_gives_the_same_chances(folder):
    rows, policy = pd.read_csv(folder / "offers.csv"), load_policy(folder / "policy")
    np.testing.assert_allclose(policy.chances(rows), rows[policy.actions], atol=1e-5)


def test_a_report_still_makes_a_page(folder):
    assert "30.0% against 60.0%" in load_report(folder / "report.json").to_html()


def test_parameters_are_still_understood(folder):
    params = config.load(Params, folder / "params.yaml")
    assert TabularParams(**params.tabular).reweigh.fairness_weight == 0.25
    assert RecommendParams(**params.recommend).feedback.kl_weight == 0.15


def test_a_sheet_still_matches_its_data(folder):
    demo = ROOT / "data/demo_offers"
    dataset = prepare(load_spec(OfferSpec, demo), demo, SplitSettings(), 0)
    assert read_answers([folder / "sheet.csv"], dataset).counts["used"] == 3


def test_a_text_model_gives_the_same_chances_and_keeps_its_records(folder):
    rows = pd.read_csv(folder / "texts.csv")
    classifier = load_trained(config.load(TextConfig, folder / "text.yaml").model, folder / "text_model")
    np.testing.assert_allclose(classifier.chances(rows.text)[:, 1], rows.expected, atol=1e-5)
    assert (read_record(folder / "text_model")["outcome"], Scores.load(folder / "text_model").classes) == (
        "debiased",
        classifier.classes,
    )


def test_a_simulations_configuration_still_runs_and_its_results_still_make_a_page(folder, tmp_path):
    assert evenhand("simulate", "--config", folder / "simulation.yaml", "--out", tmp_path) == 0
    stored, found = (
        json.loads((place / "summary.json").read_text())["metrics"]["sick_days"] for place in (folder, tmp_path)
    )
    assert found["mean"] == pytest.approx(stored["mean"], abs=6 * stored["se"])
    publish_folder(load_results(folder / "simulation_results.json"), tmp_path)
    assert f"{stored['mean']:.1f}" in (tmp_path / "report.html").read_text()


def test_predict_takes_a_stored_model(folder, tmp_path):
    assert (
        evenhand(
            "predict",
            "--model",
            folder / "model",
            "--csv",
            folder / "loans.csv",
            "--out",
            tmp_path / "o.csv",
            "--reasons",
            1,
        )
        == 0
    )
    rows = pd.read_csv(tmp_path / "o.csv")
    np.testing.assert_allclose(rows.y_score, rows.expected)
