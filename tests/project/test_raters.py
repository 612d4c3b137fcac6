"""A project around raters' feedback: the raters and reward tracks."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from evenhand.core.results import TrackResults
from evenhand.core.tracks import RATERS, REWARD
from evenhand.project import dvc_state
from evenhand.project.init import plan
from evenhand.project.init.repository import Repository
from evenhand.raters.reward.serving import load_reward_model
from tests.helpers import evenhand, tiny_encoder
from tests.manual import run_command
from tests.project.driver import ENVIRONMENT, Project

RATINGS = ("--csv", "ratings.csv", "--rater", "who", "--item", "film", "--rating", "stars")
EVERYTHING = (*RATINGS, "--raters", "people.csv", "--items", "films.csv", "--sensitive", "sex")
STAGES = ("raters_audit", "raters_page", "reward_train", "reward_evaluate", "reward_page", "report")
LENIENT = ("--require", "shortfall=0.2", "disagreement=3")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("DVC_TEST", "1")
    write_feedback()


@pytest.fixture
def without_git(monkeypatch):
    """Setting up git and DVC is most of what `init` takes."""
    monkeypatch.setattr(Repository, "set_up", lambda self, data: [])
    monkeypatch.setattr(Repository, "commit", lambda self, paths: True)
    monkeypatch.setattr(plan, "environment_files", lambda *_: {})


def write_feedback(raters=400, films=12):
    """Everyone likes a good film. A fifth of the raters like long ones, and the others short ones."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"who": [f"r{at}" for at in range(raters)], "age": rng.integers(18, 80, raters)})
    people["sex"] = np.where(np.arange(raters) % 5, "M", "F")
    items = pd.DataFrame({"film": [f"f{at}" for at in range(films)], "length": rng.normal(size=films).round(2)})
    rows = people.merge(items.assign(merit=np.linspace(-2, 2, films)), how="cross")
    liking = rows.merit + np.where(rows.sex == "F", 0.8, -0.4) * rows.length + rng.normal(size=len(rows))
    rows["stars"] = (3 + liking).round().clip(1, 5).astype(int)
    rows[["who", "film", "stars"]].to_csv("ratings.csv", index=False)
    rows.assign(liked=1 * (rows.stars > 3)).drop(columns="merit").to_csv("joined.csv", index=False)
    people.to_csv("people.csv", index=False)
    items.to_csv("films.csv", index=False)


def read(path):
    return yaml.safe_load(Path(path).read_text())


def repro(target=""):
    """The stages that ran, in this process."""
    printed, status = run_command(f"dvc repro {target}")
    assert status == 0, printed
    return re.findall(r"Running stage '(\w+)'", printed)


def run_stages(*names):
    assert [evenhand("stage", name) for name in names] == [0] * len(names)


def test_init_copies_the_tables_and_says_what_it_read(without_git, capsys):
    rules = ("--require", "agreement>=0.6", "alpha>=0.3", "--confidence", 0.9, "--quote")
    assert evenhand("init", "p", *EVERYTHING, "age", *rules) == 0
    printed, spec, params = capsys.readouterr().out, read("p/data/ratings/dataset.yaml"), read("p/params.yaml")
    assert all(words in printed for words in ("4,800 ratings, by 400 raters of 12 items", "F (80), M (320)", "length"))
    assert all(Path("p/data/ratings", spec[key]).is_file() for key in ("path", "raters", "items"))
    assert len(spec["bins"]["age"]) == 2
    assert params["raters"]["audit"] == {"require": ["alpha>=0.3"], "confidence": 0.9, "min_size": 0, "quote": True}
    assert params["reward"]["audit"] == {"require": ["agreement>=0.6"], "confidence": 0.9, "min_size": 0}


