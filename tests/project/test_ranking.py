"""A project around ranked lists."""

import sys
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.rankings import catalogue, vacancies
from evenhand import load_model
from evenhand.core.results import TrackResults
from evenhand.core.tracks import RANKING
from tests.helpers import evenhand
from tests.project.driver import ENVIRONMENT, Project

pytestmark = pytest.mark.slow

PEOPLE = ("--csv", "rows.csv", "--query", "list", "--label", "hired", "--sensitive", "sex", "--top-k", 4)
STAGES = ("ranking_prepare", "ranking_train", "ranking_evaluate", "ranking_page")
MINE = """
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def build():
    return make_pipeline(make_column_transformer((StandardScaler(), ["test", "x0"])), Ridge())
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    yield
    sys.modules.pop("mine", None)


def applicants(lists=2000):
    rows = vacancies(lists, (8, 12), signal=2.5).rename(columns={"group": "sex"})
    test = rows.y_score - rows.groupby("list").y_score.transform("mean")
    return rows.assign(test=test.round(3), hired=1 * (rows.y_true > 1)).drop(columns="y_score")


def made(rows, options, monkeypatch, changes):
    """The results' details, once the stages have run in this process."""
    rows.to_csv("rows.csv", index=False)
    assert evenhand("init", "p", *options) == 0
    monkeypatch.chdir("p")
    Project(Path()).set({f"ranking.{key}": value for key, value in changes.items()})
    assert [evenhand("stage", name) for name in STAGES] == [0] * len(STAGES)
    return TrackResults.load(RANKING.results).details


def assert_it_serves_what_was_audited(rows):
    preds = pd.read_csv("models/ranking/delivered/preds.csv").set_index("row")
    splits = pd.read_parquet("data/prepared/ranking/rows.parquet").set_index("row").split
    assert set(splits[preds.index]) == {"test"}
    assert (splits.groupby(rows.list).nunique() == 1).all()
    ranked = load_model("models/ranking/delivered").rank(rows)
    assert ranked.y_rank[preds.index].tolist() == preds.y_rank.tolist()
    pytest.importorskip("onnxruntime")
    assert evenhand("export", "--model", "models/ranking/delivered", "--out", "lists.onnx") == 0


def test_the_agent_is_shown_beside_the_offsets(monkeypatch, capsys):
    rows = applicants().drop(columns="y_true")
    details = made(rows, PEOPLE, monkeypatch, {"reweigh.episodes": 12})
    ratios = {one["fix"]: one["rules"]["impact_ratio>=0.8"] for one in details["compared"]}
    assert ratios["baseline"] < 0.7
    assert min(ratios["reweighted"], ratios["offsets"]) > 0.8
    assert details["audit"]["verdict"] == "pass"
    assert all(words in Path("plots/ranking/report.html").read_text() for words in ("policy gradient", "NDCG at 4"))
    assert_it_serves_what_was_audited(rows)
    assert "audited rows" in capsys.readouterr().out


def test_the_weights_of_a_users_own_model_are_delivered_without_offsets(monkeypatch):
    Path("mine.py").write_text(MINE)
    rows = applicants().assign(hired=lambda rows: rows.pop("y_true"))
    options = (*PEOPLE[:-2], "--model", "mine:build", "--require", "exposure_ratio>=0.88")
    details = made(rows, options, monkeypatch, {"reweigh.episodes": 12, "reweigh.repair": False})
    report = details["audit"]
    assert (details["delivered"], report["verdict"], report["repair"]["statement"]) == ("reweighted", "pass", None)
    assert report["against"]["slices"] != report["slices"]
    assert_it_serves_what_was_audited(rows.drop(columns="sex"))


def test_a_model_of_items_in_categories(monkeypatch):
    rows = catalogue(1000, 10, genres=3).rename(columns={"y_score": "appeal"})
    options = ("--csv", "rows.csv", "--query", "list", "--label", "y_true", "--categories-in", "genres")
    details = made(rows, (*options, "--item", "item", "--receiver", "age"), monkeypatch, {"reweigh.episodes": 6})
    assert [one["fix"] for one in details["compared"]] == ["baseline", "reweighted", "offsets"]
    assert details["audit"]["verdict"] == "pass"
    assert [one["group"] for one in details["audit"]["repair"]["lists"]["receivers"]] == ["old", "young"]
    assert_it_serves_what_was_audited(rows)


def test_experiments_leave_the_test_lists_shut_and_the_gate_and_the_memo_follow():
    rows = vacancies(1500, (8, 12)).rename(columns={"group": "sex", "y_score": "mark", "y_true": "hired"})
    rows.to_csv("rows.csv", index=False)
    assert evenhand("init", "p", *PEOPLE, "--score", "mark", "--use-attribute") == 0
    project = Project(Path("p"))
    project.run("dvc", "exp", "run", "ranking_evaluate", "-S", "ranking.decision.top_k=5")
    assert project.read("metrics/test/ranking.json") == {}
    assert project.read("plots/ranking/results.json")["details"]["audit"]["verdict"] == "undecided"
    splits = pd.read_parquet("p/data/prepared/ranking/rows.parquet").split
    assert set(splits[pd.read_csv("p/models/ranking/delivered/preds.csv").row]) == {"validation"}
    assert all(name in project.run("dvc", "metrics", "diff") for name in ("ndcg", "impact_ratio"))

    project.set({"gate": True})
    assert "impact_ratio>=0.8: pass" in project.run("dvc", "repro")
    assert project.read("metrics/test/ranking.json")["delivered"]["impact_ratio_verdict"] == "pass"
    project.run("evenhand", "report", "--memo", "memo.html")
    assert all(words in Path("p/memo.html").read_text() for words in ("NDCG at 5", "may have been trained on"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((*PEOPLE, "--model", "mine:build", "--score", "test"), "give one of --model, --score and --rank"),
        ((*PEOPLE[:-2], "--threshold", 0.5), "does not take --threshold"),
        ((*PEOPLE, "--track", "ranking", "--track", "text"), "its own project"),
        ((*PEOPLE[:2], *PEOPLE[4:], "--receiver", "x0"), "is for the ranking track"),
    ],
)
def test_init_refuses_what_does_not_fit(options, message, capsys):
    applicants(50).to_csv("rows.csv", index=False)
    assert evenhand("init", "p", *options) == 2
    assert message in capsys.readouterr().err
    assert not Path("p").exists()
