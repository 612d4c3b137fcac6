"""One project from `init` to the memo, with the real `dvc` and `git`, and the documented CI job."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from evenhand.tabular.synthetic import make_loans
from tests.helpers import ROOT
from tests.manual import BLOCK
from tests.project.driver import ENVIRONMENT, Project

pytestmark = pytest.mark.slow

QUICK = {"tabular.reweigh.episodes": 4, "tabular.frontier.fairness_weights": [1]}
PASS, MODEL = "Pass: every requirement is met.", "models/tabular/reweighted/model.skops"
TRAINING = {"tabular_baseline", "tabular_reweigh", "tabular_frontier"}


def applications(rows, first_day, days, seed):
    dates = pd.Timestamp(first_day) + pd.to_timedelta(np.sort(np.random.default_rng(seed).integers(0, days, rows)), "D")
    frame = make_loans(rows, seed=seed).drop(columns=["applicant_id", "ethnicity"])
    return frame.assign(day=dates.strftime("%Y-%m-%d"))


def commit(project, message):
    project.run("git", "add", ".")
    project.run("git", "commit", "--quiet", "--message", message)


def clone_of(project, name):
    project.run("git", "clone", "--quiet", ".", f"../{name}")
    return Project(project.folder.with_name(name))


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    home = Project(tmp_path_factory.mktemp("chain"))
    applications(8000, "2023-01-01", 365, seed=0).to_csv(home.folder / "loans.csv", index=False)
    shutil.copy(ROOT / "examples/mine.py", home.folder)
    roles = ("--label", "approved", "--sensitive", "sex", "--date", "day", "--require", "impact_ratio>=0.75")
    home.run("evenhand", "init", "p", "--csv", "loans.csv", "--model", "mine:build", *roles)
    project = Project(home.folder / "p")
    project.set(QUICK)
    project.run("dvc", "remote", "add", "--default", "store", str(home.folder / "store"))
    commit(project, "Add a remote")
    project.run("dvc", "exp", "run", "--queue", "-n", "c", "-S", "+tabular.model.params.C=0.001,1")
    project.run("dvc", "exp", "run", "--run-all")
    project.run("dvc", "exp", "apply", "c-2")
    project.applied = project.read("plots/tabular/results.json")
    project.run("dvc", "exp", "run", "tabular_evaluate", "--temp", "-n", "gone", "-S", "tabular.audit.show_small=true")
    project.run("dvc", "exp", "remove", "gone")
    project.printed = project.run("dvc", "repro")
    commit(project, "Choose")
    return project


def test_a_sweep_leaves_the_test_rows_shut_and_the_chosen_run_opens_them(chosen):
    for name in ("c-1", "c-2"):
        (reference,) = chosen.run("git", "for-each-ref", "--format=%(refname)", f"refs/exps/*/*/{name}").split()
        assert chosen.run("git", "show", f"{reference}:metrics/test/tabular.json").strip() == "{}"
    details = chosen.applied["details"]
    assert (chosen.applied["test"], details["audit"]["verdict"], list(details["rules"])) == (
        {},
        "undecided",
        ["validation"],
    )
    assert details["audit"]["rows"] == details["dataset"]["rows"]["validation"]

    assert TRAINING.isdisjoint(re.findall(r"Running stage '(\w+)'", chosen.printed))
    ending = " ".join(chosen.printed.rpartition("Running stage")[2].split())
    assert all(part in ending for part in (PASS, "--memo memo.html"))
    assert len(chosen.read("metrics/runs/tabular.json")["openings"]) == 1
    assert "always_changed" not in (chosen.folder / "dvc.yaml").read_text()


def test_dvc_draws_each_group_and_the_trade_off_of_every_run(chosen):
    plots = yaml.safe_load(chosen.run("dvc", "plots", "diff", "c-1", "c-2", "--json"))["data"]
    (rates,), (trade_off,) = (plots[name] for name in ("Each group on the validation rows", "Tabular trade-off"))
    assert {(one["rev"], one["group"]) for one in rates["content"]["data"]["values"]} == {
        (run, f"selection_rate: {sex}") for run in ("c-1", "c-2") for sex in ("Female", "Male")
    }
    points = {one["rev"]: float(one["fairness"]) for one in trade_off["content"]["data"]["values"]}
    assert (set(points), points["c-2"]) == (
        {"c-1", "c-2"},
        chosen.read("metrics/validation/tabular.json")["impact_ratio"],
    )


def test_a_clone_takes_a_new_month_and_its_memo_has_the_sweep(chosen):
    chosen.run("dvc", "push")
    clone = clone_of(chosen, "colleague")
    clone.run("dvc", "pull")
    applications(3000, "2024-01-01", 31, seed=1).to_csv(clone.folder / "data/loans/rows/january.csv", index=False)
    assert TRAINING.isdisjoint(clone.repro())
    assert (clone.folder / MODEL).read_bytes() == (chosen.folder / MODEL).read_bytes()
    clone.run("evenhand", "report", "--memo", "memo.html", "--reason", "<b>Simpler</b>")
    memo = (clone.folder / "memo.html").read_text()
    expected = (
        "met, on the new rows too",
        "3,000 new rows",
        "c-2 (chosen)",
        "model.params.C=0.001",
        "3 runs, of which 1 opened",
    )
    assert [part for part in (*expected, "&lt;b&gt;Simpler") if part not in memo] == []


def test_an_audit_setting_trains_nothing_and_a_second_model_gets_wider_intervals(chosen, tmp_path):
    project = Project(shutil.copytree(chosen.folder, tmp_path / "p"))
    project.set({"tabular.audit.metrics": ["brier"], "tabular.audit.adjust_for": ["income"]})
    ran = project.repro("tabular_evaluate")
    assert (TRAINING.isdisjoint(ran), "tabular_evaluate" in ran) == (True, True)
    assert project.read("plots/tabular/results.json")["details"]["audit"]["confidence"] == 0.95

    # The record is found again although git has lost it.
    (project.folder / "metrics/runs/tabular.json").unlink()
    project.set({"tabular.model.params.C": 0.001})
    assert "model 2 to be judged on the test rows" in " ".join(project.run("dvc", "repro").split())
    assert project.read("plots/tabular/results.json")["details"]["audit"]["confidence"] == 0.975


def test_the_documented_job_needs_only_the_data_to_be_pushed(chosen, tmp_path):
    origin = Project(shutil.copytree(chosen.folder, tmp_path / "origin"))
    origin.run("dvc", "remote", "modify", "store", "url", str(tmp_path / "store"))
    commit(origin, "Move the remote")
    origin.run("dvc", "push", *origin.run("git", "ls-files", "*.dvc").split())
    runner = clone_of(origin, "runner")

    (job,) = [body for language, _, body in BLOCK.findall((ROOT / "docs/report.md").read_text()) if language == "yaml"]
    install, *steps = [step["run"] for step in yaml.safe_load(job)["jobs"]["gate"]["steps"] if "run" in step]
    # The pinned libraries are those of this environment, so pip needs no index to agree to them.
    runner.run(sys.executable, "-m", *install.split(), "--dry-run", "--no-index")
    (wheel,) = runner.folder.glob("vendor/*.whl")
    runner.run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    job_environment = ENVIRONMENT | {
        "PYTHONPATH": str(tmp_path / "site"),
        "GITHUB_BASE_REF": origin.run("git", "branch", "--show-current").strip(),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
    }
    where = "python -c 'import evenhand; print(evenhand.__file__)'"
    done = subprocess.run(
        ["bash", "-ec", "\n".join([where, *steps])],
        cwd=runner.folder,
        env=job_environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.startswith(str(tmp_path / "site"))) == (0, True), done.stdout + done.stderr
    assert PASS in (tmp_path / "summary.md").read_text()
    assert len(runner.read("metrics/runs/tabular.json")["openings"]) == 1
