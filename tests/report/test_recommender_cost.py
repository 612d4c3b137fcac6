"""What the recommender's brief says that parity costs, on stored results whose values are set by the test."""

import zipfile
from pathlib import Path

import pytest

from evenhand.core.results import TrackResults
from evenhand.fairness.results import figure
from evenhand.recommend.settings import RecommendParams
from evenhand.report.section import section_of


@pytest.fixture
def results(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored/project_format1.zip") as project:
        return TrackResults.load(Path(project.extract("plots/recommend/results.json", tmp_path)))


def brief_with(results, gain=(0.2, 0.1, 0.3), **values):
    for policy in results.details["policies"]:
        value = values.get(policy["policy"], 0.3)
        policy["value"] = figure(value, value - 0.01, value + 0.01)
    advice = {"action": "keep", "reason": "parity_fails", "assumes_estimated_propensities": False}
    results.details.update(advice=advice | {"gain": figure(*gain)}, leaning=None)
    return section_of(results).brief()


def test_the_cost_is_against_the_best_policy_without_parity(results):
    brief = brief_with(results, feedback=0.5, ppo=0.5, feedback_unconstrained=0.45, greedy=0.56, lp_optimum=0.9)
    assert brief.cost.startswith("Parity costs 0.060 in mean reward: 0.500, against 0.560")
    assert brief.as_card().cost.startswith("Parity costs 0.060")
    assert "a gain of 0.200" in brief.finding


def test_a_gain_is_called_a_gain_and_a_loss_a_loss(results):
    brief = brief_with(results, gain=(-0.2, -0.3, -0.1), feedback=0.5, ppo_unconstrained=0.48)
    assert brief.cost.startswith("Parity costs nothing here, and gains 0.020")
    assert "a loss of 0.200 (0.100 to 0.300)" in brief.finding


@pytest.mark.parametrize("gap", [0.0, 0.5])
def test_each_remedy_is_a_valid_change_and_following_them_ends(results, gap):
    settings = results.details["provenance"]["parameters"]
    settings["serve"], settings["parity"]["penalty"] = "argmax", 2.0
    results.details["curves"]["feedback"][-1]["parity_gap"] = gap
    for _ in range(8):
        if not (remedies := section_of(results).caller().remedies):
            break
        ((key, value),) = remedies[0][1].items()
        *outer, name = key.split(".")
        section, value = settings[outer[0]] if outer else settings, None if value == "null" else value
        assert section[name] != value
        section[name] = value
        RecommendParams(dataset="offers", **{key: settings[key] for key in ("serve", "parity", "ppo")})
    assert not remedies
