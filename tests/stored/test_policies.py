"""Policies of lists, and a planner, as they were first stored. No sample may be made again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand import InputError, load_policy
from evenhand.recommend.feedback.record import read_record
from tests.helpers import evenhand

STORED = Path(__file__).parent


def test_a_policy_of_lists_gives_the_same_chances_and_names(tmp_path):
    folder = STORED / "policy_format2"
    rows, policy = pd.read_csv(folder / "offers.csv"), load_policy(folder)
    np.testing.assert_allclose(policy.chances(rows), rows[policy.actions], atol=1e-4)
    assert evenhand("recommend", "--model", folder, "--csv", folder / "offers.csv", "--out", tmp_path / "o.csv") == 0
    offers = pd.read_csv(tmp_path / "o.csv")
    assert len(offers) == 2 * len(rows)
    assert set(offers.recommendation_name[offers.recommendation == "cashback"]) == {"Cashback card"}


def test_a_planner_plays_as_it_did(tmp_path):
    folder = STORED / "planner_format1"
    assert evenhand("simulate", "--config", folder / "simulation.yaml", "--out", tmp_path) == 0
    stored, found = (json.loads((place / "summary.json").read_text())["agents"] for place in (folder, tmp_path))
    for label, agent in stored.items():
        then, now = (one["metrics"]["discovered"] for one in (agent, found[label]))
        assert now["mean"] == pytest.approx(then["mean"], abs=4 * then["se"])
    assert found["ppo"]["against_fixed"]["difference"]["discovered"]["low"] > 0


def test_a_policy_that_leaves_out_what_people_have_still_does():
    folder = STORED / "policy_format3"
    rows, policy = pd.read_csv(folder / "offers.csv"), load_policy(folder)
    np.testing.assert_allclose(policy.chances(rows), rows[policy.actions], atol=1e-4)
    assert (policy.chances(rows).card == 0).tolist() == rows.had.str.contains("card", na=False).tolist()
    with pytest.raises(InputError, match="has no column 'had'"):
        policy.recommend(rows.drop(columns="had"))


def test_a_record_of_feedback_opens_and_an_old_lean_is_not_taken_for_a_probability():
    old, new = (read_record(STORED / f"feedback_records/format{version}.json") for version in (1, 2))
    (by_gender,) = old["audit"]
    assert (by_gender["differs"], by_gender["difference"]["value"], len(by_gender["raters"])) == (True, None, 8)
    assert new["agreement"]["held_out"] == "raters"
    assert new["raters"]["disagreement"][0]["differs"]
