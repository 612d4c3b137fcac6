"""A project with dates, as its months arrive. The stages run in this process, but for the one test with DVC."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from evenhand import load_model
from evenhand.core.storage import path_digest
from evenhand.tabular.monitor.challenger import alpha_of_try
from tests.helpers import ROOT, documented_commands, evenhand
from tests.months import month
from tests.project.driver import ENVIRONMENT, Project

pytestmark = pytest.mark.slow
ROWS, DEPLOYED = Path("data/loans/rows"), Path("models/tabular/reweighted")
OLD = pd.concat([month(number, 2000) for number in (1, 2, 3)], ignore_index=True)
QUICK = {"tabular.reweigh.episodes": 4, "tabular.frontier.fairness_weights": [1], "workers": 1, "gate": True}
TRAINING = [f"tabular_{name}" for name in ("prepare", "baseline", "aim", "reweigh", "frontier", "evaluate")]
WATCHING = ("tabular_prepare", "tabular_monitor", "tabular_challenger", "tabular_compare")


def start(home, rows, *options):
    rows.to_csv(home / "loans.csv", index=False)
    assert evenhand("init", home / "p", "--csv", home / "loans.csv", "--sensitive", "sex", *options) == 0
    return Project(home / "p")


def run_stages(*names):
    """All of them unless some are named, each with its outputs removed, as by DVC."""
    stages = yaml.safe_load(Path("dvc.yaml").read_text())["stages"]
    for name in names or [one for one in stages if one != "gate"]:
        for folder in (Path(out) for out in stages[name]["outs"] if isinstance(out, str)):
            shutil.rmtree(folder, ignore_errors=True)
        assert evenhand("stage", name) == 0, name


def read(name):
    return json.loads(Path(name).read_text())


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """The deployed model passes on its test rows with room to spare."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        options = ("--label", "approved", "--favourable", 1, "--date", "day", "--require", "impact_ratio>=0.5")
        project = start(tmp_path_factory.mktemp("home"), OLD, *options)
    project.set(QUICK)
    project.repro()
    return project


