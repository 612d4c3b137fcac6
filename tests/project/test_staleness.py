"""In a real project that passed: once that may no longer hold, nothing prints the pass."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.helpers import evenhand
from tests.manual import run_command
from tests.project.driver import ENVIRONMENT, Project

pytestmark = pytest.mark.slow

PASS = "Pass: every requirement is met."
DATA = Path("data/rows/rows.csv")
PAGES = [Path("plots/report.html"), Path("plots/tabular/report.html")]
QUICK = {"tabular.reweigh.episodes": 1, "tabular.reweigh.candidates": 4, "tabular.frontier.fairness_weights": [1]}
TIGHTER = {"tabular.audit.require": ["impact_ratio>=0.999"]}


def rows(seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], 1500), "skill": rng.normal(size=1500).round(2)})
    return frame.assign(hired=(frame.skill + rng.normal(size=1500) > 0).astype(int))


def run(command):
    """What it printed, on one line, and its status."""
    printed, status = run_command(command)
    return " ".join(printed.split()), status


def succeed(*commands):
    for command in commands:
        printed, status = run(command)
        assert status == 0, printed
    return printed


def enter(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name, value in (ENVIRONMENT | {"DVC_TEST": "1"}).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    rows().to_csv(home / DATA.name, index=False)
    with pytest.MonkeyPatch.context() as monkeypatch:
        enter(home, monkeypatch)
        succeed("evenhand init p --csv rows.csv --label hired --sensitive sex --favourable 1", "cd p")
        Project(home / "p").set(QUICK | {"gate": True, "tabular.audit.require": ["impact_ratio>=0.5"]})
        assert PASS in succeed("dvc repro")
        succeed("git add . && git commit --quiet -m Passed")
    return home / "p"


@pytest.fixture
def project(passed, tmp_path, monkeypatch):
    enter(shutil.copytree(passed, tmp_path / "p"), monkeypatch)
    return Project(tmp_path / "p")


def assert_no_pass(*parts):
    statuses = {"stage gate": 3, "stage summary": 0, "report": 2, "report --markdown --memo memo.html": 2}
    for command, expected in statuses.items():
        printed, status = run(f"evenhand {command}")
        assert (status, "Pass:" in printed, ": pass" in printed) == (expected, False, False), printed
        assert all(part in printed.replace("\\", "") for part in parts), printed
    assert not Path("memo.html").exists()


def assert_passes():
    for command in ("stage gate", "stage summary", "report"):
        assert PASS in succeed(f"evenhand {command}")


def edit_stages(change):
    pipeline = yaml.safe_load(Path("dvc.yaml").read_text())
    change(pipeline["stages"])
    Path("dvc.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))


def trim_the_page(stages):
    stages["tabular_page"]["deps"] = ["plots/tabular/results.json"]
    del stages["tabular_page"]["params"]


def other_rows(_project=None):
    rows(seed=1).to_csv(DATA, index=False)


def other_model(_project):
    Path("models/tabular/reweighted/scores.parquet").write_bytes(b"other")


def other_sensitive(_project):
    spec = DATA.with_name("dataset.yaml")
    spec.write_text(yaml.safe_dump(yaml.safe_load(spec.read_text()) | {"favourable": 0}))


CHANGES = {
    "tabular.audit.require": lambda project: project.set(TIGHTER),
    "seed": lambda project: project.set({"seed": 1}),
    "rows": other_rows,
    "data/rows/dataset.yaml": other_sensitive,
    "models/tabular/reweighted": other_model,
}


def test_a_current_result_passes_and_leaves_git_and_dvc_quiet(project):
    assert_passes()
    assert all(PASS in page.read_text() for page in PAGES)
    rows(2).drop(columns="hired").to_csv("../new.csv", index=False)
    succeed("evenhand report --memo ../memo.html", "evenhand compare", "evenhand compare")
    succeed("evenhand predict --model models/tabular/reweighted --csv ../new.csv --out decisions.csv --workers 1")
    assert succeed("git status --porcelain").split()[1:] == [".gitignore"]
    assert "Running stage" not in succeed("dvc repro")


@pytest.mark.parametrize("changed", CHANGES)
def test_a_change_withholds_the_pass_even_if_dvc_is_told_to_accept_it(project, changed):
    CHANGES[changed](project)
    assert_no_pass("out of date", changed, "`dvc repro`")
    succeed(f"dvc add {DATA}", "dvc commit --force")
    assert_no_pass("out of date", changed, "`dvc repro --force`")


def test_an_old_model_earns_no_pass_by_being_evaluated_again(project):
    project.set({"tabular.decision.threshold": 0.7})
    succeed("evenhand stage tabular_evaluate", "dvc commit --force")
    assert_no_pass("'tabular.decision' changed", "`dvc repro --force`")


def test_a_comment_in_the_data_set_is_no_change(project):
    spec = DATA.with_name("dataset.yaml")
    spec.write_text(f"{spec.read_text()}# Checked.\n")
    succeed("dvc commit --force")
    assert_passes()


def test_the_advised_command_mends_it(project):
    other_sensitive(project)
    assert_no_pass("'data/rows/dataset.yaml' changed", "`dvc repro`")
    succeed("dvc repro")
    assert_passes()


def test_results_without_a_rule_do_not_pass_one_that_was_set_since(project):
    project.set({"tabular.audit.require": [], "tabular.reweigh.objective": "demographic_parity"})
    succeed("dvc repro")
    project.set(TIGHTER)
    assert_no_pass("tabular.audit.require")


@pytest.mark.parametrize("changed", ["tabular.audit.require", "rows"])
def test_a_frozen_stage_fails_the_gate_and_no_page_keeps_its_pass(project, changed):
    stage = "tabular_evaluate"
    succeed(f"dvc freeze {stage}")
    CHANGES[changed](project)
    printed, status = run("dvc repro")
    assert (status != 0, PASS in printed, "is frozen" in printed) == (True, False, True)
    assert not any(PASS in page.read_text() for page in PAGES)
    assert_no_pass(f"`dvc unfreeze {stage} && dvc repro`")
    project.set({"tabular.audit.require": ["impact_ratio>=0.55"]})
    succeed(f"dvc unfreeze {stage}", "dvc repro")
    assert all(PASS in page.read_text() for page in PAGES)


def test_a_frozen_stage_gives_no_pass_though_nothing_has_changed(project):
    succeed("dvc freeze tabular_baseline")
    assert_no_pass("'tabular_baseline' is frozen")
    succeed("dvc unfreeze tabular_baseline")
    assert_passes()


def test_a_frozen_stage_of_the_users_counts_once_its_input_has_changed(project):
    def add(stages):
        stages["clean"] = {"cmd": "cp raw.txt clean.txt", "deps": ["raw.txt"], "outs": ["clean.txt"]}
        stages["tabular_prepare"]["deps"].append("clean.txt")

    Path("raw.txt").write_text("1")
    edit_stages(add)
    project.run("dvc", "repro", "tabular_prepare")
    succeed("dvc freeze clean")
    assert_passes()
    Path("raw.txt").write_text("22")
    assert_no_pass("'clean' is frozen")


@pytest.mark.parametrize("is_page_trimmed", [False, True])
def test_the_gate_runs_when_the_data_changes_behind_a_frozen_first_stage(project, is_page_trimmed):
    if is_page_trimmed:
        edit_stages(trim_the_page)
        succeed("evenhand stage check", "dvc repro")
    # `dvc freeze` refuses a stage that names a setting.
    name = "  tabular_prepare:\n"
    Path("dvc.yaml").write_text(Path("dvc.yaml").read_text().replace(name, f"{name}    frozen: true\n"))
    other_rows()
    printed, status = run("dvc repro")
    assert (status != 0, "'tabular_prepare' is frozen in dvc.yaml. Remove" in printed) == (True, True)


def test_a_run_fails_at_once_if_a_frozen_stage_hides_a_change_from_the_gate(project):
    edit_stages(trim_the_page)
    succeed("dvc commit --force", "dvc freeze tabular_evaluate")
    other_rows()
    for reason in ("DVC was not watching", "is frozen"):
        printed, status = run("dvc repro")
        assert (status != 0, reason in printed) == (True, True)


def test_results_are_checked_from_outside_their_project_but_a_copy_is_a_record(project):
    project.set(TIGHTER)
    shutil.copy("plots/tabular/results.json", "../last_year.json")
    succeed("cd ..")
    printed, status = run("evenhand report p/plots/tabular/results.json")
    assert (status, "`cd p && dvc repro`" in printed) == (2, True)
    assert PASS in succeed("evenhand report last_year.json")


def test_a_pipeline_that_dvc_cannot_read_gives_no_pass(project):
    edit_stages(lambda stages: stages["tabular_evaluate"].update(outs=[], metrics=[]))
    assert_no_pass("DVC can't tell")


def test_stages_that_were_run_by_hand_are_judged_too(project):
    Path("dvc.lock").unlink()
    succeed(*(f"evenhand stage {name}" for name in yaml.safe_load(Path("dvc.yaml").read_text())["stages"]))
    assert_passes()
    assert not list(Path("plots").rglob("*.edited-*"))
    other_sensitive(project)
    assert_no_pass("'data/rows/dataset.yaml' changed")


def verdicts_compared():
    printed, status = run_command("evenhand compare --commits 2")
    assert status == 0, printed
    lines = (line.strip("* ").split() for line in printed.splitlines())
    return {line[0]: line[3] for line in lines if line[3:4] in (["pass"], ["undecided"])}


def test_compare_shows_no_pass_under_a_rule_that_a_run_was_not_judged_by(project):
    succeed("git branch --move first")
    assert verdicts_compared() == {"workspace": "pass", "first": "pass"}
    project.set(TIGHTER)
    assert verdicts_compared() == {"workspace": "undecided", "first": "pass"}
    succeed("git switch --quiet --create second && git commit --quiet --all -m Tighter")
    assert verdicts_compared() == {"workspace": "undecided", "second": "undecided", "first": "pass"}


def test_compare_ranks_runs_on_other_rows_apart(project):
    succeed("dvc exp run tabular_evaluate --name few -S 'tabular.audit.filter={skill: {min: -1}}'")
    printed = succeed("evenhand compare")
    assert ("2 different sets of validation rows" in printed, printed.count("On other rows:")) == (True, 1)


def test_a_model_that_is_out_of_date_saves_no_later_one_its_count(project):
    project.set({"tabular.model.params": {"C": 0.001}})
    succeed("dvc repro --single-item tabular_evaluate", "dvc repro tabular_evaluate")
    assert project.read("plots/tabular/results.json")["details"]["opening"] == 2


def test_compare_shows_no_pass_for_an_experiment_with_a_frozen_stage(project):
    succeed("dvc freeze tabular_baseline", "dvc exp run tabular_evaluate --name frozen -S +tabular.model.params.C=0.1")
    assert verdicts_compared()["frozen"] == "undecided"


@pytest.mark.parametrize("name", ["plots/report.html", "plots/tabular/report.html", "plots/tabular/slices.csv"])
def test_an_edited_page_is_moved_aside_and_a_pulled_one_is_not(project, name):
    path = Path(name)
    signed = path.read_text() + "Signed."
    path.write_text(signed)
    for record in Path("plots").rglob(".evenhand/*.json"):
        record.unlink()
    project.set({"tabular.audit.require": ["impact_ratio>=0.55"]})
    assert f"{name} was edited" in succeed("dvc repro")
    assert [kept.read_text() for kept in Path("plots").rglob("*.edited-*")] == [signed]
    assert "edited" not in succeed("git status --porcelain")


def test_an_audits_report_gives_no_pass_once_its_file_has_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows().to_csv("p.csv", index=False)
    options = ("--decision", "hired", "--sensitive", "sex", "--favourable", 1, "--require", "impact_ratio>=0.5")
    assert evenhand("eval", "--pred", "p.csv", *options, "--report", "r.json") == 0
    assert PASS in succeed("evenhand report r.json")
    rows(seed=1).to_csv("p.csv", index=False)
    printed, status = run("evenhand report r.json --memo memo.html --card card.md --html page.html")
    assert (status, "`evenhand eval --pred p.csv --groups r.json`" in printed) == (3, True)
    for name in ("memo.html", "card.md", "page.html"):
        assert (PASS in Path(name).read_text(), "out of date" in Path(name).read_text()) == (False, True)
    Path("p.csv").unlink()
    assert PASS in succeed("evenhand report r.json")
