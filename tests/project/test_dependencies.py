"""The dependencies in dvc.yaml: the files that the settings name, and the code that each stage runs."""

import re
import shutil
from pathlib import Path

import grimp
import pytest
import yaml

from evenhand.core.errors import InputError
from evenhand.core.tracks import TRACKS
from evenhand.messages.notice import option
from evenhand.project import definition
from evenhand.project.definition import keep_outputs_ignored
from evenhand.project.dependencies import FINDERS, update_dependencies
from tests.helpers import ROOT, evenhand
from tests.project.driver import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "p").mkdir()
    monkeypatch.chdir(folder)
    write(
        {
            "dvc.yaml": definition.pipeline_for(list(TRACKS.values()), monitors=True).text(),
            "data/simulate/README.md": "",
        }
    )
    shutil.copy(ROOT / "params.yaml", folder)
    monkeypatch.syspath_prepend(folder)
    return Project(folder)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def dependencies():
    stages = yaml.safe_load(Path("dvc.yaml").read_text())["stages"]
    return {name: set(stage.get("do", stage)["deps"]) for name, stage in stages.items()}


def added():
    before = dependencies()
    update_dependencies()
    return {name: deps - before[name] for name, deps in dependencies().items() if deps - before[name]}


def test_the_usual_settings_change_nothing(project):
    write({"data/demo_loans/dataset.yaml": "path: loans.csv", "data/demo_loans/loans.csv": ""})
    before = Path("dvc.yaml").stat()
    assert (added(), Path("dvc.yaml").stat().st_mtime_ns) == ({}, before.st_mtime_ns)


