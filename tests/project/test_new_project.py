"""A project that `init` made from a spreadsheet, driven by the commands that docs/ give."""

import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from evenhand.project.experiments import unbeaten
from evenhand.recommend.synthetic import make_offers
from evenhand.tabular.synthetic import make_loans
from tests.helpers import documented_commands, evenhand
from tests.project.driver import ENVIRONMENT, Project

pytestmark = pytest.mark.slow


def applications(rows=3000):
    rng, frame = np.random.default_rng(0), make_loans(rows)
    days = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    return frame.assign(age=rng.integers(18, 81, rows), applied_on=days.strftime("%d/%m/%Y"))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    home = Project(tmp_path_factory.mktemp("home"))
    applications().to_excel(home.folder / "applications.xlsx", index=False)
    applications(50).drop(columns=["approved", "sex"]).to_csv(home.folder / "new.csv", index=False)
    home.run("bash", "-ec", documented_commands("docs/your-data.md"))
    return home


@pytest.fixture
def project(started, tmp_path):
    return Project(shutil.copytree(started.folder / "loans", tmp_path / "loans"))


def test_the_documented_steps_give_a_report_and_predictions(started):
    project = Project(started.folder / "loans")
    page = (project.folder / "plots/report.html").read_text()
    assert all(part in page for part in ("equal_opportunity", "train from 01/01/2022", "applications.xlsx"))
    assert len(pd.read_csv(project.folder / "decisions.csv").dropna(subset="reason_1")) == 50
    tracked = project.run("git", "ls-files").split()
    assert ("data/applications/rows.dvc" in tracked, any(name.endswith(".xlsx") for name in tracked)) == (True, False)
    assert project.repro() == []


def test_the_documented_sweep_and_remote(project):
    printed = project.run("bash", "-ec", documented_commands("docs/pipeline.md"))
    assert "model.params.C=0.01" in printed.split("settings that differ")[1]
    assert (project.folder / "plots/compare.png").read_bytes().startswith(b"\x89PNG")
    assert yaml.safe_load((project.folder / "params.yaml").read_text())["tabular"]["model"]["params"] == {"C": 10}
    clone = Project(project.folder.parent / "colleague")
    for name in (
        "plots/report.html",
        "data/applications/rows/applications.xlsx",
        "models/tabular/reweighted/model.skops",
    ):
        assert (clone.folder / name).read_bytes() == (project.folder / name).read_bytes()


def test_after_a_kill_checkout_restores_the_outputs_and_a_rerun_completes(project):
    model = project.folder / "models/tabular/reweighted/model.skops"
    before, command = model.read_bytes(), ["dvc", "repro", "--force", "--single-item", "tabular_reweigh"]
    with subprocess.Popen(
        command, cwd=project.folder, env=ENVIRONMENT, process_group=0, stdout=subprocess.DEVNULL
    ) as run:
        while not list(project.folder.glob("models/tabular/.*.partial")):
            assert run.poll() is None
            time.sleep(0.005)
        subprocess.run(["kill", "-KILL", "--", f"-{run.pid}"], check=True)
    assert not model.exists()
    project.run("dvc", "checkout")
    assert model.read_bytes() == before
    project.run(*command)
    assert model.read_bytes() == before


def test_outputs_stay_out_of_git_when_the_first_run_fails(project):
    project.run("git", "clean", "--quiet", "-dfx", "--exclude", "/.dvc", "--exclude", "/data/applications")
    # As in a project whose output folders were deleted.
    project.run("git", "rm", "-r", "--quiet", "data/prepared", "models", "plots")
    project.set({"gate": True, "tabular.audit.require": ["base_rate=0.01"], "tabular.reweigh.episodes": 2})
    assert "base_rate=0.01: fail" in project.run("dvc", "repro", "--no-run-cache", status=255)
    project.run("git", "add", ".")
    tracked = project.run("git", "ls-files", "data/prepared", "models", "plots").split()
    assert {Path(name).name for name in tracked} == {".gitignore"}
    project.set({"gate": False})
    assert project.repro() == ["gate"]


