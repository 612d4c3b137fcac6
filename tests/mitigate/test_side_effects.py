"""A fairer model must not buy its gap with approvals or with its probabilities."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from evenhand.mitigate.classification.figures import measure_effects
from evenhand.mitigate.classification.objectives import ClassifierObjective
from evenhand.mitigate.classification.rescaling import fit_rescaling
from tests.helpers import evenhand, training_config

CREDIT = Path(os.environ.get("EVENHAND_DATA", "absent")).resolve() / "credit/credit-card-clients.csv"


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-0.8, 0.8), st.floats(0.5, 2), st.sampled_from([None, 0.25, 0.5]), st.booleans())
def test_rescaling_restores_the_mean_and_changes_no_rank_or_decision(seed, shift, slope, threshold, straight):
    rng = np.random.default_rng(seed)
    logits, weight = rng.normal(-0.7, 1.5, 2000), rng.uniform(0.5, 2, 2000)
    label, chance = rng.random(2000) < special.expit(logits), special.expit(shift + slope * logits)
    rescaling = fit_rescaling(chance, label, weight, threshold, prefer_straight=straight)
    rescaled = chance if rescaling is None else rescaling.apply(chance)
    assert abs(np.average(rescaled - label, weights=weight)) <= 0.003
    assert (np.diff(rescaled[chance.argsort()]) >= 0).all()
    assert threshold is None or ((rescaled >= threshold) == (chance >= threshold)).all()


def test_effects_are_what_a_count_by_hand_gives():
    label, decision = np.array([1, 1, 0, 0], bool), np.array([1, 0, 1, 0])
    score, weight = np.array([0.85, 0.15, 0.85, 0.15]), np.array([1.0, 1, 2, 4])
    found = measure_effects(
        label, score, decision, weight, 0, ClassifierObjective("demographic_parity", threshold=0.25)
    )
    assert found == pytest.approx(
        {
            "approval_rate": 5 / 8,
            "bad_among_approved": 1 / 5,
            "real_rate": 2 / 8,
            "mean_score": (3 * 0.85 + 5 * 0.15) / 8,
            "calibration_error": (abs(3 * 0.85 - 1) + abs(5 * 0.15 - 1)) / 8,
            # A false positive costs 0.5, and a false negative 1.5.
            "cost_weighted_accuracy": 1 - (2 * 0.5 + 1.5) / 8,
        },
        abs=1e-4,
    )


def trained(config):
    evenhand("rl-train", "--config", config, "--out", config.parent / "out")
    return json.loads((config.parent / "out/search.json").read_text())


def test_costs_set_the_threshold_and_give_the_same_model_as_it(tmp_path):
    aim = {"objective": "demographic_parity", "fairness_weight": 1, "episodes": 15}
    by_costs = trained(
        training_config(tmp_path, reweigh=aim, decision={"costs": {"false_positive": 3, "false_negative": 1}})
    )
    by_threshold = trained(training_config(tmp_path, reweigh=aim, decision={"threshold": 0.75}))
    assert by_costs == by_threshold
    assert by_costs["performance"] == "cost_weighted_accuracy"
    before, after = by_costs["effects"].values()
    assert after["approval_rate"] == pytest.approx(before["approval_rate"], abs=0.1)


@pytest.mark.slow
@pytest.mark.skipif(not CREDIT.exists(), reason="needs the credit data in $EVENHAND_DATA")
@pytest.mark.parametrize("objective", ["requirements", "demographic_parity"])
def test_a_low_threshold_on_the_credit_data_keeps_approvals_and_probabilities(objective, tmp_path):
    data = {"path": str(CREDIT), "label": "default payment", "favourable": 0, "sensitive": ["SEX", "AGE"], "drop": []}
    config = training_config(
        tmp_path,
        data | {"bins": {"AGE": [26]}},
        decision={"threshold": 0.225},
        audit={"require": ["impact_ratio>=0.8"]},
        reweigh={"objective": objective},
    )
    record, preds = trained(config), pd.read_csv(tmp_path / "out/preds.csv")
    assert record["delivered"] != "baseline"
    assert preds.y_score.mean() == pytest.approx(preds.y_true.mean(), abs=0.01)
    assert 1 - preds.y_pred.mean() < 0.84
    before, after = record["effects"].values()
    assert after["cost_weighted_accuracy"] > before["cost_weighted_accuracy"] - 0.015