def test_a_data_sets_files(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(dict.fromkeys(["raw/a.csv", "../b #1.csv", "../lake/c.csv", "pairs.csv", "codes.json", "my_reader.py"], ""))
    write(
        {
            "data/demo_loans/dataset.yaml": "path: [../../raw/a.csv, '~/b #1.csv', absent.csv]",
            "data/demo_offers/dataset.yaml": "{path: parts, reader: my_reader.read, reader_params: {a: codes.json}}",
            "data/demo_offers/parts/own.csv": "",
            "data/demo_appraisals/dataset.yaml": "{path: a.csv, swap: {pairs: ../../pairs.csv}}",
        }
    )
    Path("data/demo_offers/parts/linked").symlink_to(tmp_path / "lake")
    Path("data/demo_offers/parts/loop").symlink_to(".")
    assert added() == {
        **{stage: {"raw/a.csv", str(tmp_path / "b #1.csv")} for stage in ("tabular_prepare", "tabular_monitor")},
        "recommend_prepare": {"data/demo_offers/parts/linked", "my_reader.py", "codes.json"},
        "text_prepare": {"pairs.csv"},
    }
    assert added() == {}


def test_a_local_text_model_until_it_is_no_longer_named(project, monkeypatch):
    write({"encoders/small/config.json": "{}"})
    before = Path("dvc.yaml").read_text()
    project.set({"text.model.name": "./encoders/small"})
    assert added() == {"text_baseline": {"encoders/small"}, "text_analyze": {"encoders/small"}}
    monkeypatch.setattr(definition, "definition_folder", Path)
    assert "encoders/small" not in definition.pipeline_for(list(TRACKS.values()), monitors=True).text()
    project.set({"text.model.name": "org/model"})
    update_dependencies()
    assert Path("dvc.yaml").read_text() == before


def test_plug_ins_and_the_modules_that_they_import(project):
    write(
        {
            "own_models/__init__.py": "",
            "own_models/tree.py": "import numpy, own_helper\nfrom . import leaves\nfrom evenhand import audit",
            "own_models/leaves.py": "from .tree import Tree",
            "own_models/unused.py": "",
            "own_helper.py": "raise SystemExit('never run')",
            "own_loose/gaps.py": "def broken(:",
            "own_metric.py": "",
        }
    )
    model = {"class": "sklearn.ensemble.BaggingClassifier", "params": {"estimator": {"class": "own_models.tree.Tree"}}}
    project.set({"tabular.model": model, "tabular.reweigh.objective": "own_loose.gaps:gap"})
    project.set({"text.audit.require": ["own_metric.cost<=0.1"]})
    modules = {"own_models/__init__.py", "own_models/tree.py", "own_models/leaves.py", "own_helper.py"}
    assert added() == {
        **dict.fromkeys(["tabular_baseline", "tabular_monitor", "simulate_deploy"], modules),
        **dict.fromkeys(
            ["tabular_reweigh", "tabular_frontier", "tabular_evaluate", "tabular_challenger"],
            modules | {"own_loose/gaps.py"},
        ),
        "text_evaluate": {"own_metric.py"},
    }


def test_a_scenarios_files(project):
    write(dict.fromkeys(["edges.csv", "data/simulate/members.csv", "own_agent.py"], ""))
    environment = {"name": "epidemic", "graph": "../../edges.csv", "members": "members.csv"}
    project.set({"simulate.scenarios": {"a": {"environment": environment, "agents": ["none", "own_agent.Agent"]}}})
    assert added() == {"simulate": {"edges.csv", "own_agent.py"}}


def test_a_stages_own_output_is_refused_as_its_input(project):
    write({"data/demo_loans/dataset.yaml": "path: .."})
    with pytest.raises(InputError, match="can't be an input"):
        update_dependencies()


def test_the_gate_passes_nothing_that_dvc_was_not_watching(project, capsys):
    write({"data/demo_loans/dataset.yaml": "path: ../../a.csv", "a.csv": ""})
    project.set({"gate": True})
    assert evenhand("stage", "gate") == 2
    assert "not watching 'a.csv'" in capsys.readouterr().err


def test_check_drops_a_file_that_has_moved(project):
    write({"data/demo_loans/dataset.yaml": "path: ../../a.csv", "a.csv": ""})
    update_dependencies()
    Path("a.csv").rename("b.csv")
    write({"data/demo_loans/dataset.yaml": "path: ../../b.csv"})
    assert evenhand("stage", "check") == 0
    assert dependencies()["tabular_prepare"] == {"data/${tabular.dataset}", "b.csv"}


@pytest.mark.parametrize("stage", [name for name in FINDERS if name != "audit"])
def test_a_stage_lists_its_files_before_anything_else(stage):
    assert re.search(rf'def main.*\n    declare_inputs\("{stage}"\)', (ROOT / f"stages/{stage}.py").read_text())


def test_a_stage_names_settings_as_a_file_has_them(project, monkeypatch):
    named = []
    monkeypatch.setattr("evenhand.project.dependencies.update_dependencies", lambda: named.append(option("top_k", 5)))
    assert evenhand("stage", "check") == 0
    assert named == ["`top_k: 5`"]


STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("evenhand", "stages", exclude_type_checking_imports=True, cache_dir=None)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_depends_on_the_code_that_it_runs(imports, stage):
    # Settings only check the parameters, which DVC tracks itself.
    modules = {f"stages.{stage}"}
    for direct in imports.find_modules_directly_imported_by(f"stages.{stage}"):
        if not (stage.endswith("prepare") and direct.endswith(".settings")):
            modules |= {direct, *imports.find_upstream_modules(direct)}
    listed = tuple(
        path.removesuffix(".py").replace("/", ".") for path in STAGES[stage].get("do", STAGES[stage])["deps"]
    )
    assert {module for module in modules - {"evenhand"} if not module.startswith(listed)} == set()


@pytest.mark.parametrize("is_this_repository", [True, False])
def test_git_ignores_every_cached_output_without_dvcs_help(is_this_repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if is_this_repository:
        shutil.copy(ROOT / ".gitignore", tmp_path)
    else:
        keep_outputs_ignored(TRACKS.values())
    listed = [out for one in STAGES.values() for out in one.get("do", one).get("outs", [])]
    outputs = [out if isinstance(out, str) else next(iter(out)) for out in listed if "'cache'" not in str(out)]
    Project(tmp_path).run("git", "init", "--quiet")
    assert Project(tmp_path).run("git", "check-ignore", *outputs).split() == outputs
