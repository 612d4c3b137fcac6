"""What users stored must open in every later release. Add a folder for a new format; never change an old one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand import load_model, load_policy
from evenhand.core import config
from evenhand.core.params import Params
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.recommend.dataset import OfferSpec, prepare
from evenhand.recommend.settings import RecommendParams
from evenhand.recommend.sheets import read_sheets
from evenhand.report.page import audit_page
from evenhand.tabular.settings import TabularParams
from tests.helpers import ROOT

FORMATS = sorted(Path(__file__).parent.glob("format*"))
pytestmark = pytest.mark.parametrize("folder", FORMATS, ids=lambda path: path.name)


def test_a_model_gives_the_same_scores(folder):
    rows = pd.read_csv(folder / "loans.csv")
    np.testing.assert_allclose(load_model(folder / "model").predict_proba(rows)[:, 1], rows.expected)


def test_a_policy_gives_the_same_chances(folder):
    rows, policy = pd.read_csv(folder / "offers.csv"), load_policy(folder / "policy")
    np.testing.assert_allclose(policy.chances(rows), rows[policy.actions], atol=1e-5)


def test_a_report_still_makes_a_page(folder):
    assert "30.0% against 60.0%" in audit_page(json.loads((folder / "report.json").read_text()))


def test_parameters_are_still_understood(folder):
    params = config.load(Params, folder / "params.yaml")
    assert TabularParams(**params.tabular).reweigh.fairness_weight == 0.25
    assert RecommendParams(**params.recommend).feedback.kl_weight == 0.15


def test_a_sheet_still_matches_its_data(folder):
    demo = ROOT / "data/demo_offers"
    dataset = prepare(load_spec(OfferSpec, demo), demo, SplitSettings(), 0)
    assert read_sheets([folder / "sheet.csv"], dataset)[1]["used"] == 3