@pytest.fixture
def project(started, tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(shutil.copytree(started.folder, tmp_path / "p"))
    return Project(Path.cwd())


@pytest.fixture
def arrive(project, capsys):
    """Adds files, and gives the gate's status and words. Without dvc.lock, the files' times say what is up to date."""
    Path("dvc.lock").unlink()

    def arrived(**files):
        for name, frame in files.items():
            frame.to_csv(ROWS / f"{name}.csv", index=False)
        run_stages(*TRAINING, *WATCHING[1:])
        capsys.readouterr()
        return evenhand("stage", "gate"), " ".join(capsys.readouterr().out.split())

    return arrived


def test_with_dvc_a_month_trains_only_a_challenger_and_an_alarm_fails_only_the_gate(project):
    assert project.read("metrics/monitor/tabular.json") == {"alarm": False, "new_rows": 0}
    model, new = path_digest(DEPLOYED), month(4, 2000, pay_cut=0.4)
    new.to_csv("../april.csv", index=False)
    project.run("dvc", "remote", "add", "--default", "store", "../store")
    printed = project.run("bash", "-c", documented_commands("docs/deployed.md"))
    assert "Running stage 'tabular_challenger'" in printed
    assert all(f"'tabular_{name}' didn't change" in printed for name in ("baseline", "reweigh", "evaluate"))
    assert ("failed to reproduce 'gate'" in printed, "Fail: on the new rows" in printed) == (True, True)
    assert path_digest(DEPLOYED) == model

    approved = pd.Series(load_model(DEPLOYED).predict(new)).groupby(new.sex).mean()
    figures = project.read("metrics/monitor/tabular.json")
    assert (figures["alarm"], figures["alarm_period"], figures["new_rows"]) == (True, "2024-04", 2000)
    assert figures["impact_ratio"] == pytest.approx(approved.min() / approved.max(), abs=1e-5)

    memo, page = Path("memo.html").read_text(), Path("plots/report.html").read_text()
    assert all(text in memo for text in ("Fail: on the new rows", "New rows: The impact", "Test rows: The impact"))
    assert all(text in page for text in ("The alarm rang in 2024-04", "it passed", "The challenger", "april.csv"))
    assert "april" not in project.run("git", "ls-files")
    project.run("git", "clone", "--quiet", ".", "../clone")
    Project(Path("../clone")).run("dvc", "pull")
    assert Path("../clone", ROWS, "april.csv").read_bytes() == Path("../april.csv").read_bytes()

    # The old pass must not come back while the audit of the new rows is skipped.
    Path("plots/tabular/monitor.json").unlink()
    assert "'plots/tabular/monitor.json' changed" in project.run("evenhand", "report", status=2)


def test_the_challenger_is_compared_on_the_newest_month_and_promoted_as_it_is(arrive):
    """In April and May, a long credit history comes to count against people."""
    april, may = (month(number, 6000) for number in (4, 5))
    for rows in (april, may):
        rows["approved"] = np.where((rows.credit_years < 12) & (rows.income > 35_000), "yes", "no")
    status, printed = arrive(april=april, may=may)
    assert (status, "Promote the challenger, which surely did better on 2024-05" in printed) == (0, True)
    found = read("plots/tabular/challenger.json")
    right = [
        np.mean(load_model(one).predict(may) == (may.approved == "yes"))
        for one in (DEPLOYED, DEPLOYED.with_name("challenger"))
    ]
    assert (found["tries"], found["audit"]["rows"], found["audit"]["confidence"]) == (
        2,
        6000,
        pytest.approx(1 - 0.05 / 6),
    )
    assert found["audit"]["changes"]["overall"]["accuracy"]["value"] == pytest.approx(right[1] - right[0])

    challenger = DEPLOYED.with_name("challenger").joinpath("model.skops").read_bytes()
    assert evenhand("promote") == 0
    status, printed = arrive()
    assert (status, "new rows of" in printed, (DEPLOYED / "model.skops").read_bytes()) == (0, False, challenger)
    assert read("plots/tabular/results.json")["details"]["audit"]["rows"] == 6000


def test_a_calm_month_does_not_clear_an_alarm_and_the_memo_remembers_it(arrive):
    status, printed = arrive(april=month(4, 2000, pay_cut=0.4), may=month(5, 2000))
    assert (status, "Promote" in printed, evenhand("promote")) == (1, False, 2)
    assert "validation rows the same model surely fails" in read("plots/tabular/challenger.json")["audit"]["doubts"][0]

    assert evenhand("promote", "--all-rows") == 0
    status, printed = arrive()
    assert (status, "validation rows the same model surely fails" in printed) == (3, True)
    run_stages("tabular_page")
    assert evenhand("report", "--card", "card.md") == 3
    assert "the verdict on run 1 was fail, with an alarm in 2024-04" in Path("card.md").read_text()


def test_a_challenger_that_fails_the_alarms_month_is_not_promoted_later_either(arrive):
    calm = {f"calm{number}": month(number, 4000) for number in (5, 6)}
    status, printed = arrive(april=month(4, 1000, pay_cut=0.4), **calm)
    assert (status, "Promote" in printed, evenhand("promote")) == (1, False, 2)
    assert "In an earlier new period" in read("plots/tabular/challenger.json")["audit"]["doubts"][0]


def test_a_challenger_that_did_not_pass_is_neither_advised_nor_promoted(arrive, capsys):
    status, printed = arrive(april=month(4, 30))
    assert (status, "Undecided: the new rows" in printed, "Promote" in printed) == (3, True, False)
    assert (evenhand("promote"), "did not pass on 2024-04" in capsys.readouterr().err) == (2, True)
    assert sum(alpha_of_try(0.05, tries) for tries in range(1, 10_000)) == pytest.approx(0.05, abs=1e-5)


@pytest.mark.parametrize(("rule", "pay_cut", "status"), [("fpr=0.5", 0, 3), ("fpr=0.5", 0.4, 1), (None, 0, 0)])
def test_without_labels_the_other_rules_are_judged_and_no_challenger_is_trained(project, arrive, rule, pay_cut, status):
    project.set({"tabular.audit.require": list(filter(None, ["impact_ratio>=0.5", rule]))})
    found, printed = arrive(april=month(4, 2000, pay_cut).drop(columns="approved"))
    assert (found, "'fpr=0.5' can't be judged" in printed) == (status, status == 3)
    assert "no new month has all its labels" in read("plots/tabular/challenger.json")["obstacle"]


def test_late_rows_and_new_groups_are_named_and_a_correction_stops_the_run(project, capsys):
    model = path_digest(Path("data/prepared/tabular"))
    new = month(4, 500).assign(sex=["Other"] * 5 + ["Female", "Male", "Male"] * 165, district="moor")
    pd.concat([OLD, month(2, 2007)[-7:], new]).to_csv(ROWS / "loans.csv", index=False)
    run_stages(*WATCHING[:2])
    noted, found = capsys.readouterr().err, read("plots/tabular/monitor.json")
    assert (found["rows"], found["late"], path_digest(Path("data/prepared/tabular"))) == (500, 7, model)
    assert all(text in noted for text in ("7 rows dated up to 2024-03-28", "'sex' has 'Other'", "moor"))
    assert found["audit"]["verdict"] == "undecided"

    month(1, 3000, pay_cut=0.4)[2000:].to_csv(ROWS / "loans.csv", mode="a", header=False, index=False)
    run_stages(*WATCHING[:2])
    found = read("plots/tabular/monitor.json")
    assert (found["rows"], found["late"], found["audit"]["verdict"]) == (1507, 0, "fail")

    new.assign(approved="granted").to_csv(ROWS / "loans.csv", mode="a", header=False, index=False)
    assert (evenhand("stage", "tabular_monitor"), "'approved' is 'granted'" in capsys.readouterr().err) == (2, True)

    pd.concat([OLD.assign(income=OLD.income + (OLD.index == 0)), new]).to_csv(ROWS / "loans.csv", index=False)
    assert (evenhand("stage", "tabular_prepare"), "promote --all-rows" in capsys.readouterr().err) == (2, True)
    assert evenhand("promote", "--all-rows") == 0
    run_stages("tabular_prepare")
    assert sum(read("data/prepared/tabular/about.json")["rows"].values()) == len(OLD) + 500


def test_an_experiment_sees_nothing_of_the_new_rows(project, monkeypatch):
    month(4, 500).to_csv(ROWS / "april.csv", index=False)
    project.set({"gate": False})
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "0")
    run_stages("tabular_evaluate", *WATCHING[1:])
    assert read("metrics/monitor/tabular.json") == {}
    assert "audit" not in read("plots/tabular/monitor.json") | read("plots/tabular/challenger.json")


