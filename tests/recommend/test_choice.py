"""Which policy is judged, and that the verdict, the advice, the metrics and the brief are all about that one."""

import shutil

import pytest

from evenhand import load_policy, load_reward_model
from evenhand.fairness.results import figure
from evenhand.recommend import evaluation
from evenhand.recommend.choice import Standing, choose, unless_advised
from evenhand.recommend.results import PolicyChoice
from evenhand.recommend.synthetic import make_offers
from evenhand.report.migrate import load_results
from evenhand.report.section import section_of
from tests.helpers import evenhand
from tests.project.driver import ENVIRONMENT, Project
from tests.recommend.feedback.test_real_raters import survey
from tests.report.browsing import SCREENS, broken_words, check_first_screen, opened, unfold, violations


@pytest.mark.parametrize(
    ("gain", "tuned", "ppo", "chosen"),
    [
        ((-0.06, -0.09, -0.03), (0.01, "pass"), (0.02, "pass"), ("ppo", "loses_value")),
        ((-0.01, -0.04, 0.02), (0.03, None), (0.02, None), ("ppo", "worse_on_both")),
        ((-0.01, -0.04, 0.02), (0.01, "pass"), (0.02, "pass"), ("feedback", "no_worse")),
        ((0.06, 0.03, 0.09), (0.3, "fail"), (0.02, "undecided"), ("ppo", "other_fails")),
        ((-0.06, -0.09, -0.03), (0.01, "pass"), (0.3, "fail"), ("feedback", "other_fails")),
    ],
)
def test_the_tuned_policy_must_not_lose(gain, tuned, ppo, chosen):
    assert tuple(choose(figure(*gain), Standing(*tuned), Standing(*ppo)).values()) == chosen


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Its raters' taste has little to do with what customers accept."""
    folder = tmp_path_factory.mktemp("choice")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        make_offers(8_000).filter(regex="^(?!true_|age_band)").to_csv("log.csv", index=False)
        roles = "--track recommend --action offer --label accepted --sensitive gender"
        assert evenhand("init", ".", "--csv", "log.csv", *roles.split()) == 0
        raters = {"source": "simulated", "updates": 15, "simulated.taste": 3, "simulated.comparisons": 3_000}
        Project(folder).set({"recommend.ppo.updates": 20} | {f"recommend.feedback.{k}": v for k, v in raters.items()})
        for stage in ("prepare", "baseline", "ppo", "feedback"):
            assert evenhand("stage", f"recommend_{stage}") == 0
    return folder