def test_tables_of_one_name_all_arrive(without_git):
    for name in ("ratings", "people", "films"):
        Path(name).mkdir()
        shutil.copy(f"{name}.csv", f"{name}/all.csv")
    tables = ("--csv", "ratings/all.csv", "--raters", "people/all.csv", "--items", "films/all.csv")
    assert evenhand("init", "p", *tables, *RATINGS[2:], "--sensitive", "age", "--bins", "age") == 0
    spec = read("p/data/all/dataset.yaml")
    for key, source in {"path": "ratings.csv", "raters": "people.csv", "items": "films.csv"}.items():
        assert Path("p/data/all", spec[key]).read_bytes() == Path(source).read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((*EVERYTHING, "--label", "stars"), "do not take --label"),
        ((*EVERYTHING, "--within", "film"), "do not take --within"),
        ((*EVERYTHING, "--person", "who"), "do not take --person"),
        ((*EVERYTHING, "--date", "film", "--track", "reward", "simulate"), "do not take --date"),
        ((*EVERYTHING, "--track", "raters", "--model", "bert"), "--model is for the reward track"),
        ((*EVERYTHING, "--track", "reward", "--quote"), "--quote is for the raters track"),
        ((*EVERYTHING, "--track", "reward", "--require", "alpha>=0.5"), "alpha>=0.5 is for the raters track"),
        ((*EVERYTHING, "--require", "shortfal=0.05"), "Did you mean 'shortfall'"),
        ((*EVERYTHING, "--require", "fpr=0.1", "--track", "raters", "simulate"), "has no metric 'fpr'"),
        ((*EVERYTHING, "--track", "tabular"), "--rater is for raters' feedback"),
        (("--csv", "pairs.csv"), "For raters' feedback, give --track raters reward"),
        ((*RATINGS, "--sensitive", "sex"), "no column 'sex'"),
        ((*RATINGS, "--filter", "who=r1,r2"), "too few to train on some"),
    ],
)
def test_init_refuses_what_does_not_fit(options, message, capsys):
    Path("pairs.csv").write_text("prompt,chosen,rejected\nHello?,Good day,Go away\n")
    assert evenhand("init", "p", *options) == 2
    assert message in capsys.readouterr().err
    assert not Path("p").exists()


def test_beside_another_track_each_rule_goes_to_its_own(without_git, monkeypatch):
    options = ("--csv", "joined.csv", *RATINGS[2:], "--sensitive", "sex", "--decision", "liked", "--favourable", 1)
    rules = ("--require", "impact_ratio>=0.5", "disagreement=0.01")
    assert evenhand("init", "p", *options, *rules, "--person", "who", "--track", "audit", "raters") == 0
    monkeypatch.chdir("p")
    params = read("params.yaml")
    assert (params["audit"]["require"], params["raters"]["audit"]["require"]) == ([rules[1]], [rules[2]])
    Project(Path()).set({"gate": True})
    run_stages("check", "audit", *STAGES[:2], "report")
    assert read("metrics/validation/audit.json")["impact_ratio_verdict"] == "pass"
    assert read("metrics/validation/raters.json")["disagreement_verdict"] == "fail"
    assert evenhand("stage", "gate") == 1


def test_each_model_that_opens_the_test_raters_counts_once(without_git, monkeypatch):
    assert evenhand("init", "p", *EVERYTHING, "--track", "reward") == 0
    monkeypatch.chdir("p")
    seen = []
    for changes in ({"method": "equal"}, {"audit.require": ["agreement>=0.5"]}, {"method": "pooled"}):
        Project(Path()).set({f"reward.{key}": value for key, value in changes.items()})
        run_stages("reward_train", "reward_evaluate")
        details = TrackResults.load(REWARD.results).details
        seen.append((details["opening"], details["audit"]["confidence"]))
    assert seen == [(1, 0.95), (1, 0.95), (2, 0.975)]
    split = pd.read_parquet(REWARD.prepared / "rows.parquet").split
    assert details["audit"]["raters"] == (split == "test").sum() == 80
    assert load_reward_model("models/reward/delivered").has_seen(pd.read_csv("../people.csv").who).sum() == 320