def test_a_file_outside_the_data_folder_is_watched(tmp_path):
    project, outside, spec = Project(tmp_path / "p"), tmp_path / "a.csv", tmp_path / "p/data/a/dataset.yaml"
    applications(1000).to_csv(outside, index=False)
    assert evenhand("init", project.folder, "--csv", outside, "--label", "approved", "--sensitive", "sex") == 0
    spec.write_text(spec.read_text().replace("a.csv", "../../../a.csv"))
    assert project.repro("tabular_prepare") == ["tabular_prepare"]
    for rows in (1100, 1200):
        applications(rows).to_csv(outside, index=False)
        project.repro("tabular_prepare")
        assert sum(project.read("data/prepared/tabular/about.json")["rows"].values()) == rows
    assert project.repro("tabular_prepare") == []


def test_init_says_what_it_inferred_and_warns(tmp_path, capsys):
    frame = applications().assign(
        outcome=lambda rows: rows.approved.map({"yes": "Granted", "no": "Refused"}),
        paid_out=lambda rows: (rows.approved == "yes") * rows.income,
        region=["north"] * 2990 + ["island"] * 10,
    )
    frame.drop(columns="approved").to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    assert (
        evenhand("init", tmp_path, "--csv", tmp_path / "a.csv", "--label", "Outcome", "--sensitive", "age", "region")
        == 0
    )
    printed = capsys.readouterr()
    assert all(part in printed.out for part in ("label is 'Granted'", "cut into bands at", "dates: 'applied_on'"))
    assert all(
        part in printed.err for part in ("'applicant_id' looks like an identifier", "'paid_out' may leak", "island")
    )
    assert printed.err.count("may leak") == printed.err.count("identifier") == 1
    (tmp_path / "params.yaml").write_text("mine")
    assert evenhand("init", tmp_path, "--csv", tmp_path / "a.csv", "--label", "Outcome", "--sensitive", "sex") == 2
    assert (tmp_path / "params.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sensitive", "applicant_id"], "looks like an identifier"),
        (["--sensitive", "sex", "--label", "income", "--task", "classification"], "more than two values"),
        (["--sensitive", "gender"], "no column 'gender'"),
        (["--track", "text"], "needs --text"),
    ],
)
def test_init_refuses_before_it_writes(options, message, tmp_path, capsys):
    applications(300).to_csv(tmp_path / "a.csv", index=False)
    assert evenhand("init", tmp_path / "p", "--csv", tmp_path / "a.csv", "--label", "approved", *options) == 2
    assert (message in capsys.readouterr().err, (tmp_path / "p").exists()) == (True, False)


def test_other_tracks_inside_an_existing_repository(tmp_path):
    offers = make_offers(600).filter(regex="^(?!true_|propensity)")
    offers.assign(note=["She called.", "He wrote.", "No reply."] * 200 + offers.index.astype("str")).to_csv(
        tmp_path / "o.csv", index=False
    )
    Project(tmp_path).run("git", "init", "--quiet")
    roles = ("--action", "offer", "--label", "accepted", "--text", "note", "--sensitive", "gender")
    assert (
        evenhand(
            "init", tmp_path / "p", "--csv", tmp_path / "o.csv", *roles, "--track", "recommend", "text", "simulate"
        )
        == 0
    )
    ran = Project(tmp_path / "p").repro("recommend_prepare", "text_prepare", "simulate@epidemic")
    stages = yaml.safe_load((tmp_path / "p/dvc.yaml").read_text())["stages"]
    assert (len(ran), "simulate_deploy" in stages, (tmp_path / "p/.git").exists()) == (3, False, False)
    assert stages["simulate_page"]["deps"] == ["plots/simulate/scenarios"]


def test_unbeaten_runs():
    assert unbeaten(pd.Series([0.9, 0.8, 0.8, 0.7, 0.9]), pd.Series([0.3, 0.1, 0.2, 0.1, 0.3])) == [
        True,
        True,
        False,
        False,
        True,
    ]


def test_a_trained_text_classifier_needs_no_labels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": [f"she is number {number}" for number in range(40)]}).to_csv("texts.csv", index=False)
    options = ["init", "p", "--csv", "texts.csv", "--track", "text", "--text", "text"]
    assert evenhand(*options) == 2
    assert "a trained one as --model" in capsys.readouterr().err
    assert evenhand(*options, "--model", "org/classifier") == 0
    settings = yaml.safe_load(Path("p/params.yaml").read_text())["text"]
    assert (settings["model"]["name"], settings["baseline"]["num_epochs"]) == ("org/classifier", 0)
    assert Project(Path("p")).repro("text_prepare") == ["text_prepare"]