@pytest.fixture
def project(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def judged(project):
    assert evenhand("stage", "recommend_evaluate") == 0
    return section_of(load_results(project.folder / "plots/recommend/results.json"))


@pytest.mark.slow
def test_a_policy_that_feedback_made_worse_gives_way_to_ppos(project, capsys):
    section = judged(project)
    details, brief, figures = section.details, section.brief().shortened(), section.results.test
    assert (details["advice"]["policy"], details["advice"]["action"]) == ("ppo", "deploy")
    assert details["audit"]["requirements"][0]["checks"][0]["value"] <= figures["ppo"]["parity_gap"] + 1e-4
    assert details["rules"]["test"]["ppo"]["selection_rate_gap"] == pytest.approx(figures["ppo"]["parity_gap"])
    assert details["advice"]["gain"]["value"] == pytest.approx(
        figures["ppo"]["value"] - figures["logged"]["value"], abs=1e-4
    )
    assert brief.headline == "Pass: deploy PPO's policy."
    assert "models/recommend/ppo." in brief.choices[0].text
    assert any(caveat.startswith("Feedback ") for caveat in brief.caveats)
    assert any("raters may stereotype by gender" in caveat for caveat in brief.caveats)
    assert section.counted_as(3).startswith("Tuned policies count even when set aside")
    metrics = project.read("metrics/validation/recommend.json")
    assert (metrics["policy"], metrics["value"]) == ("ppo", project.figures("recommend")["ppo"]["value"])

    assert brief.as_card().choices[0].text == "Deploy PPO's policy in models/recommend/ppo."
    with pytest.warns(UserWarning, match="verdict and advice are on models/recommend/ppo, not on"):
        load_policy("models/recommend/feedback")
    for name in ("ppo", "feedback"):
        capsys.readouterr()
        assert (
            evenhand("recommend", "--model", f"models/recommend/{name}", "--csv", "log.csv", "--out", f"{name}.csv")
            == 0
        )
        assert ("Serve the one that was judged" in capsys.readouterr().err) == (name == "feedback")
        assert unless_advised(project.folder / "models/recommend" / name) == []

    project.set({"recommend.advice.policy": "feedback"})
    section = judged(project)
    assert (section.details["advice"]["policy"], section.details["opening"]) == ("feedback", 2)
    assert "PPO" not in section.brief().headline


@pytest.mark.slow
def test_the_test_rows_can_withdraw_advice_but_never_choose_a_policy(project, monkeypatch):
    monkeypatch.setattr(evaluation, "choose", lambda *_: PolicyChoice(policy="feedback", reason="no_worse"))
    monkeypatch.setattr(evaluation, "is_worse_on_both", lambda *_: True)
    project.set({"recommend.audit.require": ["selection_rate=0.3"]})
    section = judged(project)
    advice, brief = section.details["advice"], section.brief()
    assert (advice["policy"], advice["action"], advice["reason"]) == ("feedback", "keep", "worse_than_ppo")
    assert brief.headline == "Pass on parity, but don't deploy the tuned policy."
    assert brief.choices[1].command.endswith("recommend.advice.policy=ppo")

    folder = project.folder / "models/recommend/feedback"
    assert "advice is not to deploy" in unless_advised(folder)[0]
    shutil.copy(folder.with_name("ppo") / "policy.safetensors", folder)
    assert "has changed since it was judged" in unless_advised(folder)[0]


@pytest.mark.slow
def test_real_raters_agreement_and_disagreement_reach_the_metrics_and_the_page(project, browser):
    survey().assign(rater=lambda frame: "<b>" + frame.rater.astype(str)).to_csv("data/feedback/survey.csv", index=False)
    project.set({"recommend.feedback.source": "sheets", "recommend.feedback.updates": 5})
    assert evenhand("stage", "recommend_feedback") == 0
    agreement = judged(project).details["feedback"]["agreement"]
    assert (agreement["held_out"], agreement["raters"]) == ("raters", pytest.approx(40, abs=1))
    gain = next(one for one in agreement["gain"]["groups"] if one["group"] == "woman")["agreement"]
    assert gain["low"] > 0
    assert gain["value"] > 0.1
    metrics = project.read("metrics/validation/recommend.json")
    for key, name in (("agreement", metrics["policy"]), ("feedback_agreement", "feedback")):
        assert metrics[key] == pytest.approx(agreement["policies"][name]["overall"]["value"], abs=1e-5)
    assert evenhand("stage", "recommend_page") == 0
    with opened(browser, (project.folder / "plots/recommend/report.html").read_text(), next(iter(SCREENS))) as page:
        assert "Raters disagree by sex." in check_first_screen(page)
        unfold(page)
        assert (violations(page), broken_words(page)) == ([], [])


@pytest.mark.slow
def test_a_stored_reward_model_tunes_the_policy_and_only_raters_that_it_never_saw_judge_that(project):
    answers = survey().query("sex == 'man'")
    answers[answers.rater < 150].to_csv("earlier.csv", index=False)
    answers.to_csv("data/feedback/all.csv", index=False)
    (project.folder / "reward.yaml").write_text("data: {path: earlier.csv, rater: rater}")
    assert evenhand("reward-train", "--config", "reward.yaml", "--out", "liked") == 0
    stored = {"source": "reward_model", "reward_model": "liked", "updates": 5}
    project.set({f"recommend.feedback.{key}": value for key, value in stored.items()})
    assert evenhand("stage", "recommend_feedback") == 0
    agreement = judged(project).details["feedback"]["agreement"]
    unseen = ~load_reward_model("liked").has_seen(answers.rater.unique())
    assert 40 <= agreement["raters"] == unseen.sum() < 100
    rows = make_offers(200, seed=5)
    before, after = (load_policy(f"models/recommend/{name}").chances(rows) for name in ("ppo", "feedback"))
    assert after.cashback.mean() > before.cashback.mean() + 0.1
    assert "liked" in project.read("models/recommend/feedback/.lineage.json")["folders"]
    assert "- liked" in (project.folder / "dvc.yaml").read_text()
