import grimp
import pytest
import yaml

from tests.helpers import ROOT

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