@pytest.mark.parametrize(
    "options",
    [
        "--label income --period day --require mean_error=5000",
        "--label approved --date day --person applicant_id --approval-rate 0.3",
        "--label approved --date day --model mine:build",
        "--label approved --date day --score points --threshold 450",
    ],
)
def test_other_kinds_of_model_are_judged_as_predict_decides(project, tmp_path, monkeypatch, options):
    old, new = (rows.assign(points=rows.income / 100) for rows in (OLD[::4], month(4, 600, pay_cut=0.2)))
    old, new = (rows if "points" in options else rows.drop(columns="points") for rows in (old, new))
    new.loc[:49, "applicant_id"] = old.applicant_id.to_numpy()[:50]
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "other"))
    other, is_numeric = start(Path.cwd(), old, *options.split()), "income" in options
    other.set({} if is_numeric else QUICK)
    monkeypatch.chdir(other.folder)
    new.to_csv(ROWS / "april.csv", index=False)
    run_stages(*() if is_numeric else (*TRAINING, *WATCHING[1:]))
    answers = load_model(DEPLOYED).predict(new)
    audit, metric = read("plots/tabular/monitor.json")["audit"], "mean_prediction" if is_numeric else "selection_rate"
    assert audit["overall"][metric]["value"] == pytest.approx(answers.mean())
    assert read("plots/tabular/challenger.json")["audit"]["rows"] == 600
    assert ("50 new rows are of people" in Path("plots/tabular/monitor.json").read_text()) == ("person" in options)


def test_without_dates_new_rows_retrain_and_the_run_says_how_to_stop_that(project, tmp_path, monkeypatch, capsys):
    (tmp_path / "other").mkdir()
    other = start(tmp_path / "other", OLD[::4], "--label", "income", "--drop", "day")
    monkeypatch.chdir(other.folder)
    assert "tabular_monitor" not in Path("dvc.yaml").read_text()
    run_stages(*TRAINING)
    month(4, 100).to_csv("data/loans/loans.csv", mode="a", header=False, index=False)
    capsys.readouterr()
    run_stages("tabular_prepare")
    assert "promote --all-rows --date COLUMN" in capsys.readouterr().err
    assert evenhand("promote", "--all-rows", "--date", "day") == 0
    month(5, 100).to_csv("data/loans/loans.csv", mode="a", header=False, index=False)
    run_stages()
    assert read("metrics/monitor/tabular.json")["new_rows"] == 100


def test_a_month_that_the_filter_empties_or_that_is_empty_leaves_no_pass(project, arrive, capsys):
    project.set({"tabular.audit.filter": {"income": {"min": 1}}, "tabular.challenger": False})
    status, printed = arrive(april=month(4, 2000), may=month(5, 200).assign(income=0))
    assert (status, "few or no rows of 2024-05" in printed) == (3, True)
    for name in ("april", "may"):
        month(4, 9)[:0].to_csv(ROWS / f"{name}.csv", index=False)
    assert evenhand("stage", "tabular_monitor") == 2
    assert "no new row can be audited" in capsys.readouterr().err


def test_the_gate_misses_rows_of_the_last_commit_though_no_other_stage_runs(project, capsys):
    OLD[1:].to_csv(ROWS / "loans.csv", index=False)
    assert evenhand("stage", "gate") == 2
    assert "missing: '2024-01'" in " ".join(capsys.readouterr().err.split())
