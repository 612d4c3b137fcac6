"""The recommender's section: what it says that parity costs, and its page for a catalogue of 34 items."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand import load_policy
from evenhand.fairness.results import figure
from evenhand.recommend.settings import RecommendParams
from evenhand.report.migrate import load_results
from evenhand.report.section import section_of
from tests.helpers import evenhand
from tests.project.driver import ENVIRONMENT, Project
from tests.report.browsing import SCREENS, broken_words, check_first_screen, opened, unfold, violations


@pytest.fixture
def results(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[2] / "stored/project_format1.zip") as project:
        return load_results(Path(project.extract("plots/recommend/results.json", tmp_path)))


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


CLOTHS = np.repeat(["Linen", "Wool", "Denim", "Silk", "Cord"], 7)[:34]
ITEMS = [f"{cloth} {'ABCDEFG'[index % 7]}" for index, cloth in enumerate(CLOTHS)]


def run_stages(*stages):
    for stage in stages:
        assert evenhand("stage", f"recommend_{stage}") == 0


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    rng, people = np.random.default_rng(0), 5_000
    gender = rng.choice(["Women", "Men"], people)
    visits = pd.DataFrame(
        {"user": range(people), "gender": gender, "taste": rng.normal(size=people) + 3 * (gender == "Men")}
    )
    log = visits.loc[visits.index.repeat(2)].assign(slot=[1, 2] * people, chance=1 / 34)
    log["sku"] = rng.random((people, 34)).argsort(axis=1)[:, :2].ravel()
    log["click"] = 1 * (rng.random(len(log)) < 0.005 * (1 + np.tanh(log.taste - 1.5) * (log.sku % 3 - 1)))
    log.to_csv("log.csv", index=False)
    pd.DataFrame({"sku": range(34), "product_name": ITEMS, "category": CLOTHS}).to_csv("shop.csv", index=False)
    columns = "--action sku --label click --propensity chance --position slot --person user --sensitive gender"
    options = "--items shop.csv --require selection_rate=0.001"
    assert evenhand("init", ".", "--csv", "log.csv", "--track", "recommend", *f"{columns} {options}".split()) == 0
    Project(tmp_path).set({"recommend.ppo.updates": 4})
    run_stages("prepare", "baseline")
    return Project(tmp_path)


@pytest.mark.slow
def test_it_leads_with_the_logged_policy_names_the_worst_item_and_advises(project, browser, capsys):
    run_stages("ppo", "feedback", "evaluate", "page")
    assert "passed on as it is" in capsys.readouterr().err
    html = (project.folder / "plots/recommend/report.html").read_text()
    assert "simulated" not in html.split("Provenance")[0]
    for screen in SCREENS:
        with opened(browser, html, screen) as page:
            text = check_first_screen(page)
            unfold(page)
            assert (violations(page), broken_words(page)) == ([], [])
    details = project.read("plots/recommend/results.json")["details"]
    gaps = list(details["policies"][-1]["parity_by_action"].values())
    assert f"offered {ITEMS[np.argmax(gaps)]}," in text
    assert text.index("as logged") < text.index("must be at most")
    assert details["advice"]["action"] != "deploy"
    assert {"keep": "Keep the logged policy.", "experiment": "Run an experiment on"}[
        details["advice"]["action"]
    ] in text
    assert min(policy["value"]["low"] for policy in details["policies"]) >= 0

    pd.DataFrame({"id": ["a", "b", "c"], "taste": [0, 1, 2]}).to_csv("new.csv", index=False)
    assert evenhand("recommend", "--model", "models/recommend/feedback", "--csv", "new.csv", "--out", "o.csv") == 0
    offers = pd.read_csv("o.csv")
    assert (offers.id.tolist(), offers.recommendation_position.tolist()) == (list("aabbcc"), [1, 2] * 3)
    assert offers.recommendation_name.tolist() == [ITEMS[item] for item in offers.recommendation]
    policy, rows = load_policy("models/recommend/ppo"), pd.read_csv("new.csv", index_col="id")
    assert policy.recommend(rows, seed=0).astype(int).equals(offers.set_index("id").recommendation)
    chances = policy.chances(rows).to_numpy()[np.arange(3).repeat(2), offers.recommendation]
    np.testing.assert_allclose(offers.recommendation_chance, chances / 2, atol=1e-8)


@pytest.mark.slow
def test_by_category_the_report_says_that_items_are_not_judged(project, capsys):
    project.set({"recommend.parity.by": "category", "recommend.feedback.source": "simulated"})
    project.set({"recommend.feedback.updates": 2, "recommend.feedback.simulated.comparisons": 500})
    run_stages("ppo", "feedback", "evaluate", "page")
    details = project.read("plots/recommend/results.json")["details"]
    assert [part["class"] for part in details["audit"]["classes"]] == sorted(set(CLOTHS))
    assert "Categories are judged, not items, whose" in (project.folder / "plots/recommend/report.html").read_text()
    project.set({"recommend.list_size": 3})
    assert evenhand("stage", "recommend_evaluate") == 2
    assert "the policy was trained for 2" in capsys.readouterr().err