@pytest.mark.slow
def test_no_change_leaves_a_pass_standing(without_git, monkeypatch, capsys):
    assert evenhand("init", "p", *EVERYTHING, *LENIENT) == 0
    monkeypatch.chdir("p")
    Project(Path()).set({"gate": True})
    # As after `dvc commit`, which makes DVC take the old results for new.
    monkeypatch.setattr(dvc_state, "in_workspace", lambda *_: dvc_state.Changes())
    run_stages(*STAGES, "gate")
    assert all("Pass: every" in track.page.read_text() for track in (RATERS, REWARD))
    edits = {
        "data/ratings/ratings.csv": lambda text: f"{text}r0,f0,5\n",
        "data/ratings/people.csv": lambda text: text.replace(",F", ",M", 1),
        "data/ratings/films.csv": lambda text: f"{text}f99,0\n",
        "data/ratings/dataset.yaml": lambda text: f"{text}lower_is_better: true\n",
        "params.yaml": lambda text: text.replace("min_size: 0", "min_size: 9"),
    }
    for name, edit in edits.items():
        path = Path(name)
        path.write_text(edit(before := path.read_text()))
        for track in (RATERS, REWARD):
            capsys.readouterr()
            assert evenhand("report", track.results) == 2
            assert ("min_size" if name == "params.yaml" else path.name) in capsys.readouterr().err
        run_stages("raters_page", "reward_page")
        assert not any("Pass: every" in track.page.read_text() for track in (RATERS, REWARD))
        assert evenhand("stage", "gate") == 3
        if name != "params.yaml":
            assert evenhand("stage", "reward_evaluate") == 2
            assert "is not what the model was trained on" in capsys.readouterr().err
        path.write_text(before)
    assert evenhand("report") == 0


@pytest.mark.slow
def test_an_encoders_folder_is_watched(without_git, monkeypatch, capsys):
    encoder = tiny_encoder(Path("tiny"))
    assert evenhand("init", "p", *EVERYTHING, "--track", "reward", "--model", encoder) == 0
    monkeypatch.chdir("p")
    stages = read("dvc.yaml")["stages"]
    assert all(str(Path("../tiny").resolve()) in stages[name]["deps"] for name in ("reward_train", "reward_page"))
    Project(Path()).set({"reward.model.epochs": 0})
    monkeypatch.setattr(dvc_state, "in_workspace", lambda *_: dvc_state.Changes())
    run_stages("reward_train", "reward_evaluate")
    assert evenhand("report") != 2
    Path("../tiny/config.json").write_text("{}")
    assert evenhand("report") == 2
    assert "out of date" in capsys.readouterr().err


@pytest.mark.slow
def test_under_dvc_a_rule_trains_nothing_and_an_experiment_leaves_the_test_raters_shut(monkeypatch, capsys):
    assert evenhand("init", "p", *EVERYTHING, *LENIENT) == 0
    monkeypatch.chdir("p")
    project = Project(Path())
    assert repro() == [*STAGES, "gate"]
    project.run("git", "add", ".")
    project.run("git", "commit", "--message", "First run")
    kept = project.run("git", "ls-files").split()
    assert not [name for name in kept if name.endswith((".csv", ".parquet", ".npz", ".html", "results.json"))]

    project.set({"reward.audit.require": ["shortfall=0.3"], "reward.audit.confidence": 0.9})
    assert repro("reward_evaluate") == ["reward_evaluate"]
    assert project.read("metrics/test/reward.json")["delivered"]["worst_shortfall_verdict"] == "pass"

    assert run_command("dvc exp run reward_evaluate -S reward.method=pooled")[1] == 0
    assert project.read("metrics/test/reward.json") == {}
    assert TrackResults.load(REWARD.results).details["audit"]["verdict"] == "undecided"
    assert "worst_shortfall" in run_command("dvc metrics diff")[0]
    assert evenhand("compare") == 0
    assert "method=pooled" in capsys.readouterr().out
