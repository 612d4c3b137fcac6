import shutil

import grimp
import pytest
import yaml

from evenhand.core.tracks import TRACKS
from evenhand.project.ignoring import keep_outputs_ignored
from tests.helpers import ROOT
from tests.pipeline.driver import Project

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
