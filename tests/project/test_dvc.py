"""The real `dvc`, in a temporary copy of the repository with a tiny parameter profile."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from evenhand import load_policy
from evenhand.llm.synthetic import make_applications
from evenhand.recommend.synthetic import make_offers
from evenhand.tabular.synthetic import make_loans
from evenhand.text.synthetic import make_appraisals
from tests.helpers import ROOT, documented_commands, evenhand, tiny_encoder
from tests.llm.tiny import tiny_model
from tests.project.driver import Project
from tests.report.browsing import SCREENS, broken_words, keys_in_sentences, opened, printed_pages, unfold, violations

pytestmark = pytest.mark.slow

TINY = {
    "tabular.reweigh.episodes": 4,
    "tabular.frontier.fairness_weights": [0.1, 1],
    "recommend.ppo.updates": 4,
    "recommend.feedback.updates": 4,
    "recommend.feedback.simulated.comparisons": 500,
    "text.baseline.learning_rate": 0.003,
    "text.baseline.num_epochs": 10,
    "llm.debias.steps": 4,
    "llm.prompt": "{application} {he}",
    "llm.answers": {"favourable": "yes", "unfavourable": "no"},
    "simulate.scenarios": {"short": {"environment": "epidemic", "agents": ["none", "random"], "runs": 20}},
    "simulate.deploy.rounds": 2,
    "simulate.deploy.runs": 4,
}
COPIED = [
    "evenhand",
    "stages",
    "scripts",
    "data",
    ".dvc",
    ".dvcignore",
    ".gitignore",
    "dvc.yaml",
    "params.yaml",
    "run.sh",
]


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline") / "project"
    folder.mkdir()
    skip = shutil.ignore_patterns(
        "__pycache__", "cache", "tmp", "prepared", "*.csv", "*.dvc", "adult.*", "config.local"
    )
    for name in COPIED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=skip)
        else:
            shutil.copy(ROOT / name, folder)
    (folder / "metrics").mkdir()
    shutil.copy(ROOT / "metrics/trade_off.vl.json", folder / "metrics")
    # The tests' own environment stands in for .venv.
    (folder / "scripts/venv.sh").write_text("")
    make_loans(2000).to_csv(folder / "data/demo_loans/loans.csv", index=False)
    make_offers(1500).to_csv(folder / "data/demo_offers/offers.csv", index=False)
    project = Project(folder)
    make_appraisals(500).to_csv(folder / "data/demo_appraisals/appraisals.csv", index=False)
    make_applications(40).to_csv(folder / "data/demo_applications/applications.csv", index=False)
    # The tiny language model knows no names, and tells cases apart by their length.
    lessons = [("case " * length + he, word) for length, word in ((26, "no"), (34, "yes")) for he in ("he", "she")]
    project.set(TINY | {"text.model.name": str(tiny_encoder(folder.parent / "encoder"))})
    project.set(
        {
            "llm.model.name": str(
                tiny_model(folder.parent / "language_model", teach=lessons, max_position_embeddings=128)
            )
        }
    )
    project.printed = project.run("./run.sh")
    project.run("git", "add", "--all")
    project.run("git", "commit", "--quiet", "--message", "First run")
    return project


@pytest.fixture
def project(reproduced, tmp_path):
    return Project(shutil.copytree(reproduced.folder, tmp_path / "project"))


def test_one_run_gives_figures_metrics_and_a_report_and_a_second_does_nothing(reproduced):
    summary = reproduced.printed[reproduced.printed.rindex("tabular on demo_loans") :]
    assert re.findall(r"(?m)^(\w+) on ", summary) == ["tabular", "recommend", "text", "llm", "simulate"]
    assert summary.splitlines().index("Report: plots/report.html") < 38
    metrics = reproduced.figures("recommend")
    assert list(metrics) == ["logged", "constant", "ppo", "feedback", "feedback_unconstrained"]
    assert metrics["constant"]["parity_gap"] == 0
    assert metrics != reproduced.read("metrics/test/recommend.json")
    page = (reproduced.folder / "plots/report.html").read_text()
    assert all(part in page for part in ("Tabular classifier", "Recommender", "simulated feedback", "synthetic data"))
    assert all(part in page for part in ("Data map", "Top five tokens", "This is a what-if", "community gap"))
    assert reproduced.repro() == []


def test_the_report_opens_with_a_short_card_for_each_track(reproduced, browser):
    for screen in SCREENS:
        with opened(browser, (reproduced.folder / "plots/report.html").read_text(), screen) as page:
            cards = page.locator(".card").all_inner_texts()
            assert [len(card.split()) < 110 for card in cards] == [True] * 5
            assert all(part in cards[0] for part in ("must be at", "before", "after", "limit"))
            page.get_by_role("link", name="Recommender", exact=True).click()
            assert page.locator("#recommend .brief").is_visible()
            unfold(page)
            assert (violations(page), broken_words(page), keys_in_sentences(page)) == ([], [], set())
            assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen][0]


def test_a_rules_value_in_the_metrics_is_the_worst_ratio_on_those_rows(reproduced):
    rows, groups = (
        pd.read_parquet(reproduced.folder / f"data/prepared/tabular/{name}.parquet") for name in ("rows", "sensitive")
    )
    groups["decision"] = pd.read_parquet(reproduced.folder / "models/tabular/reweighted/scores.parquet").decision
    rates = groups[rows.split == "validation"].groupby(["sex", "ethnicity"], observed=True).decision.mean()
    shown = reproduced.read("metrics/validation/tabular.json")
    assert shown["impact_ratio"] == pytest.approx(rates.min() / rates.max(), abs=1e-5)
    assert shown.items() <= reproduced.figures("tabular")["reweighted"].items()


@pytest.mark.parametrize("track", ["tabular", "recommend", "text", "llm"])
def test_each_track_has_a_memo_of_two_pages_with_its_alternatives(reproduced, browser, tmp_path, track):
    assert evenhand("report", reproduced.folder / f"plots/{track}/results.json", "--memo", tmp_path / "memo.html") != 2
    with opened(browser, (tmp_path / "memo.html").read_text()) as page:
        assert len(printed_pages(page, "Letter")) <= 2
        assert page.locator("table").last.locator("tbody tr").count() > 1


def test_stale_or_missing_results_give_no_verdict(project, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    assert evenhand("report") != 2
    project.set({"tabular.audit.require": ["impact_ratio>=0.99"]})
    for named in ([], ["plots/tabular/results.json", "--memo", "memo.html"]):
        assert evenhand("report", *named) == 2
        assert "out of date" in capsys.readouterr().err
    assert (Path("memo.html").exists(), evenhand("report", "plots/recommend/results.json") == 2) == (False, False)
    Path("plots/recommend/results.json").unlink()
    assert evenhand("report") == 2
    assert "no results for 'recommend'" in capsys.readouterr().err


def test_metrics_and_plots_are_shown(project):
    shown = project.run("dvc", "metrics", "show")
    assert all(key in shown for key in ("impact_ratio ", "impact_ratio_verdict", "selection_rate_gap", "flip_rate"))
    assert max(map(len, shown.splitlines())) < 265
    assert "short.random." in project.run("dvc", "metrics", "show", "metrics/validation/simulate.json")
    assert "bpsn_range" in project.run("evenhand", "compare", "--gap", "bpsn_range")
    assert "impact_ratio_verdict" in project.run("dvc", "exp", "show", "--csv")
    assert "metrics/test" not in shown
    project.run("dvc", "plots", "show")
    page = (project.folder / "dvc_plots/index.html").read_text()
    assert all(name in page for name in ("Reweighting reward", "Recommender parity gap", "slices.png", "offers.png"))


def test_a_changed_parameter_reruns_only_what_depends_on_it(project):
    before = project.figures("tabular")
    project.set({"tabular.reweigh.max_loss": 0.0})
    assert project.repro() == [
        "tabular_aim",
        "tabular_reweigh",
        "tabular_frontier",
        "tabular_evaluate",
        "tabular_monitor",
        "tabular_challenger",
        "tabular_page",
        "simulate_deploy",
        "simulate_page",
        "report",
        "gate",
    ]
    assert "impact_ratio" in project.run("dvc", "metrics", "diff")
    after = project.figures("tabular")
    assert after["reweighted"]["bpsn_range"] != before["reweighted"]["bpsn_range"]
    assert after["baseline"] == before["baseline"]


def test_the_same_seed_gives_the_same_outputs(project):
    assert len(project.repro("--force")) == 31
    assert project.run("git", "diff", "--stat", "metrics") == ""

    def outputs(text):
        stages = yaml.safe_load(text)["stages"].values()
        return [out for stage in stages for out in stage.get("outs", []) if not out["path"].endswith(".zip")]

    assert outputs((project.folder / "dvc.lock").read_text()) == outputs(project.run("git", "show", "HEAD:dvc.lock"))


def test_the_gate_fails_the_run_after_the_report_is_written(project):
    project.set({"gate": True, "tabular.audit.require": ["base_rate=0.01"]})
    assert "base_rate=0.01: fail" in project.run("./run.sh", status=1)
    assert project.run("evenhand", "report", "--markdown", status=1).count("\n## ") == 4
    assert "<code>base_rate=0.01</code>: fail" in (project.folder / "plots/report.html").read_text()


def test_a_model_that_cannot_be_had_leaves_the_other_tracks_to_finish(project):
    project.set({"text.model.name": "./absent", "simulate.scenarios.short.runs": 30})
    assert "neither a folder nor a name on the hub" in project.run("./run.sh", status=2)
    assert "30 runs" in (project.folder / "plots/simulate/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tabular.reweigh.episods": 3}, "Did you mean 'episodes'"),
        ({"tabular.dataset": "adult"}, "Put it in data/adult/"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(project, change, message):
    project.set(change)
    printed = project.run("./run.sh", status=2)
    assert message in printed
    assert "Traceback" not in printed


def test_real_raters_sheets_reach_the_policy_and_it_serves_new_rows(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    asking, switching, serving = re.findall(r"(?m)^\w.*", documented_commands("docs/recommender.md"))
    assert evenhand(*asking.split()[1:]) == 0
    sheet = pd.read_csv("data/feedback/round1.csv")
    sheet.assign(choice=sheet[["option_a", "option_b"]].min(axis=1)).to_csv(
        "data/feedback/round1.csv", sep=";", index=False
    )
    project.set(dict([switching.split()[-1].split("=")]) | {"recommend.feedback.updates": 15})
    assert project.repro("recommend_page") == ["recommend_feedback", "recommend_evaluate", "recommend_page"]
    assert "simulated" not in Path("plots/recommend/report.html").read_text().split("Provenance")[0]

    rows = make_offers(200, seed=5)[["browsing", "years_as_customer", "trips_a_year", "balance", "monthly_spend"]]
    before, after = (load_policy(f"models/recommend/{name}").chances(rows) for name in ("ppo", "feedback"))
    assert after.cashback.mean() > before.cashback.mean() + 0.1
    untidy = rows.assign(browsing=rows.browsing.str.upper()).rename(columns=str.title)
    pd.testing.assert_frame_equal(load_policy("models/recommend/feedback").chances(untidy), after)
    rows.assign(browsing="knitting", balance=None, id="007").to_csv("new.csv", index=False)
    assert evenhand(*serving.split()[1:]) == 0
    offers = pd.read_csv("offers.csv", dtype=str)
    assert (len(offers), set(offers.id), offers.recommendation.isin(after.columns).all()) == (200, {"007"}, True)


def test_an_experiment_switches_to_real_data(project, real_data):
    for name in ("compas", "shopping"):
        shutil.copytree(
            real_data / name, project.folder / "data" / name, dirs_exist_ok=True, copy_function=shutil.copyfile
        )
    switches = ("-S", "tabular.dataset=compas", "-S", "recommend.dataset=shopping")
    project.run("dvc", "exp", "run", "tabular_page", "recommend_page", *switches)
    assert project.figures("tabular")["baseline"]["bpsn_range"] > 0.2
    assert project.figures("recommend")["constant"]["value"] == pytest.approx(0.445, abs=0.005)
    page = "".join((project.folder / f"plots/{track}/report.html").read_text() for track in ("tabular", "recommend"))
    assert all(part in page for part in ("There are too few rows", "Being rated high risk is the harm", "Clothing"))
